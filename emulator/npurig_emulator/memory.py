"""Global memory: allocations with addresses, and what is known of each of their bytes."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterable
from dataclasses import dataclass

import numpy as np
import numpy.typing as npt

from npurig.device.chips import Chip
from npurig.device.commands import Allocate, TensorRef
from npurig.device.dtypes import POISON_BYTE, Bytes
from npurig.device.errors import AclError, Finding, InputError
from npurig_emulator.spare import SpareMemory

Flags = npt.NDArray[np.bool_]

_ALIGNMENT = 64
_GAP = 4096  # between allocations, so that a pointer a little past one lies in no other
POINTER_BYTES = 8
_LARGE_BYTES = 1 << 22
_SPARE_BLOCKS = 8


def _fresh(nbytes: int) -> Bytes:
    return np.empty(nbytes, np.uint8)


def _all(flags: Flags) -> bool:
    """As `flags.all()`, which takes several times as long on a few."""
    return bool(np.count_nonzero(flags) == flags.size)


class Allocation:
    def __init__(self, request: Allocate, address: int, empty: Callable[[int], Bytes] = _fresh) -> None:
        self.name = request.name
        self.address = address
        self.nbytes = request.nbytes
        self.must_free = request.must_free
        self.pointed_at = False
        self.derived: object = None
        """What an operator worked out from the contents and keeps for its next call. Any other write drops it."""
        self._pointers: list[int] = []  # the offsets of fields that hold an address, in order
        self._empty, self._data = empty, empty(request.nbytes)
        self._poisoned = False
        # Most buffers are written whole, so flags per byte exist only while one is partly defined.
        self._undefined_count = request.nbytes
        self._flags: Flags | None = None

    @property
    def data(self) -> Bytes:
        if not self._poisoned:
            self._data.fill(POISON_BYTE)
            self._poisoned = True
        return self._data

    def defined(self, start: int, stop: int) -> Flags | None:
        """A copy of the flags of these bytes, or None if all are defined."""
        if not self._undefined_count or start == stop:
            return None
        if self._flags is None:
            return np.zeros(stop - start, np.bool_)
        flags = self._flags[start:stop]
        return None if _all(flags) else flags.copy()

    @property
    def wholly_defined(self) -> bool:
        return not self._undefined_count

    def flags(self) -> Flags:
        """A copy of the flags of all its bytes."""
        flags = self._empty(self.nbytes).view(np.bool_)
        flags[:] = self.wholly_defined if self._flags is None else self._flags
        return flags

    def define(self, start: int, stop: int, flags: Flags | None = None) -> None:
        """Record which of these bytes are defined: all of them, unless `flags` says otherwise."""
        self.derived = None
        if flags is not None and _all(flags):
            flags = None
        if flags is None and (not self._undefined_count or stop - start == self.nbytes):
            self._undefined_count, self._flags = 0, None
            return
        if self._flags is None:
            before = 0 if self._undefined_count else stop - start
            self._flags = (np.zeros if self._undefined_count else np.ones)(self.nbytes, np.bool_)
        else:
            before = int(np.count_nonzero(self._flags[start:stop]))
        self._flags[start:stop] = True if flags is None else flags
        self._undefined_count += before - (stop - start if flags is None else int(np.count_nonzero(flags)))
        if not self._undefined_count:
            self._flags = None

    def store(self, start: int, data: Bytes, flags: Flags | None = None) -> None:
        stop = start + data.size
        self._poisoned |= data.size == self.nbytes
        self.data[start:stop] = data
        self.define(start, stop, flags)
        if data.size:
            del self._pointers[self._touching(start, stop)]

    def take_over(self, data: Bytes) -> bool:
        """Make `data`, which nobody else holds, the memory itself, if it is the first write and covers all."""
        if self._poisoned or data.size != self.nbytes:
            return False
        self._data, self._poisoned = data, True
        self.define(0, self.nbytes)
        return True

    def mark_pointer(self, offset: int) -> None:
        bisect.insort(self._pointers, offset)

    def pointers(self, start: int, stop: int) -> list[int]:
        return self._pointers[self._touching(start, stop)]

    def _touching(self, start: int, stop: int) -> slice:
        return slice(
            bisect.bisect_right(self._pointers, start - POINTER_BYTES), bisect.bisect_left(self._pointers, stop)
        )


@dataclass(frozen=True)
class Region:
    """Bytes of one allocation whose bounds have been checked."""

    allocation: Allocation
    start: int
    stop: int

    @property
    def address(self) -> int:
        return self.allocation.address + self.start

    @property
    def data(self) -> Bytes:
        """The memory itself. After writing to it directly, call `define`."""
        return self.allocation.data[self.start : self.stop]

    def defined(self) -> Flags | None:
        return self.allocation.defined(self.start, self.stop)

    def define(self, flags: Flags | None = None) -> None:
        self.allocation.define(self.start, self.stop, flags)

    def store(self, data: Bytes, flags: Flags | None = None) -> None:
        if data.size != self.stop - self.start:
            raise InputError(f"{data.size} bytes were given for {self}")
        self.allocation.store(self.start, data, flags)

    def pointers(self) -> list[int]:
        """The offsets, from the region's start, of the pointer fields that touch it."""
        return [offset - self.start for offset in self.allocation.pointers(self.start, self.stop)]

    def comparable(self) -> Flags | None:
        """Which bytes must equal those of another backend. None if all must."""
        flags = self.defined()
        for offset in self.pointers():
            flags = np.ones(self.stop - self.start, np.bool_) if flags is None else flags
            flags[max(offset, 0) : offset + POINTER_BYTES] = False
        return flags

    def __str__(self) -> str:
        return f"bytes {self.start}..{self.stop} of {self.allocation.name}"


class Memory:
    def __init__(self, chip: Chip, address_base: int) -> None:
        self._chip = chip
        self._next_address = address_base  # never reused, so that a stale pointer cannot hit a newer allocation
        self._used = 0
        self._live: dict[int, Allocation] = {}
        self._freed: dict[int, tuple[str, range]] = {}
        self._stale: list[Allocation] = []
        self._spare = SpareMemory(_SPARE_BLOCKS)

    def allocate(self, request: Allocate) -> None:
        if request.buffer in self._live or request.buffer in self._freed:
            raise InputError(f"the id of buffer {request.buffer} has been used before")
        if request.nbytes <= 0:
            raise AclError(100000, "aclrtMalloc", f"the size must be above 0, and is {request.nbytes}")
        left = self._chip.memory_bytes - self._used
        if request.nbytes > left:
            raise AclError(
                207001,
                "aclrtMalloc",
                f"{request.nbytes:,} bytes were asked for, and {self._chip.name} has {left:,} left",
            )
        try:
            self._live[request.buffer] = Allocation(
                request, self._address_for(request), self._spare.take if request.nbytes >= _LARGE_BYTES else _fresh
            )
        except MemoryError:
            raise AclError(
                207001, "aclrtMalloc", f"this host has no room to emulate {request.nbytes:,} bytes", own=True
            ) from None
        self._used += request.nbytes
        self._next_address += -(-request.nbytes // _ALIGNMENT) * _ALIGNMENT + _GAP

    def _address_for(self, request: Allocate) -> int:
        start, stop = request.known_as, request.known_as + request.nbytes + _GAP
        # Two programs that run at once know their buffers by the same addresses.
        if not start or any(start - each.nbytes - _GAP < each.address < stop for each in self._live.values()):
            return self._next_address
        return start

    def whole(self, buffer: int) -> Region:
        """All of a buffer that is about to be freed."""
        if buffer in self._freed:
            raise Finding("double-free", f"{self._freed[buffer][0]} has already been freed")
        allocation = self._find(buffer, "free")
        return Region(allocation, 0, allocation.nbytes)

    def free(self, buffer: int, *, keep_stale: bool = False) -> None:
        """With `keep_stale`, pointers into the buffer still find its last contents, as on a card."""
        allocation = self.whole(buffer).allocation
        if keep_stale and allocation.pointed_at:
            self._stale.append(allocation)
        del self._live[buffer]
        self._used -= allocation.nbytes
        self._freed[buffer] = allocation.name, range(allocation.address, allocation.address + allocation.nbytes)

    def region(self, tensor: TensorRef, user: object) -> Region:
        """The bytes of a tensor. `user` says, in a finding, what wanted them."""
        return _checked(self._find(tensor.buffer, user), tensor.offset, tensor.nbytes, user)

    def region_at(self, address: int, nbytes: int, user: object) -> Region:
        """The bytes that a pointer leads to."""
        if allocation := self._around(address):
            return _checked(allocation, address - allocation.address, nbytes, user)
        if freed := self._freed_at(address):
            raise Finding("use-after-free", f"{user} follows a pointer into {freed[0]}, which has been freed")
        raise Finding("out-of-bounds", f"{user} follows a pointer to {address:#x}, which lies in no buffer")

    def reached_from(self, regions: Iterable[Region]) -> tuple[list[Allocation], list[tuple[str, range]]]:
        """What their pointer fields lead to, and so on from there: allocations, and the names of any that are freed."""
        found: dict[Allocation, None] = {}
        freed: list[tuple[str, range]] = []
        waiting = list(regions)
        while waiting:
            region = waiting.pop()
            for offset in region.allocation.pointers(region.start, region.stop):
                address = int.from_bytes(region.allocation.data[offset : offset + POINTER_BYTES].tobytes(), "little")
                target = self._around(address)
                if target is None:
                    if gone := self._freed_at(address):
                        freed.append(gone)
                elif target not in found:
                    found[target] = None
                    waiting.append(Region(target, 0, target.nbytes))
        return list(found), freed

    def _around(self, address: int) -> Allocation | None:
        known = (*self._live.values(), *reversed(self._stale))
        return next((each for each in known if 0 <= address - each.address < each.nbytes + _GAP), None)

    def _freed_at(self, address: int) -> tuple[str, range] | None:
        """The latest, because a program has the addresses of the one before it."""
        return next((each for each in reversed(self._freed.values()) if address in each[1]), None)

    def leaks(self) -> tuple[str, ...]:
        return tuple(f"{each.name} ({each.nbytes} bytes)" for each in self._live.values() if each.must_free)

    def release(self) -> None:
        self._live.clear()
        self._stale.clear()
        self._spare = SpareMemory(_SPARE_BLOCKS)

    def _find(self, buffer: int, user: object) -> Allocation:
        if buffer in self._freed:
            raise Finding("use-after-free", f"{user} uses {self._freed[buffer][0]}, which has been freed")
        if buffer not in self._live:
            raise InputError(f"{user} uses buffer {buffer}, which was never allocated")
        return self._live[buffer]


def _checked(allocation: Allocation, start: int, nbytes: int, user: object) -> Region:
    region = Region(allocation, start, start + nbytes)
    if start < 0 or region.stop > allocation.nbytes:
        raise Finding("out-of-bounds", f"{user} touches {region}, which has {allocation.nbytes} bytes")
    return region
