"""Running the blocks of a launch, one at a time, in an order that the seed decides.

A block runs to its end unless it has to wait for another. It then keeps its thread, and the next block gets a new one.
"""

from __future__ import annotations

import random
import threading
from collections.abc import Callable
from dataclasses import dataclass, field

from npurig_emulator.ascendc.hardware.states import HoldsStates
from npurig_emulator.ascendc.hardware.team import ONE_VECTOR_CORE, Team
from npurig_emulator.ascendc.place import Place


class _Abandoned(BaseException):
    """Ends a waiting block after another has failed."""


@dataclass(eq=False)
class _Waiter:
    block: int
    ready: Callable[[], object]
    what: str
    place: Place
    turn: threading.Event = field(default_factory=threading.Event)


def _starting_order(blocks: int, cores: int, seed: int) -> list[int]:
    """Seed 0 counts up. Others shuffle only blocks that the chip holds together, since the rest wait for a core."""
    if not seed or blocks == 1:
        return list(range(blocks))
    order: list[int] = []
    shuffler, together = random.Random(seed), max(cores, 1)
    for first in range(0, blocks, together):
        wave = range(first, min(first + together, blocks))
        order += shuffler.sample(wave, len(wave))
    return order


class Scheduler(HoldsStates):
    """`cores` is how many blocks the chip can hold at once. Each core of a mixed kernel runs as a block does."""

    def __init__(self, blocks: int, cores: int, seed: int = 0, team: Team = ONE_VECTOR_CORE) -> None:
        super().__init__()
        self._blocks, self._cores, self._team = blocks * team.size, cores * team.size, team
        self.seed = seed
        self._order = _starting_order(self._blocks, self._cores, seed)
        self._started = self.finished = 0
        self._run_block: Callable[[int], None] = lambda block: None
        self._waiters: list[_Waiter] = []
        self._threads: list[threading.Thread] = []
        self._error: BaseException | None = None

    def run(self, run_block: Callable[[int], None]) -> None:
        self._run_block = run_block
        self._work()
        try:
            for thread in self._threads:  # the list grows while it is walked
                thread.join()
        except KeyboardInterrupt as interrupt:
            self._fail(interrupt)
        self._run_block = lambda block: None  # a cycle would keep the launch's memory until the next collection
        if self._error:
            raise self._error

    def wait(self, block: int, ready: Callable[[], object], what: str, place: Place) -> None:
        """Let other blocks run until `ready()` is true."""
        if not ready():
            self._suspend(_Waiter(block, ready, what, place))

    def give_way(self, block: int, place: Place) -> None:
        """For a block that polls memory: let the others run first."""
        if self._can_start(len(self._waiters) + 1) or any(waiter.ready() for waiter in self._waiters):
            self._suspend(_Waiter(block, lambda: True, "", place))

    def _suspend(self, waiter: _Waiter) -> None:
        self._waiters.append(waiter)
        if not self._error:
            self._pass_on()
            waiter.turn.wait()
        if self._error:
            raise _Abandoned

    def _can_start(self, resident: int) -> bool:
        return self._started < self._blocks and resident < self._cores

    def _work(self) -> None:
        try:
            while self._started < self._blocks and not self._error:
                self._started += 1
                self._run_block(self._order[self._started - 1])
                self.finished += 1
            if self._waiters:
                self._pass_on()
        except BaseException as error:
            self._fail(error)

    def _fail(self, error: BaseException) -> None:
        self._error = self._error or error
        for waiter in self._waiters:
            waiter.turn.set()

    def _pass_on(self) -> None:
        if self._can_start(len(self._waiters)):
            self._threads.append(threading.Thread(target=self._work, name="npurig-block", daemon=True))
            self._threads[-1].start()
        elif waiter := next((each for each in self._waiters if each.ready()), None):
            self._waiters.remove(waiter)
            waiter.turn.set()
        else:
            self._fail(self._deadlock())

    def _deadlock(self) -> Exception:
        first, waiting = self._waiters[0], {waiter.block for waiter in self._waiters}
        ended = [block for block in self._order[: self._started] if block not in waiting]
        name, size = self._team.name, self._team.size
        if self._started < self._blocks:
            why = f"{name(self._order[self._started])} cannot start: "
            why += f"the launch has {self._blocks // size} blocks for {self._cores // size} cores"
        elif ended:
            why = f"{name(ended[0])} has already ended"
        else:
            last = self._waiters[-1]
            why = f"every block is waiting ({name(last.block)} at {last.place})"
        return first.place.finding("deadlock", f"{name(first.block)} waits for {first.what}, and {why}")
