"""Device and pinned memory, as addresses in the program's process.

Both come from one range that is reserved there and never reused. Device memory is never opened, so the host's
touching it is a fault, and the address of a fault says what was touched.
"""

from __future__ import annotations

import bisect
import mmap
import re
from collections.abc import Callable
from dataclasses import dataclass

from npurig.device import commands
from npurig.device.errors import Finding, NotModelledError
from npurig.projects.programs.session import INVALID_ARGUMENT, Session, refusal

_NEAR = 0x3A5C_9E37_0000
"""An address that data is unlikely to spell by chance."""
_MOST_ADDRESSES, _FEWEST_ADDRESSES = 1 << 40, 1 << 28
_GAP = 1 << 16
_BLOCK_BYTES = 32
"""`aclrtMalloc` rounds up to this, and kernels that copy whole blocks rely on it."""


def rounded_up(number: int, unit: int) -> int:
    return number + -number % unit


@dataclass(eq=False)
class Allocation:
    address: int
    nbytes: int
    is_pinned: bool
    frames: tuple[int, ...]
    buffer: int | None = None
    """On the device. Pinned memory gets one for its first asynchronous copy."""
    is_freed: bool = False

    @property
    def padded_bytes(self) -> int:
        return rounded_up(self.nbytes, mmap.PAGESIZE if self.is_pinned else _BLOCK_BYTES)

    def tensor(self, address: int, nbytes: int) -> commands.TensorRef:
        assert self.buffer is not None
        return commands.TensorRef(self.buffer, address - self.address, "uint8", (nbytes,))


class Memory:
    def __init__(self, session: Session) -> None:
        self._session, self._process = session, session.process
        self._allocations: list[Allocation] = []
        self.addresses = range(0)
        """Those that have been given out, with the gaps between them."""
        self._limit = 0
        self._nowhere, self._strays = Allocation(0, 1, False, ()), dict[str, None]()
        self.before_free: Callable[[Allocation], None] = lambda allocation: None

    def find(self, address: int) -> Allocation | None:
        """The one that an address lies in, or has run past. None for the host's ordinary memory."""
        if address not in self.addresses:
            return None
        return self._allocations[bisect.bisect_right(self._allocations, address, key=lambda each: each.address) - 1]

    def pointee(self, word: int) -> Allocation | None:
        """The device memory that eight bytes of data point to, if they are such a pointer."""
        found = self.find(word)
        if found is None or found.is_pinned or found.is_freed or word - found.address > found.nbytes:
            return None
        return found

    def checked(self, address: int, nbytes: int, user: str) -> Allocation | None:
        allocation = self.find(address)
        if allocation and allocation.is_freed:
            raise Finding("use-after-free", f"{user} lies in {self.describe(allocation)}, which has been freed")
        if allocation and (start := address - allocation.address) + nbytes > allocation.nbytes:
            raise Finding("out-of-bounds", f"{user} is bytes {start}..{start + nbytes} of {self.describe(allocation)}")
        return allocation

    def describe(self, allocation: Allocation) -> str:
        kind = "pinned" if allocation.is_pinned else "device"
        return f"the {allocation.nbytes} bytes of {kind} memory from {self._session.where(allocation.frames)}"

    def legend(self, message: str) -> str:
        """What the buffers that a device's message names are to the program."""
        named = set(map(int, re.findall(r"\bbuffer (\d+)", message)))
        found = (each for each in self._allocations if each.buffer in named)
        strays = "".join(f"; {each}" for each in self._strays) if "(0 bytes)" in message else ""
        return "".join(f". Buffer {each.buffer} is {self.describe(each)}" for each in found) + strays

    def stand_in(self, reason: str) -> commands.TensorRef:
        """An empty tensor, for a pointer that leads nowhere on the device. The reason explains any access to it."""
        self._strays[reason] = None
        self.on_device(self._nowhere)
        return self._nowhere.tensor(0, 0)

    def explain_fault(self, address: int) -> Finding | None:
        if (allocation := self.find(address)) is None:
            return None
        touches = f"the host touches byte {address - allocation.address} of {self.describe(allocation)}"
        if not allocation.is_pinned:
            return Finding("device-pointer", f"{touches}. It cannot dereference a device pointer: use aclrtMemcpy")
        if allocation.is_freed:
            return Finding("use-after-free", f"{touches}, which has been freed")
        if address - allocation.address >= allocation.nbytes:
            return Finding("out-of-bounds", touches)
        return Finding("missing-sync", f"{touches} while a copy may still be writing it; synchronize that stream first")

    def on_device(self, allocation: Allocation) -> None:
        if allocation.buffer is None:
            buffer, nbytes = self._session.next_id("buffer"), rounded_up(allocation.nbytes, _BLOCK_BYTES)
            # Data can spell an address by chance. It stays as it is only if the device has the same addresses.
            self._session.device.execute(
                commands.Allocate(buffer, nbytes, must_free=False, known_as=allocation.address)
            )
            allocation.buffer = buffer

    def release(self) -> None:
        """What a program leaves is no leak: CANN takes it back."""
        if self._nowhere.buffer is not None:
            self._session.device.execute(commands.Free(self._nowhere.buffer))
            self._nowhere.buffer = None
        for allocation in self._allocations:
            if allocation.buffer is not None and not allocation.is_freed:
                self._session.device.execute(commands.Free(allocation.buffer))
                if allocation.is_pinned:
                    allocation.buffer = None
                else:
                    allocation.is_freed = True

    def aclrtMalloc(self, result: int, nbytes: int) -> None:
        self._session.require_context()
        self._allocate(result, nbytes, is_pinned=False)

    def aclrtMallocHost(self, result: int, nbytes: int) -> None:
        self._allocate(result, nbytes, is_pinned=True)

    def aclrtFree(self, address: int) -> None:
        self._session.require_context()
        self._free(address, is_pinned=False)

    def aclrtFreeHost(self, address: int) -> None:
        allocation = self._free(address, is_pinned=True)
        self._process.discard(address, allocation.padded_bytes)

    def _allocate(self, result: int, nbytes: int, *, is_pinned: bool) -> None:
        if not nbytes or not result:
            raise refusal(INVALID_ARGUMENT, "the size is 0" if result else "the pointer for the result is null")
        if nbytes > self._session.device.chip.memory_bytes:
            raise refusal(207001, f"{nbytes:,} bytes were asked for")
        self._reserve()
        allocation = Allocation(self.addresses.stop, nbytes, is_pinned, self._process.frames)
        end = allocation.address + rounded_up(nbytes, _GAP) + _GAP
        if end > self._limit:
            most = (self._limit - self.addresses.start) >> 20
            raise NotModelledError(f"npurig does not model a program that allocates over {most:,} MiB in all")
        if not is_pinned:
            self.on_device(allocation)
        elif not self._process.set_access(allocation.address, allocation.padded_bytes, allowed=True):
            raise refusal(207001, f"this host has no room for {nbytes:,} bytes")
        self._allocations.append(allocation)
        self.addresses = range(self.addresses.start, end)
        self._session.give(result, "Q", allocation.address)

    def _reserve(self) -> None:
        nbytes = _MOST_ADDRESSES
        while not self._limit:
            if start := self._process.reserve(_NEAR, nbytes):
                self.addresses, self._limit = range(start, start), start + nbytes
            elif (nbytes := nbytes // 2) < _FEWEST_ADDRESSES:
                raise refusal(207001, "the process has no addresses left")

    def _free(self, address: int, *, is_pinned: bool) -> Allocation:
        allocation, maker = self.find(address), "aclrtMallocHost" if is_pinned else "aclrtMalloc"
        if not address:
            raise refusal(INVALID_ARGUMENT, "the pointer is null")
        if allocation is None or allocation.address != address or allocation.is_pinned != is_pinned:
            detail = f"the pointer that is freed is not one that {maker} gave"
            if allocation:
                detail += f": it is byte {address - allocation.address} of {self.describe(allocation)}"
            raise Finding("invalid-free", detail)
        if allocation.is_freed:
            raise Finding("double-free", f"{self.describe(allocation)} have already been freed")
        self.before_free(allocation)
        if allocation.buffer is not None:
            self._session.device.execute(commands.Free(allocation.buffer))
        allocation.is_freed = True
        return allocation
