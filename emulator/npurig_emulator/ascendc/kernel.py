"""Running a kernel on each of its blocks."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any, TypeAlias

import numpy as np

from npurig.device.chips import Chip
from npurig.device.errors import Finding, InputError
from npurig_emulator.ascendc.batched import executable
from npurig_emulator.ascendc.hardware.core import Core, Observer
from npurig_emulator.ascendc.hardware.hazards import Hazards
from npurig_emulator.ascendc.hardware.memory import Buffer, Pointer
from npurig_emulator.ascendc.hardware.scheduler import Scheduler
from npurig_emulator.ascendc.hardware.vector_unit import VectorFunctions
from npurig_emulator.ascendc.typed import overlay, tree, types, values

Argument: TypeAlias = Buffer | np.generic | bytes

MAX_BLOCKS = 65_535
BASE_STEPS = 20_000_000
STEPS_PER_BYTE = 50
"""A block may take more steps the more data the kernel is given, so that only a runaway meets the limit."""

OBSERVERS: list[Callable[[], Observer]] = [VectorFunctions, Hazards]
"""The checks that follow each launch."""


class Kernel:
    def __init__(self, function: tree.Function, chip: Chip, *, auto_sync: bool = True, batched: bool = True) -> None:
        self._function, self._chip, self._auto_sync = function, chip, auto_sync
        self._run = executable(function, batched=batched)

    @property
    def name(self) -> str:
        return self._function.name

    def check(self, arguments: Sequence[Argument], blocks: int) -> list[Any]:
        """The parameters' values. Raises if the launch does not suit the kernel."""
        parameters = self._function.parameters
        if not 1 <= blocks <= MAX_BLOCKS:
            raise InputError(f"a launch has 1 to {MAX_BLOCKS} blocks, not {blocks}")
        if len(arguments) != len(parameters):
            expected = ", ".join(f"{each.type} {each.name}" for each in parameters)
            raise InputError(f"{self.name}({expected}) takes {len(parameters)} arguments, not {len(arguments)}")
        return [_value(*pair) for pair in zip(parameters, arguments, strict=True)]

    def launch(self, arguments: Sequence[Argument], blocks: int = 1, *, steps: int | None = None) -> None:
        """Run the blocks, each with a fresh UB."""
        given = self.check(arguments, blocks)
        tensors = [each for each in arguments if isinstance(each, Buffer)]
        limit = steps or BASE_STEPS + STEPS_PER_BYTE * sum(tensor.data.size for tensor in tensors)
        observers = [make() for make in OBSERVERS]
        scheduler = Scheduler(blocks, self._chip.vector_cores)

        def run_block(block: int) -> None:
            core = Core(
                self._chip, block, blocks, tensors, observers, limit, scheduler=scheduler, auto_sync=self._auto_sync
            )
            try:
                with np.errstate(all="ignore"):
                    self._run(core, *values.clone(given))
                core.finish()
            except RecursionError:
                raise self._function.place.fault(f"calls in '{self.name}' recurse without end") from None
            except Finding as found:
                detail = found.detail + (f" (block {block} of {blocks})" if blocks > 1 else "")
                raise Finding(found.kind, detail, file=found.file, line=found.line) from None

        scheduler.run(run_block)


def _value(parameter: tree.Variable, argument: Argument) -> Any:
    type_ = types.stored_as(parameter.type)
    if isinstance(argument, Buffer):
        if isinstance(type_, types.Pointer) and type_.space == "gm":
            argument.name = parameter.name
            return Pointer(argument, 0)
        given = "a tensor"
    elif isinstance(argument, bytes):
        size = (types.layout(type_) or (0, 0))[0]
        if size == len(argument):
            return overlay.from_bytes(type_, argument, parameter.place)
        given = f"{len(argument)} bytes in place of {size}"
    else:
        if isinstance(type_, types.Scalar) and type_.dtype == argument.dtype:
            return argument.item()
        if isinstance(type_, types.Pointer) and argument.dtype == np.uint64 and not argument:
            return 0
        given = f"a {argument.dtype.name}"
    if isinstance(type_, types.Record) and not isinstance(argument, bytes) and (layout := types.layout(type_)):
        given += f". It is passed by value, so it takes its {layout[0]} bytes, such as an array's .tobytes()"
    raise InputError(f"{parameter.place}: '{parameter.name}' is a {parameter.type}, and is given {given}")
