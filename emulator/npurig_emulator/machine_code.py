"""Real kernel binaries. They are loaded and their launches checked, and a stand-in computes in their place."""

from __future__ import annotations

from typing import Any

import numpy as np

from npurig.device import commands
from npurig.device.dtypes import DTYPES, as_bytes
from npurig.device.errors import (
    AclError,
    Finding,
    InputError,
    NotModelledError,
    UnsupportedError,
    unknown_name,
)
from npurig.kernels import BinaryError, Function, read_binary
from npurig_emulator.launch_checks import check_some_blocks
from npurig_emulator.machine import Machine
from npurig_emulator.stand_ins import FoundStandIn, Output, find_stand_in
from npurig_emulator.streams import Kernel

_INVALID = 107000
_MAX_BLOCKS = 65_535
_WORD = 8
_REJECTED = ("debug-build", "no-function")


class MachineCode:
    """A module from `LoadBinary`."""

    def __init__(self, machine: Machine, command: commands.LoadBinary) -> None:
        self._machine, self._stand_ins = machine, command.stand_ins
        try:
            self._binary = read_binary(command.data, command.metadata, name=command.name)
            self._binary.check_chip(machine.chip)
        except BinaryError as error:
            raise AclError(_INVALID, "aclrtBinaryLoadFromFile", str(error)) from None
        except UnsupportedError as error:
            raise AclError(_INVALID, f"loading {command.name}", str(error), own=True) from None
        for problem in self._binary.problems:
            if problem.kind in _REJECTED:
                raise AclError(_INVALID, "aclrtBinaryLoadFromFile", f"{command.name}: {problem}")

    def find(self, wanted: str | int) -> Function:
        function = self._binary.find(wanted)
        if function is None:
            raise no_such_function(wanted, {each.name: each.tiling_key for each in self._binary.functions})
        return function

    def launch(self, command: commands.Launch) -> None:
        function = self.find(command.function)
        binary = self._binary
        _check_launch(command, function, binary.runtime_args_size(function, self._machine.chip))
        stand_in = find_stand_in(self._stand_ins, (function.name, binary.sha256, binary.name))
        if stand_in is None:
            raise NotModelledError(
                f"{function.name} is machine code, which the emulator cannot run. Load it with "
                f"stand_ins=[StandIn(target, function)], where the target is that name or {binary.sha256}"
            )
        kernel = Kernel(function.name, binary.name.partition("_")[0], command.blocks)
        self._machine.streams.submit(command, lambda: self._run(command, stand_in), kernel)

    def _run(self, command: commands.Launch, stand_in: FoundStandIn) -> None:
        self._machine.labels.add(stand_in.label)
        outputs = [each.tensor for each in command.operands if not each.reads]
        read = [each for each in command.arguments if not isinstance(each, commands.Operand) or each.reads]
        inputs = [self._value(command, each) for each in read]
        results = stand_in.evaluate(inputs, [Output(each.dtype, each.shape) for each in outputs])
        # A result may be a view of an input that another output overlaps.
        copies = [None if result is None else as_bytes(result).copy() for result in results]
        for tensor, data in zip(outputs, copies, strict=True):
            region = self._machine.memory.region(tensor, command)
            if data is None:
                region.define(np.zeros(tensor.nbytes, np.bool_))
            else:
                region.store(data)

    def _value(self, command: commands.Launch, argument: commands.Operand | commands.Value | commands.RawValue) -> Any:
        if isinstance(argument, commands.RawValue):
            return argument.data
        if isinstance(argument, commands.Value):
            return DTYPES[argument.dtype].type(argument.value)
        region = self._machine.memory.region(argument.tensor, command)
        if region.defined() is not None:
            raise Finding("uninitialized", f"{command} reads {argument.name}, {region}, not all of which were written")
        array = argument.tensor.view(region.data)
        array.flags.writeable = argument.writes
        return array


def no_such_function(wanted: str | int, keys: dict[str, int | None]) -> AclError:
    """`keys` has each function of the module, with its tiling key."""
    if isinstance(wanted, str):
        return AclError(_INVALID, "aclrtBinaryGetFunction", str(unknown_name("kernel", wanted, keys)))
    known = [str(key) for key in keys.values() if key is not None]
    return AclError(_INVALID, "aclrtBinaryGetFunctionByEntry", str(unknown_name("tiling key", str(wanted), known)))


def _check_launch(command: commands.Launch, function: Function, from_runtime: int) -> None:
    check_some_blocks(command.blocks)
    if command.threads:
        raise NotModelledError("the emulator does not model launching machine code with threads")
    if not 0 < command.blocks <= _MAX_BLOCKS:
        raise InputError(f"a launch has 1 to {_MAX_BLOCKS} blocks, not {command.blocks}")
    size = _args_size(command)
    if not size + from_runtime:
        raise AclError(_INVALID, "aclrtLaunchKernel", f"{function.name} was given no arguments")
    # The runtime does not compare these, and the kernel would read whatever lies past the end.
    if function.args_size is not None and size + from_runtime != _aligned(function.args_size, _WORD):
        but = ", but not the address for synchronisation, which the runtime adds" if from_runtime else ""
        raise InputError(
            f"{function.name} takes {function.args_size - from_runtime} bytes of arguments, and these "
            f"{len(command.arguments)} make {size}. Count its workspaces and its tiling data{but}"
        )


def _args_size(command: commands.Launch) -> int:
    """As Huawei's generated launchers lay them out: a C struct whose fields are aligned to at least 4 bytes."""
    end = 0
    for argument in command.arguments:
        size = DTYPES[argument.dtype].itemsize if isinstance(argument, commands.Value) else _WORD
        if isinstance(argument, commands.RawValue):
            size = len(argument.data)
        end = _aligned(end, 4 if size % _WORD else _WORD) + size
    return _aligned(end, _WORD)


def _aligned(size: int, alignment: int) -> int:
    return -(-size // alignment) * alignment
