"""What a recorded case did, step by step, and what the subject's memory held in between. Nothing is run to learn it."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from npurig.device import commands
from npurig.device.commands import TensorRef
from npurig.device.dtypes import Bytes
from npurig.device.errors import InputError, unknown_name
from npurig.runtime.recording.archive import Archive, Case, Failure
from npurig.runtime.recording.trees import KIND, MALFORMED, command_from_tree

UNWRITTEN, KNOWN, LOST = range(3)
"""The state of a byte. It is lost if work inside a profile wrote it, and it was never read back."""
_LISTED = 10
_C = TypeVar("_C", bound=commands.Command)


@dataclass
class Snapshot:
    """The bytes of one tensor, and the state of each."""

    tensor: TensorRef
    data: Bytes
    states: Bytes

    def overlay(self, part: TensorRef, data: memoryview | None, valid: memoryview | None = None) -> None:
        if not part.overlaps(self.tensor):
            return
        start = max(part.offset, self.tensor.offset)
        stop = min(part.offset + part.nbytes, self.tensor.offset + self.tensor.nbytes)
        ours, theirs = (slice(start - each.offset, stop - each.offset) for each in (self.tensor, part))
        if data is None:
            self.states[ours] = LOST
            return
        self.data[ours] = np.frombuffer(data, np.uint8)[theirs]
        self.states[ours] = KNOWN if valid is None else np.where(np.frombuffer(valid, bool)[theirs], KNOWN, UNWRITTEN)


@dataclass(frozen=True)
class _Change:
    position: int
    tensor: TensorRef
    digest: str | None = None
    lost: bool = False


class History:
    """A position counts the commands that reached the subject, lockstep's own read-backs among them."""

    def __init__(self, archive: Archive, test: str, case: Case) -> None:
        self.archive = archive
        self.name = case.name
        self.case = case
        self.failure: Failure | None = case.failures[-1] if case.failures else None
        self.has_failed = test in archive.verdicts and archive.verdicts[test].status == "failed"

    @contextmanager
    def checked(self) -> Iterator[None]:
        try:
            yield
        except (*MALFORMED, MemoryError, OverflowError) as error:
            raise self.archive.damaged(f"the steps of {self.name!r} make no sense ({error!r})") from None

    def describe(self) -> dict[int, str]:
        trees = {step.number: step.command for step in self.case.steps if step.number}
        trees |= {failure.number: failure.command for failure in self.case.failures if failure.command}
        with self.checked():
            return {number: str(self._outline(trees[number])) for number in sorted(trees)}

    def find(self, number: int) -> tuple[commands.Command, int]:
        """A step's command and its position."""
        for failure in self.case.failures:
            if failure.number == number and failure.command:
                return command_from_tree(failure.command, self.blob), failure.position
        for position, step in enumerate(self.case.steps):
            if step.number == number:
                return command_from_tree(step.command, self.blob), position
        raise InputError(f"{self.name!r} has no step {number}. `npurig recording list FILE CASE` shows its steps")

    def earlier(self, kind: type[_C], position: int, **fields: object) -> list[_C]:
        """The commands of a kind that have these fields and succeeded before a position."""
        return [
            command_from_tree(step.command, self.blob)
            for step in self.case.steps[:position]
            if step.command[KIND] == kind.__name__
            and step.error is None
            and all(step.command[name] == value for name, value in fields.items())
        ]

    def blob(self, digest: str) -> memoryview:
        if not self.archive.has_blob(digest):
            raise InputError(f"the recording has only a digest of an input of {self.name!r}: it keeps all if one fails")
        return self.archive.blob(digest)

    def snapshot(self, tensor: TensorRef, position: int) -> Snapshot:
        """As the subject had it before the command at that position."""
        found = Snapshot(tensor, np.zeros(tensor.nbytes, np.uint8), np.zeros(tensor.nbytes, np.uint8))
        changes = [each for each in self._changes[tensor.buffer] if each.position < position]
        changes = sorted((each for each in changes if each.digest or each.lost), key=lambda each: each.position)
        last_whole = max((at for at, each in enumerate(changes) if covers(each.tensor, tensor)), default=0)
        for change in changes[last_whole:]:
            if change.tensor.overlaps(tensor):
                found.overlay(change.tensor, self.blob(change.digest) if change.digest else None)
        return found

    def has_read_back(self, tensor: TensorRef, position: int) -> bool:
        """Whether the recording holds what the command at that position left in the tensor."""
        changes = self._changes[tensor.buffer]
        return any(each.position == position and each.digest and each.tensor.overlaps(tensor) for each in changes)

    def pointers(self, position: int) -> dict[TensorRef, TensorRef]:
        """Each field that holds an address, with its target."""
        found: dict[TensorRef, TensorRef] = {}
        for command in self._commands[:position]:
            if isinstance(command, commands.WritePointer):
                found[command.field] = command.target
            elif isinstance(command, commands.Write | commands.Fill):
                erased = command.tensor if isinstance(command, commands.Write) else command.target
                found = {field: target for field, target in found.items() if not field.overlaps(erased)}
        return found

    def _outline(self, tree: Any) -> commands.Command:
        """Without its data, unless that is a launch's structs."""
        is_launch = tree[KIND] == commands.Launch.__name__
        command: commands.Command = command_from_tree(tree, self.blob if is_launch else lambda _: memoryview(b""))
        return command

    @cached_property
    def _commands(self) -> list[commands.Command | None]:
        """None for one that the subject refused."""
        return [None if step.error else self._outline(step.command) for step in self.case.steps]

    @cached_property
    def _changes(self) -> defaultdict[int, list[_Change]]:
        """By buffer. A read-back belongs to the last writer of its bytes, which in a profile lies far back."""
        changes: defaultdict[int, list[_Change]] = defaultdict(list)
        profiling = False
        for position, (step, command) in enumerate(zip(self.case.steps, self._commands, strict=True)):
            if isinstance(command, commands.StartProfiling | commands.StopProfiling):
                profiling = isinstance(command, commands.StartProfiling)
            elif isinstance(command, commands.Write):
                changes[command.tensor.buffer].append(_Change(position, command.tensor, step.command["data"]["sha256"]))
            elif isinstance(command, commands.Work):
                for output in (operand.tensor for operand in command.operands if operand.writes):
                    changes[output.buffer].append(_Change(position, output, lost=profiling))
            elif isinstance(command, commands.Observe):
                for tensor, contents in zip(command.tensors, step.result, strict=True):
                    writers = (each.position for each in changes[tensor.buffer] if each.tensor.overlaps(tensor))
                    if (writer := max(writers, default=None)) is not None:
                        changes[tensor.buffer].append(_Change(writer, tensor, contents["data"]["sha256"]))
        return changes


def covers(whole: TensorRef, part: TensorRef) -> bool:
    inside = whole.offset <= part.offset and part.offset + part.nbytes <= whole.offset + whole.nbytes
    return whole.buffer == part.buffer and inside


def find_history(archive: Archive, wanted: str) -> History:
    """By a test's name or a unique part of it. Of a test with several devices, the one that failed, or the first."""
    if archive.version == 1:
        raise InputError(f"{archive.path} is of version 1, which keeps no step numbers or integer inputs: record again")
    devices = archive.devices
    tests = [test for test in archive.tests if wanted == test or wanted in devices.get(test, ())]
    tests = tests or [test for test in archive.tests if wanted in test]
    if not tests:
        raise InputError(f"{archive.path}: {unknown_name('case', wanted, archive.tests[:1000])}"[:2000])
    if len(tests) > 1:
        raise InputError(f"{len(tests)} cases have {wanted!r} in their names: {', '.join(map(repr, tests[:_LISTED]))}")
    [test] = tests
    names = [wanted] if wanted != test and wanted in devices.get(test, ()) else devices.get(test, [])
    cases = [case for case in map(archive.case, names) if case is not None]
    if not cases:
        raise InputError(f"the recording has no command of {test!r}, which used no device or lost its process")
    return History(archive, test, next((case for case in cases if case.failures), cases[0]))
