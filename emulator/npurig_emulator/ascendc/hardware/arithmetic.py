"""What the vector unit computes, on arrays of any shape. Register and memory-based calls share it.

Results are the same bits on every host: each is the exact value rounded once, and NaN has one pattern.
"""

from __future__ import annotations

import decimal
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import ml_dtypes
import numpy as np

from npurig.device.dtypes import Array, is_float
from npurig_emulator.ascendc.hardware.conversion import (
    bits_of,
    infinity_bits,
    is_nan,
    round_to_float,
    saturated,
    settle_nans,
)

_SIGNED = {size: np.dtype(f"i{size}") for size in (1, 2, 4, 8)}
_LEAST_NORMAL = 1 << 23
_KEPT_IN_LOW_WORD = np.array(3, np.int32)
_NEAR_TIE = (1 << 31) - (32 << 3)


@dataclass
class Control:
    """The special registers: CTRL, the AR that `Squeeze` counts in, and the vector mask."""

    # Huawei's pages disagree on bit 48 at start-up. This follows the boundary-value page: half is IEEE by default.
    bits: int = 1 << 60 | 1 << 48
    ar: int = 0
    squeezed: int | None = None
    """The bytes that the last `Squeeze` kept, until a store takes them."""
    vector_mask: int = (1 << 128) - 1
    """MASK1 and MASK0, which `SetVectorMask` sets."""

    def bit(self, position: int) -> bool:
        return bool(self.bits >> position & 1)

    def set_bit(self, position: int, value: int) -> None:
        self.bits = self.bits & ~(1 << position) | (value & 1) << position

    @property
    def saturates_floats(self) -> bool:
        return self.bit(60) and not self.bit(48)

    @property
    def saturates_integers(self) -> bool:
        return self.bit(53)

    def saturates(self, to_float: bool, asked: bool) -> bool:
        """Whether a conversion saturates. What the call asks for counts only while bit 60 is clear."""
        return not self.bit(48 if to_float else 59) if self.bit(60) else asked


@dataclass(frozen=True)
class Operation:
    compute: Callable[..., Array]
    flushes_inputs: bool = False
    flushes_result: bool = False
    """Subnormals become zero there, unless a mode keeps them. A flag is left out where it could change nothing."""
    never_negative: bool = False
    overflows: bool = False
    """Whether CTRL bit 53 makes it clamp integers."""
    bitwise: bool = False
    """Whether it takes floats as bits, so that neither NaN nor saturation means anything."""

    def __call__(
        self, control: Control, *operands: Array, keep_subnormals: bool = False, settles: bool = True
    ) -> Array:
        """Without `settles`, a float32 NaN may have any bits."""
        dtype = operands[0].dtype
        if self.bitwise:
            return np.asarray(self.compute(*map(bits_of, operands))).view(dtype)
        if dtype.kind in "iub":
            if self.overflows and control.saturates_integers and dtype.itemsize < 8:
                wide = self.compute(*(each.astype(np.float64) for each in operands))
                return np.asarray(np.clip(wide, np.iinfo(dtype).min, np.iinfo(dtype).max)).astype(dtype)
            return self.compute(*operands)
        if self.flushes_inputs and not keep_subnormals:
            operands = tuple(map(_flushed, operands))
        result = np.asarray(self.compute(*operands))
        if self.flushes_result and not keep_subnormals:
            result = _flushed(result, never_negative=self.never_negative)
        return finish(control, result) if settles or dtype.type is not np.float32 else result

    def kept_bytes(self, control: Control, dtype: np.dtype[Any]) -> Callable[[Array], Array] | None:
        """An `operands.KeptBytes`, or None if each byte of a result may depend on the whole lane."""
        if self.bitwise:
            return lambda known: known
        if self.overflows and dtype.kind in "iu" and not control.saturates_integers:
            # In arithmetic that wraps, a carry only travels upwards.
            return lambda known: np.logical_and.accumulate(known, axis=1)
        return None

    def ufunc_for(self, dtype: np.dtype[Any]) -> np.ufunc | None:
        """One that does all of it for this type, once its NaNs are settled, whatever the special registers hold."""
        is_plain = dtype.type is np.float32 and not (self.bitwise or self.flushes_inputs or self.flushes_result)
        return self.compute if is_plain and isinstance(self.compute, np.ufunc) else None


def finish(control: Control, fresh: Array) -> Array:
    """A new float result as it leaves the vector unit."""
    return saturated(fresh) if fresh.dtype.type is np.float16 and control.saturates_floats else settle_nans(fresh)


def _flushed(values: Array, *, never_negative: bool = False) -> Array:
    bits, infinity = bits_of(values), infinity_bits(values.dtype)
    # As unsigned integers the least is the positive value nearest to zero, and as signed ones the negative.
    signed = bits.view(_SIGNED[bits.itemsize])
    if not bits.size or (
        bits.item(bits.argmin()) & infinity and (never_negative or signed.item(signed.argmin()) & infinity)
    ):
        return values
    exponent = bits & bits.dtype.type(infinity)
    return np.where(exponent, bits, bits & bits.dtype.type(1 << 8 * bits.itemsize - 1)).view(values.dtype)


def scalar(value: float, dtype: np.dtype[Any]) -> Array:
    """A C++ number converted to an element type."""
    if type(value) is dtype.type and dtype.kind == "f":
        return np.asarray(value)
    if dtype.kind in "iu" and isinstance(value, int | float | np.generic):
        whole = int(value) if abs(value) < np.inf else 0
        return np.array(whole % (1 << 8 * dtype.itemsize), f"u{dtype.itemsize}").view(dtype)
    if dtype.type is ml_dtypes.bfloat16:
        return round_to_float(np.asarray(value).astype(np.float64), dtype)
    return np.asarray(value).astype(dtype)


def _far_from_ties(wide: Array) -> bool:
    """Whether each float64 is over 32 of its own places from the middle between two normal float32. It spoils them.

    Rounding drops 29 bits. At the top of an int32, those of a tie make its least value, and those just short of one
    its greatest. The upper words are looked at too, which is quicker than skipping them and can only add doubt.
    """
    words = wide.view(np.int32)
    np.left_shift(words, _KEPT_IN_LOW_WORD, out=words)
    return bool(words.item(words.argmin()) > -_NEAR_TIE and words.item(words.argmax()) < _NEAR_TIE)


def _correctly_rounded(
    estimate: np.ufunc, precise: Callable[[decimal.Context, decimal.Decimal], decimal.Decimal]
) -> Callable[[Array], Array]:
    """numpy's float64 functions differ between hosts in the last place. Where that could show, decimals decide."""
    doubt = 2.0**-49

    def compute(values: Array) -> Array:
        wide = values.astype(np.float64)
        estimate(wide, out=wide)
        if values.dtype.type is np.float32 and values.ndim and values.size:
            rounded = wide.astype(np.float32)
            # Subnormals have their ties elsewhere. Only the exponential can be that small, and it is positive.
            if (bits := bits_of(rounded)).item(bits.argmin()) > _LEAST_NORMAL:
                if _far_from_ties(wide.ravel()):
                    return rounded
                wide[...] = values
                estimate(wide, out=wide)
        inner = np.multiply(wide, 1 - doubt, out=wide).astype(values.dtype)
        outer = np.multiply(wide, 1 + 2 * doubt, out=wide).astype(values.dtype)
        for at in (bits_of(inner) != bits_of(outer)).ravel().nonzero()[0]:
            exact = precise(decimal.Context(prec=60), decimal.Decimal(float(values.flat[at])))
            if exact.copy_abs() > abs(float(inner.flat[at]) + float(outer.flat[at])) / 2:
                inner.flat[at] = outer.flat[at]
        return inner

    return compute


def ranks(values: Array) -> Array:
    """Integers in the order of these floats, with -0 below +0."""
    signed = values.view(f"i{values.dtype.itemsize}")
    kind = signed.dtype.type
    return np.asarray(signed ^ (signed >> kind(8 * signed.itemsize - 1)) & kind(np.iinfo(kind).max))


def _extreme(pick: Callable[[Array, Array], Array], of_zeros: Callable[[Array, Array], Array]) -> Callable[..., Array]:
    def compute(left: Array, right: Array) -> Array:
        if not is_float(left.dtype):
            return pick(left, right)
        if left.dtype.itemsize == 2:
            chosen = ranks(np.asarray(pick(ranks(left), ranks(right)))).view(left.dtype)
            return np.where(is_nan(left) | is_nan(right), left.dtype.type(np.nan), chosen)
        # Equal values differ at most in the sign of zero, and -0 ranks below +0.
        tied, picked = left == right, pick(left, right)
        if not tied.any():
            return picked
        return np.where(tied, of_zeros(bits_of(left), bits_of(right)).view(left.dtype), picked)

    return compute


_maximum = _extreme(np.maximum, np.bitwise_and)


def _divide(left: Array, right: Array) -> Array:
    if is_float(left.dtype):
        return np.asarray(left / right)
    # A zero divisor gives all ones, as Huawei's 64-bit division does.
    by_zero = right == 0
    divisor = np.where(by_zero, right.dtype.type(1), right)
    quotient, remainder = np.divmod(left, divisor)
    quotient = quotient + ((remainder != 0) & ((left < 0) != (divisor < 0)))
    return np.asarray(np.where(by_zero, ~left.dtype.type(0), quotient))


def fused_multiply_add(left: Array, right: Array, addend: Array) -> Array:
    if not is_float(left.dtype) or left.dtype == np.float64:
        return np.asarray(left * right + addend)
    product, wide = left.astype(np.float64) * right.astype(np.float64), addend.astype(np.float64)
    total = np.asarray(product + wide)
    # The product is exact. A two-sum finds what the sum lost, and a sticky last bit keeps it from rounding twice.
    share = total - product
    lost = (product - (total - share)) + (wide - share)
    inexact = np.abs(lost) > 0
    if inexact.any():
        total = ((total.view(np.int64) - (inexact & ((lost < 0) != (total < 0)))) | inexact).view(np.float64)
    return round_to_float(np.asarray(total), left.dtype)


def _shift(values: Array, left_by: Array) -> Array:
    """A negative count shifts right, which Huawei's 64-bit shifts rely on."""
    width, kind = 8 * values.dtype.itemsize, values.dtype.type
    count = np.minimum(np.abs(left_by), width - 1).astype(kind)
    if not left_by.ndim and abs(left_by) < width:
        return np.asarray(values >> count if left_by < 0 else values << count)
    left, right = values << count, values >> count
    if values.dtype.kind == "u":
        right = np.where(left_by <= -width, kind(0), right)
    return np.asarray(np.where(left_by < 0, right, np.where(left_by >= width, kind(0), left)))


def _count(counts: Array) -> Array:
    return np.asarray(np.clip(counts.astype(np.int64), -64, 64)).astype(np.int8)


def _leaky(values: Array, slope: Array) -> Array:
    # The sign bit decides: in Huawei's boundary-value tables +0 passes whatever the slope, and -0 is multiplied.
    return np.where(np.signbit(values), values * slope, values)


def _log2(context: decimal.Context, value: decimal.Decimal) -> decimal.Decimal:
    return context.divide(context.ln(value), context.ln(2))


OPERATIONS = {
    "add": Operation(np.add, overflows=True),
    "sub": Operation(np.subtract, overflows=True),
    "mul": Operation(np.multiply, overflows=True),
    "div": Operation(_divide, flushes_inputs=True, flushes_result=True),
    "fma": Operation(fused_multiply_add, overflows=True),
    "max": Operation(_maximum),
    "min": Operation(_extreme(np.minimum, np.bitwise_or)),
    "and": Operation(np.bitwise_and, bitwise=True),
    "or": Operation(np.bitwise_or, bitwise=True),
    "xor": Operation(np.bitwise_xor, bitwise=True),
    "not": Operation(np.invert, bitwise=True),
    "shift_left": Operation(lambda values, counts: _shift(values, _count(counts))),
    "shift_right": Operation(lambda values, counts: _shift(values, -_count(counts))),
    "abs": Operation(np.abs),
    "abs_sub": Operation(lambda left, right: np.abs(left - right)),
    "neg": Operation(np.negative, overflows=True),
    "relu": Operation(lambda values: _maximum(values, scalar(0, values.dtype))),
    "leaky_relu": Operation(_leaky),
    "exp": Operation(_correctly_rounded(np.exp, decimal.Context.exp), flushes_result=True, never_negative=True),
    "ln": Operation(_correctly_rounded(np.log, decimal.Context.ln), flushes_inputs=True),
    "log2": Operation(_correctly_rounded(np.log2, _log2), flushes_inputs=True),
    "log10": Operation(_correctly_rounded(np.log10, decimal.Context.log10), flushes_inputs=True),
    "sqrt": Operation(np.sqrt, flushes_inputs=True),
}
"""Called as `OPERATIONS[name](control, *operands)`. `fma` is `a * b + c`."""

COMPARISONS: dict[str, Callable[[Array, Array], Array]] = {
    "LT": np.less,
    "GT": np.greater,
    "EQ": np.equal,
    "LE": np.less_equal,
    "GE": np.greater_equal,
    "NE": np.not_equal,
}
"""By the names of `CMPMODE`. Only `NE` holds of a NaN."""
