"""Types that a device holds only as bytes. A golden has them as TTK does: one to an element, but for `uint1`."""

from __future__ import annotations

import importlib
from typing import Any

import numpy as np

from npurig.device.dtypes import DTYPES, Array
from npurig.device.errors import NotModelledError
from npurig.toolchain.tensor_types import TENSOR_TYPES

NARROW = {"int4": "ml_dtypes", **dict.fromkeys(("hifloat8", "float8_e8m0", "float4_e2m1", "float4_e1m2"), "en_dtypes")}
"""With the package that has each."""


def numpy_type(name: str) -> np.dtype[Any]:
    if name in NARROW:
        scalar: type[np.generic] = getattr(importlib.import_module(NARROW[name]), name)
        return np.dtype(scalar)
    if name not in DTYPES:
        raise NotModelledError(f"npurig does not run case files with tensors of {name}")
    return DTYPES[name]


def byte_count(name: str, elements: int) -> int:
    return -(-elements * TENSOR_TYPES[name].bits // 8)


def packed(values: Array, name: str) -> Array:
    """Of two elements in a byte, the first is in the low half."""
    codes = np.ascontiguousarray(values).reshape(-1).view(np.uint8)
    if TENSOR_TYPES[name].bits == 8:
        return codes
    pairs = np.pad(codes & 15, (0, codes.size % 2)).reshape(-1, 2)
    return np.asarray(pairs[:, 0] | pairs[:, 1] << 4)


def unpacked(held: Array, name: str, elements: int) -> Array:
    codes = np.asarray(held).reshape(-1)
    if TENSOR_TYPES[name].bits == 4:
        codes = np.stack([codes & 15, codes >> 4], axis=-1).reshape(-1)
    return codes[:elements].view(numpy_type(name))


def as_ordinary(values: Array, name: str) -> Array:
    """Rounded to the type, and then held exactly in one of numpy's own."""
    dtype = numpy_type(name)
    if values.dtype != dtype:
        values = values.astype(np.float32).astype(dtype)
    return values.astype(np.int8 if name == "int4" else np.float32)
