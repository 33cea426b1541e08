"""The wrapper that keeps a subject's commands and answers."""

from __future__ import annotations

import platform
from collections.abc import Callable
from datetime import datetime, timezone
from pathlib import Path
from typing import Any

from npurig.device import commands
from npurig.device.backend import Backend, BackendInfo, host_versions
from npurig.device.dtypes import DTYPES, is_float
from npurig.device.errors import InputError, RigError
from npurig.runtime.recording.archive import Case, Origin, RecordedCase, Step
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
        self._handed_over: set[str] = set()
        self._recorded = RecordedCase(Case("", []), {})

    def close(self) -> None:
        self._subject.close()

    def execute(self, command: commands.Command) -> Any:
        if isinstance(command, commands.Begin):
            self._recorded = RecordedCase(Case(command.case, []), {})
            return self._subject.execute(command)
        # Replay may have to stand float inputs in for its own. Of other data, a digest shows whether it changed.
        is_float_input = isinstance(command, commands.Write) and is_float(DTYPES[command.tensor.dtype])
        tree = to_tree(command, self._keep if is_float_input else digest_of)
        steps = self._recorded.case.steps
        try:
            result = self._subject.execute(command)
            kept = _files_of(Path(result)) if isinstance(command, commands.StopProfiling) else result
            steps.append(Step(tree, to_tree(kept, self._keep)))
            return result
        except RigError as error:
            steps.append(Step(tree, error=error_to_tree(error)))
            raise
        finally:
            if isinstance(command, commands.End):
                self._handed_over.update(self._recorded.blobs)
                self._sink(self._recorded)

    def _keep(self, data: memoryview) -> str:
        digest = digest_of(data)
        if digest not in self._handed_over and digest not in self._recorded.blobs:
            self._recorded.blobs[digest] = bytes(data)
        return digest


def _files_of(capture: Path) -> dict[str, bytes]:
    files = sorted(path for path in capture.rglob("*") if path.is_file())
    return {path.relative_to(capture.parent).as_posix(): path.read_bytes() for path in files}
