"""Registers that one iteration leaves for the next, such as the sum of a reduction.

A batch starts from a guess of what each holds at the start of every iteration, and stands only if every iteration ends
with the very bytes that the next was guessed to start with. So a guess need not be trusted, wherever it comes from.
"""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np

from npurig.device.dtypes import Bytes
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.iterations import Batch, Retry, Unbatchable
from npurig_emulator.ascendc.hardware.progress import Progress
from npurig_emulator.ascendc.hardware.registers import VECTOR_BYTES
from npurig_emulator.ascendc.translate.batched.chains import Chains

_GUESSES = 3
"""The first is that nothing changes, and serves to find the chains."""
_ATTEMPTS = itertools.count(1)


class Carried:
    """For batches of one size. `registers` has the attributes of each, now and as they were before the batch."""

    def __init__(self, registers: Mapping[int, tuple[dict[str, Any], dict[str, Any]]], iterations: int) -> None:
        if any(before["flaws"] is not None for _, before in registers.values()):
            raise Unbatchable
        self.iterations, self._registers, self._guesses = iterations, registers, 0
        self._starts: dict[int, Bytes] = {number: before["data"].view() for number, (_, before) in registers.items()}
        # A mark is a load that no instruction has. Whatever is computed from the register waits for it.
        self._marks = {number: Progress({~number: next(_ATTEMPTS)}) for number in registers}
        self._chains = Chains(())

    def install(self, batch: Batch) -> None:
        for number, (now, before) in self._registers.items():
            now.update(data=self._starts[number], flaws=None, origin=None, after=before["after"] | self._marks[number])
        self._chains = Chains(self._marks.values())
        self._guesses += 1
        batch.trace = self._chains.call

    def verify(self, core: Core) -> None:
        """Raise unless the guess was right. `Retry` says that there is a better one now."""
        if any(now["flaws"] is not None for now, _ in self._registers.values()):
            raise Unbatchable
        self._require_same_waits()
        ends = {number: now["data"] for number, (now, _) in self._registers.items()}
        if all(self._follows(number, end) for number, end in ends.items()):
            return
        if self._guesses == _GUESSES:
            raise Unbatchable
        links = [(before["data"], self._starts[at], ends[at]) for at, (_, before) in self._registers.items()]
        starts = self._chains.follow(core, links, self.iterations, roughly=self._guesses == 1)
        self._starts = dict(zip(self._registers, starts, strict=True))
        raise Retry

    def _follows(self, number: int, end: Bytes) -> bool:
        shape = self.iterations, VECTOR_BYTES
        starts, ends = (np.broadcast_to(each, shape) for each in (self._starts[number], end))
        first = self._registers[number][1]["data"]
        return starts[0].tobytes() == first.tobytes() and np.array_equal(starts[1:], ends[:-1])

    def _require_same_waits(self) -> None:
        """In order, a register also waits for what its sources waited for an iteration earlier. That must add nothing.

        Other registers may wait for too little after a batch, so a like iteration must follow it alone.
        """
        for number, (source, before) in self._registers.items():
            waits = source["after"].unmarked()
            if not waits.covers(before["after"].unmarked()):
                raise Unbatchable
            for user, _ in self._registers.values():
                if user["after"].covers(self._marks[number]) and not user["after"].covers(waits):
                    raise Unbatchable
