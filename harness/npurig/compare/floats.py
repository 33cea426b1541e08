"""Arithmetic on the elements of any device type, free of overflow and of double rounding."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeAlias

import ml_dtypes
import numpy as np

from npurig.device.dtypes import POISON_BYTE, Array, as_bytes, is_float

DType: TypeAlias = np.dtype[Any]

_finfo: Callable[[DType], np.finfo[Any]] = ml_dtypes.finfo


def is_inexact(dtype: DType) -> bool:
    return is_float(dtype) or dtype.kind == "c"


def reference_dtype(dtype: DType) -> DType:
    """The type in which a reference for this float or complex type is computed."""
    return np.dtype(np.complex128 if dtype.kind == "c" else np.float64)


def widen(values: Array) -> Array:
    return values.astype(reference_dtype(values.dtype), copy=False)


def bits(values: Array) -> Array:
    """Real values as unsigned integers."""
    return values.view(f"u{values.itemsize}")


def is_poison(values: Array) -> Array:
    """Which elements of a flat array consist of nothing but the byte that fresh memory holds."""
    if values.dtype.kind == "c":
        return np.asarray(is_poison(values.real) & is_poison(values.imag))
    return np.asarray(bits(values) == bits(np.full(values.itemsize, POISON_BYTE, np.uint8).view(values.dtype)))


def same_bytes(left: Array, right: Array) -> bool:
    word = np.uint8 if left.nbytes % 8 else np.uint64
    return bool((as_bytes(left).view(word) == as_bytes(right).view(word)).all())


def distance(actual: Array, expected: Array) -> Array:
    """|actual - expected| in float64. Integers are subtracted first, because float64 cannot hold all of them."""
    if is_inexact(actual.dtype):
        return np.asarray(np.abs(widen(actual) - widen(expected)))
    gap = bits(np.maximum(actual, expected)) - bits(np.minimum(actual, expected))
    return np.asarray(gap, np.float64)


def magnitude(values: Array) -> Array:
    return np.asarray(np.abs(widen(values)))


def epsilon(dtype: DType) -> float:
    return float(_finfo(dtype).eps)


def binade(values: Array) -> Array:
    """The greatest power of two that is no more than each float64 magnitude, or zero for a subnormal."""
    return np.asarray(bits(values) & np.uint64(0x7FF << 52)).view(np.float64)


def steps_apart(actual: Array, expected: Array) -> Array:
    """How many values of `actual`'s type lead from each finite element to the one nearest `expected`."""
    if actual.dtype.kind == "c":
        real, imaginary = steps_apart(actual.real, expected.real), steps_apart(actual.imag, expected.imag)
        return np.asarray(np.maximum(real, imaginary))
    ranks = _rank(actual, actual.dtype), _rank(expected, actual.dtype)
    # Only float64 has so many values that the difference of two ranks can overflow.
    return distance(*ranks) if actual.itemsize == 8 else np.asarray(np.abs(ranks[0] - ranks[1]))


def _rank(values: Array, dtype: DType) -> Array:
    """The place of each value, once rounded, among those of `dtype`. Both zeros have place 0."""
    if values.dtype == dtype:
        signed, sign_bit = values.view(f"i{dtype.itemsize}"), 8 * dtype.itemsize - 1
        rank, sign = signed & ((1 << sign_bit) - 1), signed >> sign_bit
        return np.asarray((rank ^ sign) - sign, np.int64)
    # A cast would round twice for bfloat16 and fp8, and would put every overflow one step past the largest value.
    info = _finfo(dtype)
    size = np.abs(values)
    power = np.maximum(binade(size), 2.0**info.minexp)
    binades_below = (power.view(np.int64) >> 52) - (1023 + int(info.minexp))
    steps = 2.0**info.nmant
    return np.asarray(np.copysign(binades_below * steps + np.rint(size / power * steps), values), np.int64)


def specials_agree(actual: Array, expected: Array) -> Array:
    """For pairs with a NaN or an infinity on either side: whether the output is the one expected."""
    if actual.dtype.kind == "c":
        return np.asarray(specials_agree(actual.real, expected.real) & specials_agree(actual.imag, expected.imag))
    never_written = is_poison(actual) & ~is_poison(expected)
    both_nan = np.isnan(actual) & np.isnan(expected)
    # The cast lets a reference beyond the type's range stand for the infinity that it rounds to.
    return np.asarray(both_nan & ~never_written | (actual == expected.astype(actual.dtype)))
