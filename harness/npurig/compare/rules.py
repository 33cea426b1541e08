"""The rules. Each judges finite values only: NaN and infinity are settled before it is asked."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

import numpy as np

from npurig.compare.floats import DType, binade, bits, distance, epsilon, is_inexact, magnitude, steps_apart
from npurig.device.dtypes import Array


@dataclass
class Tally:
    """What a pass over the arrays found."""

    compared: int = 0
    special: int = 0  # wrong by a NaN or an infinity
    measured: int = 0  # finite on both sides, and given to the rule
    outside: int = 0
    error_sum: float = 0.0
    error_max: float = 0.0


class Rule(ABC):
    """A way to compare arrays. Get one from `parse_rule`; `str` gives the text that parses back to it."""

    _uses_mean: ClassVar[bool] = False

    @abstractmethod
    def __str__(self) -> str: ...

    @abstractmethod
    def _describe(self, dtype: DType) -> str:
        """The rule's limits for an output of this type, and where they come from."""

    @abstractmethod
    def _measure(self, actual: Array, expected: Array) -> tuple[Array, Array]:
        """Each element's error, by which the worst is chosen, and whether it is outside the rule's bound."""

    def _objection(self, tally: Tally, dtype: DType) -> str | None:
        """Why the finite elements fail, or None if they pass. Empty where the count of them says it all."""
        return "" if tally.outside else None

    def _blame(self, error: Array, outside: Array, tally: Tally, dtype: DType) -> Array:
        """The elements at fault, given that there is an objection."""
        return outside

    def _for_dtype(self, dtype: DType) -> Rule:
        return self if is_inexact(dtype) else Exact()


@dataclass(frozen=True)
class Exact(Rule):
    def __str__(self) -> str:
        return "exact"

    def _describe(self, dtype: DType) -> str:
        return "bit for bit"

    def _measure(self, actual: Array, expected: Array) -> tuple[Array, Array]:
        if actual.dtype.kind == "c":
            outside = (bits(actual.real) != bits(expected.real)) | (bits(actual.imag) != bits(expected.imag))
        else:
            outside = bits(actual) != bits(expected)
        return distance(actual, expected), outside


@dataclass(frozen=True)
class Ulp(Rule):
    steps: int

    def __str__(self) -> str:
        return f"ulp:{self.steps}"

    def _describe(self, dtype: DType) -> str:
        return f"at most {self.steps} ULP of {dtype.name} from the correctly rounded value"

    def _measure(self, actual: Array, expected: Array) -> tuple[Array, Array]:
        error = steps_apart(actual, expected)
        return error, error > self.steps

    def _objection(self, tally: Tally, dtype: DType) -> str | None:
        return f"the largest error is {tally.error_max:,.0f} ULP" if tally.outside else None


@dataclass(frozen=True)
class Tolerance(Rule):
    rtol: float = 0.0
    atol: float = 0.0

    def __str__(self) -> str:
        return f"rtol={self.rtol!r},atol={self.atol!r}"

    def _describe(self, dtype: DType) -> str:
        return "|actual - expected| <= atol + rtol * |expected|"

    def _measure(self, actual: Array, expected: Array) -> tuple[Array, Array]:
        error = distance(actual, expected)
        return error, error > self.atol + self.rtol * magnitude(expected)

    def _for_dtype(self, dtype: DType) -> Rule:
        return Exact() if dtype.kind == "b" else self


class Limits(NamedTuple):
    """Huawei's figures for one type. All but `cap` are powers of two, given by their exponents."""

    rtol: int
    atol: int
    cap: float
    mere: int


_LIMITS = {
    "float16": Limits(rtol=-9, atol=-9, cap=0.1, mere=-10),
    "bfloat16": Limits(rtol=-6, atol=-6, cap=1.0, mere=-7),
    "float32": Limits(rtol=-10, atol=-16, cap=0.01, mere=-13),
    "float8_e4m3fn": Limits(rtol=-2, atol=-4, cap=1.0, mere=-3),
    "float8_e5m2": Limits(rtol=-1, atol=-3, cap=0.1, mere=-2),
}


def limits_of(dtype: DType) -> Limits:
    # As in TTK, a type that the standard does not list takes float32's figures.
    return _LIMITS.get(dtype.name, _LIMITS["float32"])


@dataclass(frozen=True)
class Mixed(Rule):
    def __str__(self) -> str:
        return "mixed"

    def _describe(self, dtype: DType) -> str:
        limits = limits_of(dtype)
        return (
            f"99% of elements within 2^{limits.atol} + 2^{limits.rtol} * |expected|, and none off by more than "
            f"{limits.cap:g} or 32 ULP (Huawei's mixed tolerance: ops-test-kit, mix_tolerance.py)"
        )

    def _measure(self, actual: Array, expected: Array) -> tuple[Array, Array]:
        limits = limits_of(actual.dtype)
        error, size = distance(actual, expected), magnitude(expected)
        # TTK takes the ULP at 1.0 alone, and so fails large outputs that are correctly rounded.
        ulps = 32 * epsilon(actual.dtype)
        of_cap = error / np.maximum(ulps * binade(size), max(limits.cap, ulps))
        return of_cap, error > 2.0**limits.atol + 2.0**limits.rtol * size

    def _objection(self, tally: Tally, dtype: DType) -> str | None:
        reasons = []
        if 100 * tally.outside > tally.compared:
            reasons.append(f"{tally.outside:,} outside the tolerance, where {tally.compared // 100:,} may be")
        if tally.error_max > 1:
            reasons.append(f"the largest error is {tally.error_max:.4g} times the cap")
        return "; ".join(reasons) or None

    def _blame(self, error: Array, outside: Array, tally: Tally, dtype: DType) -> Array:
        return np.asarray(outside | (error > 1))


@dataclass(frozen=True)
class MereMare(Rule):
    _uses_mean = True

    def __str__(self) -> str:
        return "mere-mare"

    def _describe(self, dtype: DType) -> str:
        power = limits_of(dtype).mere
        return (
            f"mean relative error (MERE) below 2^{power}, and the largest (MARE) below 10 * 2^{power} "
            "(Huawei's MERE/MARE: ops-test-kit, stat_rel_err.py)"
        )

    def _measure(self, actual: Array, expected: Array) -> tuple[Array, Array]:
        error = distance(actual, expected) / (magnitude(expected) + 1e-7)
        return error, error >= 10 * self._threshold(actual.dtype)

    def _objection(self, tally: Tally, dtype: DType) -> str | None:
        threshold = self._threshold(dtype)
        if not tally.outside and self._mere(tally) < threshold:
            return None
        return (
            f"MERE is {self._mere(tally):.3g} (limit {threshold:.3g}) "
            f"and MARE is {tally.error_max:.3g} (limit {10 * threshold:.3g})"
        )

    def _blame(self, error: Array, outside: Array, tally: Tally, dtype: DType) -> Array:
        # With no outlier it is the mean that failed, and the elements that raise it are to blame.
        return outside if tally.outside else error >= min(self._threshold(dtype), tally.error_max)

    def _threshold(self, dtype: DType) -> float:
        return 2.0 ** limits_of(dtype).mere

    @staticmethod
    def _mere(tally: Tally) -> float:
        return tally.error_sum / max(tally.measured, 1)


@dataclass(frozen=True)
class Thousandth(Rule):
    def __str__(self) -> str:
        return "thousandth"

    def _describe(self, dtype: DType) -> str:
        return (
            "more than 99.9% of elements with a relative error below 0.001 "
            "(Huawei's double one-thousandth: msprobe, api_accuracy_checker)"
        )

    def _measure(self, actual: Array, expected: Array) -> tuple[Array, Array]:
        error = distance(actual, expected) / (magnitude(expected) + self._floor(actual.dtype, expected.dtype))
        return error, error >= 0.001

    def _objection(self, tally: Tally, dtype: DType) -> str | None:
        allowed = max(tally.compared - 1, 0) // 1000
        if tally.outside <= allowed:
            return None
        return f"{tally.outside:,} with a relative error of 0.001 or more, where {allowed:,} may have"

    @staticmethod
    def _floor(actual: DType, expected: DType) -> float:
        if actual.name == "bfloat16":
            return 2.0**-8
        # msprobe asks numpy for the golden's epsilon, and numpy has none for fp8.
        return epsilon(np.dtype(np.float32) if expected.itemsize == 1 else expected)
