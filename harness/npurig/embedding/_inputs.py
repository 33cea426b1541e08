"""What callers pass as keys, rows and settings."""

from __future__ import annotations

import numbers
from typing import Any

import numpy as np
import numpy.typing as npt

from npurig.device._handles import as_host_array, as_integer
from npurig.device.dtypes import Array, is_float
from npurig.device.errors import InputError


def as_keys(keys: npt.ArrayLike) -> Array:
    try:
        array = np.asarray(keys)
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


def real_in(what: str, value: Any, least: float, most: float) -> float:
    if not isinstance(value, numbers.Real) or not least <= float(value) <= most:
        raise InputError(f"{what} must be a number from {least:g} to {most:g}, not {value!r}")
    return float(value)
