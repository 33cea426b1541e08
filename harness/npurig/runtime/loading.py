"""Putting files on a device. What can be told from a file, such as its chip, is checked before any command."""

from __future__ import annotations

import os
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeAlias

import numpy.typing as npt

from npurig.compare import parse_rule
from npurig.device import commands
from npurig.device.dtypes import DTYPES, is_float
from npurig.device.errors import AclError, InputError, NotModelledError
from npurig.kernels import Binary, Kernel, Model, ModelError, Port, StandIn, read_binary, read_model
from npurig.kernels.ports import check_no_settings
from npurig.kernels.precision import Precision, output_precisions
from npurig.runtime.handles import Handle, Owner, Stream, Tensor, as_host_array, id_of_stream
from npurig.runtime.kernels import Module, Program, load_program
from npurig.runtime.staging import Staging

FileLike: TypeAlias = str | os.PathLike[str] | bytes | bytearray | memoryview


@dataclass(frozen=True)
class LoadedModel(Handle):
    """A model on the device. It takes one array or `Tensor` for each of `inputs`.

    `rule` is how lockstep compares its floating-point outputs. By default, it follows the precision that computes each.
    """

    inputs: tuple[Port, ...] = field(repr=False)
    outputs: tuple[Port, ...] = field(repr=False)
    _precisions: tuple[Precision, ...] = field(repr=False)

    def run(self, *inputs: Tensor | npt.ArrayLike, rule: str | None = None) -> Any:
        """Execute it and wait. Returns the output, or a tuple if there are several."""
        return Staging(self.device).run(lambda staging: self._command(staging, inputs, rule, 0))

    def enqueue(self, *inputs: Tensor | npt.ArrayLike, rule: str | None = None, stream: Stream | None = None) -> Any:
        """Queue it. Returns the `Tensor` that it writes, or a tuple if there are several."""
        stream_id = id_of_stream(self.device, stream)
        return Staging(self.device).enqueue(lambda staging: self._command(staging, inputs, rule, stream_id))

    def unload(self) -> None:
        self.device.execute(commands.UnloadModel(self.id))

    def _command(self, staging: Staging, values: Sequence[Any], rule: str | None, stream: int) -> commands.ExecuteModel:
        check_static((*self.inputs, *self.outputs))
        if len(values) != len(self.inputs):
            wanted = ", ".join(map(str, self.inputs))
            raise InputError(f"the model takes {len(self.inputs)} input(s) ({wanted}), and was given {len(values)}")
        rule = None if rule is None else str(parse_rule(rule))
        given = [_checked(index, *pair) for index, pair in enumerate(zip(self.inputs, values, strict=True))]
        inputs = tuple(staging.operand(f"input{index}", value) for index, value in enumerate(given))
        outputs = []
        for index, port in enumerate(self.outputs):
            tensor = staging.empty(f"output{index}", port.shape, port.dtype)
            compared = (
                rule if rule and is_float(DTYPES[port.dtype]) else str(parse_rule(self._precisions[index].rule()))
            )
            outputs.append(staging.operand(f"output{index}", tensor, "out", compared))
        return commands.ExecuteModel(self.id, inputs, tuple(outputs), stream=stream)


def check_static(ports: Sequence[Port]) -> None:
    check_no_settings(ports)
    for port in ports:
        if port.nbytes is None:
            raise NotModelledError(f"{port.name!r} is {port}, and npurig runs models of fixed shapes and numpy's types")


def _checked(index: int, port: Port, value: Any) -> Any:
    """A card checks only the size, and reads any other dtype or shape as if it were right."""
    given = value if isinstance(value, Tensor) else as_host_array(value)
    if (given.dtype.name, given.shape) != (port.dtype, port.shape):
        raise InputError(f"input {index}, {port.name!r}, is {port}, and was given {given.dtype}{list(given.shape)}")
    return given


def load_model(device: Owner, source: FileLike | Model, stand_ins: Iterable[StandIn]) -> LoadedModel:
    try:
        model = source if isinstance(source, Model) else read_model(source)
        model.check_loadable(device.chip)
    except ModelError as error:
        if error.acl_code is None:
            raise
        raise AclError(error.acl_code, "loading a model", str(error), own=True) from None
    loaded = LoadedModel(
        device, device.context.next_id("model"), model.inputs, model.outputs, tuple(output_precisions(model))
    )
    name = Path(model.file.origin).name
    device.execute(commands.LoadModel(loaded.id, name, memoryview(model.file.read()), _references(stand_ins)))
    return loaded


def load_binary(device: Owner, source: FileLike | Binary | Kernel, stand_ins: Iterable[StandIn]) -> Module:
    name = ""
    if isinstance(source, Kernel):
        name, source = f"{source.name}.o", source.data.read()
    compiled = device.context.programs_by_binary
    if isinstance(source, bytes | bytearray | memoryview) and bytes(source) in compiled:
        # In lockstep, each side has its own binary of it.
        return load_program(device, Program(device, compiled[bytes(source)]))
    binary = source if isinstance(source, Binary) else read_binary(source, name=name or "kernel.o")
    binary.check_chip(device.chip)
    for problem in binary.problems:
        if problem.kind == "checksum":  # which CANN ignores
            raise InputError(f"{binary.origin} is damaged, or is not the file that its .json describes: {problem}")
        if problem.kind in ("bad-json", "unknown-magic"):
            raise InputError(f"{binary.origin}: {problem}. CANN might refuse it, or guess the kind of core")
    module = Module(device, device.context.next_id("module"))
    file = Path(binary.origin).name
    device.execute(commands.LoadBinary(module.id, file, memoryview(binary.data), binary.json, _references(stand_ins)))
    return module


def _references(stand_ins: Iterable[StandIn]) -> tuple[commands.StandInRef, ...]:
    given = tuple(stand_ins) if isinstance(stand_ins, Iterable) else (stand_ins,)
    if not all(isinstance(each, StandIn) for each in given):
        raise InputError("stand_ins is a list of npurig.kernels.StandIn")
    return tuple(each._ref for each in given)
