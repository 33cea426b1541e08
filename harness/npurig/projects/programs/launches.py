"""A stub's launch, as commands. `include/npurig/launch.h` has the structs that are read here."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from npurig.device import commands
from npurig.device.dtypes import DTYPES
from npurig.device.errors import CompileError, Finding, NotModelledError
from npurig.projects.programs.device_side import DeviceSide
from npurig.projects.programs.kernels import entry_of
from npurig.projects.programs.memory import Memory
from npurig.projects.programs.session import Session
from npurig.projects.programs.streams import Streams
from npurig.runtime.kernels import Module

_CONFIGURATION, _ARGUMENT = struct.Struct("13Q"), struct.Struct("3Q")
_ELEMENTS = ("uint8", "float32", "float16", "bfloat16")

Sizes = tuple[int, ...]


class Configuration(NamedTuple):
    """What stands in `<<<blocks, dynamic UB, stream>>>`, or in SIMT's `<<<grid, threads, dynamic UB, stream>>>`."""

    grid: Sizes
    threads: Sizes | None
    dynamic_ub_bytes: int
    stream: int

    @classmethod
    def of(cls, parts: Sequence[Sizes]) -> Configuration:
        grid, *rest = parts
        threads = rest.pop(0) if len(parts) == 4 else None
        dynamic_ub_bytes, stream = [*(each[0] for each in rest), 0, 0][:2]
        return cls(grid, threads, dynamic_ub_bytes, stream)


class Launches:
    def __init__(
        self, session: Session, memory: Memory, streams: Streams, sides: Sequence[DeviceSide], rule: str | None
    ) -> None:
        self._session, self._process, self._device = session, session.process, session.device
        self._memory, self._streams, self._sides, self._rule = memory, streams, sides, rule
        self._modules: dict[tuple[int, str | None], Module] = {}

    def launch(
        self, source: int, name_at: int, signature_at: int, configuration_at: int, arguments_at: int, count: int
    ) -> None:
        entry = entry_of(self._process.text(name_at), self._process.text(signature_at))
        parts, *sizes = _CONFIGURATION.unpack(self._process.read(configuration_at, _CONFIGURATION.size))
        if not parts:
            raise CompileError(f"the kernel '{entry}' is called without <<< >>>")
        configuration = Configuration.of([tuple(sizes[3 * each : 3 * each + 3]) for each in range(parts)])
        if configuration.threads or configuration.grid[1:] != (1, 1):
            raise NotModelledError(f"npurig does not model SIMT launches, with a grid and threads ('{entry}')")
        if configuration.dynamic_ub_bytes:
            raise NotModelledError(f"npurig does not model launches with dynamic UB ('{entry}')")
        stream = self._streams.id_of(configuration.stream)
        described = _ARGUMENT.iter_unpack(self._process.read(arguments_at, count * _ARGUMENT.size))
        arguments = tuple(self._argument(entry, number, *each) for number, each in enumerate(described, 1))
        module, blocks = self._module(source, entry), configuration.grid[0] % 2**32
        self._device.execute(commands.Launch(module.id, entry, blocks, arguments, traced=True, stream=stream))

    def release(self) -> None:
        while self._modules:
            self._modules.popitem()[1].unload()

    def _module(self, source: int, entry: str) -> Module:
        """A source's plain kernels share one. An instance of a template is known only now, so it has its own."""
        instance = entry if "<" in entry else None
        if (source, instance) not in self._modules:
            program = self._device.compile(self._sides[source].source(self._device.chip, instance, self._sides))
            self._modules[source, instance] = self._device.load(program)
        return self._modules[source, instance]

    def _argument(
        self, entry: str, number: int, address: int, size: int, element: int
    ) -> commands.Operand | commands.Value | commands.RawValue:
        name, what = f"arg{number}", f"argument {number} of '{entry}'"
        if size:
            data = bytes(self._process.read(address, size))
            if any(word in self._memory.addresses for word in struct.unpack_from(f"{size // 8}Q", data)):
                raise NotModelledError(f"npurig does not model a device pointer inside a struct or an integer ({what})")
            return commands.RawValue(name, data)
        if not address:
            return commands.Value(name, "uint64", 0)
        allocation = self._memory.checked(address, 0, what)
        if allocation is None:
            raise Finding("device-pointer", f"{what} is {address:#x}, which is not device memory: use aclrtMalloc")
        if allocation.is_pinned or allocation.buffer is None:
            raise Finding("device-pointer", f"{what} lies in {self._memory.describe(allocation)}: use aclrtMalloc")
        dtype = _ELEMENTS[element]
        tensor = commands.TensorRef(allocation.buffer, 0, dtype, (allocation.padded_bytes // DTYPES[dtype].itemsize,))
        return commands.Operand(
            name, tensor, "inout", self._rule if element else "exact", origin=address - allocation.address
        )
