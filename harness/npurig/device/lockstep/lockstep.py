"""The order in which the two sides run a command, and what happens when only one of them can."""

from __future__ import annotations

import tempfile
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from npurig.compare import PartlyWritten
from npurig.device import commands as cmd
from npurig.device.backend import Backend, BackendInfo
from npurig.device.commands.control import Adopt, Unmodelled
from npurig.device.dtypes import POISON_BYTE
from npurig.device.errors import AclError, CompileError, Divergence, Finding, InputError, NotModelledError, RigError
from npurig.device.faults import CLEANUP, is_fault
from npurig.device.lockstep.allowances import Allowance, Tolerate, allowance_for
from npurig.device.lockstep.journal import Doubts, Entry, Journal
from npurig.device.lockstep.judge import Expectation, expect, observe, read_divergences
from npurig.values import array_read

# Errors that a card raises too, without harm. The subject must then refuse the command in the same way.
_REFUSALS = (AclError, CompileError)


def _is_fresh(contents: cmd.Contents) -> bool:
    return bool((np.frombuffer(contents.data, np.uint8) == POISON_BYTE).all())


class Lockstep:
    """A backend whose results are the subject's, each checked against the control, which is an emulator.

    The control goes first. It is the stricter, so a command that would fault a shared card never reaches it.
    """

    def __init__(self, subject: Backend, control: Backend) -> None:
        if subject.info.chip != control.info.chip:
            raise InputError(f"lockstep needs one chip, and has {subject.info.chip.name} and {control.info.chip.name}")
        self._subject = subject
        self._control = control
        self._start_test()

    def _start_test(self) -> None:
        self._step = 0
        self._compared = 0
        self._not_compared: list[str] = []
        self._stopped_by: RigError | None = None
        self._journal: Journal | None = None
        self._allowances: tuple[Allowance, ...] = ()
        self._tolerated: list[Divergence] = []
        self.expected: dict[cmd.TensorRef, cmd.Contents] = {}
        """The control's values, once a test has stopped at a difference from them."""

    @property
    def step(self) -> int:
        """The number of the latest command of the test."""
        return self._step

    @property
    def info(self) -> BackendInfo:
        return msgspec.structs.replace(self._subject.info, lockstep=True)

    def close(self) -> None:
        try:
            self._subject.close()
        finally:
            self._control.close()

    def execute(self, command: cmd.Command) -> Any:
        if isinstance(command, cmd.Begin):
            return self._begin(command)
        if isinstance(command, cmd.End):
            return self._end(command)
        if isinstance(command, Tolerate):
            self._allowances = command.allowances
            return self._tolerated
        if is_fault(self._stopped_by) and isinstance(command, CLEANUP):
            return None
        if self._stopped_by is not None:
            raise self._stopped_by
        self._step += 1
        try:
            if self._journal is not None:
                return self._run_profiled(self._journal, command)
            if isinstance(command, cmd.StartProfiling):
                self._subject.execute(command)
                self._journal = Journal()
                return None
            return self._run_on_both(command)
        except Divergence as error:
            self._stopped_by = error
            raise

    def _begin(self, command: cmd.Begin) -> None:
        self._control.execute(command)
        self._start_test()
        try:
            self._subject.execute(command)
        except BaseException:
            self._control.execute(cmd.End())
            raise

    def _end(self, command: cmd.End) -> cmd.Outcome:
        if self._journal is not None:
            self._not_compared.append("a profile that was never stopped, and all that ran in it")
        control: cmd.Outcome = self._control.execute(command)
        subject: cmd.Outcome = self._subject.execute(command)
        return msgspec.structs.replace(
            subject,
            leaks=() if self._stopped_by else control.leaks or subject.leaks,
            compared=self._compared,
            accepted=control.accepted,
            not_compared=tuple(self._not_compared),
        )

    def _run_on_both(self, command: cmd.Command) -> Any:
        try:
            expectation = self._run_on_control(self._step, command)
        except _REFUSALS as refusal:
            if is_fault(refusal):
                raise
            raise self._confirm_refusal(command, refusal) from None
        try:
            result = self._subject.execute(command)
            self._compare(self._step, command, expectation, result, expectation.outputs)
        except Divergence:
            raise
        except RigError as error:
            error.args = (f"step {self._step}, {command}: {error}",)
            if expectation.modelled or is_fault(error):
                self._stopped_by = error  # the two states now differ
            elif isinstance(command, cmd.Work):
                self._control.execute(cmd.Synchronize(command.stream))  # its stand-in must not look like work in flight
            raise
        if isinstance(command, cmd.Read) and expectation.modelled:  # a card cannot tell what was never written
            return msgspec.structs.replace(result, written=expectation.result.written)
        return result

    def _run_on_control(self, step: int, command: cmd.Command) -> Expectation:
        try:
            return expect(self._control, command)
        except NotModelledError as error:
            if not isinstance(command, cmd.Work):
                return Expectation(modelled=False)
            return self._stand_in(step, command, str(error))

    def _stand_in(self, step: int, work: cmd.Work, reason: str) -> Expectation:
        outputs = expect(self._control, Unmodelled(str(work), work.operands, stream=work.stream)).outputs
        self._not_compared.append(f"step {step}, {work}: {reason}")
        return Expectation(modelled=False, outputs=outputs)

    def _confirm_refusal(self, command: cmd.Command, expected: RigError) -> RigError:
        try:
            self._subject.execute(command)
        except _REFUSALS as actual:
            if is_fault(actual):
                self._stopped_by = actual
                return actual
            if type(actual) is type(expected) and getattr(actual, "code", 0) == getattr(expected, "code", 0):
                return actual
            reaction = f"raised: {actual}"
        else:
            reaction = "accepted it"
        detail = f"the emulator refused it: {expected}\n{self._subject.info.name} {reaction}"
        return Divergence(self._step, str(command), detail)

    def _compare(
        self, step: int, command: cmd.Command, expectation: Expectation, result: Any, outputs: tuple[cmd.Operand, ...]
    ) -> None:
        """Check what the subject returned and wrote to `outputs`, then give the control the subject's values."""
        subject = self._subject.info.name
        if isinstance(command, cmd.Read) and expectation.modelled:
            for divergence in read_divergences(step, command, subject, result, expectation.result):
                self._tolerate(divergence, {command.tensor: expectation.result})
                self._control.execute(Adopt(command.tensor, result.data))
        if not isinstance(command, cmd.Work):
            return
        actual = observe(self._subject, outputs)
        if expectation.modelled and outputs:
            self._compared += 1
            for divergence in expectation.divergences(step, command, subject, actual):
                self._tolerate(divergence, {each.tensor: values for each, values in expectation.written.items()})
        for operand, contents in actual.items():
            # With no card, unmodelled work leaves its outputs as fresh emulated memory.
            computed = expectation.modelled or self._subject.info.runs_machine_code or not _is_fresh(contents)
            self._control.execute(Adopt(operand.tensor, contents.data, computed or operand.reads))

    def _tolerate(self, divergence: Divergence, expected: dict[cmd.TensorRef, cmd.Contents]) -> None:
        """Raise it, unless it is a known difference of values. Stopping at one would hide all that follows it."""
        if divergence.mismatch is None or allowance_for(divergence, self._allowances) is None:
            self.expected = expected
            raise divergence
        self._tolerated.append(divergence)

    def _run_profiled(self, journal: Journal, command: cmd.Command) -> Any:
        """A read-back would show in the profile, so the subject runs alone and the control catches up after."""
        if not isinstance(command, cmd.StopProfiling):
            try:
                result = None if isinstance(command, cmd.Free) else self._subject.execute(command)
            except AclError as error:
                self._stopped_by = error if is_fault(error) else None
                raise
            journal.add(self._step, command, result)
            return result
        self._journal = None
        try:
            capture = self._subject.execute(command)
            self._catch_up(journal, Path(capture))
        except RigError as error:
            self._stopped_by = error
            raise
        return capture

    def _catch_up(self, journal: Journal, capture: Path) -> None:
        from npurig.profiling import structural_differences  # its table library is slow to import

        with tempfile.TemporaryDirectory(prefix="npurig-control-") as folder:
            self._control.execute(cmd.StartProfiling(folder))
            doubts = Doubts()
            for entry in journal.entries():
                self._catch_up_on(entry, doubts, journal)
            expected = Path(self._control.execute(cmd.StopProfiling()))
            self._settle(doubts.remaining())
            for free in journal.frees():
                self._subject.execute(free)
            if doubts.unmodelled:
                self._not_compared.append(f"step {self._step}, the profile: it holds work that is not modelled")
            elif differences := structural_differences(capture, expected):
                raise Divergence(self._step, "stop profiling", "\n".join(differences), output="capture")

    def _settle(self, doubted: tuple[cmd.TensorRef, ...]) -> None:
        """What is left of results that were partly overwritten must agree at the next read, like all else."""
        if doubted:
            for tensor, contents in zip(doubted, self._subject.execute(cmd.Observe(doubted)), strict=True):
                self._control.execute(Adopt(tensor, contents.data))

    def _catch_up_on(self, entry: Entry, doubts: Doubts, journal: Journal) -> None:
        step, command = entry.step, entry.command
        in_doubt = doubts.affect(command)
        lost_input = "it reads a result that was overwritten before the profile stopped"
        try:
            if in_doubt and doubts.unmodelled and isinstance(command, cmd.Work):
                expectation = self._stand_in(step, command, lost_input)  # the control has no values to run it on
            else:
                expectation = self._run_on_control(step, command)
        except _REFUSALS as refusal:
            detail = f"the emulator refused it: {refusal}\n{self._subject.info.name} accepted it"
            raise Divergence(step, str(command), detail) from None
        if isinstance(command, cmd.Read) and expectation.modelled:
            self._require_written(step, command, expectation.result, journal)
        approximate = expectation.leeway is not None
        doubts.update(entry, modelled=expectation.modelled, approximate=approximate, inputs_in_doubt=in_doubt)
        if expectation.modelled and (in_doubt or entry.overwritten):
            reason = lost_input if in_doubt else "overwritten before the profile stopped"
            self._not_compared.append(f"step {step}, {command}: {reason}")
        if in_doubt:
            expectation = Expectation(modelled=False, outputs=expectation.outputs)
        intact = tuple(
            output
            for output in expectation.outputs
            if not any(output.tensor.overlaps(lost.tensor) for lost in entry.overwritten)
        )
        self._compare(step, command, expectation, entry.result, intact)

    def _require_written(self, step: int, read: cmd.Read, contents: cmd.Contents, journal: Journal) -> None:
        """The test already holds these bytes as a plain array, so it is too late to guard only their use."""
        array = array_read(read, contents, f"buffer {read.tensor.buffer}")
        if not isinstance(array, PartlyWritten):
            return
        gaps = f"step {step}, {read}, inside a profile: {array._gaps()}"
        calls = (each.command for each in journal.entries() if isinstance(each.command, cmd.CallOperator))
        if not any(each.writes and each.tensor.overlaps(read.tensor) for call in calls for each in call.operands):
            raise Finding("uninitialized", f"{gaps}. Declare a Workspace or a padding, or read after the profile")
        self._not_compared.append(gaps)  # the operator's body has declared them open
