"""What the vector unit computes, on arrays of any shape. Register and memory-based calls share it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from npurig.device.dtypes import Array, is_float


@dataclass
class Control:
    """The CTRL register."""

    # Huawei's pages disagree on bit 48 at start-up. This follows the boundary-value page: half is IEEE by default.
    bits: int = 1 << 60 | 1 << 48

    def bit(self, position: int) -> bool:
        return bool(self.bits >> position & 1)

    @property
    def saturates_floats(self) -> bool:
        return self.bit(60) and not self.bit(48)


@dataclass(frozen=True)
class Operation:
    compute: Callable[..., Array]
    flushes: bool = False
    """Whether subnormal inputs and results become zero unless a mode says otherwise."""

    def __call__(self, control: Control, *operands: Array, keep_subnormals: bool = False) -> Array:
        if self.flushes and not keep_subnormals:
            result = _flushed(self.compute(*map(_flushed, operands)))
        else:
            result = self.compute(*operands)
        return saturated(result) if result.dtype == np.float16 and control.saturates_floats else result


def _flushed(values: Array) -> Array:
    tiny = np.abs(values) < ml_dtypes.finfo(values.dtype).smallest_normal
    return np.where(tiny, np.copysign(values.dtype.type(0), values), values) if tiny.any() else values


def saturated(values: Array) -> Array:
    """Infinities become the largest finite values, and NaN becomes 0."""
    largest = ml_dtypes.finfo(values.dtype).max
    return np.where(np.isnan(values), 0, np.clip(values, -largest, largest)).astype(values.dtype)


def scalar(value: float, dtype: np.dtype[Any]) -> Array:
    """A C++ number converted to an element type."""
    return np.asarray(value).astype(dtype)


def _rounded_once(function: Callable[[Array], Array]) -> Callable[[Array], Array]:
    # numpy's own float32 functions can be more than 1 ULP off.
    return lambda values: function(values.astype(np.float64)).astype(values.dtype)


def _extreme(pick: Callable[[Array, Array], Array], of_zeros: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    def compute(left: Array, right: Array) -> Array:
        if not is_float(left.dtype):
            return pick(left, right)
        # Equal values differ at most in the sign of zero, and -0 ranks below +0.
        bits = f"u{left.dtype.itemsize}"
        tied = of_zeros(left.view(bits), right.view(bits)).view(left.dtype)
        return np.where(left == right, tied, pick(left, right))

    return compute


_maximum = _extreme(np.maximum, np.bitwise_and)

OPERATIONS = {
    "add": Operation(np.add),
    "sub": Operation(np.subtract),
    "mul": Operation(np.multiply),
    "div": Operation(np.divide, flushes=True),
    "max": Operation(_maximum),
    "min": Operation(_extreme(np.minimum, np.bitwise_or)),
    "and": Operation(np.bitwise_and),
    "or": Operation(np.bitwise_or),
    "xor": Operation(np.bitwise_xor),
    "not": Operation(lambda values: (~values.view(f"u{values.dtype.itemsize}")).view(values.dtype)),
    "abs": Operation(np.abs),
    "neg": Operation(np.negative),
    "relu": Operation(lambda values: _maximum(values, scalar(0, values.dtype))),
    "leaky_relu": Operation(lambda values, slope: np.where(values > 0, values, values * slope)),
    "exp": Operation(_rounded_once(np.exp), flushes=True),
    "ln": Operation(_rounded_once(np.log), flushes=True),
    "sqrt": Operation(_rounded_once(np.sqrt), flushes=True),
}

ROUNDINGS: dict[str, Callable[[Array], Array]] = {
    "CAST_RINT": np.rint,
    "CAST_FLOOR": np.floor,
    "CAST_CEIL": np.ceil,
    "CAST_TRUNC": np.trunc,
    "CAST_ROUND": lambda values: np.trunc(values + np.copysign(0.5, values)),
}
"""To a whole number. They take float64, in which adding a half to a narrower float is exact wherever it matters."""


def convert(values: Array, to: np.dtype[Any], rounding: str, saturate: bool) -> Array:
    """Between types of at most 32 bits. A float result is rounded to the nearest, ties to even."""
    wide = values.astype(np.float64)
    if is_float(to):
        return saturated(wide.astype(to)) if saturate else wide.astype(to)
    limits = np.iinfo(to)
    whole = ROUNDINGS[rounding](wide) if is_float(values.dtype) else wide
    whole = np.nan_to_num(whole, nan=0, posinf=limits.max, neginf=limits.min)
    whole = np.clip(whole, limits.min, limits.max) if saturate else np.fmod(whole, 2.0**32)
    return whole.astype(np.int64).astype(to)
