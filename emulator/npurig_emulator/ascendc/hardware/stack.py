"""The scalar unit's own memory: a kernel's variables, exact to the byte, with which bytes have been set.

A variable is a dictionary of cells, each under the key `offset * 16 + kind`. So a load of what was stored as the same
type is one look-up. Any other load comes to `__missing__`, which goes through the bytes.

An integer is kept without its sign, and a float as a numpy scalar. A pointer to a variable is `(variable, offset)`.
"""

from __future__ import annotations

import itertools
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple, TypeAlias, TypeVar

import numpy as np

from npurig.device.dtypes import DTYPES
from npurig_emulator.ascendc.hardware.memory import Address, Pointer, address_of
from npurig_emulator.ascendc.hardware.native import Native
from npurig_emulator.ascendc.place import here

KINDS = 16
INT64, INT128, HALF, BFLOAT16, FLOAT, DOUBLE, STACK_POINTER, DEVICE_POINTER, OBJECT = range(7, KINDS)
"""The kinds below these are the integers of 1 to 7 bytes."""
SIZES = (*range(1, 9), 16, 2, 2, 4, 8, 8, 8, 8)
FLOATS = {HALF: DTYPES["float16"], BFLOAT16: DTYPES["bfloat16"], FLOAT: DTYPES["float32"], DOUBLE: DTYPES["float64"]}
MAX_BYTES = 1 << 20
_SPANS = tuple((1 << size) - 1 for size in SIZES)
_ADDRESSES = itertools.count(0x7F << 56, 2 * MAX_BYTES)
_Native = TypeVar("_Native", bound=Native)

Reference: TypeAlias = tuple[Any, int]
"""A pointer that is not qualified: into a `Variable`, or into what acts as one."""

STORED_POINTERS: ContextVar[Callable[[int, int], Any]] = ContextVar("stored_pointers")
"""For the block that is running: an address in global memory as a pointer of a kind, or None if it leads nowhere."""


def integer_kind(size: int) -> int:
    return INT128 if size == 16 else size - 1


class PartlySet(int):
    """The bytes that some bit-fields share. `unset` has the bits of those that have no value yet."""

    unset: int


def partly_set(value: int, unset: int) -> PartlySet:
    made = PartlySet(value)
    made.unset = unset
    return made


def unset_bit_field() -> Exception:
    return here().finding("uninitialized", "a bit-field is read before it is set")


def wholly_set(value: int) -> int:
    """For an integer that may share its bytes with bit-fields, as in a union."""
    if type(value) is PartlySet and value.unset:
        raise unset_bit_field()
    return value


@dataclass(eq=False)
class Declaration:
    size: int
    name: str = ""
    member: Callable[[int], str] = lambda offset: ""
    """How C++ names what lies at an offset, such as `.rows`."""
    natives: tuple[tuple[int, type[Native]], ...] = ()
    """The library objects that it starts with. Any other is made when it is first used."""
    has_ended: bool = False
    points_to_empty_class: Callable[[int], bool] = lambda offset: False
    """Whether that is so of what lies at an offset."""

    @cached_property
    def ended(self) -> Declaration:
        """What is left when its scope ends: no bytes."""
        return Declaration(0, self.name, has_ended=True)


class Piece(NamedTuple):
    """A copy of some bytes, with offsets from its own start. Cells lie over `raw`."""

    size: int
    cells: dict[int, Any]
    raw: bytes | None
    defined: int
    typed: int


class Variable(dict[int, Any]):
    """`defined` has a bit for each byte that is set, and `typed` for each of those that a cell holds, and not `raw`."""

    __slots__ = ("_address", "declaration", "defined", "raw", "typed")
    __eq__, __ne__, __hash__ = object.__eq__, object.__ne__, object.__hash__  # type: ignore[assignment]

    def __init__(self, declaration: Declaration) -> None:
        self.declaration = declaration
        self.defined = self.typed = self._address = 0
        self.raw: bytearray | None = None
        for offset, factory in declaration.natives:
            self.native(offset, factory)

    @property
    def address(self) -> int:
        self._address = self._address or next(_ADDRESSES)
        return self._address

    def put(self, key: int, value: Any) -> None:
        if key not in self:
            offset, kind = divmod(key, KINDS)
            if not 0 <= offset <= self.declaration.size - SIZES[kind] or self.typed >> offset & _SPANS[kind]:
                self._vacate(offset, SIZES[kind])
            self.typed |= _SPANS[kind] << offset
            self.defined |= self.typed
        self[key] = value

    def end(self) -> None:
        self.clear()
        self.declaration, self.defined, self.typed = self.declaration.ended, 0, 0

    def native(self, offset: int, factory: type[_Native]) -> _Native:
        found = self.get(offset * KINDS + OBJECT)
        if type(found) is factory:
            return found
        if found is None:
            self.put(offset * KINDS + OBJECT, found := factory())
            found.declared_at((self.declaration, offset))
        elif not isinstance(found, factory):
            raise here().not_modelled("a cast between two kinds of library object")
        return found

    def __missing__(self, key: int) -> Any:
        offset, kind = divmod(key, KINDS)
        self._require_inside(offset, SIZES[kind])
        if unset := ~self.defined >> offset & _SPANS[kind]:
            if kind == STACK_POINTER and self.declaration.points_to_empty_class(offset):
                # ATVOSS calls methods through such a pointer and never sets it. They can read nothing through it.
                return Variable(Declaration(1)), 0
            name, first = self.declaration.name, offset + (unset & -unset).bit_length() - 1
            what = f"'{name}{self.declaration.member(first)}'" if name else "part of a temporary object"
            raise here().finding("uninitialized", f"{what} is read before it is set")
        for other in (INT64, STACK_POINTER, DEVICE_POINTER) if kind in (INT64, STACK_POINTER, DEVICE_POINTER) else ():
            if (found := self.get(offset * KINDS + other)) is not None:
                return _from_number(kind, found if other == INT64 else number_of(found))
        for near in self._overlapping(offset, SIZES[kind]):
            if type(shared := self[near]) is PartlySet:
                unset_from_here = shared.unset << 8 * (near // KINDS) >> 8 * offset
                if unset_from_here % (1 << 8 * SIZES[kind]):
                    raise unset_bit_field()
        value = decode(kind, flat(self.extract(offset, SIZES[kind])))
        if not self.typed >> offset & _SPANS[kind]:
            self.typed |= _SPANS[kind] << offset
            self[key] = value
        return value

    def extract(self, offset: int, size: int) -> Piece:
        self._require_inside(offset, size)
        span, cells, typed = (1 << size) - 1, {}, 0
        raw = None if self.raw is None else self.raw[offset : offset + size]
        for key in self._overlapping(offset, size):
            start, kind = key // KINDS - offset, key % KINDS
            if 0 <= start <= size - SIZES[kind]:
                cells[start * KINDS + kind] = self[key]
                typed |= _SPANS[kind] << start
            else:
                raw = raw or bytearray(size)
                part = encode(kind, self[key])[max(-start, 0) : size - start]
                raw[max(start, 0) : max(start, 0) + len(part)] = part
        return Piece(size, cells, bytes(raw) if raw else None, self.defined >> offset & span, typed)

    def insert(self, offset: int, piece: Piece) -> None:
        """A library object that is here already stays, and takes the other's value."""
        cells = {}
        for key, value in piece.cells.items():
            key += offset * KINDS
            if key % KINDS != OBJECT or value is None:
                cells[key] = value
            elif isinstance(old := self.get(key), type(value)) or (old and isinstance(value, type(old))):
                old.assign(value)
                cells[key] = old
            else:
                cells[key] = value.clone()
        span = (1 << piece.size) - 1
        if self.typed >> max(offset, 0) & span != piece.typed or not self.keys() >= cells.keys() or not cells:
            self._vacate(offset, piece.size)
        self._require_inside(offset, piece.size)
        self.update(cells)
        self.typed |= piece.typed << offset
        self.defined = self.defined & ~(span << offset) | piece.defined << offset
        if piece.raw is not None:
            self._bytes()[offset : offset + piece.size] = piece.raw

    def _bytes(self) -> bytearray:
        self.raw = self.raw or bytearray(self.declaration.size)
        return self.raw

    def _require_inside(self, offset: int, size: int) -> None:
        if not 0 <= offset <= self.declaration.size - size:
            if self is NOWHERE and abs(offset) > MAX_BYTES:
                raise here().not_modelled("a pointer without __gm__ or __ubuf__ that is computed as an integer")
            if self is NOWHERE:
                raise here().finding("out-of-bounds", "a null pointer is dereferenced")
            name = f"'{self.declaration.name}'" if self.declaration.name else "an object"
            if self.declaration.has_ended:
                raise here().finding("use-after-free", f"{name} is used after its lifetime has ended")
            detail = f"{size} bytes at offset {offset} are outside {name}, which has {self.declaration.size}"
            raise here().finding("out-of-bounds", detail)

    def _overlapping(self, offset: int, size: int) -> list[int]:
        if not self.typed >> offset & (1 << size) - 1:
            return []
        near = range((offset - max(SIZES) + 1) * KINDS, (offset + size) * KINDS)
        keys = [key for key in self if key in near] if len(self) < len(near) else [key for key in near if key in self]
        return [key for key in keys if key // KINDS + SIZES[key % KINDS] > offset]

    def _vacate(self, offset: int, size: int) -> None:
        """Before these bytes are written. What a cell has outside them is kept as bytes."""
        self._require_inside(offset, size)
        for key in self._overlapping(offset, size):
            start, kind = divmod(key, KINDS)
            if not offset <= start <= offset + size - SIZES[kind]:
                self._bytes()[start : start + SIZES[kind]] = encode(kind, self[key])
            del self[key]
            self.typed &= ~(_SPANS[kind] << start)


class ReadOnly(Variable):
    """A constant, or a variable that lies outside every function. All launches share it."""

    __slots__ = ("function",)
    function: Callable[..., Any]
    """For what a pointer to a function leads to."""

    def put(self, key: int, value: Any) -> None:
        self.insert(0, Piece(0, {}, None, 0, 0))

    def insert(self, offset: int, piece: Piece) -> None:
        raise here().not_modelled(f"a write to '{self.declaration.name}', which is static, global or constant")


NOWHERE = Variable(Declaration(0))
NULL: Reference = NOWHERE, 0


def number_of(pointer: Any) -> int:
    """A pointer of any kind as an integer, which keeps the pointer until arithmetic is done on it."""
    if type(pointer) is not tuple:
        return address_of(pointer)
    cells, offset = pointer
    address = Address((offset if cells is NOWHERE else cells.address + offset) % 2**64)
    address.pointer = pointer
    return address


def _from_number(kind: int, number: int) -> Any:
    if kind == INT64:
        return number
    if not number:
        return NULL if kind == STACK_POINTER else 0
    if isinstance(number, Address) and isinstance(number.pointer, Pointer) == (kind == DEVICE_POINTER):
        return number.pointer
    if (follow := STORED_POINTERS.get(None)) and (pointer := follow(kind, int(number))):
        return pointer
    raise here().not_modelled(f"a pointer that is put together from bytes, and leads to no buffer ({number:#x})")


def encode(kind: int, value: Any) -> bytes:
    if kind == OBJECT:
        raise here().not_modelled("the bytes of a library object")
    if kind in FLOATS:
        return np.asarray(value).tobytes()
    return int.to_bytes(value if kind <= INT128 else number_of(value), SIZES[kind], "little")


def decode(kind: int, data: bytes) -> Any:
    if kind in FLOATS:
        return np.frombuffer(data, FLOATS[kind])[0]
    number = int.from_bytes(data, "little")
    return number if kind <= INT128 else _from_number(kind, number)


def flat(piece: Piece) -> bytes:
    data = bytearray(piece.raw or piece.size)
    for key, value in piece.cells.items():
        start, kind = divmod(key, KINDS)
        data[start : start + SIZES[kind]] = encode(kind, value)
    return bytes(data)


def of_bytes(data: bytes) -> Piece:
    return Piece(len(data), {}, data, (1 << len(data)) - 1, 0)


def holding(piece: Piece, name: str = "") -> Reference:
    """A new variable with these contents."""
    variable = Variable(Declaration(piece.size, name))
    variable.insert(0, piece)
    return variable, 0


def around(native: Native) -> Reference:
    """A pointer to an object that the library keeps elsewhere."""
    variable = Variable(Declaration(MAX_BYTES))
    variable.put(OBJECT, native)
    return variable, 0
