"""Running a thread function on a block's threads."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Pointer
from npurig_emulator.ascendc.hardware.threads.block import Extents, ThreadBlock
from npurig_emulator.ascendc.hardware.threads.feeding import SpinningError, Stuck
from npurig_emulator.ascendc.hardware.threads.launch import Launched, NextThreads, Shape, SharedUb
from npurig_emulator.ascendc.hardware.threads.stamps import MAX_THREADS
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.translate.runtime import unqualified

DEFAULT_BOUND = 1024
_FEWEST_LANES = 8
"""Fewer threads run faster one at a time."""


@dataclass
class ThreadFunction:
    name: str
    place: Place
    """Of the call, or of a kernel that is SIMT alone."""
    bound: int
    unqualified: list[bool]
    """For each parameter, whether it lacks `__gm__` and `__ubuf__`."""
    one_thread: Callable[..., Any]
    waits: bool
    as_lanes: Callable[[Core, Shape, tuple[Any, ...]], Extents | None] | None
    """It gives None if lanes cannot do it, and has then changed nothing."""

    def __call__(self, core: Core, *arguments: Any) -> None:
        """From an ordinary kernel."""
        pending = core.state(NextThreads)
        shape, pending.shape = pending.shape, None
        pending.calls += 1
        if shape is None:
            raise self.place.compile_error(f"'{self.name}' is a thread function: start it with asc_vf_call and a dim3")
        if problem := self.objection(shape):
            raise self.place.fault(problem)
        if (stuck := core.state(Stuck)).spinning:  # these would start only after those
            return
        try:
            self.run(core, shape, arguments)
        except SpinningError as spinning:
            stuck.look_ahead(core, spinning)

    def as_kernel(self, core: Core, *arguments: Any) -> None:
        shape = core.scheduler.state(Launched).geometry.threads
        assert shape is not None
        pairs = zip(arguments, self.unqualified, strict=True)
        self.run(
            core,
            shape,
            tuple(unqualified(core, each) if plain and isinstance(each, Pointer) else each for each, plain in pairs),
        )

    def objection(self, shape: Shape) -> str | None:
        limit, count = min(self.bound, MAX_THREADS), math.prod(shape)
        return None if 1 <= count <= limit else f"'{self.name}' takes 1 to {limit} threads, and is started with {count}"

    def run(self, core: Core, shape: Shape, arguments: tuple[Any, ...]) -> None:
        core.state(SharedUb).require_room(core, self.place)
        extents = self.as_lanes(core, shape, arguments) if self.as_lanes and math.prod(shape) >= _FEWEST_LANES else None
        if extents is None:
            block, run = ThreadBlock(core, shape, self.place), partial(self.one_thread, core, (), *arguments)
            block.run(run if self.waits else partial(_in_one_turn, run))
            extents = block.extents
        for (buffer, writes), (start, stop) in extents.items():
            for observer in core.observers:
                observer.threads_touched(Pointer(buffer, start), stop - start, writes)


def _in_one_turn(run: Callable[[], object]) -> Iterator[None]:
    run()
    yield from ()
