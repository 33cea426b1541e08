"""What the lanes hold. A number is an array with an element for each lane, or with one for all.

Integers have no sign, as in the IR. A lane that is not active holds anything.
"""

from __future__ import annotations

from collections.abc import Iterator
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.conversion import bits_of
from npurig_emulator.ascendc.hardware.memory import Flags
from npurig_emulator.ascendc.translate import ir
from npurig_emulator.ascendc.translate.operations import dtype_of

_INTEGERS = {1: np.dtype(np.bool_), **{8 * size: np.dtype(f"u{size}") for size in (1, 2, 4, 8)}}
_MOST_OFFSETS = 64
ZERO = np.zeros(1, np.int64)


class Unsuited(Exception):
    """Lanes cannot do this, or it is a finding. Either way, the threads run one at a time."""


class Active:
    """The lanes that are running. There is at least one."""

    def __init__(self, mask: Flags, count: int | None = None) -> None:
        self.mask, self.count = mask, int(np.count_nonzero(mask)) if count is None else count
        self.is_all = self.count == mask.size

    @cached_property
    def numbers(self) -> Array:
        return np.flatnonzero(self.mask)

    def where(self, holds: Flags) -> Active | None:
        if holds.size == 1:
            return self if holds[0] else None
        mask = self.mask & holds
        count = int(np.count_nonzero(mask))
        return self if count == self.count else Active(mask, count) if count else None

    def forbid(self, holds: Flags) -> None:
        if np.count_nonzero(holds) and self.where(holds):
            raise Unsuited

    def packed(self, values: Array) -> Array:
        """One for each active lane."""
        if values.size == 1:
            return values.repeat(self.count)
        return values if self.is_all else values[self.numbers]

    def spread(self, packed: Array) -> Array:
        if self.is_all:
            return packed
        values = np.zeros(self.mask.size, packed.dtype)
        values[self.numbers] = packed
        return values


class Pointers(NamedTuple):
    """Each target is a `Buffer`, a `Private` or None, with the lanes that point into it. None stands for all."""

    targets: dict[Any, Flags | None]
    offsets: Array = ZERO

    def split(self, active: Active) -> Iterator[tuple[Any, Active]]:
        for target, mask in self.targets.items():
            if lanes := active if mask is None else active.where(mask):
                yield target, lanes

    def by_offset(self, active: Active) -> Iterator[tuple[int, Active]]:
        if self.offsets.size == 1:
            yield int(self.offsets[0]), active
            return
        distinct = np.unique(active.packed(self.offsets)).tolist()
        if len(distinct) > _MOST_OFFSETS:
            raise Unsuited
        for offset in distinct:
            yield offset, Active(active.mask & (self.offsets == offset))


def dtype_in_lanes(type_: ir.Type) -> np.dtype[Any]:
    if type_.kind == "float":
        return dtype_of(type_)
    if type_.kind != "int" or type_.bits not in _INTEGERS:
        raise Unsuited
    return _INTEGERS[type_.bits]


def merged(mask: Flags, new: Any, old: Any) -> Any:
    """`new` where the mask holds."""
    if isinstance(new, np.ndarray) and isinstance(old, np.ndarray):
        return np.where(mask, new, old)
    if not (isinstance(new, Pointers) and isinstance(old, Pointers)):
        raise Unsuited
    offsets = new.offsets if new.offsets is old.offsets else np.where(mask, new.offsets, old.offsets)
    if len(new.targets) == 1 and new.targets.keys() == old.targets.keys():
        return Pointers(dict.fromkeys(new.targets), offsets)
    targets: dict[Any, Flags | None] = {}
    for pointers, chosen in ((new, mask), (old, ~mask)):
        for target, lanes in pointers.targets.items():
            both, before = chosen if lanes is None else chosen & lanes, targets.get(target)
            if both.any():
                targets[target] = both if before is None else before | both
    return Pointers(targets, offsets)


class Cell(NamedTuple):
    size: int
    value: Any
    """Unsigned bits, or `Pointers`."""
    unset: Flags | None = None


class Private:
    """A variable that each lane has for itself, as cells that do not overlap."""

    __slots__ = ("cells", "ended", "size", "writable")

    def __init__(self, size: int, cells: dict[int, Cell] | None = None, *, writable: bool = True) -> None:
        self.size, self.cells, self.writable = size, cells or {}, writable
        self.ended: Flags | None = None

    def forget(self, active: Active, start: int, stop: int) -> None:
        for offset, cell in self.between(start, stop):
            unset = active.mask if cell.unset is None else cell.unset | active.mask
            if active.is_all or unset.all():
                del self.cells[offset]
            else:
                self.cells[offset] = cell._replace(unset=unset)

    def begin(self, active: Active) -> None:
        self.forget(active, 0, self.size)
        self.ended = None if self.ended is None or active.is_all else self.ended & ~active.mask

    def end(self, active: Active) -> None:
        self.ended = active.mask if self.ended is None else self.ended | active.mask

    def require(self, offset: int, size: int, active: Active, *, writes: bool) -> None:
        if not 0 <= offset <= self.size - size or (writes and not self.writable):
            raise Unsuited
        if self.ended is not None:
            active.forbid(self.ended)

    def between(self, start: int, stop: int) -> list[tuple[int, Cell]]:
        """The cells there, once any that lies across an end has become bytes."""
        if start == 0 and stop == self.size:
            return list(self.cells.items())
        for edge in (start, stop):
            for offset in range(edge - 7, edge):
                if offset in self.cells and offset + self.cells[offset].size > edge:
                    self._to_bytes(offset)
        return [(offset, self.cells[offset]) for offset in range(start, stop) if offset in self.cells]

    def _to_bytes(self, offset: int) -> None:
        self.cells |= _bytes_of(offset, self.cells[offset])

    def load(self, offset: int, size: int, active: Active) -> Any:
        self.require(offset, size, active, writes=False)
        cell = self.cells.get(offset)
        if cell is None or cell.size != size:
            cell = self._put_together(offset, size)
        if cell.unset is not None:
            active.forbid(cell.unset)
        return cell.value

    def _put_together(self, start: int, size: int) -> Cell:
        cells, dtype = self.between(start, start + size), _INTEGERS[8 * size]
        if sum(cell.size for _, cell in cells) != size or any(isinstance(cell.value, Pointers) for _, cell in cells):
            raise Unsuited
        value, unset = np.zeros(1, dtype), None
        for offset, cell in cells:
            value = value | cell.value.astype(dtype) << dtype.type(8 * (offset - start))
            if cell.unset is not None:
                unset = cell.unset if unset is None else unset | cell.unset
        return Cell(size, value, unset)

    def store(self, offset: int, new: Cell, active: Active) -> None:
        self.require(offset, new.size, active, writes=True)
        old = self.cells.get(offset)
        if old is None or old.size != new.size:
            if not active.is_all and self.between(offset, offset + new.size):
                self._store_bytes(offset, new, active)
                return
            self.forget(active, offset, offset + new.size)
            old = None
        if not active.is_all:
            was_unset = ~active.mask if old is None else old.unset
            unset = None
            if new.unset is not None or was_unset is not None:
                unset = np.where(active.mask, *(False if each is None else each for each in (new.unset, was_unset)))
            new = Cell(new.size, new.value if old is None else merged(active.mask, new.value, old.value), unset)
        self.cells[offset] = new

    def _store_bytes(self, start: int, new: Cell, active: Active) -> None:
        for offset, _ in self.between(start, start + new.size):
            self._to_bytes(offset)
        for offset, byte in _bytes_of(start, new).items():
            self.store(offset, byte, active)


def _bytes_of(offset: int, cell: Cell) -> dict[int, Cell]:
    if isinstance(cell.value, Pointers):
        raise Unsuited
    columns = np.ascontiguousarray(cell.value).view(np.uint8).reshape(-1, cell.size)
    return {offset + at: Cell(1, columns[:, at].copy(), cell.unset) for at in range(cell.size)}


def as_cell(size: int, value: Any) -> Cell:
    return Cell(size, value if isinstance(value, Pointers) else bits_of(value))
