"""Buffers and pointers, in a core's own memories and in global memory."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, final

import msgspec
import numpy as np
import numpy.typing as npt

from npurig.device.dtypes import POISON_BYTE, Array, Bytes
from npurig.device.errors import Finding
from npurig_emulator.ascendc.hardware.states import HoldsStates
from npurig_emulator.ascendc.place import Place

Space = Literal["gm", "ub", "l1", "l0a", "l0b", "l0c", "bt", "fb"]
"""The last two are the cube's tables of biases and of scales."""
Flags = npt.NDArray[np.bool_]
BLOCK_BYTES = 32
STACK_SPACE = "the stack space"
"""The name of the buffer that takes whatever UB is left."""


class Padding(NamedTuple):
    """Of an output whose elements count only within `kept`."""

    shape: tuple[int, ...]
    kept: tuple[int, ...]

    def holds(self, offsets: Array, buffer_size: int) -> Flags:
        """Whether each of these bytes lies in the padding."""
        elements = np.clip(offsets, 0, buffer_size - 1) // (buffer_size // math.prod(self.shape))
        indices = np.unravel_index(elements, self.shape)
        return np.asarray(np.any([index >= size for index, size in zip(indices, self.kept, strict=True)], axis=0))


@dataclass(eq=False)
class Buffer:
    """A named window on memory. `data` and `defined` are views, so buffers that overlap share their bytes."""

    name: str
    address: int
    data: Bytes
    defined: Flags
    writable: bool = True
    space: Space = "gm"
    origin: int = 0
    """Where in it a kernel's argument points."""
    flag_bytes: bytearray | None = None
    """In the UB, the flags of the whole memory, by address. Searching them costs far less than a call of numpy."""
    padding: Padding | None = None
    home: HoldsStates | None = None
    """The core whose memory it lies in, where another core reaches it."""
    seen_as: frozenset[str] = frozenset()
    """The element types of the `GlobalTensor`s that have pointed into it."""

    def __post_init__(self) -> None:
        # Copying through these costs less than through arrays.
        self.data_view, self.defined_view = self.data.data, self.defined.view(np.uint8).data

    def __str__(self) -> str:
        return f"{self.space.upper()} buffer '{self.name}' ({self.data.size} bytes)"


class FreedBuffer(Buffer):
    """What a pointer in device memory still leads to. It has addresses, and no bytes."""

    @classmethod
    def at(cls, name: str, addresses: range) -> FreedBuffer:
        nothing = all_true(len(addresses))
        return cls(name, addresses.start, nothing.view(np.uint8), nothing, writable=False)


class MissingBuffer(Buffer):
    """Where the address of a tensor with no buffer leads. It has no bytes, and lies far from all that has."""

    @classmethod
    def of(cls, space: Space, taken_at: Place) -> MissingBuffer:
        name = f"a tensor that had no buffer when its address was taken at {taken_at}"
        return cls(
            name, 1 << 30 if space == "ub" else 1 << 61, np.empty(0, np.uint8), np.empty(0, np.bool_), space=space
        )

    def __str__(self) -> str:
        return self.name


@final
class Pointer(msgspec.Struct, frozen=True):
    """It remembers the buffer that it came from, which is how an overrun into a neighbour is caught."""

    buffer: Buffer
    offset: int

    @property
    def address(self) -> int:
        return self.buffer.address + self.offset

    def __iter__(self) -> Iterator[Any]:
        return iter((self.buffer, self.offset))

    def __str__(self) -> str:
        return f"offset {self.offset} of {self.buffer}"


class Address(int):
    """A pointer as an integer. It keeps its buffer until arithmetic is done on it."""

    pointer: Any


def address_of(pointer: Pointer) -> int:
    if not pointer:
        return 0
    address = Address(pointer.address)
    address.pointer = pointer
    return address


def advance(pointer: Pointer, distance: int) -> Pointer:
    return pointer and Pointer(pointer.buffer, pointer.offset + distance)


def all_true(count: int) -> Flags:
    """Flags for a buffer that is wholly defined and never written. They all share one byte."""
    return np.ndarray(count, np.bool_, np.ones(1, np.bool_), strides=(0,))


def all_set(flags: Flags) -> bool:
    """As `flags.all()`, which takes five times as long on a tile."""
    return not flags.size or flags.item(flags.argmin())


def whole_blocks(size: int) -> int:
    """A size in bytes, rounded up."""
    return size + -size % BLOCK_BYTES


def require_reachable(pointer: Pointer, writes: bool, place: Place) -> None:
    if not pointer:
        raise place.finding("out-of-bounds", f"a {'write' if writes else 'read'} goes through a null pointer")
    if writes and not pointer.buffer.writable:
        raise place.finding("read-only", f"{pointer} is written, but it was passed as an input; use Out or InOut")


def misaligned(pointer: Pointer, verb: str, alignment: int, place: Place) -> Finding:
    detail = f"a {verb} at {pointer} has the address {pointer.address:#x}, which must be a multiple of {alignment}"
    return place.finding("misaligned", detail)


class LocalMemory:
    """One of a core's own memories: a single byte array of the chip's capacity."""

    def __init__(self, capacity: int, space: Space = "ub") -> None:
        flag_bytes = bytearray(capacity)
        data, defined = np.full(capacity, POISON_BYTE, np.uint8), np.frombuffer(flag_bytes, np.bool_)
        searched = flag_bytes if space == "ub" else None
        self.whole = Buffer(f"the whole {space.upper()}", 0, data, defined, space=space, flag_bytes=searched)
        self.buffers: dict[tuple[int, int], Buffer] = {}

    def carve(self, name: str, start: int, size: int, place: Place) -> Buffer:
        """Name some bytes. Where they lie is the caller's decision, as on the card."""
        stop, capacity, space = start + size, self.whole.data.size, self.whole.space
        if stop > capacity:
            raise place.finding(
                "ub-overflow",
                f"buffer '{name}' needs {size} bytes at offset {start}, and this chip's {space.upper()} has {capacity}",
            )
        data, defined = self.whole.data[start:stop], self.whole.defined[start:stop]
        buffer = Buffer(name, start, data, defined, space=space, flag_bytes=self.whole.flag_bytes)
        self.buffers.pop((start, size), None)
        self.buffers[start, size] = buffer
        return buffer
