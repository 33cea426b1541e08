"""Rounding and conversion between element types, on arrays of any shape.

Roundings are named as in `RoundMode`. A NaN that comes out has every bit but the sign set, as in Huawei's examples,
and so does not depend on the host.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import cache
from typing import Any

import ml_dtypes
import numpy as np

from npurig.device.dtypes import Array, is_float

_FLOAT, _DOUBLE = np.dtype(np.float32), np.dtype(np.float64)
_UNSIGNED = {size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}


def _ties_away(values: Array) -> Array:
    whole = np.trunc(values)
    away: Array = whole + np.copysign(np.abs(values - whole) >= 0.5, values)
    return away


def _to_odd(values: Array) -> Array:
    whole = np.trunc(values)
    odd: Array = whole + np.copysign((whole != values) & (np.fmod(whole, 2) == 0), values)
    return odd


ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "CAST_NONE": np.rint,
    "CAST_RINT": np.rint,
    "CAST_FLOOR": np.floor,
    "CAST_CEIL": np.ceil,
    "CAST_TRUNC": np.trunc,
    "CAST_ROUND": _ties_away,
    "CAST_ODD": _to_odd,
}
"""To a whole number, in float32 or float64."""


def bits_of(values: Array) -> Array:
    return values.view(_UNSIGNED[values.itemsize])


@cache
def infinity_bits(dtype: np.dtype[Any]) -> int:
    return int(bits_of(np.array(np.inf, dtype)))


def is_nan(values: Array) -> Array:
    if values.dtype.itemsize != 2:
        return np.asarray(np.isnan(values))
    # numpy would convert each 16-bit element in software.
    return np.asarray(bits_of(values) & np.uint16(0x7FFF) > np.uint16(infinity_bits(values.dtype)))


def settle_nans(fresh: Array) -> Array:
    """Gives every NaN the device's bits, in place."""
    # argmax stops at a NaN, and needs no temporary array.
    if fresh.dtype is _FLOAT and fresh.size and not math.isnan(fresh.item(fresh.argmax())):
        return fresh
    nans = is_nan(fresh)
    if np.count_nonzero(nans):
        np.putmask(bits_of(fresh), nans, (1 << 8 * fresh.dtype.itemsize - 1) - 1)
    return fresh


def saturated(values: Array) -> Array:
    """Of half or bfloat16: infinities become the largest finite values, and NaN becomes 0."""
    bits, infinity = bits_of(values), np.uint16(infinity_bits(values.dtype))
    magnitude = bits & np.uint16(0x7FFF)
    if not (magnitude >= infinity).any():
        return values
    return np.where(magnitude > infinity, np.uint16(0), bits - (magnitude == infinity)).view(values.dtype)


def round_to_float(wide: Array, to: np.dtype[Any], rounding: str = "CAST_RINT") -> Array:
    """From float32 or float64, with one rounding."""
    nearest = ROUNDINGS[rounding] is np.rint
    # ml_dtypes takes float64 through float32, which would round twice.
    if nearest and (wide.dtype == _FLOAT or to.kind == "f"):
        return wide.astype(to)
    wide, limits = wide.astype(_DOUBLE, copy=False), ml_dtypes.finfo(to)
    last_place = np.maximum(np.frexp(wide)[1] - 1, limits.minexp) - limits.nmant
    rounded = np.ldexp(ROUNDINGS[rounding](np.ldexp(wide, -last_place)), last_place)
    if not nearest and rounding != "CAST_ROUND":
        # Rounding towards zero never makes an infinity.
        low = -np.inf if rounding == "CAST_FLOOR" else -float(limits.max)
        high = np.inf if rounding == "CAST_CEIL" else float(limits.max)
        rounded = np.where(np.isinf(wide), wide, np.clip(rounded, low, high))
    return np.asarray(rounded).astype(to)


def round_to_whole(values: Array, rounding: str) -> Array:
    """Whole numbers of the same float type."""
    return settle_nans(np.asarray(ROUNDINGS[rounding](values.astype(_FLOAT))).astype(values.dtype))


def to_integer(values: Array, limits: tuple[int, int], rounding: str, saturate: bool) -> Array:
    """Integers that are clamped to the limits, or else have the right low bits."""
    low, high = limits
    if not is_float(values.dtype):
        own = np.iinfo(values.dtype)
        return np.clip(values, max(low, own.min), min(high, own.max)) if saturate else values
    whole = ROUNDINGS[rounding](_widened(values))
    if whole.size and low <= float(whole.min()) and float(whole.max()) <= high:
        return whole.astype(np.int32 if high < 2**31 else np.int64)
    whole = whole.astype(_DOUBLE)
    below, above = whole < float(low), whole >= float(high + 1)
    if not saturate:
        below, above = np.isneginf(whole), np.isposinf(whole)
    # The host's own conversion is undefined past the range of int64.
    size = np.where(np.isfinite(whole), np.abs(whole), 0)
    low_bits = (size if size.max(initial=0) < 2.0**63 else np.fmod(size, 2.0**64)).astype(np.uint64).view(np.int64)
    return np.where(below, low, np.where(above, high, np.where(whole < 0, -low_bits, low_bits)))


def _widened(values: Array) -> Array:
    """A float32 or float64 that rounds to any narrower float as the values themselves do."""
    if values.dtype.itemsize < 4 or values.dtype == _FLOAT:
        return values.astype(_FLOAT, copy=False)
    if values.dtype.kind in "iu" and values.dtype.itemsize == 8:
        # One sticky bit stands for the bits that float64 has no room for.
        dropped = values.dtype.type(0x7FF)
        sticky = (values | (values & dropped) + dropped) & ~dropped
        values = np.where(np.abs(values.astype(_DOUBLE)) < 2.0**53, values, sticky)
    return values.astype(_DOUBLE, copy=False)


def convert(values: Array, to: np.dtype[Any], rounding: str, saturate: bool) -> Array:
    """Between integers, half, bfloat16 and float. `saturate` counts wherever the vector unit has the choice."""
    origin = values.dtype
    if not is_float(to):
        widens_sign = origin.kind == "i" and to.kind == "u" and to.itemsize > origin.itemsize
        # Huawei's boundary-value table shows half to int16 clamping in both modes.
        clamps = saturate or widens_sign or (origin == np.float16 and to == np.int16)
        return to_integer(values, (np.iinfo(to).min, np.iinfo(to).max), rounding, clamps).astype(to)
    result = settle_nans(round_to_float(_widened(values), to, rounding))
    can_overflow = to.itemsize == 2 and origin != np.float16
    return saturated(result) if can_overflow and (saturate or not is_float(origin)) else result
