"""Comparing what a row's call gave with what its golden did."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npurig.compare import PartlyWritten, assert_close
from npurig.compare.floats import is_inexact, reference_dtype, same_bytes
from npurig.compare.parse import parse_rule
from npurig.compare.rules import Exact
from npurig.device.dtypes import Array
from npurig.projects.cases.narrow_types import NARROW, as_ordinary, unpacked
from npurig.projects.cases.table import Row
from npurig.projects.cases.tensors import Side, are_numbers
from npurig.projects.cases.tolerances import AllBut, rule_for
from npurig.projects.operators.arguments import Argument
from npurig.projects.operators.plan import Plan


@dataclass(frozen=True)
class Comparison:
    row: Row
    outputs: Side
    plan: Plan
    tolerances: Mapping[str, Any]
    rule: str | None
    is_promoted: bool
    """Whether the golden was given wider floats."""

    def check_outputs(self, results: list[Any], goldens: list[Any]) -> None:
        __tracebackhide__ = True
        name = self.plan.definition.name
        present = [number for number, each in enumerate(self.outputs.flat) if each]
        # Inputs that were written come first, and are outputs too.
        results = [each for each in results if each is not None][-len(present) :]
        arguments = [*self._written_inputs(), *(each for members in self.plan.outputs for each in members)]
        numbered = zip(present, results, arguments[-len(present) :], strict=False)
        checked = [each for each in numbered if not _is_placeholder(each[1], goldens[each[0]])]
        if len(results) < len(present) or not checked:
            raise self.row.error("output_shapes", f"{name} or its golden gives nothing to compare with these")
        for number, actual, argument in checked:
            try:
                self._check(argument, actual, goldens[number], number)
            except AssertionError as error:
                error.args = (f"output {number} of {name} is not its golden: {error}",)
                raise

    def check_updates(self, results: list[Any], updatable: Sequence[Argument], further: Sequence[Array]) -> None:
        """Each of the golden's further arrays must be what an input has become, in order. No other may change."""
        __tracebackhide__ = True
        pairs = zip(self._written_inputs(), results, strict=False)
        inputs = [(argument, actual) for argument, actual in pairs if any(argument is each for each in updatable)]
        wanted = [each for each in further if any(each.size == actual.size for _, actual in inputs)]
        counts = {0}  # how many of the arrays the inputs so far can account for
        failure = AssertionError("it changes other inputs than those that the golden returns")
        for argument, actual in inputs:
            matched = set()
            for count in sorted(each for each in counts if each < len(wanted) and wanted[each].size == actual.size):
                try:
                    self._check(argument, actual, wanted[count], 0)
                    matched.add(count + 1)
                except AssertionError as error:
                    error.args, failure = (f"input '{argument.name}': {error}",), error
            counts = matched | counts if same_bytes(actual, np.asarray(argument.contents)) else matched
        if len(wanted) not in counts:
            failure.args = (f"{self.plan.definition.name} does not leave its inputs as its golden does: {failure}",)
            raise failure

    def _written_inputs(self) -> list[Argument]:
        """Those with which the results begin."""
        outputs = {port.name for port in self.plan.definition.outputs}
        inputs = zip(self.plan.definition.inputs, self.plan.inputs, strict=True)
        written = (members for port, members in inputs if port.name not in outputs)
        return [each for members in written if any(one.is_written for one in members) for each in members]

    def _check(self, argument: Argument, actual: Any, golden: Array, number: int) -> None:
        """With the tolerance of the output that has this number."""
        __tracebackhide__ = True
        name = argument.dtype if argument.dtype in NARROW else actual.dtype.name
        if name in NARROW:
            shape = argument.shape or ()
            actual = as_ordinary(unpacked(actual, name, math.prod(shape)), name).reshape(shape)
            golden = golden if name == "int4" and golden.dtype.kind in "iu" else as_ordinary(golden, name)
        chosen = parse_rule(self.rule) if self.rule and is_inexact(actual.dtype) else None
        if chosen is None or (name in NARROW and not isinstance(chosen, Exact)):
            pair = self.outputs.spread("precision_tolerances", are_numbers)[number]
            absolute = self.outputs.spread("absolute_precision", lambda each: isinstance(each, int | float))[number]
            chosen = rule_for(name, self.tolerances.get(name, {}), pair, absolute)
        # A row's own tolerance is for a golden in the output's type, and may be finer than that type.
        rounds = isinstance(chosen, Exact) or (isinstance(chosen, AllBut) and self.is_promoted)
        expected = _comparable(golden, actual, rounds=rounds)
        if isinstance(chosen, AllBut) and isinstance(actual, np.ndarray):
            expected = _excusing_rounding(expected, actual)
        assert_close(actual, expected, chosen)


def allow_updates(plan: Plan, further: Sequence[Array]) -> list[Argument]:
    """An optimiser updates inputs that its OpDef does not list as outputs, and its golden returns those last."""
    sizes = {each.size for each in further}
    inputs = (each for members in plan.inputs for each in members if not each.is_written and each.dtype not in NARROW)
    updatable = [each for each in inputs if np.size(np.asarray(each.contents)) in sizes]
    for each in updatable:
        each.is_written = True
    return updatable


def _is_placeholder(actual: Any, golden: Array | None) -> bool:
    """TTK fills outputs with ones, so goldens give a lone 1 for an output that the call does not produce."""
    return golden is None or (
        isinstance(actual, PartlyWritten) and actual.size == golden.size == 1 and golden.item() == 1
    )


def _excusing_rounding(golden: Array, actual: Array) -> Array:
    """No kernel comes nearer than the golden's value rounded to the output's type."""
    if golden.dtype == actual.dtype or golden.shape != actual.shape or not is_inexact(actual.dtype):
        return golden
    with np.errstate(all="ignore"):
        return np.where(golden.astype(actual.dtype) == actual, actual.astype(golden.dtype), golden)


def _comparable(golden: Array, actual: Array, *, rounds: bool) -> Array:
    """A golden may be of any width and, with the right count of elements, of any shape."""
    if golden.dtype.kind == "c" and actual.dtype.kind != "c":
        golden = np.stack([golden.real, golden.imag], axis=-1)
    golden = golden.reshape(actual.shape) if golden.size == actual.size else golden
    if golden.dtype == actual.dtype:
        return golden
    with np.errstate(all="ignore"):
        if is_inexact(actual.dtype):
            return golden.astype(actual.dtype if rounds else reference_dtype(actual.dtype))
        narrowed = golden.astype(actual.dtype)
    return narrowed if np.array_equal(narrowed, golden) else golden
