"""What the stand-in's parts share: the emulator, the live handles, and access to the caller's memory."""

from __future__ import annotations

import bisect
import ctypes
import itertools
from collections import defaultdict
from typing import Any, TypeVar

import msgspec

from npurig.device import commands
from npurig.device.commands.control import Unmodelled
from npurig.device.errors import AclError, NotModelledError
from npurig_emulator.backend import Emulator

_Kind = TypeVar("_Kind", bound=commands.Command)
_OWN_IDS = 1 << 40


def refusal(detail: str, code: int = 107000) -> AclError:
    return AclError(code, "loopback", detail)


def host_bytes(address: int, size: int) -> memoryview:
    if size and not address:
        raise refusal("a pointer is NULL", 100000)
    return memoryview((ctypes.c_ubyte * size).from_address(address or 1)).cast("B")


def load(kind: Any, address: int, count: int) -> tuple[Any, ...]:
    return tuple((kind * count).from_buffer(host_bytes(address, ctypes.sizeof(kind) * count)))


def store(address: int, value: Any, kind: Any = ctypes.c_uint64) -> None:
    kind.from_buffer(host_bytes(address, ctypes.sizeof(kind))).value = value


def text_at(address: int) -> str:
    host_bytes(address, 1)
    return ctypes.string_at(address).decode(errors="surrogateescape")


class State:
    def __init__(self) -> None:
        self.command: commands.Command | None = None
        """What the backend is carrying out. It supplies only what no C call carries, such as a numpy body."""
        self.ids = itertools.count(_OWN_IDS)
        self.labels: set[str] = set()
        self.packaged_modules: dict[int, int] = {}
        """For each module that the backend leaves to a package, the emulator's module with that package's kernel."""
        self._emulator: Emulator | None = None
        self._handles: dict[int, tuple[str, Any]] = {}
        self._in_use: defaultdict[int, set[int]] = defaultdict(set)
        self._addresses: list[int] = []
        self._buffers: dict[int, int] = {}

    @property
    def emulator(self) -> Emulator:
        if self._emulator is None:
            raise refusal("the device was used outside a test")
        return self._emulator

    def begin(self, emulator: Emulator, command: commands.Begin) -> None:
        emulator.execute(command)
        self._emulator = emulator

    def end(self) -> commands.Outcome:
        """Whatever is still alive is the backend's leak."""
        outcome: commands.Outcome = self.emulator.execute(commands.End())
        leaks = (*outcome.leaks, *(f"a handle of CANN's: {kind}" for kind, _ in self._handles.values()))
        outcome = msgspec.structs.replace(outcome, leaks=leaks, labels=(*outcome.labels, *sorted(self.labels)))
        self._emulator = None
        for held in (self._handles, self._in_use, self._addresses, self._buffers, self.labels, self.packaged_modules):
            held.clear()
        return outcome

    def watched(self, kind: type[_Kind]) -> _Kind:
        if not isinstance(self.command, kind):
            raise refusal(f"this call belongs to a {kind.__name__}, and came during {self.command}")
        return self.command

    def submit(self, work: commands.Work, *used: int) -> None:
        """Queue work. The handles and addresses in `used` must live until the host has waited for it."""
        try:
            self.emulator.execute(work)
        except NotModelledError:
            self.emulator.execute(Unmodelled(str(work), work.operands, stream=work.stream))
            self.labels.add("loopback left unmodelled outputs uncomputed")
        self._in_use[work.stream].update(used)

    def waited_for(self, stream: int) -> None:
        self._in_use.pop(stream, None)

    def check_idle(self, what: str, handle: int) -> None:
        if any(handle in used for used in self._in_use.values()):
            raise refusal(f"{what} is released while queued work still uses it")

    # Handles. A number is never used twice, so a stale one cannot pass for a newer one.

    def create(self, kind: str, value: Any) -> int:
        handle = next(self.ids)
        self._handles[handle] = kind, value
        return handle

    def get(self, kind: str, handle: int) -> Any:
        actual, value = self._handles.get(handle, ("", None))
        if actual != kind:
            what = f"a live {actual}" if actual else "nothing alive: it was destroyed, used up or never created"
            raise refusal(f"{handle:#x} should be a {kind}, and is {what}", 107017)
        return value

    def destroy(self, kind: str, handle: int) -> Any:
        value = self.get(kind, handle)
        self.check_idle(f"a {kind}", handle)
        del self._handles[handle]
        return value

    # Addresses

    def allocate(self, request: commands.Allocate) -> int:
        self.emulator.execute(request)
        assert self.emulator._machine is not None
        address = self.emulator._machine.memory.whole(request.buffer).address
        bisect.insort(self._addresses, address)
        self._buffers[address] = request.buffer
        return address

    def free(self, address: int) -> None:
        if address not in self._buffers:
            raise refusal(f"{address:#x} did not come from aclrtMalloc")
        self.check_idle("memory", address)
        self.emulator.execute(commands.Free(self._buffers[address]))

    def tensor_at(self, address: int, shape: tuple[int, ...], dtype: str = "uint8") -> commands.TensorRef:
        """The emulator checks the bounds, and whether the buffer has been freed, when the tensor is used."""
        index = bisect.bisect_right(self._addresses, address)
        if not index:
            raise refusal(f"{address:#x} is not an address on the device")
        base = self._addresses[index - 1]
        return commands.TensorRef(self._buffers[base], address - base, dtype, shape)
