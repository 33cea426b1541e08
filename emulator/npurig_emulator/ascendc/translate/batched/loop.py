"""Guess, run, verify.

One iteration that runs alone shows what an iteration adds to each integer and pointer. Later iterations then run at
once, on the guess that each adds the same. If every iteration ends with what the next was guessed to start with, and
none used a UB byte of another, then by induction the result is that of running them in order. Registers that an
iteration leaves for the next are guessed and verified likewise. If anything else happens, a finding included, it is all
taken back, and the iterations run one at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.iterations import Batch, Retry, Split, Unbatchable
from npurig_emulator.ascendc.hardware.registers import VECTOR_BYTES
from npurig_emulator.ascendc.hardware.vector_unit import Running, VectorUnit, joined
from npurig_emulator.ascendc.translate.batched.state import CarriedRead, Guess, Habit, Snapshot

Iteration = Callable[[Core, list[Any]], bool]
"""Runs one iteration on the variables in the list, or says that the loop is over."""

MIN_ITERATIONS, MAX_ITERATIONS = 3, 1024
_MIN_CARRYING = 8
"""A batch that carries a register runs twice, so it needs more iterations to pay."""
_PATIENCE = 8
"""How many iterations go by before a loop that gained nothing last time is tried again."""

# glibc keeps freed memory only up to twice the largest block that it has seen freed. Without this it would hand a
# batch's arrays back to the system after each one, and the page faults would cost as much as the arithmetic.
np.empty(32 * MAX_ITERATIONS * VECTOR_BYTES, np.uint8)


class _Plan(NamedTuple):
    """What to try. A wrong plan costs only time."""

    habit: Habit
    least: int
    """The fewest iterations that are worth a batch."""
    iterations: int = MAX_ITERATIONS
    left: int = MAX_ITERATIONS
    """How many iterations seem to follow those."""


class Loop:
    def __init__(self, has_barrier: bool) -> None:
        self._has_barrier = has_barrier
        self._last: _Plan | None = None
        """What worked in the last run, which is likely to suit the next."""
        self._first_try = 0

    def run(self, core: Core, iteration: Iteration, held: list[Any]) -> list[Any]:
        unit = core.state(Running).unit
        if not unit or unit.batch:
            while iteration(core, held):
                pass
            return held
        plan, wait, failures, tries = self._last, self._first_try, 0, 0
        last, warm_up = None, int(wait == 1)
        while not wait or all(iteration(core, held) for _ in range(wait)):
            if not plan:
                plan, failures, tries = self._watch(core, unit, iteration, held), failures + 1, tries + 1
                if not plan:
                    break
            kept, tries = self._batch(core, unit, iteration, held, plan), tries + 1
            if kept:
                plan, failures = _Plan(kept.habit, kept.least), 0
                wait = kept.left + 1 if kept.left < kept.least else self._lookahead(kept.habit)
                last = kept
            else:
                warm_up |= tries == 1  # a first iteration often differs, by setting what was never set
                plan, wait = None, 4 ** max(failures - 1, 0) - 1
        # A batch's size is worth keeping only if it did the whole job.
        self._last = _Plan(last.habit, last.least) if last and tries > 1 else last
        self._first_try = warm_up if last else _PATIENCE
        return held

    def _lookahead(self, habit: Habit) -> int:
        """Barriers and carried registers order iterations. A batch cannot record that, so a like one must follow it."""
        return int(self._has_barrier or bool(habit.carried))

    def _watch(self, core: Core, unit: VectorUnit, iteration: Iteration, held: list[Any]) -> _Plan | None:
        """Run one iteration alone, unless the loop is over."""
        before, steps, skipped = Snapshot(held), core.steps, unit.skipped_steps
        if not iteration(core, held):
            return None
        # Inner loops lose their own batches when this one has one.
        whole = steps - core.steps
        return _Plan(Habit(before), max(MIN_ITERATIONS, 2 * whole // max(whole - (unit.skipped_steps - skipped), 1)))

    def _batch(self, core: Core, unit: VectorUnit, iteration: Iteration, held: list[Any], plan: _Plan) -> _Plan | None:
        """Run as many of the plan's iterations as behave alike, and say what was done."""
        now = Snapshot(held)
        if not now.complete:
            return None
        guess, iterations, total = Guess(plan.habit, now), plan.iterations, 0
        steps, carries, restore = core.steps, unit.carries, unit.ordering.checkpoint()
        taped = core.tape.steps if core.tape else []
        already_taped = len(taped)
        while iterations >= (least := max(plan.least, _MIN_CARRYING if plan.habit.carried else 0)):
            lookahead = self._lookahead(plan.habit)
            batch = unit.ordering.batch = Batch(iterations, lookahead)
            unit.carries = {}
            try:
                guess.install(batch)
                if not iteration(core, held):
                    raise Unbatchable
                each = steps - core.steps
                if each * iterations > steps or any(carry.stored and carry not in carries for carry in unit.carries):
                    raise Unbatchable
                guess.settle(core, batch)
            except Exception as reason:  # whatever it is, the iteration that really meets it will raise it again
                if isinstance(reason, Split):
                    iterations = min(reason.iterations - lookahead, iterations - 1)
                    total = total or reason.iterations  # the loop's own test is first
                elif isinstance(reason, CarriedRead):
                    iterations = iterations if not self._has_barrier and guess.carry(reason.register) else 0
                elif not isinstance(reason, Retry):
                    iterations = 0
                batch.undo()
                restore()
                core.steps = steps
                del taped[already_taped:]
                continue
            finally:
                unit.ordering.batch, unit.carries = None, carries
            batch.commit()
            core.steps = steps - each * iterations
            unit.skipped_steps += each * (iterations - (_MIN_CARRYING // 2 if plan.habit.carried else 1))
            for access in joined(batch.accesses):
                unit.report(access)
            return _Plan(plan.habit, least, iterations, total - iterations if total else plan.left)
        guess.withdraw()
        return None
