"""A recording as a backend, in lockstep with the emulator."""

from __future__ import annotations

import functools
from collections import deque
from pathlib import Path, PurePosixPath
from typing import Any

import msgspec

from npurig.device import commands
from npurig.device.backend import Backend, BackendInfo, BackendOptions, Provider
from npurig.device.chips import find_chip
from npurig.device.errors import InputError, RigError, StaleRecordingError
from npurig.device.lockstep import Lockstep
from npurig.files.paths import atomic_path, user_path
from npurig.runtime.opening import EMULATOR, open_backend
from npurig.runtime.recording.archive import Archive, Step
from npurig.runtime.recording.nearness import as_recorded, first_difference, for_the_card
from npurig.runtime.recording.trees import KIND, MALFORMED, error_from_tree, from_tree, to_tree

_REPLACED = "inputs within a few ULP of the recorded ones were replaced by them"


class _Playback:
    """Answers as the recorded subject did, for as long as it gets the same commands."""

    def __init__(self, archive: Archive) -> None:
        self.info = _info(archive)
        self.steps: deque[Step] = deque()
        self._archive = archive
        self._stale: StaleRecordingError | None = None
        self._profile_folder = Path()

    def close(self) -> None:
        self.steps.clear()

    def execute(self, command: commands.Command) -> Any:
        if isinstance(command, commands.Begin):
            return self._begin(command.case)
        if self._stale is not None and isinstance(command, commands.End):
            return commands.Outcome()
        step = self._next(command)
        if isinstance(command, commands.StartProfiling):
            self._profile_folder = Path(command.folder)
        try:
            if step.error is not None:
                raise error_from_tree(step.error)
            result = from_tree(step.result, self._archive.blob)
            return self._restore_capture(result) if isinstance(command, commands.StopProfiling) else result
        except RigError:
            raise
        except MALFORMED as error:
            raise self._archive.damaged(f"the answer to {command} makes no sense ({error!r})") from None

    def _begin(self, name: str) -> None:
        case = self._archive.case(name)
        if case is None:
            raise StaleRecordingError("the recording does not hold this test")
        self.steps, self._stale = deque(case.steps), None

    def _next(self, command: commands.Command) -> Step:
        if self._stale is None:
            ours, recorded = to_tree(command), self.steps[0].command if self.steps else None
            if self._archive.version == 1:
                ours, recorded = _without_default_rules(ours), _without_default_rules(recorded)
            difference = first_difference(for_the_card(ours), for_the_card(recorded))
            if difference is None:
                return self.steps.popleft()
            self._stale = StaleRecordingError(f"the test's commands have changed since the recording: {difference}")
        raise self._stale

    def _restore_capture(self, files: dict[str, memoryview]) -> str:
        names = [PurePosixPath(name) for name in files]
        if any(name.is_absolute() or ".." in name.parts for name in names):
            raise self._archive.damaged("a capture has a file outside its folder")
        for name, data in zip(names, files.values(), strict=True):
            with atomic_path(self._profile_folder / name) as draft:
                draft.write_bytes(data)
        return str(self._profile_folder / (names[0].parts[0] if names else ""))


def _without_default_rules(command: Any) -> Any:
    """Version 1 holds other default rules for outputs. What the card answered does not depend on them."""
    if isinstance(command, dict) and command.get(KIND) == commands.Launch.__name__:
        return command | {"arguments": [each | {"rule": None} for each in command["arguments"]]}
    if not isinstance(command, dict) or command.get(KIND) != commands.ExecuteModel.__name__:
        return command
    return command | {"outputs": [each | {"rule": None} for each in command["outputs"]]}


class _Replay:
    """Above lockstep, so that the emulator and the recording get the same inputs."""

    def __init__(self, archive: Archive) -> None:
        self._archive = archive
        self._playback = _Playback(archive)
        self._lockstep = Lockstep(self._playback, open_backend(EMULATOR, soc=archive.origin.soc))
        self._replaced = False
        self.info = self._playback.info

    def close(self) -> None:
        self._lockstep.close()

    def execute(self, command: commands.Command) -> Any:
        if isinstance(command, commands.Begin):
            self._replaced = False
            command = commands.Begin(command.case, self._archive.origin.seed)
        elif self._playback.steps:
            recorded = as_recorded(command, self._playback.steps[0].command, self._archive)
            self._replaced |= recorded is not command
            command = recorded
        result = self._lockstep.execute(command)
        if isinstance(command, commands.End) and self._replaced:
            return msgspec.structs.replace(result, labels=(*result.labels, _REPLACED))
        return result


def _info(archive: Archive) -> BackendInfo:
    origin = archive.origin
    caveat = f"recorded on {origin.backend}, {origin.made}" + (f": {origin.caveat}" if origin.caveat else "")
    return BackendInfo(
        name="replay",
        chip=find_chip(origin.soc),
        versions={f"recorded with {name}": number for name, number in origin.versions.items()},
        caveat=caveat,
        hardware=origin.hardware,
        lacks=origin.lacks,
        simulated=origin.backend == "simulator",
        lockstep=True,
        cards=origin.cards,
        seed=origin.seed,
        size=origin.size,
    )


def open_archive(file: str | None) -> Archive:
    if not file:
        raise InputError("name the recording, as in replay:nightly.npurec")
    path = user_path(file)
    status = path.stat() if path.is_file() else None
    return _verified(path, status and (status.st_ino, status.st_mtime_ns, status.st_size))


@functools.lru_cache(maxsize=1)
def _verified(path: Path, identity: object) -> Archive:
    """A run describes a recording and then opens it, and should read it through only once."""
    return Archive(path)


def _open(options: BackendOptions) -> Backend:
    return _Replay(open_archive(options.argument))


PROVIDER = Provider(open=_open, describe=lambda options: _info(open_archive(options.argument)))
