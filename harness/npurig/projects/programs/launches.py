"""A stub's launch, as commands. `include/npurig/launch.h` has the structs that are read here."""

from __future__ import annotations

import struct
from collections.abc import Sequence
from typing import NamedTuple

from npurig.device import commands
from npurig.device.dtypes import DTYPES
from npurig.device.errors import CompileError, Finding
from npurig.projects.programs.kernels import entry_of
from npurig.projects.programs.memory import Allocation, Memory
from npurig.projects.programs.modules import Modules
from npurig.projects.programs.session import Session
from npurig.projects.programs.streams import Streams
from npurig.runtime.kernels import launch_shape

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
    def __init__(self, session: Session, memory: Memory, streams: Streams, modules: Modules, rule: str | None) -> None:
        self._session, self._process, self._device = session, session.process, session.device
        self._memory, self._streams, self._modules, self._rule = memory, streams, modules, rule

    def launch(
        self, source: int, name_at: int, signature_at: int, configuration_at: int, arguments_at: int, count: int
    ) -> None:
        entry = entry_of(self._process.text(name_at), self._process.text(signature_at))
        parts, *sizes = _CONFIGURATION.unpack(self._process.read(configuration_at, _CONFIGURATION.size))
        if not parts:
            raise CompileError(f"the kernel '{entry}' is called without <<< >>>")
        configuration = Configuration.of([tuple(sizes[3 * each : 3 * each + 3]) for each in range(parts)])
        grid, threads = configuration.grid, configuration.threads
        blocks = grid if threads or grid[1:] != (1, 1) else grid[0] % 2**32
        shape = launch_shape(blocks, threads, configuration.dynamic_ub_bytes)
        stream = self._streams.id_of(configuration.stream)
        described = _ARGUMENT.iter_unpack(self._process.read(arguments_at, count * _ARGUMENT.size))
        arguments = tuple(self._argument(entry, number, *each) for number, each in enumerate(described, 1))
        module = self._modules.holding(source, entry, is_simt_alone=bool(threads))
        self._device.execute(
            commands.Launch(module.id, entry, arguments=arguments, **shape, traced=True, stream=stream)
        )

    def _argument(
        self, entry: str, number: int, address: int, size: int, element: int
    ) -> commands.Operand | commands.Value | commands.RawValue:
        name, what = f"arg{number}", f"argument {number} of '{entry}'"
        if size:
            return self._by_value(name, self._process.read(address, size))
        if not address:
            return commands.Value(name, "uint64", 0)
        allocation = self._memory.checked(address, 0, what)
        if allocation is None:
            # Programs pass pointers that they never set, for inputs that are switched off. Only a use is a fault.
            nowhere = self._memory.stand_in(f"{what} is not device memory: use aclrtMalloc")
            return commands.Operand(name, nowhere, "inout", "exact")
        if allocation.is_pinned or allocation.buffer is None:
            raise Finding("device-pointer", f"{what} lies in {self._memory.describe(allocation)}: use aclrtMalloc")
        return self._operand(name, allocation, address, element)

    def _by_value(self, name: str, data: bytearray) -> commands.RawValue:
        """A device pointer in a struct or an integer becomes the device's own address."""
        pointers = []
        for index, word in enumerate(struct.unpack_from(f"{len(data) // 8}Q", data)):
            if pointee := self._memory.pointee(word):
                pointers.append((8 * index, self._operand(f"{name}+{8 * index}", pointee, word, 0)))
                struct.pack_into("Q", data, 8 * index, 0)
        return commands.RawValue(name, bytes(data), tuple(pointers))

    def _operand(self, name: str, allocation: Allocation, address: int, element: int) -> commands.Operand:
        assert allocation.buffer is not None
        dtype = _ELEMENTS[element]
        tensor = commands.TensorRef(allocation.buffer, 0, dtype, (allocation.padded_bytes // DTYPES[dtype].itemsize,))
        rule = "exact" if self._rule and not element else self._rule
        return commands.Operand(name, tensor, "inout", rule, origin=address - allocation.address)
