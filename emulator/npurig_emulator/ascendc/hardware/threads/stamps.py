"""Who has used each byte that threads can reach. Threads scatter their accesses, so this is kept in arrays.

A use is one 64-bit stamp. From the top, it holds a phase, a thread, the thread's tick, a line and a kind.
"""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.clocks import PIPES, SCALAR, VECTOR
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Buffer
from npurig_emulator.ascendc.hardware.threads.launch import Shape
from npurig_emulator.ascendc.place import Place

READ, WRITE, SIGNAL, ATOMIC = range(4)
"""A signal is a write that other threads may watch for: a `volatile` one, or one that follows a fence."""
LINE_SHIFT, TICK_SHIFT, THREAD_SHIFT, PHASE_SHIFT = 2, 13, 26, 37
LAST_TICK = (1 << THREAD_SHIFT - TICK_SHIFT) - 1
MAX_THREADS = 1 << PHASE_SHIFT - THREAD_SHIFT
OF_A_PIPE = 1 << 25
"""Set in the number of a phase that is one access by a copy or by the scalar unit."""
LATEST, PEER, FOREIGN, PIPED = range(4)
"""The reads, and the atomics, that are kept: the last thread's, another's in its phase, one from outside, a pipe's."""
_MAX_LINES = 1 << TICK_SHIFT - LINE_SHIFT


class Phase(NamedTuple):
    """What a block's threads do between two barriers, or one access by a pipe."""

    block: int
    pipe: int
    time: int
    shape: Shape = (1, 1, 1)

    def is_over(self, core: Core, pipe: int) -> bool:
        """Before a pipe's next instruction starts."""
        if self.block != core.block:
            times = core.clocks.others[pipe].get(self.block)
            return times is not None and times[self.pipe] >= self.time
        if self.pipe == pipe or core.clocks.own[pipe][self.pipe] >= self.time:
            return True
        return core.auto_sync and SCALAR in (pipe, self.pipe)


class Shadow:
    """The stamps of some memory, one for each granule. Granules shrink to the smallest access that is made."""

    def __init__(self, start: int, stop: int) -> None:
        self.start, self._size, self.shift = start - start % 8, stop - start + 16, 3
        self.slots: dict[tuple[int, int], Array] = {}
        """By kind and rank. Each is made when it is first needed."""
        self.views: dict[tuple[int, int], Any] = {}
        """The same, where one stamp at a time costs less."""

    def slot(self, kind: int, rank: int) -> Array:
        if (kind, rank) not in self.slots:
            self.replace(self.shift, {**self.slots, (kind, rank): np.zeros(self._size >> self.shift, np.int64)})
        return self.slots[kind, rank]

    def fit(self, edges: int) -> None:
        """`edges` has every bit that is set in an access's start or size."""
        if edges & (1 << self.shift) - 1:
            shift = (edges & -edges).bit_length() - 1
            self.replace(shift, {key: np.repeat(each, 1 << self.shift - shift) for key, each in self.slots.items()})

    def replace(self, shift: int, slots: dict[tuple[int, int], Array]) -> None:
        self.shift, self.slots, self.views = shift, slots, {key: each.data for key, each in slots.items()}


class _OwnShadow:
    shadow: Shadow | None = None


class Stamps:
    """A launch's state."""

    def __init__(self) -> None:
        self.phases: dict[int, Phase] = {}
        self._lines: dict[Place, int] = {}
        self._shadows: dict[Buffer, Shadow | None] = {}

    def begin(self, phase: Phase, place: Place) -> int:
        number = len(self.phases) + 1
        if number >= OF_A_PIPE:
            raise place.not_modelled(f"more than {OF_A_PIPE:,} barriers, copies and thread functions in one launch")
        number |= 0 if phase.pipe == VECTOR else OF_A_PIPE
        self.phases[number] = phase
        return number

    def line(self, place: Place) -> int:
        """Its bits of a stamp."""
        if place not in self._lines:
            if len(self._lines) == _MAX_LINES:
                raise place.not_modelled(f"a kernel with threads that touches memory on more than {_MAX_LINES} lines")
            self._lines[place] = len(self._lines) << LINE_SHIFT
        return self._lines[place]

    def place_of(self, stamp: int) -> Place:
        return list(self._lines)[line_of(stamp) >> LINE_SHIFT]

    def actor(self, stamp: int, seen_from: Core) -> str:
        """Who made a use, as a finding in a block names it."""
        phase = self.phases[stamp >> PHASE_SHIFT]
        name = thread_name(thread_of(stamp), phase.shape) if phase.pipe == VECTOR else f"PIPE_{PIPES[phase.pipe]}"
        return name if phase.block == seen_from.block else f"{name} of {seen_from.team.name(phase.block)}"

    def shadow_of(self, core: Core, buffer: Buffer) -> Shadow | None:
        """None for memory that nothing can change."""
        if buffer.space == "ub":
            own = core.state(_OwnShadow)
            own.shadow = own.shadow or Shadow(0, core.ub.whole.data.size)
            return own.shadow
        if not self._shadows:
            self._share_out(core)
        return self._shadows.get(buffer)

    def _share_out(self, core: Core) -> None:
        """Buffers that overlap have one shadow."""
        groups: list[list[Buffer]] = []
        for buffer in sorted(core.tensors, key=lambda each: each.address):
            if groups and buffer.address < _end(groups[-1]):
                groups[-1].append(buffer)
            else:
                groups.append([buffer])
        for group in groups:
            shadow = Shadow(group[0].address, _end(group)) if any(each.writable for each in group) else None
            self._shadows |= dict.fromkeys(group, shadow)


def _end(buffers: list[Buffer]) -> int:
    return max(each.address + each.data.size for each in buffers)


def kind_of(stamp: Any) -> Any:
    return stamp & (1 << LINE_SHIFT) - 1


def line_of(stamp: int) -> int:
    return stamp & (1 << TICK_SHIFT) - (1 << LINE_SHIFT)


def tick_of(stamp: int) -> int:
    return stamp >> TICK_SHIFT & LAST_TICK


def thread_of(stamp: int) -> int:
    return stamp >> THREAD_SHIFT & MAX_THREADS - 1


def verb_of(stamp: int) -> str:
    return ("read", "write", "write", "atomic")[int(kind_of(stamp))]


def coordinates(number: Any, shape: Shape) -> tuple[Any, Any, Any]:
    """Of a thread or a block, or of an array of them. x changes fastest."""
    return number % shape[0], number // shape[0] % shape[1], number // (shape[0] * shape[1])


def thread_name(number: int, shape: Shape) -> str:
    return f"thread {number if shape[1:] == (1, 1) else coordinates(number, shape)}"
