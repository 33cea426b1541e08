"""From a graph to a kernel that can be printed or run."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

import npurig
from npurig.device.chips import DEFAULT_SOC, find_chip
from npurig.device.dtypes import DTYPES, Array, as_numpy, is_float
from npurig.device.errors import InputError
from npurig.microapi.graph import Graph
from npurig.microapi.plan import Plan
from npurig.microapi.tensors import Constant, Value
from npurig.microapi.text import kernel_text

if TYPE_CHECKING:
    from npurig import Device
    from npurig.runtime.kernels import Module

_USUAL_TILE = 4096


@dataclass(frozen=True)
class Kernel:
    """Its parameters are the inputs, the outputs, the scalars, and the length of each axis as a `uint64_t`."""

    name: str
    source: str = field(repr=False)
    tile: int
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    scalars: tuple[Value, ...]
    axes: tuple[str, ...] | None
    _plan: Plan = field(repr=False, compare=False)

    def run(
        self,
        device: Device,
        *arguments: npt.ArrayLike,
        blocks: int | None = None,
        rule: str | Sequence[str] | None = None,
    ) -> Any:
        """Compile, load and launch. `arguments` are the inputs, then the scalars; the result is an array or a tuple.

        `rule`, one for all outputs or one for each, is how lockstep compares a card's outputs with the emulator's.
        """
        with self.loaded(device) as run:
            return run(*arguments, blocks=blocks, rule=rule)

    @contextmanager
    def loaded(self, device: Device) -> Iterator[Callable[..., Any]]:
        """Compile and load once. Gives a function that takes what `run` takes after the device."""
        module = device.load(device.compile(self.source, name=f"{self._plan.name}.asc"))
        yield partial(self._launch, module)
        module.unload()

    def _launch(
        self,
        module: Module,
        *arguments: npt.ArrayLike,
        blocks: int | None = None,
        rule: str | Sequence[str] | None = None,
    ) -> Any:
        if len(arguments) != len(self.inputs) + len(self.scalars):
            names = ", ".join(value.name for value in self.inputs + self.scalars)
            raise InputError(f"{self.name} takes ({names}), and is given {len(arguments)} arguments")
        arrays = [as_numpy(argument) for argument in arguments[: len(self.inputs)]]
        scalars = [_scalar(*pair) for pair in zip(self.scalars, arguments[len(arrays) :], strict=True)]
        shapes = self._shapes(arrays)
        lengths = [math.prod(shape) for shape in shapes]
        if self._plan.whole_rows and not lengths[-1]:
            raise InputError("the last axis is empty, so its rows have no value")
        rules = self._plan.rules() if rule is None else [rule] * len(self.outputs) if isinstance(rule, str) else rule
        if len(rules) != len(self.outputs):
            raise InputError(f"{self.name} has {len(self.outputs)} outputs, and is given {len(rules)} rules")
        outputs = [
            npurig.Out(sum((shapes[axis] for axis in local.axes), ()), local.value.dtype, rule=each)
            for local, each in zip(self._plan.outputs, rules, strict=True)
        ]
        if blocks is None:
            share = max(self.tile, lengths[-1]) if self._plan.whole_rows else self.tile
            blocks = max(min(-(-math.prod(lengths) // share), module.device.chip.vector_cores), 1)
        return module.run(self.name, *arrays, *outputs, *scalars, *map(np.uint64, lengths), blocks=blocks)

    def _shapes(self, arrays: list[Array]) -> list[tuple[int, ...]]:
        """What each axis stands for: one length, or the inputs' whole shape if the graph names no axes."""
        found: dict[int, tuple[tuple[int, ...], str]] = {}
        for local, array in zip(self._plan.inputs, arrays, strict=True):
            name, given = local.value.name, f"{array.dtype.name}{list(array.shape)}"
            if array.dtype.name != local.value.dtype:
                raise InputError(f"'{name}' must be {local.value.dtype}, and is {given}")
            parts = [(length,) for length in array.shape] if self.axes or not local.axes else [array.shape]
            if len(parts) != len(local.axes):
                wanted = ", ".join(self.axes[axis] for axis in local.axes) if self.axes else ""
                raise InputError(f"'{name}' must have the axes [{wanted}], and is {given}")
            for axis, part in zip(local.axes, parts, strict=True):
                first, owner = found.setdefault(axis, (part, name))
                if first != part:
                    what = f"'{self.axes[axis]}' is {first[0]}" if self.axes else f"the shape is {list(first)}"
                    raise InputError(f"'{name}' is {given}, but in '{owner}' {what}")
        return [found[axis][0] for axis in range(self._plan.rank)]


def _scalar(value: Value, given: npt.ArrayLike) -> Any:
    number = as_numpy(given)
    if number.ndim or not (number.dtype.kind in "iu" or is_float(number.dtype)):
        raise InputError(f"the scalar '{value.name}' must be one number")
    try:
        return DTYPES[value.dtype].type(Constant.of(number.item(), value.dtype).number)
    except InputError as error:
        raise InputError(f"the scalar '{value.name}': {error}") from None


def generate(graph: Graph, *, tile: int | None = None) -> Kernel:
    """`tile` is how many elements a core holds in its UB at a time."""
    if not graph._inputs or not graph._outputs:
        raise InputError(f"the graph '{graph.name}' needs at least one input and one output")
    for position, axis in enumerate(graph.axes or ["elements"]):
        if not any(position in axes for axes in graph._inputs.values()):
            raise InputError(f"no input of '{graph.name}' has the axis '{axis}', so its length is unknown")
    plan = Plan(graph)
    lanes, largest = plan.lanes, plan.largest_tile(find_chip(DEFAULT_SOC).ub_bytes)
    if not largest:
        raise InputError(f"the {len(plan.locals)} inputs, outputs and reductions of '{graph.name}' overflow the UB")
    tile = min(_USUAL_TILE, largest) if tile is None else tile
    if not isinstance(tile, numbers.Integral) or tile % lanes or not 0 < tile <= largest:
        raise InputError(f"the tile must be a multiple of {lanes} elements, from {lanes} to {largest}, not {tile}")
    name = f"{graph.name}_kernel"
    values = tuple(graph._inputs), tuple(graph._outputs), tuple(graph._scalars)
    return Kernel(name, kernel_text(plan, name, tile), tile, *values, graph.axes, plan)
