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

from npurig.cann._acl import Acl, array
from npurig.cann._cleanup import Cleanup
from npurig.cann._compiler import Binary, compile_source
from npurig.cann._session import Session
from npurig.cann._table import CONSTANTS, LoadOption, LoadOptions
from npurig.device import commands
from npurig.device.backend import Handlers
from npurig.device.chips import find_chip
from npurig.device.dtypes import DTYPES
from npurig.device.errors import InputError, StaleHandleError


@lru_cache(maxsize=64)
def _compiled(acl: Acl, encoded_source: bytes, soc: str) -> Binary:
    """A binary holds no device state, so tests that compile the same source share one."""
    return compile_source(acl, msgspec.json.decode(encoded_source, type=commands.Source), find_chip(soc))


class _Module(NamedTuple):
    handle: int
    compiled: Binary | None


class Programs:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._acl = session.acl
        self._programs: dict[int, tuple[commands.Compile, Binary]] = {}
        self._modules: dict[int, _Module] = {}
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
        binary = _compiled(self._acl, msgspec.json.encode(command.source), command.soc)
        self._programs[command.program] = command, binary

    def _program(self, program: int) -> tuple[commands.Compile, Binary]:
        if program not in self._programs:
            raise InputError(f"program {program} was never compiled")
        return self._programs[program]

    def _load(self, command: commands.Load) -> None:
        (request, binary), chip = self._program(command.program), self._session.chip
        if find_chip(request.soc).arch != chip.arch:
            raise InputError(f"{request.source.name} was compiled for {request.soc}, and this is {chip.name}")
        if binary.metadata is None:
            option = LoadOption(
                CONSTANTS["ACL_RT_BINARY_LOAD_OPT_MAGIC"], (CONSTANTS["ACL_RT_BINARY_MAGIC_ELF_AICORE"],)
            )
            options = LoadOptions(ctypes.pointer(option), 1)
            handle = self._acl.aclrtBinaryLoadFromData(binary.data, len(binary.data), options)
        else:
            handle = self._load_file("kernel.o", binary.data, binary.metadata)
        self._modules[command.module] = _Module(handle, binary)

    def _load_binary(self, command: commands.LoadBinary) -> None:
        self._modules[command.module] = _Module(self._load_file(command.name, command.data, command.metadata), None)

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
        self._function(self._loaded(command.module), command.function)

    def _function(self, module: _Module, function: str | int) -> Any:
        if isinstance(function, int):
            return self._acl.aclrtBinaryGetFunctionByEntry(module.handle, function)
        symbol = function if module.compiled is None else module.compiled.symbol(function)
        return self._acl.aclrtBinaryGetFunction(module.handle, symbol.encode())

    def _launch(self, command: commands.Launch) -> None:
        module = self._loaded(command.module)
        function, stream = self._function(module, command.function), self._session.streams.handle(command.stream)
        values = [self._bytes_of(argument) for argument in command.arguments]
        if module.compiled is not None:
            # The runtime lays the arguments out from what the compiler recorded, which only a recent one does.
            held = [ctypes.create_string_buffer(value) for value in values]
            pointers = array("void*", [ctypes.addressof(value) for value in held])
            launch = (function, command.blocks, stream, None, pointers)
            if self._acl.where_supported("aclrtLaunchKernelWithArgsArray", *launch):
                return
        arguments = self._acl.aclrtKernelArgsInit(function)
        if block := _argument_block(values):
            self._acl.aclrtKernelArgsAppend(arguments, block, len(block))
        self._acl.aclrtKernelArgsFinalize(arguments)
        self._acl.aclrtLaunchKernelWithConfig(function, command.blocks, stream, None, arguments, None)

    def _bytes_of(self, argument: commands.Operand | commands.Value | commands.RawValue) -> bytes:
        if isinstance(argument, commands.Operand):
            return self._session.memory.address(argument.tensor).to_bytes(8, "little")
        if isinstance(argument, commands.Value):
            return np.array(argument.value, DTYPES[argument.dtype]).tobytes()
        return argument.data


def _argument_block(values: list[bytes]) -> bytes:
    """The layout of Huawei's generated launchers: a C struct whose fields are aligned to at least 4 bytes.

    Appending the arguments one by one would put each at a multiple of 8. A struct's alignment is guessed from its size.
    """
    block = b""
    for value in values:
        block += bytes(-len(block) % (4 if len(value) % 8 else 8)) + value
    return block + bytes(-len(block) % 8)
