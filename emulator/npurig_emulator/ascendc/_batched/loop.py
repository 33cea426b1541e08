"""Guess, run, verify.

One turn runs alone, and shows what a turn adds to each integer and pointer. The following turns then run at once, on
the guess that each adds the same. If every turn ends with what the next was guessed to start with, and none used a
register or UB byte of another, then by induction the result is that of running them in order. If anything else
happens, a finding included, it is all taken back, and the turns run one at a time.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from npurig_emulator.ascendc._batched.state import Guess, Snapshot
from npurig_emulator.ascendc._machine.core import Core
from npurig_emulator.ascendc._machine.memory import Running
from npurig_emulator.ascendc._machine.turns import Batch, Split, Unbatchable
from npurig_emulator.ascendc._machine.vector_unit import VectorUnit

Turn = Callable[[Core, list[Any]], bool]
"""Runs one turn on the variables in the list, or says that the loop is over."""

MIN_TURNS, MAX_TURNS = 3, 1024
_PATIENCE = 8
"""How many turns go by before a loop that gained nothing last time is tried again."""


class Loop:
    def __init__(self, constants: list[Any], *, has_barrier: bool) -> None:
        self._constants = [each for each in constants if not isinstance(each, int | float)]
        # A barrier orders one turn before the next. A batch cannot record that, so a like turn must follow it alone.
        self._lookahead = int(has_barrier)
        self._first_try = 0

    def run(self, core: Core, turn: Turn, held: list[Any]) -> list[Any]:
        unit = core.state(Running).unit
        if not unit or unit.batch:
            while turn(core, held):
                pass
            return held
        wait, failures, self._first_try = self._first_try, 0, _PATIENCE
        while True:
            for _ in range(wait):
                if not turn(core, held):
                    return held
            before, steps, skipped = Snapshot([held, *self._constants]), core.steps, unit.skipped_steps
            if not turn(core, held):
                return held
            # Inner loops lose their own batches when this one has one.
            whole = steps - core.steps
            least = max(MIN_TURNS, 2 * whole // max(whole - (unit.skipped_steps - skipped), 1))
            if before.complete and self._batch(core, unit, turn, held, Guess(before), least):
                wait = failures = self._first_try = 0
            else:
                wait, failures = (1 << 2 * failures) - 1, failures + 1

    def _batch(self, core: Core, unit: VectorUnit, turn: Turn, held: list[Any], guess: Guess, least: int) -> bool:
        turns, steps, carries, restore = MAX_TURNS, core.steps, unit.carries, unit.ordering.checkpoint()
        while turns >= least:
            batch = unit.ordering.batch = Batch(turns, self._lookahead)
            unit.carries = {}
            try:
                guess.install(batch)
                if not turn(core, held):
                    raise Unbatchable
                each = steps - core.steps
                if each * turns > steps or any(carry.stored and carry not in carries for carry in unit.carries):
                    raise Unbatchable
                guess.settle(batch)
            except Exception as reason:  # whatever it is, the turn that really meets it will raise it again
                turns = min(reason.turns - self._lookahead, turns - 1) if isinstance(reason, Split) else 0
                batch.undo()
                restore()
                core.steps = steps
                continue
            finally:
                unit.ordering.batch, unit.carries = None, carries
            core.steps = steps - each * turns
            unit.skipped_steps += each * (turns - 1)
            for access in batch.accesses:
                unit.report(access)
            return True
        guess.withdraw()
        return False
