"""The kinds of library call that threads make. Each runs for one thread here, and for all at once in the lanes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from npurig.device.dtypes import Array, is_float
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.leeway import approximate
from npurig_emulator.ascendc.hardware.memory import Pointer
from npurig_emulator.ascendc.hardware.scalar_unit import Window, number
from npurig_emulator.ascendc.hardware.threads.block import Meeting, Position, Steps, WarpCall
from npurig_emulator.ascendc.place import Place


@dataclass(frozen=True)
class Lanewise:
    """A function of its operands alone. One that is not `exact` need not give a card's bits."""

    name: str
    place: Place
    function: Callable[..., Array]
    operands: tuple[np.dtype[Any], ...]
    result: np.dtype[Any]
    exact: bool

    def on_arrays(self, core: Core, *operands: Array) -> Array:
        if not self.exact:
            approximate(core, self.name, self.place, self.result)
        return self.function(*operands).astype(self.result, copy=False)

    def __call__(self, core: Core, *values: Any) -> Any:
        operands = (np.array([value], dtype) for value, dtype in zip(values, self.operands, strict=True))
        return number(self.on_arrays(core, *operands)[0])


class Waiting:
    """One that may let other threads run. It also takes the thread's position, and is a generator."""

    needs_a_thread = True


@dataclass(frozen=True)
class Barrier(Waiting):
    place: Place

    def __call__(self, core: Core, position: Position) -> Steps:
        yield Meeting(self.place)


@dataclass(frozen=True)
class Fence(Waiting):
    for_all: bool

    def __call__(self, core: Core, position: Position) -> Steps:
        core.threads.fence(for_all=self.for_all)
        yield None


@dataclass(frozen=True)
class AcrossWarp(Waiting):
    place: Place
    call: WarpCall

    def note_rounding(self, core: Core, scale: float) -> None:
        if self.call.name == "asc_reduce_add" and is_float(self.call.result):
            approximate(core, self.call.name, self.place, self.call.result, scale)

    def __call__(self, core: Core, position: Position, *operands: Any) -> Steps:
        yield Meeting(self.place, position, self.call, operands)
        self.note_rounding(core, abs(float(core.threads.current.result)))
        return core.threads.current.result


@dataclass(frozen=True)
class Atomic(Waiting):
    name: str
    place: Place
    function: Callable[..., Array | None]
    """Of the old value and the operands. If it is a ufunc, the order in which integers come does not matter."""
    dtype: np.dtype[Any]

    def __call__(self, core: Core, position: Position, target: Any, *values: Any) -> Steps:
        yield None
        pointer, operands = self._pointer(target), [np.array([each], self.dtype) for each in values]

        def change(old: bytes) -> bytes | None:
            new = self.function(np.frombuffer(old, self.dtype), *operands)
            if new is None:
                return None
            self.note_rounding(core, new)
            return new.tobytes()

        return number(
            np.frombuffer(core.threads.modify(pointer, self.dtype.itemsize, change, self.place), self.dtype)[0]
        )

    def note_rounding(self, core: Core, sums: Array) -> None:
        if self.function in (np.add, np.subtract) and is_float(self.dtype):
            approximate(core, self.name, self.place, self.dtype, float(np.abs(sums).max()))

    def _pointer(self, target: Any) -> Any:
        if isinstance(target, tuple):  # with no qualifier
            if not isinstance(target[0], Window):
                raise self.place.finding("out-of-bounds", f"{self.name} is given no address in the UB or global memory")
            target = Pointer(target[0].buffer, target[1])
        if target and target.buffer.space == "ub" and self.dtype.itemsize == 8:
            raise self.place.fault(f"{self.name} takes 64-bit values in global memory only")
        return target
