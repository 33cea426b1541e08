"""Executing a model's steps, in one block of memory whose offsets are reused as the compiler planned."""

from __future__ import annotations

import numpy as np

from npurig.device import commands
from npurig.device.commands.control import Unmodelled
from npurig.device.dtypes import DTYPES, Array, as_bytes
from npurig.device.errors import AclError, Finding
from npurig.kernels.problems import GE_FAILURE, quoted
from npurig_emulator.machine import Machine
from npurig_emulator.models.plan import Place, Plan, Step
from npurig_emulator.streams import Task

_CALL = "aclmdlExecuteAsync"


class _Workspace:
    def __init__(self, size: int) -> None:
        self._data = np.empty(size, np.uint8)
        self._written = np.zeros(size, np.bool_)

    def read(self, place: Place, reader: str) -> Array:
        if place.constant is not None:
            return place.constant
        span = slice(place.offset, place.offset + place.nbytes)
        if not self._written[span].all():
            first = place.offset + int(self._written[span].argmin())
            raise Finding("uninitialized", f"{reader} reads byte {first} of the model's memory, which no task wrote")
        return self._data[span].view(DTYPES[place.dtype]).reshape(place.shape).copy()

    def write(self, place: Place, values: Array) -> None:
        span = slice(place.offset, place.offset + place.nbytes)
        self._data[span] = as_bytes(values)
        self._written[span] = True


def submit(machine: Machine, plan: Plan, command: commands.ExecuteModel) -> Task:
    _check_buffers("input", command.inputs, plan.inputs)
    _check_buffers("output", command.outputs, plan.outputs)

    def run() -> None:
        try:
            with np.errstate(all="ignore"):
                _run(machine, plan, command)
        except MemoryError:
            raise AclError(207001, _CALL, f"this host has no room to emulate {plan.name}", own=True) from None

    task = machine.streams.submit(command, run)
    for step in plan.steps:  # for a profile, which shows a model as its kernels
        seen = Unmodelled(f"op {quoted(step.op.name)}", (), stream=command.stream)
        machine.streams.submit(seen, lambda: None, step.kernel)
    return task


def _check_buffers(side: str, operands: tuple[commands.Operand, ...], places: list[Place]) -> None:
    if len(operands) != len(places):
        raise AclError(GE_FAILURE, _CALL, f"the model has {len(places)} {side}(s), and was given {len(operands)}")
    for index, (operand, place) in enumerate(zip(operands, places, strict=True)):
        if operand.tensor.nbytes < place.nbytes:
            detail = f"{side} {index} takes {place.nbytes} bytes, and has {operand.tensor.nbytes}"
            raise AclError(GE_FAILURE, _CALL, detail)


def _run(machine: Machine, plan: Plan, command: commands.ExecuteModel) -> None:
    def used(operand: commands.Operand, place: Place) -> commands.TensorRef:
        return commands.TensorRef(operand.tensor.buffer, operand.tensor.offset, place.dtype, place.shape)

    workspace = _Workspace(plan.memory_size)
    for operand, place in zip(command.inputs, plan.inputs, strict=True):
        region = machine.memory.region(used(operand, place), command)
        if region.defined() is not None:
            raise Finding("uninitialized", f"{command} reads {operand.name}, {region}, not all of which were written")
        workspace.write(place, region.data)
    for step in plan.steps:
        machine.labels.add(step.label)
        _run_step(workspace, step, f"op {quoted(step.op.name)} of {plan.name}")
    for operand, place in zip(command.outputs, plan.outputs, strict=True):
        values = workspace.read(place, f"{operand.name} of {plan.name}")
        machine.memory.region(used(operand, place), command).store(as_bytes(values))


def _run_step(workspace: _Workspace, step: Step, name: str) -> None:
    results = step.compute([workspace.read(place, name) for place in step.inputs])
    for index, (place, values) in enumerate(zip(step.outputs, results, strict=True)):
        if values is None:
            continue
        if index in step.atomic:
            values = values + workspace.read(place, f"{name}, which adds to its output,")
        workspace.write(place, values)
