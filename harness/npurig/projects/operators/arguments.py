"""A call's arguments, matched to what the OpDef declares."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np

from npurig.device.dtypes import DTYPES, Array, as_bytes, is_float, is_torch_tensor, name_of, resolve_dtype
from npurig.device.errors import InputError, unknown_name
from npurig.projects.operators.definition import Attribute, Definition, Port
from npurig.projects.operators.host import TensorSpec
from npurig.runtime.handles import ShapeLike, Tensor, as_host_array, as_shape
from npurig.runtime.kernels import InOut, Out
from npurig.toolchain.tensor_types import FORMATS, TENSOR_TYPES

MAX_RANK = 25
_FORMATS = {each.upper(): each for each in FORMATS} | {"NZ": "FRACTAL_NZ"}


@dataclass(frozen=True)
class Formatted:
    """An operator's input or `Out`, with what tiling is to be told of it. Its bytes are passed as they are.

    `dtype` and `shape` are for a type that numpy lacks, such as `int4`. The array then holds the packed bytes.
    """

    value: Any
    format: str | None = None
    original_shape: ShapeLike | None = None
    original_format: str | None = None
    dtype: str | None = None
    shape: ShapeLike | None = None


@dataclass
class Argument:
    """One tensor of a call. What is None has not been settled yet."""

    name: str
    contents: Array | Tensor | None = None
    dtype: str | None = None
    shape: tuple[int, ...] | None = None
    format: str | None = None
    original_shape: tuple[int, ...] | None = None
    original_format: str | None = None
    stored_as: tuple[tuple[int, ...], np.dtype[Any]] | None = None
    """The array's shape and type, if they are not the tensor's."""
    is_written: bool = False
    rule: str | None = None
    as_output: Argument | None = None
    """What tiling is told of the output that is named like this input, if that has other axes."""

    def spec(self, *, with_values: bool = False) -> TensorSpec:
        data, layout, shape = None, self.format or "ND", self.shape or ()
        if with_values and self.contents is not None:
            data = as_bytes(np.asarray(self.contents.read() if isinstance(self.contents, Tensor) else self.contents))
        original = shape if self.original_shape is None else self.original_shape
        values = None if data is None else data.tobytes()
        return TensorSpec(self.dtype or "undefined", shape, layout, original, self.original_format or layout, values)

    @property
    def storage(self) -> tuple[tuple[int, ...], np.dtype[Any]]:
        """A type that numpy lacks is held as its packed bytes."""
        assert self.dtype is not None
        assert self.shape is not None
        if self.stored_as or self.dtype in DTYPES:
            return self.stored_as or (self.shape, DTYPES[self.dtype])
        bits = TENSOR_TYPES[self.dtype].bits
        return self.shape if bits == 8 else (-(-math.prod(self.shape) * bits // 8),), DTYPES["uint8"]

    def take_type(self, dtype: str) -> None:
        """For Python's numbers, which have none of their own."""
        if self.dtype is None and isinstance(self.contents, np.ndarray):
            converted = self.contents.astype(resolve_dtype(dtype))
            if not is_float(converted.dtype) and not np.array_equal(converted, self.contents):
                raise InputError(f"'{self.name}' is {dtype}, which cannot hold {self.contents.tolist()}")
            self.contents = converted
        self.dtype = self.dtype or dtype


Arguments: TypeAlias = list[list[Argument]]
"""For each input or output that is declared, those that are present."""


def bound(
    definition: Definition, positional: Sequence[Any], named: Mapping[str, Any]
) -> tuple[Arguments, dict[str, Any]]:
    """The inputs and the attributes. By position, they follow one another in the OpDef's order."""
    names = [each.name for each in definition.inputs] + [each.name for each in definition.attributes]
    if len(positional) > len(names):
        raise InputError(f"{definition.name}({', '.join(names)}) takes {len(names)} arguments, not {len(positional)}")
    given = dict(enumerate(positional))
    for name, value in named.items():
        places = [index for index, each in enumerate(names) if each == name]
        if not places:
            raise unknown_name(f"argument of {definition.name},", name, [*names, "out"])
        if all(each in given for each in places):
            raise InputError(f"{definition.name} is given '{name}' twice")
        given[next(each for each in places if each not in given)] = value
    inputs = [_inputs(definition.name, port, given.get(index)) for index, port in enumerate(definition.inputs)]
    attributes = {
        each.name: _attribute(definition.name, each, given.get(index))
        for index, each in enumerate(definition.attributes, len(inputs))
    }
    return inputs, attributes


def _inputs(operator: str, port: Port, value: Any) -> list[Argument]:
    if value is None:
        if port.kind == "required":
            raise InputError(f"{operator} needs its input '{port.name}'")
        return []
    return [_tensor(name, each, is_output=False) for name, each in _members(port, value)]


def _members(port: Port, value: Any) -> list[tuple[str, Any]]:
    if port.kind != "dynamic":
        return [(port.name, value)]
    if not isinstance(value, list | tuple):
        raise InputError(f"'{port.name}' is DYNAMIC, so it takes a list of tensors")
    return [(f"{port.name}[{index}]", each) for index, each in enumerate(value)]


def bound_outputs(definition: Definition, inputs: Arguments, out: Any) -> Arguments:
    """An output that is named like an input is that input."""
    ports = definition.outputs
    listed = isinstance(out, list | tuple) and not (len(ports) == 1 and ports[0].kind == "dynamic" and _is_flat(out))
    given = list(out) if listed else [None] * len(ports) if out is None else [out]
    if len(given) != len(ports):
        names = ", ".join(each.name for each in ports)
        raise InputError(f"{definition.name} has {len(ports)} outputs ({names}), and out= gives {len(given)}")
    by_name = {port.name: present for port, present in zip(definition.inputs, inputs, strict=True)}
    lists = [present for port, present in zip(definition.inputs, inputs, strict=True) if port.kind == "dynamic"]
    outputs = []
    for port, value in zip(ports, given, strict=True):
        if port.name in by_name:
            present = by_name[port.name]
            if isinstance(value, Formatted) and present and port.kind != "dynamic":
                given_as, shape = _tensor(port.name, value, is_output=True), present[0].shape or ()
                if given_as.dtype == present[0].dtype and math.prod(given_as.shape or ()) == math.prod(shape):
                    present[0].as_output = given_as
        elif value is not None:
            present = [_tensor(name, each, is_output=True) for name, each in _members(port, value)]
        elif port.kind == "dynamic":
            if not lists:
                raise InputError(
                    f"{definition.name} does not say how many tensors '{port.name}' has: list them in out="
                )
            present = [Argument(f"{port.name}[{index}]") for index in range(len(lists[0]))]
        else:
            present = [] if port.kind == "optional" and out is not None else [Argument(port.name)]
        for each in present:
            each.is_written = True
        outputs.append(present)
    return outputs


def _is_flat(out: Sequence[Any]) -> bool:
    return not any(each is None or isinstance(each, list | tuple) for each in out)


def _tensor(name: str, value: Any, *, is_output: bool) -> Argument:
    if isinstance(value, Formatted):
        return _formatted(_tensor(name, value.value, is_output=is_output), value)
    if isinstance(value, Out):
        if not is_output or value._shape != value._kept:
            raise InputError(f"'{name}': an operator takes an Out only in out=, and pads it as a card would")
        found = Argument(name, value._tensor, name_of(value._dtype), value._kept, rule=value._rule)
    elif isinstance(value, InOut):
        found = _tensor(name, value._target, is_output=False)
        found.is_written, found.rule = True, value._rule
    elif isinstance(value, Tensor):
        found = Argument(name, value, name_of(value.dtype), value.shape)
    elif is_output:
        raise InputError(f"out= takes an Out, an InOut or a device tensor for '{name}', not {type(value).__name__}")
    else:
        array, is_plain = as_host_array(value), _is_plain(value)
        found = Argument(name, array, None if is_plain else name_of(array.dtype), array.shape)
    if len(found.shape or ()) > MAX_RANK:
        raise InputError(f"'{name}' has more than {MAX_RANK} axes")
    return found


def _is_plain(value: Any) -> bool:
    return all(map(_is_plain, value)) if isinstance(value, list | tuple) else type(value) in (bool, int, float)


def _formatted(found: Argument, given: Formatted) -> Argument:
    found.format, found.original_format = _format(given.format), _format(given.original_format)
    found.original_shape = None if given.original_shape is None else as_shape(given.original_shape)
    if given.dtype is not None or given.shape is not None:
        found.take_type("uint8")
        shape, dtype = found.storage
        found.shape = shape if given.shape is None else as_shape(given.shape)
        if given.dtype is not None:
            found.dtype = given.dtype if given.dtype in TENSOR_TYPES else resolve_dtype(given.dtype).name
        needed, held = (math.prod(each) * kind.itemsize for each, kind in (found.storage, (shape, dtype)))
        if needed != held:
            raise InputError(
                f"'{found.name}' is {found.dtype}{list(found.shape)}, which takes {needed} bytes, not {held}"
            )
        found.stored_as = shape, dtype
    return found


def _format(written: str | None) -> str | None:
    if written is None:
        return None
    name = str(written).strip().upper().removeprefix("FORMAT_")
    if name not in _FORMATS:
        raise unknown_name("format", str(written), FORMATS)
    return _FORMATS[name]


def _attribute(operator: str, declared: Attribute, value: Any) -> Any:
    if value is None:
        if declared.default is None:
            raise InputError(f"{operator} needs its attribute '{declared.name}'")
        return declared.default
    try:
        return _converted(declared.type, value)
    except (TypeError, ValueError):
        raise InputError(f"the attribute '{declared.name}' of {operator} is {declared.type}, not {value!r}") from None


def _converted(kind: str, value: Any) -> Any:
    value = value.tolist() if isinstance(value, np.ndarray | np.generic) or is_torch_tensor(value) else value
    if kind.startswith("List") and isinstance(value, list | tuple):
        return [_converted(kind.removeprefix("List"), each) for each in value]
    if kind == "Float" and isinstance(value, numbers.Real):
        with np.errstate(over="ignore"):
            return float(np.float32(float(value)))
    if kind == "Int" and isinstance(value, int | float) and -(2**63) <= value < 2**63 and value == int(value):
        return int(value)
    if kind == "Bool" and value in (0, 1):
        return bool(value)
    if kind == "String" and isinstance(value, str):
        return value
    raise TypeError
