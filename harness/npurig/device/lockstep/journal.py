"""What the subject ran inside a profile, kept until the control can run it too."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import msgspec

from npurig.device import commands as cmd


@dataclass
class Entry:
    step: int
    command: cmd.Command
    result: Any
    overwritten: set[cmd.Operand] = field(default_factory=set)
    """Outputs that a later command wrote over, so that the subject no longer has them."""


class Journal:
    def __init__(self) -> None:
        self._entries: list[Entry] = []
        self._intact: defaultdict[int, list[tuple[Entry, cmd.Operand]]] = defaultdict(list)

    def add(self, step: int, command: cmd.Command, result: Any) -> None:
        # Both belong to the caller, who may change them before the profile stops.
        if isinstance(command, cmd.Write):
            command = msgspec.structs.replace(command, data=memoryview(bytes(command.data)))
        if isinstance(result, cmd.Contents):
            result = cmd.Contents(memoryview(bytes(result.data)))
        entry = Entry(step, command, result)
        self._entries.append(entry)
        if isinstance(command, cmd.Write):
            self._overwrite(command.tensor)
        elif isinstance(command, cmd.WritePointer):
            self._overwrite(command.field)
        elif isinstance(command, cmd.Work):
            outputs = [operand for operand in command.operands if operand.writes]
            for output in outputs:
                self._overwrite(output.tensor)
            for output in outputs:
                self._intact[output.tensor.buffer].append((entry, output))

    def entries(self) -> list[Entry]:
        return self._entries

    def frees(self) -> list[cmd.Free]:
        """The subject is spared these until the end, so that its outputs can still be read."""
        return [entry.command for entry in self._entries if isinstance(entry.command, cmd.Free)]

    def _overwrite(self, written: cmd.TensorRef) -> None:
        still_intact = []
        for entry, output in self._intact[written.buffer]:
            if output.tensor.overlaps(written):
                entry.overwritten.add(output)
            else:
                still_intact.append((entry, output))
        self._intact[written.buffer] = still_intact


class Doubts:
    """Where the control may rightly differ from the subject: inexact results that it had no chance to adopt."""

    def __init__(self) -> None:
        self.unmodelled = False
        self._tensors: defaultdict[int, dict[cmd.TensorRef, None]] = defaultdict(dict)  # ordered, for replay

    def affect(self, command: cmd.Command) -> bool:
        read = [command.tensor] if isinstance(command, cmd.Read) else []
        if isinstance(command, cmd.Work):
            read = [operand.tensor for operand in command.operands if operand.reads]
        return any(tensor.overlaps(doubted) for tensor in read for doubted in self._tensors[tensor.buffer])

    def remaining(self) -> tuple[cmd.TensorRef, ...]:
        return tuple(tensor for tensors in self._tensors.values() for tensor in tensors)

    def update(self, entry: Entry, *, modelled: bool, approximate: bool, inputs_in_doubt: bool) -> None:
        command = entry.command
        if isinstance(command, cmd.Free):
            self._tensors.pop(command.buffer, None)
        if isinstance(command, cmd.Write):
            self._tensors[command.tensor.buffer].pop(command.tensor, None)
        if not isinstance(command, cmd.Work):
            return
        self.unmodelled |= not modelled
        for output in (operand for operand in command.operands if operand.writes):
            loose = approximate if output.rule is None else output.rule != "exact"
            may_differ = loose or any(operand.table for operand in command.operands)
            if output in entry.overwritten and (inputs_in_doubt or not modelled or may_differ):
                self._tensors[output.tensor.buffer][output.tensor] = None
            else:
                self._tensors[output.tensor.buffer].pop(output.tensor, None)
