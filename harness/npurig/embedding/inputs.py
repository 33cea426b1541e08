"""What callers pass as devices, keys, rows and settings."""

from __future__ import annotations

import numbers
from collections.abc import Sequence
from typing import Any

import numpy as np
import numpy.typing as npt

from npurig.device.dtypes import Array, as_numpy, is_float
from npurig.device.errors import InputError
from npurig.runtime.device import Device
from npurig.runtime.handles import as_host_array, as_integer

MAX_CAPACITY, MAX_DIM = 10**9, 512
_MAX_INITIAL = 1e30


def as_devices(who: str, device: Device | Sequence[Device]) -> tuple[Device, ...]:
    devices = tuple(device) if isinstance(device, list | tuple) else (device,)
    checked = tuple(each for each in devices if isinstance(each, Device))
    if not devices or len(checked) < len(devices):
        got = ", ".join(type(each).__name__ for each in devices) or "none"
        raise InputError(f"{who} needs a Device or a list of them, and got {got}")
    return checked


def as_keys(keys: npt.ArrayLike) -> Array:
    try:
        array = as_numpy(keys)
    except ValueError as error:
        raise InputError(f"keys are not an array: {error}") from None
    if array.size and (array.dtype.kind not in "iu" or (array.dtype.kind == "u" and int(array.max()) >= 2**63)):
        raise InputError(f"keys must be integers that int64 can hold, and these {array.dtype} values are not")
    return array.astype(np.int64, copy=False)


def as_rows(what: str, rows: npt.ArrayLike, keys: Array, dim: int) -> Array:
    """One float32 row for each key, flat."""
    array = as_host_array(rows)
    if array.shape != (*keys.shape, dim) and (array.size or keys.size):
        raise InputError(f"{what} must have the shape {[*keys.shape, dim]}, one row a key, not {list(array.shape)}")
    if not (is_float(array.dtype) or array.dtype.kind in "iu"):
        raise InputError(f"{what} must be real numbers, not {array.dtype}")
    return array.astype(np.float32, copy=False).reshape(-1, dim)


def integer_in(what: str, value: Any, least: int, most: int) -> int:
    number = as_integer(what, value)
    if not least <= number <= most:
        raise InputError(f"{what} must be from {least:,} to {most:,}, not {number:,}")
    return number


def as_seed(seed: Any) -> int:
    return integer_in("seed", seed, 0, 2**64 - 1)


def real_in(what: str, value: Any, least: float, most: float) -> float:
    if not isinstance(value, numbers.Real) or not least <= float(value) <= most:
        raise InputError(f"{what} must be a number from {least:g} to {most:g}, not {value!r}")
    return float(value)


def checked_config(
    capacity: int, dim: int, seed: int, init_range: Any, min_used_times: int | None, max_cold_secs: int | None
) -> dict[str, Any]:
    if isinstance(init_range, np.ndarray):
        init_range = init_range.tolist()
    if not isinstance(init_range, Sequence) or len(init_range) != 2:
        raise InputError("init_range must be a pair of numbers, low and high")
    low = real_in("the low end of init_range", init_range[0], -_MAX_INITIAL, _MAX_INITIAL)
    limits = {"min_used_times": min_used_times, "max_cold_secs": max_cold_secs}
    return {
        "capacity": integer_in("capacity", capacity, 1, MAX_CAPACITY),
        "dim": integer_in("dim", dim, 1, MAX_DIM),
        "seed": as_seed(seed),
        "init_range": [low, real_in("the high end of init_range", init_range[1], low, _MAX_INITIAL)],
        **{name: None if value is None else integer_in(name, value, 0, 2**62) for name, value in limits.items()},
    }
