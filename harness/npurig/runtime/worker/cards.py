"""Cards as backends: leased, each in its own process, and handed on when another process waits."""

from __future__ import annotations

import threading
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from npurig.device import commands
from npurig.device.acl_codes import Remedy, remedy_for
from npurig.device.backend import Backend, BackendInfo
from npurig.device.errors import AclError, InputError, RigError, StaleHandleError, UnsupportedError
from npurig.device.faults import CLEANUP, is_fault
from npurig.runtime.worker.blame import Suspects
from npurig.runtime.worker.leases import POLL_SECONDS, Card, Pool
from npurig.runtime.worker.placement import Placement, current_placement
from npurig.runtime.worker.probe import blames_card, probe
from npurig.runtime.worker.process import Process
from npurig.runtime.worker.settings import COMMAND_SECONDS, command_timeout

_SLOW_STEP_SECONDS = 300  # starting CANN, or compiling
_SHORTEST_TURN_SECONDS = 5
_SHORTEST_IDLE_SECONDS = 0.5


@dataclass(frozen=True, kw_only=True)
class Host:
    """How to reach a host's cards."""

    factory: str
    """`module:function`. In the worker, `function(card, settings)` gives the backend."""
    settings: Any
    environment: Mapping[str, str]
    """The worker's whole environment."""
    cards: tuple[Card, ...]
    info: BackendInfo
    pool: str = "ascend"
    """Processes that name the same pool share its cards."""
    locks: Path | None = None
    """A folder for the pool's locks, in place of the one that the whole host shares."""
    command_seconds: float = COMMAND_SECONDS
    """Unless NPURIG_TIMEOUT says otherwise."""
    probe_adds: bool = True
    """Whether the health probe runs an operator after its copy."""


def open_cards(host: Host, count: int = 1) -> list[Backend]:
    """One backend for each of `count` cards. They are leased together when a test begins on one of them."""
    if count > len(host.cards):
        raise UnsupportedError(f"{count} cards are needed, and this host offers {len(host.cards)}")
    group = _Group(host, count)
    return [_Member(group, index, host.info) for index in range(count)]


def _compiles(command: commands.Command) -> bool:
    """GE starts its compilers and builds a graph's kernels when the graph first runs."""
    is_graph = isinstance(command, commands.CallOperator) and command.operator.route == "graph"
    return is_graph or isinstance(command, commands.Compile)


class _Worker:
    """A backend in a process on one card. After a fault the process is gone."""

    def __init__(self, host: Host, card: Card) -> None:
        self.info = host.info
        self.card = card
        self.fault: AclError | None = None
        self._timeout = command_timeout(host.command_seconds)
        self._process = Process(host.environment)
        try:
            start = (host.factory, (card, host.settings), True)
            self._process.ask(start, doing=f"opening card {card.physical_id}", timeout=self._slow_timeout())
        except BaseException:
            self._process.kill()
            raise

    @property
    def alive(self) -> bool:
        return self._process.alive

    def check_alive(self) -> bool:
        """Like `alive`, but it also notices a process that ended while nothing was asked of it."""
        if self.alive and self._process.has_ended():
            self._process.kill()
        return self.alive

    def execute(self, command: commands.Command) -> Any:
        if not self.alive:
            return self._without_process(command)
        timeout = self._slow_timeout() if _compiles(command) else self._timeout
        try:
            return self._process.ask(command, doing=command, timeout=timeout)
        except AclError as error:
            if is_fault(error):
                self.fault = error
                self._process.kill()  # CANN's own teardown would wait for the work that is stuck
            raise

    def close(self) -> None:
        self._process.stop()

    def _slow_timeout(self) -> float:
        return max(self._timeout, _SLOW_STEP_SECONDS)

    def _without_process(self, command: commands.Command) -> Any:
        """The fault has been raised once, so cleaning up after it succeeds."""
        if isinstance(command, commands.End):
            return commands.Outcome()
        if isinstance(command, CLEANUP):
            return None
        raise StaleHandleError(
            f"all that this test had on the device went with its process: {self.fault or 'interrupted'}"
        )


class _Group:
    """Keeps its cards from test to test, because starting CANN is slow, but only for a turn while others wait."""

    def __init__(self, host: Host, count: int) -> None:
        self._host = host
        self._count = count
        self._pool = Pool(host.pool, host.cards, hardware=host.info.hardware, folder=host.locks)
        self._suspects = Suspects(self._pool)
        self._lock = threading.Lock()
        self._workers: list[_Worker] = []
        self._placement: Placement | None = None
        self._in_test: set[int] = set()
        self._open_members = set(range(count))
        self._closed = threading.Event()
        self._leased_at = self._idle_since = self._start_seconds = 0.0
        threading.Thread(target=self._hand_on_when_idle, name="npurig-lease", daemon=True).start()

    def begin(self, index: int) -> _Worker:
        with self._lock:
            if index in self._in_test:
                raise InputError("this backend is in use by another Device: close that one first")
            if not self._in_test:
                self._prepare(current_placement())
            self._in_test.add(index)
            current_placement().used.add(self._workers[index].card.physical_id)
            return self._workers[index]

    def end(self, index: int) -> tuple[str, ...]:
        """Returns what is wrong with the host's cards."""
        with self._lock:
            self._in_test.discard(index)
            self._idle_since = time.monotonic()
            worker = self._workers[index]
            if worker.fault is not None and remedy_for(worker.fault.code) is Remedy.RETIRE_CARD:
                self._pool.retire(worker.card, str(worker.fault))
            if not self._in_test and not all(each.alive for each in self._workers):
                self._let_go()
            return tuple(self._pool.retired().values())

    def close(self, index: int) -> None:
        with self._lock:
            self._open_members.discard(index)
            if not self._open_members:
                self._closed.set()
                self._release()

    def _prepare(self, placement: Placement) -> None:
        needs_fresh, self._placement = placement.fresh and placement is not self._placement, placement
        if needs_fresh or not all(each.check_alive() for each in self._workers):
            self._let_go()
        unwanted = {card for card in self._host.cards if not placement.allows(card.physical_id)}
        turn = max(_SHORTEST_TURN_SECONDS, 10 * self._start_seconds)
        if self._workers and time.monotonic() - self._leased_at > turn and self._pool.is_wanted():
            self._let_go()
            time.sleep(3 * POLL_SECONDS)  # so that the waiter gets there first
        while not self._workers:
            suspects = self._suspects.failures.keys()
            if suspects and len(self._host.cards) - len(suspects | self._pool.retired().keys()) < self._count:
                self._suspects.conclude()
            cards = self._pool.acquire(self._count, suspects | unwanted, placement.patience)
            self._leased_at = time.monotonic()
            healthy = False
            try:
                healthy = all(self._start_on(card) for card in cards)
                if cards[0] not in self._suspects.failures:  # it passed, so the installation works
                    self._suspects.retire()
            finally:
                if not healthy:
                    self._let_go()
            self._start_seconds = time.monotonic() - self._leased_at

    def _start_on(self, card: Card) -> bool:
        failure: AclError | str | None
        try:
            self._workers.append(_Worker(self._host, card))
            failure = probe(self._workers[-1], adds=self._host.probe_adds)
        except AclError as error:
            if not blames_card(error):
                raise
            failure = error
        if failure is not None:
            self._suspects.failures[card] = failure
        return failure is None

    def _release(self) -> None:
        """Every process ends before the lease does, even if one reports an error."""
        with ExitStack() as steps:
            steps.callback(self._pool.release)
            while self._workers:
                steps.callback(self._workers.pop().close)

    def _let_go(self) -> None:
        """Between tests, where an error would fail one that has no part in it. The next holder probes the card."""
        with suppress(RigError):
            self._release()

    def _hand_on_when_idle(self) -> None:
        while not self._closed.wait(4 * POLL_SECONDS):
            with self._lock:
                idle = time.monotonic() - self._idle_since > max(_SHORTEST_IDLE_SECONDS, self._start_seconds)
                if idle and not self._in_test and self._pool.is_wanted():
                    self._let_go()


class _Member:
    def __init__(self, group: _Group, index: int, info: BackendInfo) -> None:
        self.info = info
        self._group = group
        self._index = index
        self._worker: _Worker | None = None

    def execute(self, command: commands.Command) -> Any:
        if isinstance(command, commands.Begin):
            self._worker = self._group.begin(self._index)
        if self._worker is None:
            raise StaleHandleError(f"{command} came outside a test: send Begin first")
        if not isinstance(command, commands.Begin | commands.End):
            return self._worker.execute(command)
        try:
            result = self._worker.execute(command)
        except BaseException:
            self._end_test()
            raise
        if isinstance(command, commands.End):
            return msgspec.structs.replace(result, alarms=result.alarms + self._end_test())
        return result

    def close(self) -> None:
        self._group.close(self._index)

    def _end_test(self) -> tuple[str, ...]:
        self._worker = None
        return self._group.end(self._index)
