"""The happens-before check: two accesses to the same bytes, one a write, must be ordered by flags or barriers."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from npurig.device.errors import Finding
from npurig_emulator.ascendc._machine.clocks import PIPES, SCALAR, VECTOR, Mark
from npurig_emulator.ascendc._machine.core import Access, Core, Observer
from npurig_emulator.ascendc._machine.memory import Buffer, Pointer
from npurig_emulator.ascendc._place import Place

CACHE_LINE_BYTES = 64
_OVERREAD_BYTES = 255
_REMEMBERED = 128
"""How many pipes' reads, or atomic writes, are kept for a byte. The oldest go first."""
_PIPE_NUMBERS = {name: number for number, name in enumerate(PIPES)}


class _Use(NamedTuple):
    block: int
    pipe: int
    time: int
    access: Access
    after: Mark
    """What had finished before it."""


class _Span(NamedTuple):
    writes: tuple[_Use, ...] = ()
    reads: tuple[_Use, ...] = ()


class _History:
    """The last uses of each byte of an address space, as runs of bytes that have been used alike."""

    def __init__(self) -> None:
        self.starts = [0]
        self.spans = [_Span()]

    def cut(self, start: int, stop: int) -> range:
        """The runs that make up exactly these bytes."""
        return range(self._split(start), self._split(stop))

    def touching(self, start: int, stop: int) -> range:
        return range(bisect_right(self.starts, start) - 1, bisect_left(self.starts, stop))

    def stop(self, index: int) -> int:
        return self.starts[index + 1] if index + 1 < len(self.starts) else 1 << 64

    def _split(self, address: int) -> int:
        index = bisect_left(self.starts, address)
        if index == len(self.starts) or self.starts[index] != address:
            self.starts.insert(index, address)
            self.spans.insert(index, self.spans[index - 1])
        return index


class _CoreState:
    def __init__(self) -> None:
        self.ub = _History()
        self.deferred: dict[tuple[Place, bool, Buffer], list[tuple[int, int, Access]]] = {}


def _runs(access: Access) -> Iterable[tuple[int, int]]:
    start = access.pointer.address
    if access.enabled is None or access.enabled.all():
        return ((start, start + access.size),)
    edges = (np.flatnonzero(np.diff(access.enabled, prepend=False, append=False)) + start).tolist()
    return zip(edges[::2], edges[1::2], strict=True)


def _merged(runs: list[tuple[int, int, Access]]) -> list[tuple[int, int, Access]]:
    joined: list[tuple[int, int, Access]] = []
    for start, stop, access in sorted(runs, key=lambda run: run[0]):
        _extend(joined, start, stop, access)
    return joined


def _extend(runs: list[tuple[int, int, Access]], start: int, stop: int, access: Access) -> None:
    if runs and runs[-1][0] <= start <= runs[-1][1]:
        runs[-1] = runs[-1][0], max(stop, runs[-1][1]), access
    else:
        runs.append((start, stop, access))


def _with(uses: tuple[_Use, ...], use: _Use) -> tuple[_Use, ...]:
    """A use stands for earlier ones of its kind on its pipe, since whatever follows it follows them."""
    kept = [each for each in uses if each[:2] != use[:2] or each.access.mode != use.access.mode]
    return (*kept[1 - _REMEMBERED :], use)


class Hazards(Observer):
    def __init__(self) -> None:
        self._global = _History()
        self._cache_lines: dict[int, _Use] = {}
        self._can_change: dict[Buffer, bool] = {}

    def leave_vector_scope(self, core: Core, place: Place) -> None:
        state = core.state(_CoreState)
        deferred, state.deferred = state.deferred, {}
        for key in sorted(deferred, key=lambda key: (key[0], key[1], key[2].address)):
            for start, stop, access in _merged(deferred[key]):
                # A load has no mask, so only the first byte of the last one is sure to be wanted.
                sure = stop if access.writes else max(start + 1, stop - _OVERREAD_BYTES)
                self._use(core, state.ub, VECTOR, access, ((start, sure),))

    def access(self, core: Core, access: Access) -> None:
        if not access.size:
            return
        buffer, pipe = access.pointer.buffer, _PIPE_NUMBERS[access.pipe]
        if buffer.space == "gm":
            if self._may_change(core, buffer):
                self._use(core, self._global, pipe, access, _runs(access))
                if pipe == SCALAR and access.writes and not access.mode:
                    self._dirty_line(core, access)
        elif core.in_vector_scope:
            # No flag falls inside a vector function, so its accesses are joined into runs and judged at its end.
            runs = core.state(_CoreState).deferred.setdefault((access.place, access.writes, buffer), [])
            for start, stop in _runs(access):
                _extend(runs, start, stop, access)
        else:
            self._use(core, core.state(_CoreState).ub, pipe, access, _runs(access))

    def _may_change(self, core: Core, buffer: Buffer) -> bool:
        if buffer not in self._can_change:
            self._can_change[buffer] = buffer.writable or any(
                other.writable and np.may_share_memory(other.data, buffer.data) for other in core.tensors
            )
        return self._can_change[buffer]

    def _use(self, core: Core, history: _History, pipe: int, access: Access, runs: Iterable[tuple[int, int]]) -> None:
        clocks, writes, spans = core.clocks, access.writes, history.spans
        clocks.now += 1
        use = _Use(core.block, pipe, clocks.now, Access(*access[:5], None, access.mode), clocks.marks[pipe])
        # The scalar unit finishes a read before it goes on, and the compiler orders its writes.
        local = pipe == SCALAR and history is not self._global
        forgotten = access.mode == "poll" or (local and (core.auto_sync or not writes))
        for start, stop in runs:
            found = history.touching(start, stop) if forgotten else history.cut(start, stop)
            for index in found:
                span = spans[index]
                for earlier in span.reads + span.writes if writes else span.writes:
                    if not _finished(core, earlier, pipe):
                        first = max(start, history.starts[index])
                        if not (earlier.access.writes and _changes_nothing(access, first, history.stop(index))):
                            self._require_order(core, earlier, use, first)
                if forgotten:
                    continue
                if not writes:
                    spans[index] = _Span(span.writes, _with(span.reads, use))
                elif access.mode == "atomic":
                    spans[index] = _Span(_with(span.writes, use), span.reads)
            if writes and not forgotten and access.mode != "atomic":
                spans[found.start : found.stop] = [_Span((use,))]
                history.starts[found.start : found.stop] = [start]

    def _require_order(self, core: Core, earlier: _Use, use: _Use, address: int) -> None:
        commutes = earlier.access.mode == use.access.mode == "atomic"
        if earlier.block != use.block and use.pipe == SCALAR and (commutes or use.access.mode == "poll"):
            # A flag in global memory: whoever sees it also sees what came before it.
            before = earlier.after.reaching(earlier.pipe, earlier.time) if earlier.pipe == SCALAR else earlier.after
            core.clocks.wait(SCALAR, before.seen_from_outside(earlier.block))
        elif commutes:
            return
        elif earlier.block != use.block:
            raise _race(earlier, use, address)
        elif earlier.pipe == use.pipe:
            ordered = use.pipe == SCALAR or (use.pipe == VECTOR and (core.auto_sync or core.chip.arch == 3510))
            if not ordered:
                raise _missing_sync(earlier, use, address, f"PipeBarrier<PIPE_{PIPES[use.pipe]}>()")
        elif earlier.pipe == SCALAR and not earlier.access.writes:
            return
        elif core.auto_sync and (scalar := _scalar_side(earlier, use)) and scalar.access.mode != "atomic":
            if scalar is use:
                core.clocks.order(earlier.pipe, SCALAR)
        else:
            event = f"{PIPES[earlier.pipe]}_{PIPES[use.pipe]}"
            raise _missing_sync(earlier, use, address, f"SetFlag and WaitFlag<HardEvent::{event}>, or a queue,")

    def _dirty_line(self, core: Core, access: Access) -> None:
        line = access.pointer.address // CACHE_LINE_BYTES
        earlier = self._cache_lines.get(line)
        # Writing other values to the same bytes has already been judged.
        elsewhere = earlier and earlier.block != core.block and earlier.access.pointer.address != access.pointer.address
        if earlier and elsewhere and not _finished(core, earlier, SCALAR):
            raise access.place.finding(
                "race",
                f"this scalar write at {access.pointer} is in the same {CACHE_LINE_BYTES}-byte cache line as block "
                f"{earlier.block}'s at {earlier.access.place}. Each core writes back its own copy of the whole line, "
                "so one value may be lost. Give each core its own line, or write with DataCopyPad",
            )
        self._cache_lines[line] = _Use(core.block, SCALAR, core.clocks.now, access, Mark())


def _changes_nothing(access: Access, start: int, stop: int) -> bool:
    """Two writes of the same values to global memory agree in either order. Tails that overlap rely on it."""
    (buffer, offset), base = access.pointer, access.pointer.address
    if access.data is None or buffer.space != "gm":
        return False
    span = slice(start - base, min(stop - base, access.size))
    return np.array_equal(access.data[span], buffer.data[offset:][span])


def _scalar_side(earlier: _Use, use: _Use) -> _Use | None:
    return use if use.pipe == SCALAR else earlier if earlier.pipe == SCALAR else None


def _finished(core: Core, earlier: _Use, pipe: int) -> bool:
    own, others = core.clocks.marks[pipe]
    times = own if earlier.block == core.block else others.get(earlier.block)
    return times is not None and times[earlier.pipe] >= earlier.time


def _verb(use: _Use) -> str:
    return "write" if use.access.writes else "read"


def _where(use: _Use, address: int) -> Pointer:
    buffer = use.access.pointer.buffer
    return Pointer(buffer, address - buffer.address)


def _missing_sync(earlier: _Use, use: _Use, address: int, remedy: str) -> Finding:
    return use.access.place.finding(
        "missing-sync",
        f"this {_verb(use)} on PIPE_{PIPES[use.pipe]} does not wait for the {_verb(earlier)} on "
        f"PIPE_{PIPES[earlier.pipe]} at {earlier.access.place}. Both touch {_where(use, address)}. "
        f"Put {remedy} between them",
    )


def _race(earlier: _Use, use: _Use, address: int) -> Finding:
    return use.access.place.finding(
        "race",
        f"this {_verb(use)} and block {earlier.block}'s {_verb(earlier)} at {earlier.access.place} both touch "
        f"{_where(use, address)}, and no SyncAll orders the two cores",
    )
