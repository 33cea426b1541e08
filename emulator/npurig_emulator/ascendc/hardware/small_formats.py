"""Elements of eight and four bits that numpy has no arithmetic for. Each is held as a code in a uint8."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from npurig.device.dtypes import Array, Bytes


@dataclass(frozen=True)
class SmallFloat:
    bits: int
    magnitude: Callable[[int], float]
    """Of a code without its sign, as if no code were special."""
    largest: int
    """The code of the largest finite value."""
    infinity: int | None = None
    nan: int | None = None

    @property
    def _sign(self) -> int:
        return 1 << self.bits - 1

    @cached_property
    def _values(self) -> Array:
        finite = self.magnitude(self.largest)
        special = [math.inf if code == self.infinity else math.nan for code in range(self._sign)]
        positive = [size if (size := self.magnitude(code)) <= finite else special[code] for code in range(self._sign)]
        values = np.array([*positive, *(-size for size in positive)], np.float32)
        if self.nan is not None:
            values[self.nan] = math.nan
        return values

    @cached_property
    def _ladder(self) -> tuple[Bytes, Array]:
        """Codes and magnitudes in rising order, up to the first step that overflows."""
        codes = sorted(range(self._sign), key=self.magnitude)
        codes = codes[: codes.index(self.largest) + 2]
        return np.array(codes, np.uint8), np.array([self.magnitude(code) for code in codes], np.float32)

    def decode(self, codes: Bytes) -> Array:
        return self._values[codes]

    def encode(self, values: Array, rounding: str, saturate: bool, keep_nan: bool = False) -> Bytes:
        """A format with no NaN always saturates. `keep_nan` spares NaN from saturation."""
        (codes, ladder), values = self._ladder, values.astype(np.float32)
        nans, negative = np.isnan(values), np.signbit(values)
        size = np.where(nans, np.float32(0), np.abs(values))
        below = np.minimum(np.searchsorted(ladder, size, side="right"), ladder.size - 1) - 1
        middle = (ladder[below] + ladder[below + 1]) / 2
        if rounding in ("CAST_RINT", "CAST_ROUND"):
            up = (size > middle) | (size == middle) & ((below % 2 == 1) | (rounding == "CAST_ROUND"))
        else:
            outward = {"CAST_FLOOR": negative, "CAST_CEIL": ~negative}.get(rounding, np.False_)
            up = (size >= ladder[below + 1]) | outward & (size > ladder[below])
        result = codes[below + up]
        if saturate and self.nan is not None:
            result[result == codes[-1]] = self.largest
        if self.nan == self._sign:
            negative = negative & (result != 0)
        if self.infinity is None and self.nan is not None:
            negative = negative & (result != self.nan)
        result |= negative * np.uint8(self._sign)
        result[nans] = 0 if self.nan is None or (saturate and not keep_nan) else self.nan
        return np.asarray(result)


def _binary(fraction_bits: int, bias: int) -> Callable[[int], float]:
    def magnitude(code: int) -> float:
        exponent, fraction = divmod(code, 1 << fraction_bits)
        return math.ldexp(fraction + (bool(exponent) << fraction_bits), max(exponent, 1) - bias - fraction_bits)

    return magnitude


def _hifloat(code: int) -> float:
    """A prefix says how many bits the exponent has. It is a sign and a magnitude whose leading 1 is not stored."""
    if code < 8:
        return math.ldexp(1, code - 23) if code else 0.0
    exponent_bits = 1 + (code >> 5) if code >= 32 else code >> 4
    fraction_bits = min(3, 5 - exponent_bits)
    field, fraction = divmod(code % (1 << exponent_bits + fraction_bits), 1 << fraction_bits)
    lead = 1 << exponent_bits >> 1
    exponent = -field if field & lead else field | lead
    return math.ldexp(fraction + (1 << fraction_bits), exponent - fraction_bits)


SMALL_FLOATS = {
    "fp8_e4m3fn_t": SmallFloat(8, _binary(3, 7), largest=0x7E, nan=0x7F),
    "fp8_e5m2_t": SmallFloat(8, _binary(2, 15), largest=0x7B, infinity=0x7C, nan=0x7F),
    "hifloat8_t": SmallFloat(8, _hifloat, largest=0x6E, infinity=0x6F, nan=0x80),
    "fp4x2_e2m1_t": SmallFloat(4, _binary(1, 1), largest=7),
    "fp4x2_e1m2_t": SmallFloat(4, _binary(2, 1), largest=7),
}


def split_nibbles(packed: Bytes) -> Bytes:
    """The low half of a byte comes first."""
    return np.stack([packed & np.uint8(15), packed >> np.uint8(4)], axis=-1).reshape(*packed.shape[:-1], -1)


def join_nibbles(codes: Bytes) -> Bytes:
    return codes[..., ::2] & np.uint8(15) | codes[..., 1::2] << np.uint8(4)
