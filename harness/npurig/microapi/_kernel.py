"""From a graph to a kernel that can be printed or run."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np
import numpy.typing as npt

import npurig
from npurig.device.chips import DEFAULT_SOC, find_chip
from npurig.device.dtypes import DTYPES
from npurig.device.errors import InputError
from npurig.microapi._graph import Graph
from npurig.microapi._tensors import INTEGERS, Value, literal
from npurig.microapi._text import kernel_text

if TYPE_CHECKING:
    from npurig import Device

_REGISTER_BYTES = 256
_USUAL_TILE = 4096


@dataclass(frozen=True)
class Kernel:
    """Its parameters are the inputs, the outputs, the scalars, and the number of elements as a `uint64_t`."""

    name: str
    source: str = field(repr=False)
    tile: int
    inputs: tuple[Value, ...]
    outputs: tuple[Value, ...]
    scalars: tuple[Value, ...]

    def run(self, device: Device, *arguments: npt.ArrayLike, blocks: int | None = None, rule: str = "exact") -> Any:
        """Compile, load and launch. `arguments` are the inputs, then the scalars; the result is an array or a tuple.

        `rule` is how lockstep compares the outputs of a card with the emulator's.
        """
        if len(arguments) != len(self.inputs) + len(self.scalars):
            names = ", ".join(value.name for value in self.inputs + self.scalars)
            raise InputError(f"{self.name} takes ({names}), and is given {len(arguments)} arguments")
        arrays = [np.asarray(argument) for argument in arguments[: len(self.inputs)]]
        shape, length = arrays[0].shape, arrays[0].size
        for value, array in zip(self.inputs, arrays, strict=True):
            if (array.dtype.name, array.shape) != (value.dtype, shape):
                raise InputError(
                    f"'{value.name}' must be {value.dtype}{list(shape)}, and is {array.dtype.name}{list(array.shape)}"
                )
        scalars = [_scalar(*pair) for pair in zip(self.scalars, arguments[len(arrays) :], strict=True)]
        outputs = [npurig.Out(shape, value.dtype, rule=rule) for value in self.outputs]
        if blocks is None:
            blocks = max(min(-(-length // self.tile), device.chip.vector_cores), 1)
        module = device.load(device.compile(self.source, name=f"{self.name}.asc"))
        result = module.run(self.name, *arrays, *outputs, *scalars, np.uint64(length), blocks=blocks)
        module.unload()
        return result


def _scalar(value: Value, given: npt.ArrayLike) -> Any:
    number = np.asarray(given)
    if number.ndim or number.dtype.kind not in "iuf":
        raise InputError(f"the scalar '{value.name}' must be one number")
    if value.dtype in INTEGERS:
        literal(number.item(), value.dtype)
    return number.astype(value.dtype)[()]


def generate(graph: Graph, *, tile: int | None = None) -> Kernel:
    """`tile` is how many elements a core holds in its UB at a time."""
    if not graph._inputs or not graph._outputs:
        raise InputError(f"the graph '{graph.name}' needs at least one input and one output")
    tensors = graph._inputs + graph._outputs
    widths = {DTYPES[value.dtype].itemsize for value in tensors + [node.result for node in graph._nodes]}
    if len(widths) > 1:
        raise InputError(f"the values of '{graph.name}' differ in width, which the generator does not support")
    lanes = _REGISTER_BYTES // widths.pop()
    largest = find_chip(DEFAULT_SOC).ub_bytes // (len(tensors) * _REGISTER_BYTES) * lanes
    if not largest:
        raise InputError(f"the {len(tensors)} inputs and outputs of '{graph.name}' do not fit in the UB")
    tile = min(_USUAL_TILE, largest) if tile is None else tile
    if tile % lanes or not 0 < tile <= largest:
        raise InputError(f"the tile must be a multiple of {lanes} elements, from {lanes} to {largest}, not {tile}")
    name = f"{graph.name}_kernel"
    values = tuple(graph._inputs), tuple(graph._outputs), tuple(graph._scalars)
    return Kernel(name, kernel_text(graph, name, tile), tile, *values)
