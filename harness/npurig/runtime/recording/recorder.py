"""The wrappers that keep a subject's commands and answers."""

from __future__ import annotations

import platform
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

import msgspec

from npurig.code_refs import import_folder
from npurig.device import commands
from npurig.device.backend import Backend, BackendInfo, host_versions
from npurig.device.dtypes import DTYPES, is_float
from npurig.device.errors import Divergence, InputError, RigError
from npurig.device.lockstep import Lockstep
from npurig.files.projects import project_root
from npurig.runtime.recording.archive import Case, Failure, Origin, RecordedCase, Step
from npurig.runtime.recording.trees import digest_of, error_to_tree, to_tree


def origin_of(info: BackendInfo, *, seed: int, size: str) -> Origin:
    if info.name == "replay":
        raise InputError("a replay cannot be recorded: its results are in the recording that it plays")
    return Origin(
        backend=info.name,
        soc=info.chip.name,
        caveat=info.caveat,
        hardware=info.hardware,
        lacks=info.lacks,
        versions={**host_versions(), "processor": platform.machine(), **info.versions},
        cards=info.cards,
        seed=seed,
        size=size,
        made=datetime.now(timezone.utc).strftime("%Y-%m-%d %H:%M UTC"),
    )


class Recorder:
    """It sits below lockstep, so that lockstep's read-backs are kept too. Each test that ends goes to `sink`."""

    def __init__(self, subject: Backend, sink: Callable[[RecordedCase], None]) -> None:
        self.info = subject.info
        self._subject = subject
        self._sink = sink
        self._recorded = RecordedCase(Case("", []), {})

    @property
    def case(self) -> Case:
        return self._recorded.case

    def close(self) -> None:
        self._subject.close()

    def execute(self, command: commands.Command) -> Any:
        if isinstance(command, commands.Begin):
            self._recorded = RecordedCase(Case(command.case, []), {})
            return self._subject.execute(command)
        # Replay may have to stand float inputs in for its own. Of other data, a digest shows whether it changed.
        is_float_input = isinstance(command, commands.Write) and is_float(DTYPES[command.tensor.dtype])
        tree = to_tree(command, self.keep if is_float_input or isinstance(command, commands.Launch) else self.spare)
        steps = self.case.steps
        try:
            result = self._subject.execute(command)
            kept = _files_of(Path(result)) if isinstance(command, commands.StopProfiling) else result
            steps.append(Step(tree, to_tree(kept, self.keep)))
            return result
        except RigError as error:
            steps.append(Step(tree, error=error_to_tree(error)))
            raise
        finally:
            if isinstance(command, commands.End):
                self._sink(self._recorded)
                self._recorded = RecordedCase(Case("", []), {})

    def keep(self, data: memoryview) -> str:
        return _store(self._recorded.blobs, data)

    def spare(self, data: memoryview) -> str:
        return _store(self._recorded.spare, data)


class Witness:
    """It sits above lockstep, and tells the recorder what that cannot see: steps' numbers, findings, divergences."""

    def __init__(self, lockstep: Lockstep, recorder: Recorder) -> None:
        self.info = lockstep.info
        self._lockstep = lockstep
        self._recorder = recorder

    def close(self) -> None:
        self._lockstep.close()

    def execute(self, command: commands.Command) -> Any:
        if isinstance(command, commands.Begin | commands.End):
            return self._lockstep.execute(command)
        case, last = self._recorder.case, self._lockstep.step
        position = len(case.steps)
        case.modules.update({code.name: _module_of(code) for code in _users_code(command)})
        try:
            return self._lockstep.execute(command)
        except RigError as error:
            if self._lockstep.step > last:  # or else it only repeats the error that stopped the test
                case.failures.append(self._failure(error, command, position))
            raise
        finally:
            if len(case.steps) > position:
                case.steps[position] = msgspec.structs.replace(case.steps[position], number=self._lockstep.step)

    def _failure(self, error: RigError, command: commands.Command, position: int) -> Failure:
        recorder, lockstep = self._recorder, self._lockstep
        if len(recorder.case.steps) == position:
            return Failure(lockstep.step, str(error), to_tree(command, recorder.spare), position)
        if not isinstance(error, Divergence):
            return Failure(lockstep.step, str(error))
        return Failure(error.step, str(error), expected=to_tree(list(lockstep.expected.items()), recorder.spare))


def _store(blobs: dict[str, bytes], data: memoryview) -> str:
    digest = digest_of(data)
    if digest not in blobs:
        blobs[digest] = bytes(data)
    return digest


def _users_code(command: commands.Command) -> list[commands.CodeRef]:
    if isinstance(command, commands.LoadBinary | commands.LoadModel):
        return [each.body for each in command.stand_ins]
    return [command.operator.body] if isinstance(command, commands.CallOperator) and command.operator.body else []


def _module_of(code: commands.CodeRef) -> tuple[str, str]:
    if code.path is None:
        return code.module, "."
    folder = import_folder(code.module, Path(code.path).absolute())
    root = project_root(folder) or Path.cwd()
    return code.module, folder.relative_to(root).as_posix() if folder.is_relative_to(root) else "."


def _files_of(capture: Path) -> dict[str, bytes]:
    files = sorted(path for path in capture.rglob("*") if path.is_file())
    return {path.relative_to(capture.parent).as_posix(): path.read_bytes() for path in files}
