"""Random inputs within a row's ranges."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any

import ml_dtypes
import numpy as np

from npurig.device.dtypes import DTYPES, Array, is_float
from npurig.device.errors import NotModelledError
from npurig.projects.cases.narrow_types import NARROW, byte_count, numpy_type
from npurig.projects.cases.tensors import Described, Shape

_DEFAULT_RANGE = (-2, 2)
_DEFAULT_SCALES = (2**-3, 2**7)
_SHARE_OF_NAMED_VALUES = 4
"""One element in so many is a value that the range names."""


def stored_as(tensor: Described) -> tuple[Shape, np.dtype[Any]]:
    """The array that a golden has for it. As in TTK, that of a scalar has one axis."""
    if tensor.dtype == "complex32":
        return (*tensor.shape, 2), DTYPES["float16"]
    if tensor.dtype == "uint1":
        return (byte_count("uint1", math.prod(tensor.shape)),), DTYPES["uint8"]
    return tensor.shape or (1,), numpy_type(tensor.dtype)


def random_input(rng: np.random.Generator, tensor: Described, limits: Sequence[float | None] | None) -> Array:
    """`limits` are the lowest value, the highest, and any others that must occur."""
    if tensor.format != tensor.original_format and tensor.shape != tensor.original_shape:
        raise NotModelledError(f"npurig does not convert a case's {tensor.original_format} to {tensor.format}")
    given = list(limits or [None])
    ends = given[:2] if given[1:] else given * 2
    low, high = (usual if each is None else each for each, usual in zip(ends, _DEFAULT_RANGE, strict=True))
    named = [low, high, *(each for each in given[2:] if each is not None)]
    shape, dtype = stored_as(tensor)
    with np.errstate(all="ignore"):
        if tensor.dtype == "uint1":
            return np.packbits(_values(rng, math.prod(tensor.shape), dtype, named))
        if tensor.dtype in NARROW:
            return _narrow_values(rng, math.prod(shape), tensor.dtype, named).astype(dtype).reshape(shape)
        if dtype.kind != "c":
            return _values(rng, math.prod(shape), dtype, named).reshape(shape)
        return _values(rng, 2 * math.prod(shape), np.finfo(dtype).dtype, named).view(dtype).reshape(shape)


def _narrow_values(rng: np.random.Generator, count: int, name: str, named: list[float]) -> Array:
    if name == "int4":
        return _values(rng, count, DTYPES["int8"], np.clip(named, -8, 7).tolist())
    if name == "float8_e8m0":  # it has only positive values
        low = named[0] if 0 < named[0] < math.inf else _DEFAULT_SCALES[0]
        named = [low, named[1] if low < named[1] < math.inf else _DEFAULT_SCALES[1]]
    return _values(rng, count, DTYPES["float32"], named)


def _values(rng: np.random.Generator, count: int, dtype: np.dtype[Any], named: list[float]) -> Array:
    if is_float(dtype):
        required = np.array(named, np.float64).astype(dtype)
        if str(named[0]) == str(named[1]):
            values = np.full(count, required[0], dtype)
        else:
            values = _floats(rng, count, dtype, named[0], named[1])
    else:
        least, most = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        whole = [0 if math.isnan(each) else int(min(max(each, least), most)) for each in named]
        required = np.array(whole, dtype)
        values = rng.integers(min(whole[:2]), max(whole[:2]), count, dtype, endpoint=True)
    wanted = min(max(count // _SHARE_OF_NAMED_VALUES, len(named)), count)
    if count <= len(named):  # or else a lone element would always be an end of its range
        return rng.permutation(np.concatenate([values, required]))[:count]
    values[rng.choice(count, wanted, replace=False)] = required[np.arange(wanted) % len(required)]
    return values


def _floats(rng: np.random.Generator, count: int, dtype: np.dtype[Any], low: float, high: float) -> Array:
    info = ml_dtypes.finfo(dtype)
    largest = float(info.max)
    low, high = np.nan_to_num(np.array([low, high], np.float64), posinf=largest, neginf=-largest)
    share = rng.random(count)
    if low < 0 < high and max(-low, high) >= 0.99 * largest:  # or else nearly all would be huge
        sizes = np.exp2(rng.integers(info.minexp, info.maxexp, count))
        return np.asarray(np.clip((2 * share - 1) * sizes, low, high).astype(dtype))
    return np.asarray((low * (1 - share) + high * share).astype(dtype))
