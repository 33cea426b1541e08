"""Run-time compilation, binaries and launches."""

from __future__ import annotations

import ctypes
import math
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec
import numpy as np

from npurig.cann.declarations import CONSTANTS, LaunchConfig, LoadOptions
from npurig.device import commands
from npurig.device.chips import CHIPS, find_chip
from npurig.device.dtypes import DTYPES
from npurig.device.errors import NotModelledError, RigError
from npurig.kernels import BinaryError, read_binary
from npurig_emulator.launch_checks import check_some_blocks
from npurig_emulator.loopback.state import State, host_bytes, load, refusal, store, text_at
from npurig_emulator.loopback.toolchain import Built, build
from npurig_emulator.programs import has_separate_vector_cores

if TYPE_CHECKING:
    _KernelArgument = commands.Operand | commands.Value | commands.RawValue

_ARCH_OPTION = "--npu-arch=dav-"
_AI_CORE_MAGIC, _VECTOR_MAGIC, _CUBE_MAGIC = 0x43554245, 0x41415246, 0x41494343
_ACLRTC_SUPPORTS_FROM = {2201: "8.5", 3510: "9.1"}
_ELF_TYPE, _LINKED = slice(16, 18), b"\2\0"


@dataclass
class _Program:
    source: commands.Source
    built: Built | None = None
    log: str = ""
    lent: list[Any] = field(default_factory=list)
    """Strings that the caller has pointers to."""


@dataclass
class _Arguments:
    """As in CANN, a thread has one of these, which the next aclrtKernelArgsInit takes over."""

    handle: int = 0
    function: int = 0
    block: bytes = b""
    final: bool = False


class Programs:
    def __init__(self, state: State, soc: str, release: str) -> None:
        self._state = state
        self._release = release
        self._chip = find_chip(soc)
        self._functions: dict[int, tuple[int, str | int]] = {}
        self._arguments = _Arguments()

    # aclrtc

    def aclrtcCreateProg(self, result: int, text: int, name: int, count: int, headers: int, names: int) -> None:
        includes = dict(zip(_texts(names, count), _texts(headers, count), strict=True))
        store(result, self._state.create("program", _Program(commands.Source(text_at(text), text_at(name), includes))))

    def aclrtcAddNameExpr(self, handle: int, expression: int) -> None:
        program = self._state.get("program", handle)
        if program.built is not None:
            raise refusal("a name expression must be added before compiling", 176005)
        program.source = msgspec.structs.replace(program.source, entries=(*program.source.entries, text_at(expression)))

    def aclrtcCompileProg(self, handle: int, count: int, options_at: int) -> None:
        program, options = self._state.get("program", handle), _texts(options_at, count)
        chips = (chip for chip in (self._chip, *CHIPS.values()) if f"{_ARCH_OPTION}{chip.arch}" in options)
        chip = next(chips, None)
        if chip is None:
            raise refusal(f"there is no known {_ARCH_OPTION}N among the options {' '.join(options)}", 176002)
        if chip.arch not in _ACLRTC_SUPPORTS_FROM or self._release < _ACLRTC_SUPPORTS_FROM[chip.arch]:
            raise refusal(f"aclrtc does not support {chip.name} in CANN {self._release}", 176002)
        others = tuple(option for option in options if not option.startswith(_ARCH_OPTION))
        source = msgspec.structs.replace(program.source, options=others)
        try:
            program.built = build(source, chip.name, parameter_table=self._release >= "9.1")
        except RigError as error:
            program.log = str(error)
            raise refusal("", 176003) from None

    def aclrtcGetCompileLogSize(self, handle: int, size: int) -> None:
        store(size, len(self._log(handle)))

    def aclrtcGetCompileLog(self, handle: int, log: int) -> None:
        _copy_out(log, self._log(handle))

    def aclrtcGetBinDataSize(self, handle: int, size: int) -> None:
        store(size, len(self._built(handle).encode(by_aclrtc=True)))

    def aclrtcGetBinData(self, handle: int, data: int) -> None:
        _copy_out(data, self._built(handle).encode(by_aclrtc=True))

    def aclrtcGetLoweredName(self, handle: int, expression: int, result: int) -> None:
        name = ctypes.create_string_buffer(self._built(handle).symbols[text_at(expression)].encode())
        self._state.get("program", handle).lent.append(name)
        store(result, ctypes.addressof(name))

    def aclrtcDestroyProg(self, handle_at: int) -> None:
        self._state.destroy("program", *load(ctypes.c_uint64, handle_at, 1))

    def _log(self, handle: int) -> bytes:
        return f"{self._state.get('program', handle).log}\0".encode()

    def _built(self, handle: int) -> Built:
        built: Built | None = self._state.get("program", handle).built
        if built is None:
            raise refusal("the program has not been compiled", 176000)
        return built

    # Binaries

    def aclrtBinaryLoadFromData(self, data: int, size: int, options_at: int, result: int) -> None:
        (options,) = load(LoadOptions, options_at, 1)
        given = {option.type: option.value[0] for option in options.options[: options.numOpt]}
        magic, binary = given.get(CONSTANTS["ACL_RT_BINARY_LOAD_OPT_MAGIC"]), bytes(host_bytes(data, size))
        if magic not in (_AI_CORE_MAGIC, _VECTOR_MAGIC, _CUBE_MAGIC):
            raise refusal("a binary from memory needs its magic among the options")
        built = Built.decode(binary)
        if built and built.symbols and has_separate_vector_cores(self._chip):
            if not built.with_cubes and magic != _VECTOR_MAGIC:
                raise refusal("with this magic, a vector kernel that lacks metadata would start on cube cores")
            if built.with_cubes and magic == _VECTOR_MAGIC:
                raise refusal("with this magic, a cube kernel that lacks metadata would start on vector cores")
        self._load("kernel.o", binary, None, result)

    def aclrtBinaryLoadFromFile(self, path_at: int, options: int, result: int) -> None:
        path = Path(text_at(path_at))
        if options or not path.is_absolute():
            raise refusal("a binary from a file takes an absolute path, and no magic option")
        sibling = path.with_suffix(".json")
        data, metadata = path.read_bytes(), sibling.read_bytes() if sibling.exists() else None
        with suppress(BinaryError):  # which the emulator reports
            if self._release < "9.1" and read_binary(data, metadata)._leaves_cores_unstated:
                raise refusal("the binary has no metadata, and no .json gives its magic")
        self._load(path.name, data, metadata, result)

    def _load(self, name: str, data: bytes, metadata: bytes | None, result: int) -> None:
        state, module, built = self._state, next(self._state.ids), Built.decode(data)
        steps: list[commands.Command]
        if built is None:
            asked = state.watched(commands.LoadBinary)
            steps = [msgspec.structs.replace(asked, module=module, name=name, data=memoryview(data), metadata=metadata)]
        elif data[_ELF_TYPE] != _LINKED:
            raise refusal("the binary was never linked")
        else:
            steps = [commands.Compile(module, built.source, built.soc), commands.Load(module, module)]
        for step in steps:
            with suppress(NotModelledError):
                state.emulator.execute(step)
        store(result, state.create("binary", (module, built)))

    def aclrtBinaryUnLoad(self, binary: int) -> None:
        module, _ = self._state.destroy("binary", binary)
        self._functions = {handle: each for handle, each in self._functions.items() if each[0] != binary}
        self._state.emulator.execute(commands.Unload(module))

    def aclrtBinaryGetFunction(self, binary: int, symbol_at: int, result: int) -> None:
        symbol, (_, built) = text_at(symbol_at), self._state.get("binary", binary)
        names = {each: name for name, each in built.symbols.items()} if built else {}
        if built and built.modelled and symbol not in names:
            raise refusal(f"the binary has no function {symbol}, only {', '.join(names)}")
        self._find(binary, names.get(symbol, symbol), result)

    def aclrtBinaryGetFunctionByEntry(self, binary: int, key: int, result: int) -> None:
        self._find(binary, key, result)

    def _find(self, binary: int, function: str | int, result: int) -> None:
        with suppress(NotModelledError):
            self._state.emulator.execute(commands.FindFunction(self._state.get("binary", binary)[0], function))
        handle = next(self._state.ids)
        self._functions[handle] = binary, function
        store(result, handle)

    # Launches

    def aclrtKernelArgsInit(self, function: int, result: int) -> None:
        self._arguments = _Arguments(next(self._state.ids), function)
        store(result, self._arguments.handle)

    def aclrtKernelArgsAppend(self, handle: int, value: int, size: int, parameter: int) -> None:
        arguments = self._current(handle, final=False)
        arguments.block += bytes(-len(arguments.block) % 8) + bytes(host_bytes(value, size))
        store(parameter, next(self._state.ids))

    def aclrtKernelArgsFinalize(self, handle: int) -> None:
        self._current(handle, final=False).final = True

    def _current(self, handle: int, *, final: bool) -> _Arguments:
        if (handle, final) != (self._arguments.handle, self._arguments.final):
            raise refusal("a kernel's arguments go Init, Append, Finalize, launch, one set at a time")
        return self._arguments

    def aclrtLaunchKernelWithConfig(
        self, function: int, blocks: int, stream: int, config: int, handle: int, reserved: int
    ) -> None:
        check_some_blocks(blocks)
        block, offset, values = self._current(handle, final=True).block, 0, []
        if not block and self._built_with(function):
            raise refusal("a launch by handle needs at least one argument")
        for like in self._state.watched(commands.Launch).arguments:  # a kernel reads them as the fields of a struct
            size = _size_of(like)
            offset += -offset % (8 if size % 8 == 0 else 4)
            values.append(block[offset : offset + size])
            offset += size
        self._launch(function, blocks, stream, values, dynamic_ub_bytes=_dynamic_ub(config))

    def aclrtLaunchKernelWithArgsArray(self, function: int, blocks: int, stream: int, config: int, array: int) -> None:
        values = self._from_array(function, blocks, array)
        self._launch(function, blocks, stream, values, dynamic_ub_bytes=_dynamic_ub(config))

    def aclrtLaunchSIMTKernelWithArgsArray(self, function: int, *numbers: int) -> None:
        grid, threads, (dynamic_ub, stream, _, array) = numbers[:3], numbers[3:6], numbers[6:]
        values = self._from_array(function, blocks := math.prod(grid), array)
        self._launch(function, blocks, stream, values, grid=grid, threads=threads, dynamic_ub_bytes=dynamic_ub)

    def _from_array(self, function: int, blocks: int, array: int) -> list[bytes]:
        check_some_blocks(blocks)
        built = self._built_with(function)
        if built is None or not built.has_parameter_table:
            raise refusal("the kernel's metadata has no table of its parameters")
        if self._chip.arch == 2201 and built.with_cubes.get(built.symbols.get(str(self._functions[function][1]), "")):
            raise refusal("this launch does not give a mixed kernel its address for synchronisation")
        sizes = [_size_of(like) for like in self._state.watched(commands.Launch).arguments]
        pairs = zip(load(ctypes.c_uint64, array, len(sizes)), sizes, strict=True)
        return [bytes(host_bytes(*pair)) for pair in pairs]

    def _built_with(self, function: int) -> Built | None:
        """What the stand-in compiler made of a function's source. None for machine code."""
        if function not in self._functions:
            raise refusal("the function is not one of a loaded binary", 107017)
        built: Built | None = self._state.get("binary", self._functions[function][0])[1]
        return built

    def _launch(self, function: int, blocks: int, stream: int, values: list[bytes], **shape: Any) -> None:
        state, asked = self._state, self._state.watched(commands.Launch)
        self._built_with(function)
        binary, name = self._functions[function]
        launch = msgspec.structs.replace(
            asked,
            module=state.get("binary", binary)[0],
            function=name,
            blocks=blocks,
            arguments=tuple(self._argument(*pair) for pair in zip(asked.arguments, values, strict=True)),
            stream=state.get("stream", stream),
            **{"grid": None, "threads": None, **shape},
        )
        state.submit(launch, binary)

    def _argument(self, like: _KernelArgument, data: bytes) -> _KernelArgument:
        """A launch carries bare bytes, so `like` lends the type, and the extent of what a pointer leads to."""
        if isinstance(like, commands.Operand):
            return self._operand(like, data)
        if isinstance(like, commands.Value):
            return commands.Value(like.name, like.dtype, np.frombuffer(data, DTYPES[like.dtype]).item())
        pointers = tuple((at, self._operand(each, data[at : at + 8])) for at, each in like.pointers)
        return commands.RawValue(like.name, data, pointers)

    def _operand(self, like: commands.Operand, pointer: bytes) -> commands.Operand:
        address = int.from_bytes(pointer, "little") - like.origin
        return msgspec.structs.replace(
            like, tensor=self._state.tensor_at(address, like.tensor.shape, like.tensor.dtype)
        )


def _dynamic_ub(config_at: int) -> int:
    if not config_at:
        return 0
    (config,) = load(LaunchConfig, config_at, 1)
    given = {each.id: each.value[0] for each in config.attrs[: config.numAttrs]}
    return int(given.get(CONSTANTS["ACL_RT_LAUNCH_KERNEL_ATTR_DYN_UBUF_SIZE"], 0))


def _size_of(argument: _KernelArgument) -> int:
    if isinstance(argument, commands.Operand):
        return 8
    return DTYPES[argument.dtype].itemsize if isinstance(argument, commands.Value) else len(argument.data)


def _texts(address: int, count: int) -> list[str]:
    return [text_at(each) for each in load(ctypes.c_uint64, address, count)]


def _copy_out(address: int, data: bytes) -> None:
    host_bytes(address, len(data))[:] = data
