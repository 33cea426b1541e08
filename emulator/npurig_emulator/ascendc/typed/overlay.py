"""Values seen as bytes: unions, structs in device memory, and pointers that are cast to another type."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from npurig.device.dtypes import POISON_BYTE
from npurig_emulator.ascendc.hardware.memory import Pointer, advance
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import types
from npurig_emulator.ascendc.typed.values import Slot, View, checked, overwrite

if TYPE_CHECKING:
    from npurig_emulator.ascendc.hardware.core import Core


class Storage(Protocol):
    def read(self, offset: int, size: int) -> bytes | None:
        """None if any of the bytes is undefined."""

    def write(self, offset: int, data: bytes) -> None: ...


class _Own:
    """The bytes of a union."""

    def __init__(self, size: int) -> None:
        self._data, self._defined = bytearray(size), bytearray(size)

    def read(self, offset: int, size: int) -> bytes | None:
        return bytes(self._data[offset : offset + size]) if all(self._defined[offset : offset + size]) else None

    def write(self, offset: int, data: bytes) -> None:
        self._data[offset : offset + len(data)], self._defined[offset : offset + len(data)] = data, b"\1" * len(data)


class _Device:
    def __init__(self, core: Core, pointer: Pointer, place: Place) -> None:
        self._core, self._pointer, self._place = core, pointer, place

    def read(self, offset: int, size: int) -> bytes | None:
        data, defined = self._core.read(advance(self._pointer, offset), size, "S", self._place)
        return data.tobytes() if defined.all() else None

    def write(self, offset: int, data: bytes) -> None:
        self._core.write(advance(self._pointer, offset), np.frombuffer(data, np.uint8), "S", self._place)


class _Cells:
    """The bytes of values that are held as Python numbers and lists. Padding reads as zero."""

    def __init__(self, cells: Any, type_: types.Array, place: Place) -> None:
        self._cells, self._type, self._place = cells, type_, place

    def read(self, offset: int, size: int) -> bytes | None:
        data = bytearray(size)
        for slot, type_, start, width in _leaves(self._cells, self._type, -offset, size):
            value = slot.cells[slot.at]
            if value is None:
                return None
            whole = _encode(type_, value, self._place)
            data[max(start, 0) : start + width] = whole[max(-start, 0) : size - start]
        return bytes(data)

    def write(self, offset: int, data: bytes) -> None:
        for slot, type_, start, width in _leaves(self._cells, self._type, -offset, len(data)):
            old = slot.cells[slot.at]
            whole = bytearray([POISON_BYTE] * width if old is None else _encode(type_, old, self._place))
            whole[max(-start, 0) : len(data) - start] = data[max(start, 0) : start + width]
            slot.set(_decode(type_, bytes(whole), self._place))


def _leaves(
    cells: Any, type_: types.Array | types.Record, base: int, size: int
) -> Iterator[tuple[Slot, types.Type, int, int]]:
    """The numbers of an object that starts at `base` and that overlap bytes 0 to `size`."""
    for index, (member, offset, width) in enumerate(types.members(type_)):
        if -width < base + offset < size:
            if isinstance(member, types.Array | types.Record):
                yield from _leaves(cells[index], member, base + offset, size)
            else:
                yield Slot(cells, index), member, base + offset, width


def _scalar(type_: types.Type, place: Place) -> types.Scalar:
    scalar = types.stored_as(type_)
    if not isinstance(scalar, types.Scalar):
        raise place.refuse(f"the bytes of a {type_}")
    return scalar


class _Nan(float):
    """A NaN that remembers its bits, which a round trip through a Python float may change."""

    data: bytes


def _encode(type_: types.Type, value: Any, place: Place) -> bytes:
    return value.data if isinstance(value, _Nan) else np.array(value, _scalar(type_, place).dtype).tobytes()


def _decode(type_: types.Type, data: bytes, place: Place) -> Any:
    value = np.frombuffer(data, _scalar(type_, place).dtype)[0].item()
    if value != value:
        value = _Nan(value)
        value.data = data
    return value


class Overlay(View):
    """A record or an array that is indexed like a list, and kept as bytes."""

    def __init__(self, storage: Storage, offset: int, type_: types.Array | types.Record, place: Place) -> None:
        self._storage, self._offset, self._type, self._place = storage, offset, type_, place
        self._members = types.members(type_)
        self._union = isinstance(type_, types.Record) and type_.union

    def __len__(self) -> int:
        return len(self._members)

    def __getitem__(self, index: int) -> Any:
        member, offset, size = self._members[index]
        if isinstance(member, types.Array | types.Record):
            return Overlay(self._storage, self._offset + offset, member, self._place)
        data = self._storage.read(self._offset + offset, size)
        return None if data is None else _decode(member, data, self._place)

    def __setitem__(self, index: int, value: Any) -> None:
        member, offset, _ = self._members[index]
        if value is not None and member.is_object:
            overwrite(self[index], value)
        elif value is not None:
            self._storage.write(self._offset + offset, _encode(member, value, self._place))

    def clone(self) -> Any:
        if self._union:
            return union(self._type, self._place).assign(self)
        parts = [self[index] for index in range(len(self))]
        return [part.clone() if isinstance(part, Overlay) else part for part in parts]

    def assign(self, value: Any) -> Any:
        if self._union and isinstance(value, Overlay):
            for at in range(types.size_of(self._type)):
                if data := value._storage.read(value._offset + at, 1):
                    self._storage.write(self._offset + at, data)
        else:
            for index in range(len(self)):
                self[index] = value[index]
        return self


def union(type_: types.Array | types.Record, place: Place) -> Overlay:
    return Overlay(_Own(types.size_of(type_)), 0, type_, place)


def from_bytes(type_: types.Type, data: bytes, place: Place) -> Any:
    storage = _Own(len(data))
    storage.write(0, data)
    return Overlay(storage, 0, types.Array(type_, 1), place).clone()[0]


def in_memory(core: Core, pointer: Pointer, type_: types.Type, place: Place) -> Slot:
    return Slot(Overlay(_Device(core, pointer, place), 0, types.Array(type_, 1), place), 0)


def reinterpret(slot: Slot, source: types.Type, to: types.Type, place: Place) -> Slot:
    """A pointer to the same bytes. It may reach to the end of the array or the field that `slot` points into."""
    if not slot:
        return slot
    cells, at = checked(slot, place)
    if isinstance(slot, Field):
        cells, at = _One(slot), 0
    size = types.size_of(source)
    seen = types.Array(to, (len(cells) - at) * size // types.size_of(to))
    return Slot(Overlay(_Cells(cells, types.Array(source, len(cells)), place), at * size, seen, place), 0)


class Field(Slot):
    """A pointer to a field, whose neighbours may have other types."""


class _One:
    def __init__(self, slot: Slot) -> None:
        self._slot = slot

    def __len__(self) -> int:
        return 1

    def __getitem__(self, _: int) -> Any:
        return self._slot.cells[self._slot.at]

    def __setitem__(self, _: int, value: Any) -> None:
        self._slot.set(value)


def enclosing(slot: Slot, place: Place) -> Slot:
    """From a base class to the object that it is part of."""
    if slot and not isinstance(slot, Field):
        raise place.refuse("a cast to a derived class from here")
    return slot and Slot([slot.cells], 0)
