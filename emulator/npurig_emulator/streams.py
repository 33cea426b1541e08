"""Streams that hold work back until the host waits, and the check that every access is ordered.

Each stream has a vector clock. Two accesses to the same bytes, one of them a write, must be ordered by a stream, an
event or a wait of the host. Since that is checked when work is queued, the order of submission is as good as any.
"""

from __future__ import annotations

from collections import defaultdict, deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, TypeAlias

from npurig.device import commands
from npurig.device.backend import Handlers
from npurig.device.errors import AclError, Finding
from npurig_emulator.memory import Allocation, Memory, Region

_Clock: TypeAlias = dict[int, int]
"""For each stream, how many of its tasks are known to have finished."""


class Kernel(NamedTuple):
    """What a profiler sees of a task that runs on the cores."""

    name: str
    op_type: str
    blocks: int | None = None
    """None where CANN would choose."""
    cores: tuple[int, int] = (0, 1)
    """How many cube and vector cores each block has."""


@dataclass
class Task:
    work: commands.Work
    run: Callable[[], None]
    kernel: Kernel | None
    number: int
    """Its place in its stream, from 1."""
    after: _Clock
    """What it is ordered behind."""
    dropped: bool = False
    """Whether it ended in a fault that has been reported, or was queued behind one."""


class _Access(NamedTuple):
    start: int
    stop: int
    writes: bool


@dataclass
class _Use:
    """One stream's accesses to one allocation."""

    latest: Task
    accesses: dict[_Access, Task] = field(default_factory=dict)


@dataclass
class _Fault:
    error: Exception
    lost: list[Task]
    """The task that failed, then those behind it."""


class Streams:
    def __init__(self, memory: Memory) -> None:
        self._memory = memory
        self._clocks: dict[int, _Clock] = {0: {}}
        self._host: _Clock = {}
        self._events: dict[int, _Clock] = {}
        self._queue: deque[Task] = deque()
        self._unwaited: defaultdict[Allocation, dict[int, _Use]] = defaultdict(dict)
        self._faults: list[_Fault] = []
        self.observers: list[Callable[[Task], None]] = []
        """Each is called with every task that has run."""

    def handlers(self) -> Handlers:
        return {
            commands.CreateStream: self._create,
            commands.DestroyStream: self._destroy,
            commands.Synchronize: self._synchronize,
            commands.RecordEvent: self._record,
            commands.WaitEvent: self._wait,
            commands.SynchronizeEvent: lambda command: self._wait_on_host([self._event(command.event)]),
        }

    def submit(
        self,
        work: commands.Work,
        run: Callable[[], None],
        kernel: Kernel | None = None,
        touched: Callable[[], list[tuple[Region, bool]]] | None = None,
    ) -> Task:
        """Check the work's operands now, and call `run` when the host next waits.

        With `touched`, it runs now, and what that says it has read or written is checked in place of its operands.
        A fault still waits for the host.
        """
        clock = self._clock(work.stream)
        regions = [(self._memory.region(operand.tensor, work), operand.writes) for operand in work.operands]
        if touched is None:
            self._check_work(work, regions, clock)
        clock[work.stream] = clock.get(work.stream, 0) + 1
        task = Task(work, run, kernel, clock[work.stream], dict(clock))
        self._queue.append(task)
        if touched is not None:
            self._run_queue()
            self._check_work(work, regions := touched(), clock)
        for region, writes in regions:
            use = self._unwaited[region.allocation].setdefault(work.stream, _Use(task))
            use.latest = use.accesses[_Access(region.start, region.stop, writes)] = task
        return task

    def _check_work(self, work: commands.Work, regions: list[tuple[Region, bool]], clock: _Clock) -> None:
        actor, advice = f"{work} on stream {work.stream}", "make one stream wait for an event of the other"
        for region, writes in regions:
            self._check_order(region, writes, clock, actor, advice)

    def is_behind(self, stream: int, task: Task) -> bool:
        """Whether the task is sure to have ended before the stream's next work starts."""
        return self._has_ended(task, self._clock(stream))

    def _has_ended(self, task: Task, known: _Clock) -> bool:
        return task.dropped or _covers(known, task) or _covers(self._host, task)

    def check_host_access(self, region: Region, *, writes: bool, action: str) -> None:
        self._check_order(region, writes, self._host, f"the host's {action}", "synchronize that stream first")

    def finish_queued(self) -> None:
        """Run what is queued, and raise any fault. This does not count as the host waiting for it."""
        self._run_queue()
        self._raise_first(self._faults)

    def _run_queue(self) -> None:
        while self._queue:
            task = self._queue.popleft()
            # As on a stream in stop mode, nothing behind a fault runs, so that the first error is the one reported.
            cause = next((fault for fault in self._faults if _covers(task.after, fault.lost[0])), None)
            if cause is not None:
                cause.lost.append(task)
                continue
            try:
                task.run()
            except Exception as error:
                self._faults.append(_Fault(error, [task]))
            else:
                for observer in self.observers:
                    observer(task)

    def _raise_first(self, faults: list[_Fault]) -> None:
        if faults:
            fault = faults[0]
            self._faults.remove(fault)
            for task in fault.lost:
                task.dropped = True
            raise fault.error

    def _check_order(self, region: Region, writes: bool, known: _Clock, actor: str, advice: str) -> None:
        for stream, use in self._unwaited.get(region.allocation, {}).items():
            if _covers(known, use.latest):
                continue
            for access, task in use.accesses.items():
                overlap = min(access.stop, region.stop) > max(access.start, region.start)
                ordered = self._has_ended(task, known)
                if overlap and (writes or access.writes) and not ordered:
                    rival = (
                        f"{task.work} on stream {stream} may still be {'writing' if access.writes else 'reading'} them"
                    )
                    raise Finding("missing-sync", f"{actor} touches {region} while {rival}; {advice}")

    def _wait_on_host(self, clocks: Iterable[_Clock]) -> None:
        for clock in clocks:
            _merge(self._host, clock)
        for allocation, uses in list(self._unwaited.items()):
            self._unwaited[allocation] = {
                stream: use for stream, use in uses.items() if not _covers(self._host, use.latest)
            }
            if not self._unwaited[allocation]:
                del self._unwaited[allocation]
        self._run_queue()
        self._raise_first([fault for fault in self._faults if _covers(self._host, fault.lost[0])])

    def _create(self, command: commands.CreateStream) -> None:
        self._clocks[command.stream] = {}

    def _destroy(self, command: commands.DestroyStream) -> None:
        if command.stream == 0:
            raise AclError(107000, "destroying stream 0", "the default stream cannot be destroyed", own=True)
        clock = self._clock(command.stream)
        del self._clocks[command.stream]
        self._wait_on_host([clock])

    def _synchronize(self, command: commands.Synchronize) -> None:
        self._wait_on_host(self._clocks.values() if command.stream is None else [self._clock(command.stream)])

    def _record(self, command: commands.RecordEvent) -> None:
        self._events[command.event] = dict(self._clock(command.stream))

    def _wait(self, command: commands.WaitEvent) -> None:
        _merge(self._clock(command.stream), self._event(command.event))

    def _clock(self, stream: int) -> _Clock:
        if stream not in self._clocks:
            raise AclError(107003, f"using stream {stream}", "it was destroyed or never created", own=True)
        return self._clocks[stream]

    def _event(self, event: int) -> _Clock:
        if event not in self._events:
            raise AclError(107000, f"using event {event}", "it was never recorded", own=True)
        return self._events[event]


def _merge(clock: _Clock, other: _Clock) -> None:
    for stream, count in other.items():
        clock[stream] = max(clock.get(stream, 0), count)


def _covers(clock: _Clock, task: Task) -> bool:
    return clock.get(task.work.stream, 0) >= task.number
