"""A vector function that is called again as it was before needs only its arithmetic done again.

It must make only `replayable` calls, so that no byte in a register steers anything. Its branches, masks, addresses and
undefined lanes then follow from its arguments, from CTRL, and from which of the bytes that it loads are defined. With
those the same, the checks inside it would pass as they did. The core's observers still hear of every access.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.core import Access, Core
from npurig_emulator.ascendc.hardware.memory import Buffer, Pointer
from npurig_emulator.ascendc.hardware.tape import UNSET, Step, Tape
from npurig_emulator.ascendc.hardware.vector_unit import joined
from npurig_emulator.ascendc.place import Place

_ROOM = 16 << 20
"""Roughly the bytes that one function's replays may hold."""
_BYTES_PER_ENTRY = 1024
_Work = tuple[Callable[..., Any], list[int], int, set[int]]
"""What computes a value, its sources, the value, and the values that nothing needs afterwards."""


class Replay:
    """Values go by the identities that their arrays had. `flags` are those of the whole UB when the call began."""

    def __init__(self, tape: Tape, arguments: Sequence[Any], flags: bytes, steps: int) -> None:
        buffers = [each.buffer if type(each) is Pointer else None for each in arguments]
        self._work, self._constants, missing = _needed(tape.steps)
        self.is_whole = not missing and all(each.pointer.buffer in buffers for each in tape.accesses)
        accesses = list(joined(tape.accesses, always=True)) if self.is_whole else []
        self._accesses = [
            (buffers.index(each.pointer.buffer), each.pointer.offset, each.size, each.writes, each.place, each.enabled)
            for each in accesses
        ]
        loads = {(each.pointer.address, each.pointer.address + each.size) for each in accesses if not each.writes}
        self._defined = [(start, stop) for start, stop in loads if flags.find(False, start, stop) < 0]
        self._partly_defined = [(start, flags[start:stop]) for start, stop in loads.difference(self._defined)]
        self._steps = steps
        self.nbytes = _BYTES_PER_ENTRY * len(self._work) + sum(len(known) for _, known in self._partly_defined)
        self.nbytes += sum(each.size for each in accesses if each.enabled is not None)

    def suits(self, core: Core, flags: bytearray) -> bool:
        for start, stop in self._defined:
            if flags.find(False, start, stop) >= 0:
                return False
        for start, known in self._partly_defined:
            if not flags.startswith(known, start):
                return False
        return core.steps >= self._steps

    def run(self, core: Core, place: Place, arguments: Sequence[Any]) -> None:
        core.steps -= self._steps
        core.enter_vector_scope(place)
        for argument, offset, size, writes, line, enabled in self._accesses:
            access = Access(Pointer(arguments[argument].buffer, offset), size, writes, "V", line, enabled)
            for observer in core.watchers:
                observer.access(core, access)
        values = self._constants.copy()
        for compute, sources, result, spent in self._work:
            values[result] = compute(core, *map(values.__getitem__, sources))
            for each in spent:  # so that the next result gets memory that is still in the cache
                del values[each]
        core.leave_vector_scope()


def _needed(steps: Sequence[Step]) -> tuple[list[_Work], dict[int, Array], set[int]]:
    """The work that leads to a store, the constants that it takes, and the values that nothing accounts for."""
    work: list[_Work] = []
    constants = {id(UNSET): UNSET}
    readers: dict[int, set[Hashable]] = {}
    """For each value that a later step needs, the kinds of their drafts."""
    outlive_a_store: set[int] = set()
    for compute, sources, result, draft, in_place in reversed(steps):
        if result is not None and id(result) not in readers:
            continue
        kinds = readers.pop(id(result), set())
        if result is None:
            outlive_a_store.update(readers)
        elif in_place and id(result) not in outlive_a_store and None not in kinds:  # drafts keep no view of a source
            compute = in_place
        if draft:
            compute = draft.compute if kinds == {draft.kind} else compute
            constants.update({id(each): each for each in draft.constants})
        keys = [id(each) for each in sources]
        work.append((compute, keys, id(result), set(keys) - readers.keys()))
        for key in keys:
            readers.setdefault(key, set()).add(draft and draft.kind)
    return work[::-1], constants, readers.keys() - constants.keys()


class Replaying:
    """In place of a vector function. It tapes the second call of a kind, since many never get a third."""

    def __init__(self, place: Place, function: Callable[..., None]) -> None:
        self._place, self._function = place, function
        self._seen: set[Hashable] = set()
        self._replays: dict[Hashable, Replay | None] = {}
        self._room = _ROOM

    def __call__(self, core: Core, *arguments: Any) -> None:
        flags = core.ub.whole.flag_bytes
        key = None if core.vector_scopes else _kind_of_call(core, arguments)
        if key is None or flags is None:
            self._function(core, *arguments)
        elif (replay := self._replays.get(key)) and replay.suits(core, flags):
            replay.run(core, self._place, arguments)
        elif key in self._seen:
            self._seen.discard(key)
            self._replays[key] = replay = self._taped(core, arguments, bytes(flags))
            self._spend(replay.nbytes if replay else 0)
        else:
            if replay or key not in self._replays:
                self._seen.add(key)
                self._spend(_BYTES_PER_ENTRY)
            self._function(core, *arguments)

    def _taped(self, core: Core, arguments: Sequence[Any], flags: bytes) -> Replay | None:
        steps, core.tape = core.steps, (tape := Tape())
        try:
            self._function(core, *arguments)
        finally:
            core.tape = None
        replay = Replay(tape, arguments, flags, steps - core.steps) if tape.is_whole else None
        return replay if replay and replay.is_whole else None

    def _spend(self, nbytes: int) -> None:
        self._room -= nbytes
        if self._room < 0:
            self._seen, self._replays, self._room = set(), {}, _ROOM


def _kind_of_call(core: Core, arguments: Sequence[Any]) -> Hashable:
    """None unless each argument is a number, or a pointer into the core's own UB."""
    key: list[Hashable] = [core.control.bits]
    numbers: dict[Buffer, int] = {}  # two buffers over the same bytes are checked apart
    for each in arguments:
        if type(each) is int:
            key.append(each)
        elif type(each) is Pointer and (buffer := each.buffer).flag_bytes is core.ub.whole.flag_bytes:
            key.append((numbers.setdefault(buffer, len(numbers)), buffer.address, buffer.data.size, each.offset))
        elif isinstance(each, np.generic):
            key.append(np.asarray(each).tobytes())
        else:
            return None
    return tuple(key)
