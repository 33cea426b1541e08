"""Loads, stores and copies through the lanes' pointers, wherever they lead."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware import stack
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Address, Buffer, Pointer
from npurig_emulator.ascendc.hardware.scalar_unit import Window
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.translate import ir
from npurig_emulator.ascendc.translate.threads.memory import LaneMemory
from npurig_emulator.ascendc.translate.threads.values import (
    ZERO,
    Active,
    Cell,
    Pointers,
    Private,
    Unsuited,
    as_cell,
    dtype_in_lanes,
    merged,
)
from npurig_emulator.ascendc.translate.writer import is_composite

NULL = Pointers({None: None})
_LARGEST_COPY = 4096


def to(target: Buffer | Private, offset: int = 0) -> Pointers:
    return Pointers({target: None}, np.array([offset], np.int64) if offset else ZERO)


def addresses(pointers: Pointers) -> Array:
    """To compare. A variable's is good only for telling it from others."""
    numbers = pointers.offsets
    for target, lanes in pointers.targets.items():
        base = 0 if target is None else target.address if isinstance(target, Buffer) else 1 << 62 | id(target) << 8
        numbers = numbers + (base if lanes is None else lanes * np.int64(base))
    return numbers.view(np.uint64)


class Accesses:
    def __init__(self, core: Core, memory: LaneMemory) -> None:
        self._core, self.memory = core, memory
        self._variables: dict[stack.Variable, Private] = {}

    def adopted(self, value: Any, type_: ir.Type) -> Any:
        """A value of the plain path's, for all lanes."""
        if type_.kind == "pointer":
            return self.pointer(value)
        if isinstance(value, Address):  # it remembers its buffer, and an array cannot
            raise Unsuited
        return np.array([value], dtype_in_lanes(type_))

    def pointer(self, value: Any) -> Pointers:
        if isinstance(value, Pointer):
            return to(*value)
        if not value or value == stack.NULL:
            return NULL
        cells, offset = value
        return to(cells.buffer if isinstance(cells, Window) else self._copy_of(cells), offset)

    def _copy_of(self, variable: stack.Variable) -> Private:
        """A constant, or one of the scalar unit's variables. Lanes only read it."""
        if variable not in self._variables:
            if variable.declaration.size > _LARGEST_COPY:
                raise Unsuited
            piece = variable.extract(0, variable.declaration.size)
            made = self._variables[variable] = Private(piece.size, writable=False)
            raw = np.frombuffer(piece.raw or bytes(piece.size), np.uint8)
            untyped = piece.defined & ~piece.typed
            made.cells |= {at: Cell(1, raw[at : at + 1]) for at in range(piece.size) if untyped >> at & 1}
            for key, value in piece.cells.items():
                offset, kind = divmod(key, stack.KINDS)
                if kind in (stack.STACK_POINTER, stack.DEVICE_POINTER):
                    made.cells[offset] = Cell(8, self.pointer(value))
                elif (
                    kind == stack.OBJECT
                    or stack.SIZES[kind] not in (1, 2, 4, 8)
                    or type(value) in (Address, stack.PartlySet)
                ):
                    raise Unsuited
                else:
                    size = stack.SIZES[kind]
                    made.cells[offset] = Cell(size, np.frombuffer(stack.encode(kind, value), f"u{size}"))
        return self._variables[variable]

    def from_numbers(self, numbers: Array, type_: ir.Type, active: Active, place: Place) -> Pointers:
        """All must lie in the one buffer of global memory that has the lowest."""
        packed = active.packed(numbers)
        low, high = int(packed.min()), int(packed.max())
        if type_.space not in (ir.GENERIC, ir.GLOBAL_MEMORY):
            raise Unsuited
        if not high:
            return NULL
        first, last = (self._core.find("gm", each, place) for each in (low, high))
        if first is None or last is None or first.buffer is not last.buffer:
            raise Unsuited
        return Pointers({first.buffer: None}, numbers.view(np.int64) - first.buffer.address)

    def load(self, pointers: Pointers, type_: ir.Type, active: Active, place: Place, *, volatile: bool = False) -> Any:
        if is_composite(type_):
            self.copy(to(made := Private(type_.size)), pointers, type_.size, active, place)
            return made
        if type_.kind != "pointer":
            dtype = dtype_in_lanes(type_)
        value = None
        for target, offsets, lanes in _parts(pointers, active):
            if isinstance(target, Private):
                part = target.load(offsets, type_.size, lanes)
            elif volatile and not self.memory.is_constant(target):
                raise Unsuited
            else:
                part = self.memory.load(target, offsets, type_.size, lanes, place)
            value = part if value is None else merged(lanes.mask, part, value)
        if isinstance(value, Pointers):
            if type_.kind != "pointer":
                raise Unsuited
            return value
        assert value is not None
        return self.from_numbers(value, type_, active, place) if type_.kind == "pointer" else value.view(dtype)

    def store(
        self, pointers: Pointers, type_: ir.Type, value: Any, active: Active, place: Place, *, volatile: bool = False
    ) -> None:
        if isinstance(value, Private):
            self.copy(pointers, to(value), type_.size, active, place)
            return
        cell = as_cell(type_.size, value)
        for target, offsets, lanes in _parts(pointers, active):
            if isinstance(target, Private):
                target.store(offsets, cell, lanes)
            else:
                self._store_shared(target, offsets, cell, lanes, place, volatile)

    def _store_shared(
        self, buffer: Buffer, offsets: Array, cell: Cell, active: Active, place: Place, volatile: bool
    ) -> None:
        if isinstance(cell.value, Pointers):
            raise Unsuited
        if cell.unset is not None:
            active.forbid(cell.unset)
        self.memory.store(buffer, offsets, cell.value, active, place, volatile=volatile)

    def copy(self, destination: Pointers, source: Pointers, size: int, active: Active, place: Place) -> None:
        if size > _LARGEST_COPY:
            raise Unsuited
        for target, offsets, lanes in _parts(source, active):
            if isinstance(target, Private):
                target.require(offsets, size, lanes, writes=False)
                cells = [(at - offsets, cell) for at, cell in target.between(offsets, offsets + size)]
            else:
                edges = int(np.bitwise_or.reduce(lanes.packed(offsets))) | target.address | size | 8
                width = edges & -edges
                cells = [
                    (at, Cell(width, self.memory.load(target, offsets + at, width, lanes, place)))
                    for at in range(0, size, width)
                ]
            self._put(destination, cells, size, lanes, place)

    def fill(self, destination: Pointers, byte: Array, size: int, active: Active, place: Place) -> None:
        if size > _LARGEST_COPY:
            raise Unsuited
        width = 1 if size % 4 else 4
        cell = Cell(width, byte.repeat(width).view(f"u{width}"))
        self._put(destination, [(at, cell) for at in range(0, size, width)], size, active, place)

    def _put(
        self, destination: Pointers, cells: list[tuple[int, Cell]], size: int, active: Active, place: Place
    ) -> None:
        """Bytes that no cell covers become undefined."""
        for target, offsets, lanes in _parts(destination, active):
            if isinstance(target, Private):
                target.require(offsets, size, lanes, writes=True)
                target.forget(lanes, offsets, offsets + size)
                for at, cell in cells:
                    target.store(offsets + at, cell, lanes)
            elif sum(cell.size for _, cell in cells) != size:
                raise Unsuited
            else:
                for at, cell in cells:
                    self._store_shared(target, offsets + at, cell, lanes, place, False)


def _parts(pointers: Pointers, active: Active) -> Iterator[tuple[Any, Any, Active]]:
    """A buffer with its lanes' offsets, or a variable with one offset, and the lanes that point there."""
    for target, lanes in pointers.split(active):
        if target is None:
            raise Unsuited
        if isinstance(target, Buffer):
            yield target, pointers.offsets, lanes
        else:
            for offset, alike in pointers.by_offset(lanes):
                yield target, offset, alike
