"""The happens-before check: two accesses to the same bytes, one a write, must be ordered by flags or barriers."""

from __future__ import annotations

from bisect import bisect_left, bisect_right
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial

import msgspec
import numpy as np
from msgspec.structs import replace

from npurig_emulator.ascendc.hardware.clocks import PIPES, SCALAR, VECTOR, Mark
from npurig_emulator.ascendc.hardware.core import POLLS, Access, Core, Observer
from npurig_emulator.ascendc.hardware.memory import Buffer, Pointer, Space
from npurig_emulator.ascendc.hardware.scalar_cache import ScalarCaches
from npurig_emulator.ascendc.place import Place

_OVERREAD_BYTES = 255
_NOTHING = Mark()
_PIPE_NUMBERS = {name: number for number, name in enumerate(PIPES)}


class _Use(msgspec.Struct, frozen=True, gc=False):
    block: int
    pipe: int
    time: int
    access: Access
    after: Mark
    """In global memory, what had finished before it."""


_Uses = dict[tuple[int, int, str, str], _Use]
"""By block, pipe, mode and operation. A use stands for earlier ones of its kind: whatever follows it follows them.

An empty one may be shared, so nothing is ever put in it.
"""
_NO_USES: _Uses = {}


class _Span(msgspec.Struct, gc=False):
    """What a later access may have to wait for. It grows with the number of blocks, and not with their accesses."""

    write: _Use | None = None
    reads: _Uses = msgspec.field(default_factory=dict)
    atomics: _Uses = msgspec.field(default_factory=dict)
    echoes: _Uses = msgspec.field(default_factory=dict)
    """Unordered writes of the values that `write` wrote too. They matter only to a write of other values."""
    operations: frozenset[str] = frozenset()
    """Those of its atomic copies."""

    def copy(self) -> _Span:
        reads, atomics, echoes = self.reads, self.atomics, self.echoes
        return _Span(
            self.write, reads and reads.copy(), atomics and atomics.copy(), echoes and echoes.copy(), self.operations
        )


def _entered(uses: _Uses, use: _Use) -> _Uses:
    key = use.block, use.pipe, use.access.mode, use.access.operation
    if not uses:
        return {key: use}
    uses.pop(key, None)  # so that they stay in the order in which they ran
    uses[key] = use
    return uses


class _History:
    """The last uses of each byte of an address space, as runs of bytes that have been used alike."""

    def __init__(self) -> None:
        self.starts = [0, 1 << 64]
        """The last is where the space ends, and has no run."""
        self.spans = [_Span()]
        self.changes = 0
        """How often runs have been split or replaced."""

    def only_run(self, start: int, stop: int) -> _Span | None:
        """The run of exactly these bytes, unless they make up several."""
        starts = self.starts
        index = bisect_left(starts, start)
        if starts[index] != start:
            self._insert(index, start)
        if starts[index + 1] > stop:
            self._insert(index + 1, stop)
        return self.spans[index] if starts[index + 1] == stop else None

    def cut(self, start: int, stop: int) -> range:
        """The runs that make up exactly these bytes."""
        return range(self._split(start), self._split(stop))

    def touching(self, start: int, stop: int) -> range:
        return range(bisect_right(self.starts, start) - 1, bisect_left(self.starts, stop))

    def overwrite(self, found: range, write: _Use) -> None:
        """Make these runs one, except where they have echoes to keep."""
        starts: list[int] = []
        spans: list[_Span] = []
        for index in found:
            echoes = self.spans[index].echoes
            if not spans or echoes or spans[-1].echoes:
                starts.append(self.starts[index])
                spans.append(_Span(write, echoes=echoes))
        self.starts[found.start : found.stop], self.spans[found.start : found.stop] = starts, spans
        self.changes += 1

    def _split(self, address: int) -> int:
        index = bisect_left(self.starts, address)
        if self.starts[index] != address:
            self._insert(index, address)
        return index

    def _insert(self, index: int, address: int) -> None:
        self.starts.insert(index, address)
        self.spans.insert(index, self.spans[index - 1].copy())
        self.changes += 1


class _CoreState:
    def __init__(self) -> None:
        self.histories: defaultdict[Space, _History] = defaultdict(_History)
        """For each of its own memories."""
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


class Hazards(Observer):
    def __init__(self) -> None:
        self._global = _History()
        self._caches: ScalarCaches | None = None
        """None until a scalar unit uses its cache."""
        self._can_change: dict[Buffer, bool] = {}

    def leave_vector_scope(self, core: Core, place: Place) -> None:
        state = core.state(_CoreState)
        deferred, state.deferred = state.deferred, {}
        for key in sorted(deferred, key=lambda key: (key[0], key[1], key[2].address)):
            for start, stop, access in _merged(deferred[key]):
                # A load has no mask, so only the first byte of the last one is sure to be wanted.
                sure = stop if access.writes else max(start + 1, stop - _OVERREAD_BYTES)
                history = state.histories[key[2].space]
                is_ordinary = core.shortcuts and not access.mode
                if not (is_ordinary and _use_in_order(core, history, start, sure, VECTOR, access)):
                    self._use(core, history, VECTOR, access, ((start, sure),))

    def access(self, core: Core, access: Access) -> None:
        if not access.size:
            return
        buffer, pipe = access.pointer.buffer, _PIPE_NUMBERS[access.pipe]
        if buffer.space == "gm":
            if not (buffer.writable or self._may_change(core, buffer)):
                return
            history = self._global
        elif core.vector_scopes:
            # No flag falls inside a vector function, so its accesses are joined into runs and judged at its end.
            runs = core.state(_CoreState).deferred.setdefault((access.place, access.writes, buffer), [])
            for start, stop in _runs(access):
                _extend(runs, start, stop, access)
            return
        else:
            history = (buffer.home or core).state(_CoreState).histories[buffer.space]
        start = buffer.address + access.pointer.offset
        if not core.shortcuts or access.mode or access.enabled is not None:
            is_done = False
        elif pipe != SCALAR:
            is_done = _use_in_order(core, history, start, start + access.size, pipe, access)
        else:
            is_done = not access.writes and history is not self._global and _peek(core, history, start, access.size)
        if not is_done:
            self._use(core, history, pipe, access, _runs(access))
        if history is not self._global:
            return
        if pipe == SCALAR and access.mode in ("", "poll"):
            self._caches = core.scheduler.state(ScalarCaches)
            self._caches.through(core, access, self._unfinished)
        elif self._caches:
            self._caches.past(core, access)

    def ignores(self, core: Core, buffer: Buffer) -> bool:
        return not self._may_change(core, buffer)

    def prepared(self, core: Core, access: Access) -> Callable[[], None]:
        """As `_use_in_order`, but it keeps the run of the bytes for as long as the history's runs stay as they are.

        A write on the pipe `in_order` need not be over.
        """
        history, pipe = core.state(_CoreState).histories[access.pointer.buffer.space], _PIPE_NUMBERS[access.pipe]
        if pipe == SCALAR:
            return super().prepared(core, access)
        start, in_order = access.pointer.address, pipe if pipe == VECTOR and core.orders_vector_calls else None
        clocks, block = core.clocks, core.block
        known, key = clocks.own[pipe], (block, pipe, access.mode, access.operation)
        span, changes = None, -1

        def repeat() -> None:
            nonlocal span, changes
            if changes != history.changes:
                span, changes = history.only_run(start, start + access.size), history.changes
            if span is None or core.vector_scopes or span.atomics or span.echoes:
                return self.access(core, access)
            last, reads = span.write, span.reads
            if last and (last.block != block or (last.pipe != in_order and known[last.pipe] < last.time)):
                return self.access(core, access)
            now = clocks.now + 1
            use = _Use(block, pipe, now, access, _NOTHING)
            if not access.writes:
                span.reads = _entered(reads, use) if reads else {key: use}
            elif not reads or _are_over(reads, block, pipe, known):
                span.write, span.reads = use, _NO_USES
            else:
                return self.access(core, access)
            clocks.now = now
            return None

        return repeat

    def _may_change(self, core: Core, buffer: Buffer) -> bool:
        if buffer not in self._can_change:
            self._can_change[buffer] = buffer.writable or any(
                other.writable and np.may_share_memory(other.data, buffer.data) for other in core.tensors
            )
        return self._can_change[buffer]

    def _use(self, core: Core, history: _History, pipe: int, access: Access, runs: Iterable[tuple[int, int]]) -> None:
        clocks, writes, spans = core.clocks, access.writes, history.spans
        clocks.now += 1
        use = _Use(core.block, pipe, clocks.now, _without_arrays(access), clocks.known(pipe))
        # The scalar unit finishes a read before it goes on, and the compiler orders its writes.
        local = pipe == SCALAR and history is not self._global
        forgotten = access.mode in POLLS or (local and (core.auto_sync or not writes))
        for start, stop in runs:
            found = history.touching(start, stop) if forgotten else history.cut(start, stop)
            for index in found:
                span, first = spans[index], max(start, history.starts[index])
                if not writes:
                    self._check_read(core, span, use, first)
                    if not forgotten:
                        span.reads = _entered(span.reads, use)
                elif access.mode == "atomic":
                    self._add_atomic(core, span, use, first)
                else:
                    self._check_write(
                        core, span, use, first, partial(_changes_nothing, access, first, history.starts[index + 1])
                    )
            if writes and not forgotten and access.mode != "atomic":
                history.overwrite(found, use)

    def _check_read(self, core: Core, span: _Span, use: _Use, address: int) -> None:
        if span.write:
            self._follow(core, (span.write,), use, address)
        if span.atomics:
            self._follow(core, reversed(span.atomics.values()), use, address)

    def _check_write(
        self, core: Core, span: _Span, use: _Use, address: int, changes_nothing: Callable[[], bool] = lambda: False
    ) -> None:
        self._follow(core, span.reads.values(), use, address)
        writes = [span.write] if span.write else []
        if use.access.mode != "atomic":
            writes += span.atomics.values()
        unfinished = [each for each in writes if not _finished(core, each, use.pipe)]
        if not (unfinished or span.echoes):
            return
        if changes_nothing():
            for each in unfinished:
                span.echoes = _entered(span.echoes, each)
        else:
            self._follow(core, (*unfinished, *span.echoes.values()), use, address)
            span.echoes.clear()

    def _add_atomic(self, core: Core, span: _Span, use: _Use, address: int) -> None:
        """The scalar unit's atomics also read, so each follows the earlier ones and then stands for them."""
        self._check_write(core, span, use, address)
        if use.pipe == SCALAR:
            self._follow(core, reversed(span.atomics.values()), use, address)
            span.atomics = {key: each for key, each in span.atomics.items() if not _finished(core, each, SCALAR)}
            use = replace(use, after=core.clocks.known(SCALAR))
        else:
            span.operations |= {use.access.operation}
            if len(span.operations) > 1:
                self._follow(core, span.atomics.values(), use, address)
        span.atomics = _entered(span.atomics, use)

    def _follow(self, core: Core, uses: Iterable[_Use], use: _Use, address: int) -> None:
        for earlier in uses:
            if not _finished(core, earlier, use.pipe):
                self._require_order(core, earlier, use, address)

    def _require_order(self, core: Core, earlier: _Use, use: _Use, address: int) -> None:
        operations = {earlier.access.operation, use.access.operation} - {""}
        commutes = earlier.access.mode == use.access.mode == "atomic" and len(operations) < 2
        if earlier.block != use.block and use.pipe == SCALAR and (commutes or use.access.mode in POLLS):
            # A flag in global memory: whoever sees it also sees what came before it.
            before = earlier.after.reaching(earlier.pipe, earlier.time) if earlier.pipe == SCALAR else earlier.after
            core.clocks.wait(SCALAR, before.seen_from_outside(earlier.block))
        elif commutes:
            return
        elif earlier.block != use.block:
            _report_race(core, earlier, use, address)
        elif earlier.pipe == use.pipe:
            # A vector call has read its sources before the next one writes, and orders its own steps.
            needs_no_barrier = not earlier.access.writes or earlier.time > core.call_start
            ordered = use.pipe == SCALAR or (use.pipe == VECTOR and (core.orders_vector_calls or needs_no_barrier))
            if not ordered:
                _report_missing_sync(earlier, use, address, f"PipeBarrier<PIPE_{PIPES[use.pipe]}>()")
        elif earlier.pipe == SCALAR and not earlier.access.writes:
            return
        elif core.auto_sync and (scalar := _scalar_side(earlier, use)) and scalar.access.mode != "atomic":
            if scalar is use:
                core.clocks.order(earlier.pipe, SCALAR)
        else:
            event = f"{PIPES[earlier.pipe]}_{PIPES[use.pipe]}"
            _report_missing_sync(earlier, use, address, f"SetFlag and WaitFlag<HardEvent::{event}>, or a queue,")

    def _unfinished(self, core: Core, start: int, stop: int) -> Iterator[tuple[int, int, Place]]:
        """The writes that bypass the scalar unit's cache, and may land after it has loaded these bytes."""
        history = self._global
        for index in history.touching(start, stop):
            span = history.spans[index]
            for use in (span.write, *span.atomics.values()):
                if not use or (use.pipe == SCALAR and not use.access.mode) or _finished(core, use, SCALAR):
                    continue
                if use.block != core.block or not (core.auto_sync or use.pipe == SCALAR):
                    yield history.starts[index], history.starts[index + 1], use.access.place


def end_of_writes(core: Core, start: int, stop: int) -> int:
    """Where the last of these UB bytes ends that a pipe has written, or `start`. Undefined values count too."""
    history = core.state(_CoreState).histories["ub"]
    ends = (history.starts[index + 1] for index in history.touching(start, stop) if history.spans[index].write)
    return min(max(ends, default=start), stop)


def _use_in_order(core: Core, history: _History, start: int, stop: int, pipe: int, access: Access) -> bool:
    """A shortcut past `Hazards._use`, for an ordinary access to bytes whose earlier uses are this core's, and over.

    With False, it has noted nothing.
    """
    only = history.only_run(start, stop)
    spans = [only] if only else [history.spans[index] for index in history.cut(start, stop)]
    clocks, block = core.clocks, core.block
    known = clocks.own[pipe]
    for span in spans:
        last = span.write
        if span.atomics or span.echoes or (last and (last.block != block or known[last.pipe] < last.time)):
            return False
        if access.writes and span.reads and not _are_over(span.reads, block, pipe, known):
            return False
    clocks.now += 1
    use = _Use(block, pipe, clocks.now, _without_arrays(access), clocks.known(pipe))
    if not access.writes:
        for span in spans:
            span.reads = _entered(span.reads, use)
    elif only:
        only.write, only.reads = use, _NO_USES
    else:
        history.overwrite(history.cut(start, stop), use)
    return True


def _are_over(reads: _Uses, block: int, pipe: int, known: list[int]) -> bool:
    """For a write by this block on this pipe. A vector call has read its sources before the next one writes."""
    for read in reads.values():
        if read.block != block or (known[read.pipe] < read.time and not read.pipe == pipe == VECTOR):
            return False
    return True


def _peek(core: Core, history: _History, start: int, size: int) -> bool:
    """The same shortcut for a scalar read of a core's own memory, which leaves no trace."""
    index = bisect_right(history.starts, start)
    span = history.spans[index - 1]
    if history.starts[index] < start + size or span.atomics or (span.write and not _finished(core, span.write, SCALAR)):
        return False
    core.clocks.now += 1
    return True


def _without_arrays(access: Access) -> Access:
    return Access(
        access.pointer, access.size, access.writes, access.pipe, access.place, None, access.mode, None, access.operation
    )


def _changes_nothing(access: Access, start: int, stop: int) -> bool:
    """Two writes of the same values to memory that cores share agree in either order. Overlapping tails rely on it."""
    (buffer, offset), base = access.pointer, access.pointer.address
    if access.data is None or not (buffer.space == "gm" or buffer.home):
        return False
    span = slice(start - base, min(stop - base, access.size))
    return np.array_equal(access.data[span], buffer.data[offset:][span])


def _scalar_side(earlier: _Use, use: _Use) -> _Use | None:
    return use if use.pipe == SCALAR else earlier if earlier.pipe == SCALAR else None


def _finished(core: Core, earlier: _Use, pipe: int) -> bool:
    clocks = core.clocks
    times = clocks.own[pipe] if earlier.block == core.block else clocks.others[pipe].get(earlier.block)
    return times is not None and times[earlier.pipe] >= earlier.time


def _where(use: _Use, address: int) -> Pointer:
    buffer = use.access.pointer.buffer
    return Pointer(buffer, address - buffer.address)


def _report_missing_sync(earlier: _Use, use: _Use, address: int, remedy: str) -> None:
    use.access.place.report(
        "missing-sync",
        f"this {use.access.verb} on PIPE_{PIPES[use.pipe]} does not wait for the {earlier.access.verb} on "
        f"PIPE_{PIPES[earlier.pipe]} at {earlier.access.place}. Both touch {_where(use, address)}. "
        f"Put {remedy} between them",
        earlier.access.place,
    )


def _report_race(core: Core, earlier: _Use, use: _Use, address: int) -> None:
    remedy = "no SyncAll orders the two cores"
    if earlier.block == ~core.block:
        remedy = "nothing orders them: a Matmul runs until the kernel waits for it, as with WaitIterateAll"
    elif core.team.size > 1 and core.block >= 0 and core.team.seat(earlier.block).block == core.seat.block:
        remedy = f"no CrossCoreSetFlag on PIPE_{PIPES[earlier.pipe]} after that, with a CrossCoreWaitFlag, orders them"
    use.access.place.report(
        "race",
        f"this {use.access.verb} and {core.team.name(earlier.block)}'s {earlier.access.verb} at {earlier.access.place} "
        f"both touch {_where(use, address)}, and {remedy}",
        earlier.access.place,
    )
