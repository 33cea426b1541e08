"""Comparing what two sides wrote, and saying which of them is off."""

from __future__ import annotations

from collections.abc import Generator, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from npurig import code_refs
from npurig.compare import Mismatch, find_mismatch
from npurig.compare.rules import Tolerance, limits_of
from npurig.device import commands as cmd
from npurig.device.backend import Backend
from npurig.device.commands.control import AskLeeway, Leeway, RowTrace, TraceRows
from npurig.device.dtypes import DTYPES, Array, as_bytes, is_float
from npurig.device.errors import Divergence
from npurig.hash_tables.comparison import TablePair, windows
from npurig.values import input_values, results_of

_MOST_OF_LARGEST = 1 / 16
"""A default `atol` stays below this part of an output's largest value, or zeros would pass for a long row's softmax."""


def observe(backend: Backend, operands: Iterable[cmd.Operand]) -> dict[cmd.Operand, cmd.Contents]:
    wanted = tuple(operands)
    return dict(zip(wanted, backend.execute(cmd.Observe(tuple(operand.tensor for operand in wanted))), strict=True))


@dataclass
class Expectation:
    """What the control made of one command."""

    modelled: bool = True
    result: Any = None
    outputs: tuple[cmd.Operand, ...] = ()
    """What to compare and adopt. Of a large operand changed in place, only the parts that the command used."""
    trace: RowTrace = field(default_factory=RowTrace)
    written: dict[cmd.Operand, cmd.Contents] = field(default_factory=dict)
    control: Backend | None = None
    lost_inputs: dict[cmd.Operand, cmd.Contents] = field(default_factory=dict)
    """Inputs as they were before the command wrote over them."""
    leeway: Leeway | None = None

    def divergences(
        self, step: int, command: cmd.Work, subject: str, actual: dict[cmd.Operand, cmd.Contents]
    ) -> Iterator[Divergence]:
        table = yield from self._table_divergences(step, command, subject, actual)
        for operand, contents in actual.items():
            expected, picked = self.written[operand], np.frombuffer(self.trace.picked.get(operand.name, b""), "<i8")
            if operand.table is not None or ((picked >= 0).any() and table is None):
                continue
            if table is not None and len(picked):
                rows = table.rows_after_race(operand.tensor.view(expected.data), picked)
                expected = cmd.Contents(as_bytes(rows).data, expected.comparable)
            tensor = self._as_stored(operand)
            mismatch = _mismatch(tensor, operand.rule or self._default_rule(tensor, expected), contents, expected)
            if mismatch is not None:
                verdict = self._verdict(command, operand, subject, operand.tensor.view(contents.data), mismatch.wrong)
                lines = [_legend(subject), str(mismatch), verdict, self._leeway_note(operand)]
                detail = "\n".join(filter(None, lines))
                yield Divergence(step, str(command), detail, output=operand.name, mismatch=mismatch)

    def _as_stored(self, operand: cmd.Operand) -> cmd.TensorRef:
        """A program's `GM_ADDR` points to bytes, and only the kernel knows that they are floats."""
        tensor = operand.tensor
        dtype = self.leeway.elements.get(operand.name) if self.leeway else None
        if dtype and operand.rule is None and tensor.dtype == "uint8":
            return cmd.TensorRef(tensor.buffer, tensor.offset, dtype, (tensor.nbytes // DTYPES[dtype].itemsize,))
        return tensor

    def _default_rule(self, tensor: cmd.TensorRef, expected: cmd.Contents) -> str:
        """Huawei's tolerances for the coarsest type on the way, with no element excused."""
        dtype = DTYPES[tensor.dtype]
        if self.leeway is None or not is_float(dtype):
            return "exact"
        inside = [(limits_of(DTYPES[name]), scale) for name, scale in self.leeway.scales.items()]
        steps = [(limits_of(dtype), 1.0), *inside]
        rtol, atol = max(2.0**each.rtol for each, _ in steps), max(2.0**each.atol * scale for each, scale in steps)
        sizes, comparable = np.abs(_widened(tensor.view(expected.data))), _comparable(tensor, expected)
        largest = float(sizes.max(initial=0, where=np.isfinite(sizes) & (True if comparable is None else comparable)))
        return str(Tolerance(rtol, min(atol, largest * _MOST_OF_LARGEST) if largest else atol))

    def _leeway_note(self, operand: cmd.Operand) -> str:
        if self.leeway is None or (operand.rule is None and is_float(DTYPES[self._as_stored(operand).dtype])):
            return ""
        return f"A card only approximates {self.leeway.cause}. Floats that are given no rule get a tolerance for that."

    def _table_divergences(
        self, step: int, command: cmd.Work, subject: str, actual: dict[cmd.Operand, cmd.Contents]
    ) -> Generator[Divergence, None, TablePair | None]:
        """Returns the last table, if the subject still has it as the command left it."""
        pair = None
        for whole in (operand for operand in command.operands if operand.table is not None):
            parts = [output for output in self.outputs if output.name == whole.name]
            if parts and all(part in actual for part in parts):
                pair = TablePair(whole, parts, actual, self.written)
                if difference := pair.difference():
                    yield Divergence(
                        step,
                        str(command),
                        f"{_legend(subject)}\n{difference}",
                        output=whole.name,
                        mismatch=pair.mismatch,
                    )
        return pair

    def _verdict(self, command: cmd.Work, output: cmd.Operand, subject: str, actual: Array, wrong: Array) -> str:
        if not _has_reference(command):
            return ""
        assert isinstance(command, cmd.CallOperator)
        try:
            reference = np.broadcast_to(self._reference(command)[self.outputs.index(output)], actual.shape)
        except Exception as error:  # a user's code, and the divergence matters more
            return f"The float64 reference failed, so it cannot say which side is off: {error!r}"
        expected = output.tensor.view(self.written[output].data)
        subject_error, control_error = (_largest_error(side[wrong], reference[wrong]) for side in (actual, expected))
        errors = f"the largest error is {subject_error:.3g} on {subject} and {control_error:.3g} on the emulator"
        if subject_error == control_error:
            return f"The float64 reference cannot tell which side is off: {errors}."
        culprit = f"the subject ({subject})" if subject_error > control_error else "the emulator"
        return f"The float64 reference says that {culprit} is off: {errors}."

    def _reference(self, call: cmd.CallOperator) -> tuple[Any, ...]:
        assert self.control is not None
        assert call.operator.reference is not None
        inputs = observe(self.control, (operand for operand in call.operands if operand.reads)) | self.lost_inputs
        values = input_values(call, lambda operand: _widened(operand.tensor.view(inputs[operand].data)))
        with np.errstate(all="ignore"):
            return results_of(code_refs.resolve(call.operator.reference)(*values))


def expect(control: Backend, command: cmd.Command) -> Expectation:
    """Run a command on the control, to the end if it is work."""
    if not isinstance(command, cmd.Work):
        return Expectation(result=control.execute(command))
    outputs = tuple(operand for operand in command.operands if operand.writes)
    lost_inputs = {}
    if _has_reference(command):
        inputs = (operand for operand in command.operands if operand.reads)
        lost_inputs = observe(
            control, (each for each in inputs if any(each.tensor.overlaps(o.tensor) for o in outputs))
        )
    control.execute(command)
    trace = RowTrace()
    if isinstance(command, cmd.CallOperator) and any(output.reads for output in outputs):
        observe(control, ())  # which makes it run
        trace = control.execute(TraceRows())
        outputs = tuple(part for output in outputs for part in _parts_used(output, trace))
    written = observe(control, outputs)
    leeway = control.execute(AskLeeway()) if isinstance(command, cmd.Launch) else None
    return Expectation(
        outputs=outputs, trace=trace, written=written, control=control, lost_inputs=lost_inputs, leeway=leeway
    )


def _parts_used(output: cmd.Operand, trace: RowTrace) -> list[cmd.Operand]:
    if output.name not in trace.touched:
        return [output]
    return windows(output, np.frombuffer(trace.touched[output.name], "<i8"))


def read_divergences(
    step: int, read: cmd.Read, subject: str, actual: cmd.Contents, expected: cmd.Contents
) -> Iterator[Divergence]:
    """After each command both sides hold the same values, so a read that differs shows a stray write or a bad copy."""
    mismatch = _mismatch(read.tensor, "exact", actual, expected)
    if mismatch is not None:
        yield Divergence(
            step, str(read), f"{_legend(subject)}\n{mismatch}", output=f"buffer {read.tensor.buffer}", mismatch=mismatch
        )


def _has_reference(command: cmd.Command) -> bool:
    return isinstance(command, cmd.CallOperator) and command.operator.reference is not None


def _legend(subject: str) -> str:
    return f"(actual: the subject, {subject}; expected: the emulator)"


def _mismatch(tensor: cmd.TensorRef, rule: str, actual: cmd.Contents, expected: cmd.Contents) -> Mismatch | None:
    if np.array_equal(np.frombuffer(actual.data, np.uint8), np.frombuffer(expected.data, np.uint8)):
        return None
    return find_mismatch(
        tensor.view(actual.data), tensor.view(expected.data), rule, where=_comparable(tensor, expected)
    )


def _comparable(tensor: cmd.TensorRef, contents: cmd.Contents) -> Array | None:
    if contents.comparable is None:
        return None
    flags = np.frombuffer(contents.comparable, np.bool_)
    return np.asarray(flags.reshape(*tensor.shape, DTYPES[tensor.dtype].itemsize).all(axis=-1))


def _widened(array: Array) -> Array:
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return array.astype(np.float64) if is_float(array.dtype) else array


def _largest_error(values: Array, reference: Array) -> float:
    if values.dtype.kind in "iub" and reference.dtype.kind in "iub":
        return float(np.abs(values.astype(object) - reference.astype(object)).max(initial=0))  # exact past 2**53
    got, wanted = _widened(values), _widened(reference)
    with np.errstate(all="ignore"):
        errors = np.nan_to_num(np.abs(got - wanted), nan=np.inf, posinf=np.inf)
    return float(np.where((got == wanted) | (np.isnan(got) & np.isnan(wanted)), 0, errors).max(initial=0))
