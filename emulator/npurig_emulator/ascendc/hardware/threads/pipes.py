"""Ordering threads against the copies and the scalar unit. Threads run on PIPE_V, after what it has been given."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.clocks import PIPES, SCALAR, VECTOR
from npurig_emulator.ascendc.hardware.core import POLLS, Access, Core, Observer
from npurig_emulator.ascendc.hardware.memory import Buffer, Pointer
from npurig_emulator.ascendc.hardware.threads.stamps import (
    ATOMIC,
    LATEST,
    OF_A_PIPE,
    PHASE_SHIFT,
    PIPED,
    READ,
    WRITE,
    Phase,
    Shadow,
    Stamps,
    verb_of,
)
from npurig_emulator.ascendc.place import Place


class ThreadsAndPipes(Observer):
    """It holds a pipe's access against what threads have done, and stamps it for the threads that follow."""

    def ignores(self, core: Core, buffer: Buffer) -> bool:
        return core.scheduler.state(Stamps).shadow_of(core, buffer) is None

    def prepared(self, core: Core, access: Access) -> Callable[[], None]:
        return (lambda: None) if access.pipe == "V" else super().prepared(core, access)

    def access(self, core: Core, access: Access) -> None:
        if (
            access.pipe == "V"
            or access.mode in POLLS
            or not access.size
            or access.pointer.buffer.space not in ("gm", "ub")
        ):
            return
        stamps, pipe, buffer = core.scheduler.state(Stamps), PIPES.index(access.pipe), access.pointer.buffer
        if (shadow := stamps.shadow_of(core, buffer)) is None:
            return
        kind = ATOMIC if access.mode == "atomic" else WRITE if access.writes else READ
        granules = _granules(shadow, access)
        for (other, rank), slot in shadow.slots.items():
            if rank != PIPED and (other != kind or kind == WRITE):
                self._follow(core, access, shadow, slot, granules)
        if kind == READ and pipe == SCALAR and buffer.space == "ub":  # it is over before anything else starts
            return
        core.clocks.now += 1
        phase = stamps.begin(Phase(core.block, pipe, core.clocks.now), access.place)
        shadow.slot(kind, LATEST if kind == WRITE else PIPED)[granules] = (
            phase << PHASE_SHIFT | stamps.line(access.place) | kind
        )

    def _follow(self, core: Core, access: Access, shadow: Shadow, slot: Array, granules: Array) -> None:
        stamps, pipe, found = core.scheduler.state(Stamps), PIPES.index(access.pipe), slot[granules]
        of_threads = np.flatnonzero((found > 0) & (found < OF_A_PIPE << PHASE_SHIFT))
        numbers, firsts = np.unique(found[of_threads] >> PHASE_SHIFT, return_index=True)
        for number, at in zip(numbers.tolist(), of_threads[firsts].tolist(), strict=True):
            phase = stamps.phases[number]
            if not phase.is_over(core, pipe):
                buffer = access.pointer.buffer
                where = Pointer(buffer, shadow.start + (int(granules[at]) << shadow.shift) - buffer.address)
                report_unordered(core, int(found[at]), access.verb, pipe, where, access.place)
            if pipe == SCALAR and phase.block == core.block and core.clocks.own[SCALAR][VECTOR] < phase.time:
                core.clocks.order(VECTOR, SCALAR)  # the compiler's own flag


def _granules(shadow: Shadow, access: Access) -> Array:
    start = access.pointer.address - shadow.start
    if access.enabled is None:
        shadow.fit(start | access.size)
        return np.arange(start >> shadow.shift, start + access.size >> shadow.shift)
    enabled = access.enabled.ravel()
    shadow.fit(start | int(np.bitwise_or.reduce(np.flatnonzero(np.diff(enabled, prepend=False, append=False)))))
    return np.flatnonzero(enabled[:: 1 << shadow.shift]) + (start >> shadow.shift)


def report_unordered(core: Core, earlier: int, verb: str, pipe: int, where: Pointer, place: Place) -> None:
    """For two uses, at least one of them a thread's."""
    stamps = core.scheduler.state(Stamps)
    phase, before = stamps.phases[earlier >> PHASE_SHIFT], stamps.place_of(earlier)
    other = f"the {verb_of(earlier)} by {stamps.actor(earlier, core)} at {before}"
    if phase.block != core.block or phase.pipe == pipe:
        lack = "no barrier orders the threads" if phase.block == core.block else "nothing orders the two cores"
        place.report("race", f"this {verb} and {other} both touch {where}, and {lack}", before)
    else:
        source, target = PIPES[phase.pipe], PIPES[pipe]
        detail = f"this {verb} on PIPE_{target} does not wait for {other}. Both touch {where}. "
        remedy = f"Put SetFlag and WaitFlag<HardEvent::{source}_{target}>, or a queue, between them"
        place.report("missing-sync", detail + remedy, before)
