"""Device memory. Bounds are checked here, because a card would let a stray copy through."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from npurig.cann.acl import Acl
from npurig.cann.cleanup import Cleanup
from npurig.cann.declarations import CONSTANTS
from npurig.cann.streams import Streams
from npurig.device import commands
from npurig.device.backend import Handlers
from npurig.device.dtypes import Bytes
from npurig.device.errors import Finding, InputError

_TO_DEVICE, _TO_HOST, _WITHIN = (
    CONSTANTS[f"ACL_MEMCPY_{kind}"] for kind in ("HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE")
)


class _Buffer(NamedTuple):
    address: int
    request: commands.Allocate

    def __str__(self) -> str:
        return self.request.name


class Memory:
    """Empty copies and fills are never sent: CANN 8 may refuse them."""

    def __init__(self, acl: Acl, streams: Streams) -> None:
        self._acl = acl
        self._streams = streams
        self._live: dict[int, _Buffer] = {}
        self._freed: dict[int, _Buffer] = {}
        self._scratch: dict[int, tuple[int, int]] = {}
        """For each stream, the address and size of its largest workspace."""

    def handlers(self) -> Handlers:
        return {
            commands.Allocate: self._allocate,
            commands.Free: self._free,
            commands.Write: lambda command: self.write(command.tensor, np.frombuffer(command.data, np.uint8)),
            commands.WritePointer: self._write_pointer,
            commands.Read: lambda command: self.read(command.tensor),
            commands.Copy: self._copy,
            commands.Fill: self._fill,
            commands.Observe: self._observe,
        }

    def address(self, tensor: commands.TensorRef) -> int:
        buffer, stop = self._find(tensor.buffer), tensor.offset + tensor.nbytes
        if tensor.offset < 0 or stop > buffer.request.nbytes:
            detail = f"{tensor} is bytes {tensor.offset}..{stop} of {buffer}, which has {buffer.request.nbytes} bytes"
            raise Finding("out-of-bounds", detail)
        return buffer.address + buffer.request.reserved + tensor.offset

    def scratch(self, nbytes: int, stream: int) -> int:
        """Memory that lasts until the host next waits for the stream. Its work runs in order, and so can share it."""
        address, room = self._scratch.get(stream, (0, 0))
        if room < nbytes:
            address = self._malloc(nbytes)
            self._scratch[stream] = address, nbytes
            self._streams.after_work(stream, self._free_scratch, stream, address)
        return address

    def _free_scratch(self, stream: int, address: int) -> None:
        self._scratch.pop(stream, None)
        self._acl.release("aclrtFree", address)

    def write(self, tensor: commands.TensorRef, data: Bytes) -> None:
        address = self.address(tensor)
        if data.size != tensor.nbytes:
            raise InputError(f"{data.size} bytes were given for {tensor}")
        if data.size:
            self._acl.aclrtMemcpy(address, data.size, data.ctypes.data, data.size, _TO_DEVICE)

    def read(self, tensor: commands.TensorRef) -> commands.Contents:
        address, data = self.address(tensor), np.empty(tensor.nbytes, np.uint8)
        if data.size:
            self._acl.aclrtMemcpy(data.ctypes.data, data.size, address, data.size, _TO_HOST)
        return commands.Contents(data.data)

    def leaks(self) -> tuple[str, ...]:
        return tuple(f"{each} ({each.request.nbytes} bytes)" for each in self._live.values() if each.request.must_free)

    def close(self) -> None:
        with Cleanup() as steps:
            for buffer in self._live.values():
                steps.later(self._acl.release, "aclrtFree", buffer.address)

    def _malloc(self, nbytes: int) -> int:
        size = min(max(nbytes, 0), 1 << 62)  # so that CANN refuses an absurd size, with its own code
        address: int = self._acl.aclrtMalloc(size, CONSTANTS["ACL_MEM_MALLOC_HUGE_FIRST"])
        return address

    def _find(self, buffer: int) -> _Buffer:
        if buffer in self._freed:
            raise Finding("use-after-free", f"{self._freed[buffer]} has been freed")
        if buffer not in self._live:
            raise InputError(f"buffer {buffer} was never allocated")
        return self._live[buffer]

    def _allocate(self, command: commands.Allocate) -> None:
        self._live[command.buffer] = _Buffer(self._malloc(command.reserved + command.nbytes), command)

    def _free(self, command: commands.Free) -> None:
        if command.buffer in self._freed:
            raise Finding("double-free", f"{self._freed[command.buffer]} has already been freed")
        self._acl.aclrtFree(self._find(command.buffer).address)
        self._freed[command.buffer] = self._live.pop(command.buffer)

    def _write_pointer(self, command: commands.WritePointer) -> None:
        self.write(command.field, np.array([self.address(command.target)], "<u8").view(np.uint8))

    def _copy(self, command: commands.Copy) -> None:
        target, source = self.address(command.target), self.address(command.source)
        stream = self._streams.handle(command.stream)
        if command.source.nbytes:
            self._acl.aclrtMemcpyAsync(target, command.target.nbytes, source, command.source.nbytes, _WITHIN, stream)

    def _fill(self, command: commands.Fill) -> None:
        target, size, stream = self.address(command.target), command.target.nbytes, self._streams.handle(command.stream)
        if size:
            self._acl.aclrtMemsetAsync(target, size, command.byte, size, stream)

    def _observe(self, command: commands.Observe) -> tuple[commands.Contents, ...]:
        self._streams.synchronize()
        return tuple(map(self.read, command.tensors))
