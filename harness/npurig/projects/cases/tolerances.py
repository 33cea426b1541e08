"""How closely an output must agree with its golden."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npurig.compare.floats import DType, is_inexact
from npurig.compare.parse import choose_rule
from npurig.compare.rules import Exact, MereMare, Mixed, Rule, Tally, Tolerance, Ulp
from npurig.device.dtypes import Array
from npurig.device.errors import InputError, NotModelledError
from npurig.projects.cases.narrow_types import NARROW, numpy_type

_DEFAULT_ATOL = 1e-8
_REQUANTISED_SHARE = 0.001


@dataclass(frozen=True)
class AllBut(Rule):
    """A rule for single elements, which a share of them may miss."""

    rule: Rule
    share: float

    def __post_init__(self) -> None:
        if not 0 <= self.share < 1:
            raise InputError(f"the share of elements that may miss a tolerance is from 0 to below 1, not {self.share}")

    def __str__(self) -> str:
        return str(self.rule)

    def _describe(self, dtype: DType) -> str:
        return f"{self.rule._describe(dtype)}, which a share of {self.share:g} of the elements may miss"

    def _measure(self, actual: Array, expected: Array) -> tuple[Array, Array]:
        return self.rule._measure(actual, expected)

    def _objection(self, tally: Tally, dtype: DType) -> str | None:
        allowed = int(self.share * tally.compared)
        return f"{tally.outside:,} outside the tolerance, where {allowed:,} may be" if tally.outside > allowed else None

    def _for_dtype(self, dtype: DType) -> Rule:
        return self


@dataclass(frozen=True)
class MereMareBelow(MereMare):
    threshold: float

    def _describe(self, dtype: DType) -> str:
        return f"mean relative error (MERE) below {self.threshold:g}, and the largest (MARE) below ten times that"

    def _threshold(self, dtype: DType) -> float:
        return self.threshold


@dataclass(frozen=True)
class StepsOfHiFloat8(Ulp):
    """For its values, held in float32."""

    def _describe(self, dtype: DType) -> str:
        return f"at most {self.steps} ULP of hifloat8"

    def _measure(self, actual: Array, expected: Array) -> tuple[Array, Array]:
        every = np.sort(np.arange(256, dtype=np.uint8).view(numpy_type("hifloat8")).astype(np.float32))
        error = np.abs(every.searchsorted(actual) - every.searchsorted(expected)).astype(np.float64)
        return error, error > self.steps


def rule_for(name: str, declared: Mapping[str, Any], pair: Sequence[float | None] | None, atol: float | None) -> Rule:
    """`declared` is what a TestSpec says for the type. `pair` is the row's relative tolerance, and its share."""
    standard = str(declared.get("standard", "")).lower()
    if standard == "quant":
        if name not in ("int4", "int8", "uint8"):
            raise InputError(f"the standard quant lets an integer of 4 or 8 bits be off by one, and is not for {name}")
        return AllBut(Tolerance(atol=1), declared.get("ptol", 0))
    if standard in ("bin", "binary", "binary_equal"):
        return Exact()
    if name == "hifloat8":
        return AllBut(StepsOfHiFloat8(1), _REQUANTISED_SHARE)
    if name in NARROW or not is_inexact(dtype := numpy_type(name)):
        return Exact()
    if dtype.itemsize == 1:
        return AllBut(Ulp(1), _REQUANTISED_SHARE)
    if standard == "stat_rel_err":
        return MereMareBelow(declared["threshold"]) if declared.get("threshold") else MereMare()
    # cross_check weighs the errors against those of another maker's device. Without one, the row's tolerance holds.
    if standard == "mix_tolerance" or (standard in ("", "cross_check") and pair is None):
        return Mixed()
    if standard not in ("", "cross_check", "close", "isclose"):
        raise NotModelledError(
            f"npurig does not have the standard {declared['standard']}: choose a rule with --compare"
        )
    usual = 1e-3 if dtype.itemsize == 2 else 1e-4
    rtol, share = (usual if each is None else each for each in [*(pair or ()), None, None][:2])
    atol = declared.get("atol", _DEFAULT_ATOL if atol is None else atol)
    return AllBut(choose_rule(None, declared.get("rtol", rtol), atol), declared.get("ptol", share))
