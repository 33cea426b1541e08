"""Loading kernels, from source or from machine code, and launching them."""

from __future__ import annotations

import ctypes
import os
import tempfile
from functools import lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import msgspec
import numpy as np

from npurig.cann.acl import Acl, array
from npurig.cann.cleanup import Cleanup
from npurig.cann.compiler import Binary, compile_source
from npurig.cann.declarations import CONSTANTS, Dim3, LaunchAttribute, LaunchConfig, LoadOption, LoadOptions
from npurig.cann.operators import Operators
from npurig.cann.session import Session
from npurig.device import commands
from npurig.device.backend import Handlers
from npurig.device.chips import find_chip
from npurig.device.dtypes import DTYPES
from npurig.device.errors import InputError, StaleHandleError
from npurig.kernels import BinaryError, read_binary


@lru_cache(maxsize=64)
def _compiled(acl: Acl, encoded_source: bytes, soc: str) -> Binary:
    """A binary holds no device state, so tests that compile the same source share one."""
    return compile_source(acl, msgspec.json.decode(encoded_source, type=commands.Source), find_chip(soc))


class _Module(NamedTuple):
    handle: int
    compiled: Binary | None

    def symbol(self, function: str | int) -> str | int:
        return self.compiled.symbol(function) if self.compiled and isinstance(function, str) else function


class Programs:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._acl = session.acl
        self._programs: dict[int, tuple[commands.Compile, Binary]] = {}
        self._modules: dict[int, _Module] = {}
        self._packaged_programs: set[int] = set()
        self._packaged_modules: set[int] = set()
        session.at_end.later(self._close)

    def handlers(self) -> Handlers:
        return {
            commands.Compile: self._compile,
            commands.ReadBinary: lambda command: self._program(command.program)[1].data,
            commands.Load: self._load,
            commands.LoadBinary: self._load_binary,
            commands.FindFunction: self._find_function,
            commands.Unload: self._unload,
            commands.Launch: self._launch,
        }

    def _compile(self, command: commands.Compile) -> None:
        if command.packaged and self._acl.has_package_with(command.packaged.symbol):
            self._packaged_programs.add(command.program)
            return
        binary = _compiled(self._acl, msgspec.json.encode(command.source), command.soc)
        self._programs[command.program] = command, binary

    def _program(self, program: int) -> tuple[commands.Compile, Binary]:
        if program not in self._programs:
            raise InputError(f"program {program} was never compiled")
        return self._programs[program]

    def _load(self, command: commands.Load) -> None:
        if command.program in self._packaged_programs:
            self._packaged_modules.add(command.module)
            return
        (request, binary), chip = self._program(command.program), self._session.chip
        if find_chip(request.soc).arch != chip.arch:
            raise InputError(f"{request.source.name} was compiled for {request.soc}, and this is {chip.name}")
        if binary.metadata is None:
            # The magic decides the cores of any function whose own metadata does not.
            magic = CONSTANTS[f"ACL_RT_BINARY_MAGIC_ELF_{binary.cores}"]
            option = LoadOption(CONSTANTS["ACL_RT_BINARY_LOAD_OPT_MAGIC"], (magic,))
            options = LoadOptions(ctypes.pointer(option), 1)
            handle = self._acl.aclrtBinaryLoadFromData(binary.data, len(binary.data), options)
        else:
            handle = self._load_file("kernel.o", binary.data, binary.metadata)
        self._modules[command.module] = _Module(handle, binary)

    def _load_binary(self, command: commands.LoadBinary) -> None:
        handle = self._load_file(command.name, command.data, _with_magic(command))
        self._modules[command.module] = _Module(handle, None)

    def _load_file(self, name: str, data: bytes | memoryview, metadata: bytes | None) -> Any:
        with tempfile.TemporaryDirectory(prefix="npurig-kernel-") as folder:
            path = Path(folder, Path(name).name)
            path.write_bytes(data)
            if metadata is not None:
                path.with_suffix(".json").write_bytes(metadata)
            return self._acl.aclrtBinaryLoadFromFile(os.fsencode(path), None)

    def _loaded(self, module: int) -> _Module:
        if module not in self._modules:
            raise StaleHandleError(f"module {module} has been unloaded, or was never loaded")
        return self._modules[module]

    def _unload(self, command: commands.Unload) -> None:
        handle = self._loaded(command.module).handle
        del self._modules[command.module]
        self._session.streams.after_all_work(self._acl.release, "aclrtBinaryUnLoad", handle)

    def _close(self) -> None:
        with Cleanup() as steps:
            for module in self._modules.values():
                steps.later(self._acl.release, "aclrtBinaryUnLoad", module.handle)

    def _find_function(self, command: commands.FindFunction) -> None:
        module = self._loaded(command.module)
        self._function(module, module.symbol(command.function))

    def _function(self, module: _Module, symbol: str | int) -> Any:
        if isinstance(symbol, int):
            return self._acl.aclrtBinaryGetFunctionByEntry(module.handle, symbol)
        return self._acl.aclrtBinaryGetFunction(module.handle, symbol.encode())

    def _launch(self, command: commands.Launch) -> None:
        if command.packaged and command.module in self._packaged_modules:
            self._session.labels[f"{command.packaged.operator.symbol} ran from the installed package"] = None
            Operators(self._session).call_aclnn(command.packaged)
            return
        module = self._loaded(command.module)
        symbol = module.symbol(command.function)
        function, stream = self._function(module, symbol), self._session.streams.handle(command.stream)
        values = [self._bytes_of(argument) for argument in command.arguments]
        held = [ctypes.create_string_buffer(value) for value in values]
        pointers = array("void*", [ctypes.addressof(value) for value in held])
        if command.grid and command.threads:
            shape = Dim3(*command.grid), Dim3(*command.threads), command.dynamic_ub_bytes
            self._acl.aclrtLaunchSIMTKernelWithArgsArray(function, *shape, stream, None, pointers)
            return
        config = _with_dynamic_ub(command.dynamic_ub_bytes) if command.dynamic_ub_bytes else None
        if module.compiled and module.compiled.takes_argument_array(symbol, self._session.chip):
            launch = (function, command.blocks, stream, config, pointers)
            if self._acl.where_supported("aclrtLaunchKernelWithArgsArray", *launch):
                return
        if module.compiled and not values:
            values = [bytes(8)]  # this launch refuses an empty block, and the kernel reads none of it
        arguments = self._acl.aclrtKernelArgsInit(function)
        if block := argument_block(values):
            self._acl.aclrtKernelArgsAppend(arguments, block, len(block))
        self._acl.aclrtKernelArgsFinalize(arguments)
        self._acl.aclrtLaunchKernelWithConfig(function, command.blocks, stream, config, arguments, None)

    def _bytes_of(self, argument: commands.Operand | commands.Value | commands.RawValue) -> bytes:
        if isinstance(argument, commands.Operand):
            return (self._session.memory.address(argument.tensor) + argument.origin).to_bytes(8, "little")
        if isinstance(argument, commands.Value):
            return np.array(argument.value, DTYPES[argument.dtype]).tobytes()
        return argument.with_addresses(self._session.memory.address)


def _with_dynamic_ub(size: int) -> LaunchConfig:
    attribute = LaunchAttribute(CONSTANTS["ACL_RT_LAUNCH_KERNEL_ATTR_DYN_UBUF_SIZE"], (size,))
    return LaunchConfig(ctypes.pointer(attribute), 1)


def _with_magic(command: commands.LoadBinary) -> bytes | None:
    """The `.json` to load with. Where nothing names the cores, 9.1 takes the AI Core and earlier releases refuse."""
    try:
        binary = read_binary(command.data, command.metadata)
    except BinaryError:
        return command.metadata
    if not binary._leaves_cores_unstated or any(problem.kind == "bad-json" for problem in binary.problems):
        return command.metadata
    return msgspec.json.encode({**binary.metadata, "magic": "RT_DEV_BINARY_MAGIC_ELF"})


def argument_block(values: list[bytes]) -> bytes:
    """The layout of Huawei's generated launchers: a C struct whose fields are aligned to at least 4 bytes.

    Appending the arguments one by one would put each at a multiple of 8. A struct's alignment is guessed from its size.
    """
    block = b""
    for value in values:
        block += bytes(-len(block) % (4 if len(value) % 8 else 8)) + value
    return block + bytes(-len(block) % 8)
