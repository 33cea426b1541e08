"""The shape of a launch, and the UB that its blocks' threads share."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cache
from typing import NamedTuple

import numpy as np

from npurig_emulator.ascendc.hardware import stack
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.hazards import end_of_writes
from npurig_emulator.ascendc.hardware.memory import STACK_SPACE, Buffer, Pointer, whole_blocks
from npurig_emulator.ascendc.place import Place

Shape = tuple[int, int, int]
INDICES = ("threadIdx", "blockDim", "blockIdx", "gridDim")
UB_WITH_THREADS = 216 * 1024
"""Of 256 KiB, 8 are reserved and at least 32 cache global memory."""


class Geometry(NamedTuple):
    """What a launch says beyond its number of blocks. Only a kernel that is SIMT alone has a grid and threads."""

    grid: Shape | None = None
    threads: Shape | None = None
    dynamic_ub_bytes: int = 0


@dataclass
class Launched:
    """A launch's state."""

    geometry: Geometry = field(default_factory=Geometry)
    has_threads: bool = False


class UbArray(NamedTuple):
    """A variable that is declared `__ubuf__`. A block has one of it, whichever function declares it."""

    symbol: str
    name: str
    size: int | None
    """None for an `extern` one, which is the launch's dynamic UB."""


class SharedUb:
    """A core's state. Dynamic UB starts at 0, as a pipe's buffers do, so static arrays are laid from the top down."""

    def __init__(self) -> None:
        self._arrays: dict[UbArray, Buffer] = {}
        self._static_bytes = 0
        self._last: tuple[Core, Place] | None = None

    def pointer(self, core: Core, array: UbArray, place: Place) -> Pointer:
        if array not in self._arrays:
            self._static_bytes += whole_blocks(array.size or 0)
            self.require_room(core, place)
            dynamic_bytes = core.scheduler.state(Launched).geometry.dynamic_ub_bytes
            extent = (0, dynamic_bytes) if array.size is None else (_capacity(core) - self._static_bytes, array.size)
            self._arrays[array], self._last = core.ub.carve(array.name, *extent, place), (core, place)
            self.require_room(core, place)
        return Pointer(self._arrays[array], 0)

    def at_end(self) -> None:
        if self._last:
            self.require_room(*self._last)
        self._last = None

    def require_room(self, core: Core, place: Place) -> None:
        asked, own = core.scheduler.state(Launched).geometry.dynamic_ub_bytes, set(self._arrays.values())
        others = [each for each in core.ub.buffers.values() if each not in own and each.name != STACK_SPACE]
        taken = max((each.address + each.data.size for each in others), default=0)
        if 0 < asked < taken and not self._static_bytes:
            # The launch has fixed where the cache starts, so the part of a buffer that lies there may stay unused.
            written = np.flatnonzero(core.ub.whole.defined[asked:taken])
            taken = end_of_writes(core, asked + (int(written[-1]) + 1 if written.size else 0), taken)
            self._last = core, place
        if (needed := max(taken, asked) + self._static_bytes) > _capacity(core):
            detail = f"the kernel takes {needed} bytes of UB, of which {self._static_bytes} are static arrays"
            limit = "a kernel with threads" if _capacity(core) == UB_WITH_THREADS else "this chip"
            raise place.finding("ub-overflow", f"{detail}, and {limit} has {_capacity(core)}")
        if 0 < asked < taken:
            raise place.finding("ub-overflow", f"buffers take {taken} bytes of UB, and the launch asks for {asked}")
        if others and (dynamic := [each.name for each in self._arrays if each.size is None]):
            raise place.finding("overlap", f"the extern array '{dynamic[0]}' and {others[0]} both take the dynamic UB")


def _capacity(core: Core) -> int:
    return UB_WITH_THREADS if core.scheduler.state(Launched).has_threads else core.chip.ub_bytes


def ub_array(array: UbArray, place: Place, core: Core) -> Pointer:
    return core.state(SharedUb).pointer(core, array, place)


@cache
def dim3(name: str, sizes: Shape) -> stack.Variable:
    made = stack.ReadOnly(stack.Declaration(12, name))
    stack.Variable.insert(made, 0, stack.of_bytes(np.array(sizes, "<u4").tobytes()))
    return made


def block_index(core: Core) -> stack.Variable:
    """`blockIdx`, which an ordinary kernel's own code may read too."""
    return dim3("blockIdx", (core.seat.among_its_kind, 0, 0))


class NextThreads:
    """A core's state: how many threads the call that follows will start, and how many such calls it has made."""

    shape: Shape | None = None
    calls = 0
