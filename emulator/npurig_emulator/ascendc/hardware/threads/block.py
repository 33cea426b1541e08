"""A block's threads, run one at a time. This defines what threads do, and it alone words their findings.

A thread that may wait is a generator. It yields None to let the others have a turn, or the `Meeting` it has reached.
"""

from __future__ import annotations

import math
import random
from collections.abc import Callable, Generator, Iterator
from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Bytes
from npurig.device.errors import DeviceFaultError, Finding
from npurig_emulator.ascendc.hardware import stack
from npurig_emulator.ascendc.hardware.core import Access, Core
from npurig_emulator.ascendc.hardware.memory import Buffer, Flags, Pointer, all_set
from npurig_emulator.ascendc.hardware.scalar_unit import number
from npurig_emulator.ascendc.hardware.threads.feeding import SpinningError
from npurig_emulator.ascendc.hardware.threads.launch import INDICES, Launched, NextThreads, Shape, dim3
from npurig_emulator.ascendc.hardware.threads.races import Phases, Races, Viewpoint
from npurig_emulator.ascendc.hardware.threads.stamps import (
    ATOMIC,
    READ,
    SIGNAL,
    WRITE,
    coordinates,
    thread_name,
)
from npurig_emulator.ascendc.hardware.threads.warps import WARP_SIZE, Combine, Undefined
from npurig_emulator.ascendc.place import Place, running_block

_IDLE_POLLS, _IDLE_ROUNDS = 100_000, 4
"""With this many of both, and no change in between, spinning threads are taken to spin for ever."""

Position = tuple[int, ...]
"""Where a thread is, through all its calls and loops. Of two in one warp, the lower comes first."""


class WarpCall(NamedTuple):
    name: str
    combine: Combine
    operands: tuple[np.dtype[Any], ...]
    result: np.dtype[Any]


class Meeting(NamedTuple):
    """A warp call, or with none a barrier."""

    place: Place
    position: Position = ()
    call: WarpCall | None = None
    operands: tuple[Any, ...] = ()


Steps = Generator[Meeting | None, None, Any]


class Extents(dict[tuple[Buffer, bool], tuple[int, int]]):
    """The first and the last offset of global memory that threads have read, or written."""

    def include(self, buffer: Buffer, writes: bool, start: int, stop: int) -> None:
        if buffer.space == "gm":
            low, high = self.get((buffer, writes), (start, stop))
            self[buffer, writes] = min(low, start), max(high, stop)


class _Idleness:
    """A launch's state: the polls since any thread last did anything else."""

    polls = 0


class Thread:
    __slots__ = ("meeting", "number", "polled", "result", "run", "spins_at", "steps", "viewpoint", "wrote")
    meeting: Meeting
    result: Any

    def __init__(self, number: int, run: Iterator[Meeting | None], steps: int, viewpoint: Viewpoint) -> None:
        self.number, self.run, self.steps, self.viewpoint = number, run, steps, viewpoint
        self.polled: dict[Place, tuple[int, bytes]] = {}
        self.spins_at: Place | None = None
        self.wrote: tuple[Pointer, int, bytes] | None = None
        """Its last write, with its stamp at the time."""


def indices(core: Core, shape: Shape, thread: Any) -> dict[str, tuple[Any, Any, Any]]:
    """The values of `INDICES`, for a thread's number or an array of them."""
    grid = core.scheduler.state(Launched).geometry.grid or (core.blocks * core.seat.per_block, 1, 1)
    block = coordinates(core.seat.among_its_kind, grid)
    return dict(zip(INDICES, (coordinates(thread, shape), shape, block, grid), strict=True))


def order_of_threads(core: Core) -> str:
    """What seeds it, for the running call of a thread function."""
    return f"{core.scheduler.seed} {core.block} {core.state(NextThreads).calls}"


class ThreadBlock:
    """While it runs it is the core's `threads`, and takes the scalar unit's place for every load and store."""

    current: Thread

    def __init__(self, core: Core, shape: Shape, place: Place) -> None:
        self._core, self._shape, self._place = core, shape, place
        self._races, self.extents = Races(Phases(core, shape, place)), Extents()
        self._indices = {name: dim3(name, sizes) for name, sizes in indices(core, shape, 0).items()}
        self._idleness = core.scheduler.state(_Idleness)
        self._watches_other_cores = False
        count = math.prod(shape)
        self._running = [min(WARP_SIZE, count - first) for first in range(0, count, WARP_SIZE)]
        self._waiting: list[list[Thread]] = [[] for _ in self._running]
        self._at_barrier: list[Thread] = []

    def index(self, name: str) -> stack.Variable:
        return dim3(name, coordinates(self.current.number, self._shape)) if name == "threadIdx" else self._indices[name]

    def run(self, start: Callable[[], Iterator[Meeting | None]]) -> None:
        core = self._core
        steps, watchers = core.steps, core.watchers
        threads = [Thread(each, start(), steps, self._races.viewpoint(each)) for each in range(math.prod(self._shape))]
        core.threads, core.watchers, goes_on_after = self, [], running_block.goes_on_after
        running_block.goes_on_after = goes_on_after and (lambda found, other: goes_on_after(self._named(found), other))
        try:
            self._take_turns(threads)
        finally:
            core.threads, core.watchers, running_block.goes_on_after = None, watchers, goes_on_after
        core.steps = min(each.steps for each in threads)
        self._races.end(each.viewpoint for each in threads)

    def _take_turns(self, threads: list[Thread]) -> None:
        core, ready, idle_rounds = self._core, threads.copy(), 0
        order = random.Random(order_of_threads(core))
        while ready:
            order.shuffle(ready)
            ready = [each for thread in ready for each in self._turn(thread)] or self._pass_barrier(threads)
            if ready and self._watches_other_cores:
                self._watches_other_cores = False
                core.scheduler.give_way(core.block, self._place)
            idle_rounds = idle_rounds + 1 if self._idleness.polls else 0
            if ready and idle_rounds > _IDLE_ROUNDS and self._idleness.polls > _IDLE_POLLS:
                raise self._spinning(ready)

    def _spinning(self, threads: list[Thread]) -> SpinningError:
        place = threads[0].spins_at or self._place
        detail = f"{self._name(threads[0])} spins here, and no thread that can run changes what it reads"
        found = SpinningError("deadlock", detail, file=place.file, line=place.line)
        found.polled = {(address, len(data)) for each in threads for address, data in each.polled.values()}
        return found

    def _name(self, thread: Thread) -> str:
        return thread_name(thread.number, self._shape)

    def _named(self, found: Finding) -> Finding:
        name = self._name(self.current)
        detail = found.detail if found.detail.startswith(name) else f"{found.detail} ({name})"
        return Finding(found.kind, detail, file=found.file, line=found.line)

    def _turn(self, thread: Thread) -> list[Thread]:
        """Returns the threads that can go on after it."""
        core, warp = self._core, thread.number // WARP_SIZE
        self.current, core.steps = thread, thread.steps
        try:
            reached = next(thread.run, self)
        except Finding as found:
            raise self._named(found) from None
        except DeviceFaultError as fault:
            raise DeviceFaultError(fault.code, fault.call, f"{fault.detail} ({self._name(thread)})") from None
        thread.steps = core.steps
        if reached is None:
            return [thread]
        self._idleness.polls = 0
        if isinstance(reached, Meeting):
            thread.meeting = reached
            (self._waiting[warp] if reached.call else self._at_barrier).append(thread)
        self._running[warp] -= 1
        return self._converge(warp) if self._waiting[warp] and not self._running[warp] else []

    def _converge(self, warp: int) -> list[Thread]:
        """No lane of the warp can run. Those that are furthest behind make their call, and the others are inactive."""
        waiting = self._waiting[warp]
        place, position, call, _ = min((each.meeting for each in waiting), key=lambda meeting: meeting.position)
        assert call is not None
        group = [each for each in waiting if each.meeting.position == position]
        self._waiting[warp] = [each for each in waiting if each.meeting.position != position]
        lanes = [each.number % WARP_SIZE for each in group]
        active, operands = (
            np.zeros((1, WARP_SIZE), np.bool_),
            [np.zeros((1, WARP_SIZE), each) for each in call.operands],
        )
        active[0, lanes] = True
        for at, operand in enumerate(operands):
            operand[0, lanes] = np.array([each.meeting.operands[at] for each in group], operand.dtype)
        try:
            results = call.combine(active, *operands).astype(call.result)[0]
        except Undefined as what:
            culprit = thread_name(warp * WARP_SIZE + int(what.args[0]), self._shape)
            raise place.finding(
                "uninitialized", f"the result of {call.name} is undefined: {culprit} {what.args[1]}"
            ) from None
        for thread, lane in zip(group, lanes, strict=True):
            thread.result = number(results[lane])
        self._races.converge([each.viewpoint for each in group])
        self._running[warp] = len(group)
        return group

    def _pass_barrier(self, threads: list[Thread]) -> list[Thread]:
        arrived, self._at_barrier = self._at_barrier, []
        if not arrived:
            return []
        if len(arrived) < len(threads):
            first, missing = (min(each, key=lambda one: one.number) for each in (arrived, set(threads) - set(arrived)))
            self.current = first
            first.meeting.place.report(
                "deadlock", f"{self._name(first)} waits at this barrier, and {self._name(missing)} has ended without it"
            )
        self._races.barrier([each.viewpoint for each in threads])
        for thread in arrived:
            self._running[thread.number // WARP_SIZE] += 1
        return arrived

    def fence(self, *, for_all: bool) -> None:
        self._races.fence(self.current.viewpoint, for_all=for_all)

    def _span(self, pointer: Pointer, size: int, writes: bool, place: Place, alignment: int) -> slice:
        span = self._core.touch(Access(pointer, size, writes, "V", place, None), alignment)
        self.extents.include(pointer.buffer, writes, span.start, span.stop)
        return span

    def read(self, pointer: Pointer, size: int, place: Place, alignment: int) -> tuple[Bytes, Flags]:
        span = self._span(pointer, size, False, place, alignment)
        thread, found = self.current, pointer.buffer.data_view[span].tobytes()
        reads_back = thread.wrote == (pointer, thread.viewpoint.stamp, found)
        self._races.use(thread.viewpoint, pointer, size, READ, place, same=found if reads_back else None)
        return pointer.buffer.data[span], pointer.buffer.defined[span]

    def write(
        self,
        pointer: Pointer,
        data: bytes,
        place: Place,
        alignment: int,
        defined: Flags | bool = True,
        *,
        volatile: bool = False,
    ) -> None:
        span, thread = self._span(pointer, len(data), True, place, alignment), self.current.viewpoint
        buffer, kind = pointer.buffer, SIGNAL if volatile or thread.for_block else WRITE
        self._races.use(thread, pointer, len(data), kind, place, same=data if buffer.data_view[span] == data else None)
        self._races.publish(thread, pointer, keeps=False)
        buffer.data_view[span], buffer.defined[span] = data, defined
        self.current.wrote = (pointer, thread.stamp, data) if kind == WRITE else None
        self._idleness.polls = 0

    def poll(self, pointer: Pointer, size: int, place: Place, alignment: int) -> bytes:
        """A read that sees other threads' writes, and what they have published with them."""
        span, thread = self._span(pointer, size, False, place, alignment), self.current
        self._races.observe(pointer, place)
        if not all_set(pointer.buffer.defined[span]):
            place.report("uninitialized", f"{pointer} is read before it is written")
        self._races.acquire(thread.viewpoint, pointer)
        seen = pointer.address, pointer.buffer.data[span].tobytes()
        self._idleness.polls = self._idleness.polls + 1 if thread.polled.get(place) == seen else 0
        thread.polled[place], thread.spins_at = seen, place
        self._watches_other_cores |= pointer.buffer.space == "gm" and pointer.buffer.writable
        return seen[1]

    def modify(self, pointer: Pointer, size: int, change: Callable[[bytes], bytes | None], place: Place) -> bytes:
        """An atomic, which returns the old bytes. `change` gives None for a comparison that fails."""
        span, old = self._span(pointer, size, True, place, size), self.poll(pointer, size, place, size)
        if (new := change(old)) is not None:
            self._races.use(self.current.viewpoint, pointer, size, ATOMIC, place)
            self._races.publish(self.current.viewpoint, pointer, keeps=True)
            pointer.buffer.data_view[span] = new
            if new != old:
                self._idleness.polls = 0
        return old
