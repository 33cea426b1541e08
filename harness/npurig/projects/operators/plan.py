"""What the host does before a launch: it chooses the column of types, infers the outputs, and tiles."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from npurig.device.dtypes import DTYPES, is_float
from npurig.device.errors import AclError, InputError
from npurig.projects.operators.arguments import Argument, Arguments, bound, bound_outputs
from npurig.projects.operators.definition import Column, Definition, Port
from npurig.projects.operators.host import Host, Tensors, Tiling, encoded_attributes

_REJECTED = 161002
_PLAIN_FORMATS = frozenset(
    {"ND", "NCHW", "NHWC", "HWCN", "CHWN", "NCL", "NC", "CN", "NCDHW", "NDHWC", "DHWCN", "DHWNC"}
)
"""Those that only name the axes."""
_COLUMNS_SHOWN = 8


@dataclass
class Plan:
    definition: Definition
    inputs: Arguments
    outputs: Arguments
    attributes: dict[str, Any]
    column: Column
    tiling: Tiling | None
    """None if every output is empty, so that nothing is launched."""


def make_plan(
    definition: Definition,
    host: Host,
    positional: Sequence[Any],
    named: Mapping[str, Any],
    out: Any,
    deterministic: bool,
    keeps_gaps: bool,
) -> Plan:
    """With `keeps_gaps`, an optional tensor that is left out still takes up an index in the tiling's context."""
    inputs, attributes = bound(definition, positional, named)
    outputs = bound_outputs(definition, inputs, out)
    encoded = encoded_attributes(definition.attributes, attributes)
    columns = _suiting(definition, definition.columns, [*inputs, *outputs])
    _settle(inputs, columns[0])
    if is_inferred := any(each.shape is None for present in outputs for each in present):
        _infer(definition, host, columns, inputs, outputs, encoded)
    if len(columns) > 1 or is_inferred:
        columns = _suiting(definition, columns, [*inputs, *outputs])
    for index, present in enumerate(outputs, len(inputs)):
        if present and present[0].dtype is None and _only_type(columns, index) is None:
            raise InputError(f"{definition.name} does not say which type '{present[0].name}' has: pass it in out=")
    _settle([*inputs, *outputs], columns[0])
    sizes = [math.prod(each.shape or ()) for present in outputs for each in present]
    tiling = None
    if any(sizes) or not sizes or definition.launches_when_empty:
        read, written = _input_specs(definition, inputs), _specs(outputs)
        if keeps_gaps:
            read, written = _with_gaps(definition.inputs, read), _with_gaps(definition.outputs, written)
        tiling = host.tile(read, written, encoded, deterministic)
    return Plan(definition, inputs, outputs, attributes, columns[0], tiling)


def _with_gaps(ports: Sequence[Port], tensors: Tensors) -> Tensors:
    pairs = zip(ports, tensors, strict=True)
    return [None if port.kind == "optional" and not present else present for port, present in pairs]


def _specs(arguments: Arguments) -> Tensors:
    return [[(each.as_output or each).spec() for each in present] for present in arguments]


def _input_specs(definition: Definition, inputs: Arguments) -> Tensors:
    pairs = zip(definition.inputs, inputs, strict=True)
    return [[each.spec(with_values=port.values_needed) for each in present] for port, present in pairs]


def _settle(arguments: Arguments, column: Column) -> None:
    for present, dtype, layout in zip(arguments, column.dtypes, column.formats, strict=False):
        for each in present:
            each.take_type(dtype)
            each.format = each.format or layout


def _suiting(definition: Definition, columns: Sequence[Column], arguments: Arguments) -> list[Column]:
    """The best first. A list goes by its first tensor."""
    firsts = [(index, present[0]) for index, present in enumerate(arguments) if present]
    found = list(columns)
    for index, each in firsts:
        formats = _PLAIN_FORMATS if (each.format or "ND") in _PLAIN_FORMATS else {each.format}
        found = [one for one in found if each.dtype in (None, one.dtypes[index]) and one.formats[index] in formats]
    if not found:
        given = ", ".join(f"{each.name} {_shown(each.dtype, each.format)}" for _, each in firsts if each.dtype)
        known = dict.fromkeys(
            ", ".join(_shown(one.dtypes[index], one.formats[index]) for index, each in firsts if each.dtype)
            for one in definition.columns
        )
        listed = "; ".join([*known][:_COLUMNS_SHOWN]) + ("; ..." if len(known) > _COLUMNS_SHOWN else "")
        raise AclError(_REJECTED, definition.name, f"its OpDef has no column for {given}. It has {listed}")
    if len(found) == 1:
        return found
    return sorted(found, key=lambda column: sum(_misfit(each, column, index) for index, each in firsts))


def _shown(dtype: str | None, layout: str | None) -> str:
    return f"{dtype}" if layout in (None, "ND") else f"{dtype} {layout}"


def _misfit(argument: Argument, column: Column, index: int) -> int:
    count = int(column.formats[index] != (argument.format or "ND"))
    if argument.dtype is None and isinstance(argument.contents, np.ndarray):
        dtype = DTYPES.get(column.dtypes[index])
        count += 2 * (dtype is None or is_float(dtype) != is_float(argument.contents.dtype))
    return count


def _only_type(columns: Sequence[Column], index: int) -> str | None:
    dtypes = {each.dtypes[index] for each in columns}
    return dtypes.pop() if len(dtypes) == 1 else None


def _infer(
    definition: Definition,
    host: Host,
    columns: Sequence[Column],
    inputs: Arguments,
    outputs: Arguments,
    attributes: bytes,
) -> None:
    # An InferDataType may only check the type of an output that can have no other.
    blank = [
        [Argument(each.name, dtype=_only_type(columns, index)) for each in present]
        for index, present in enumerate(outputs, len(inputs))
    ]
    inferred = iter(host.infer(_input_specs(definition, inputs), _specs(blank), attributes))
    by_name = {port.name: present for port, present in zip(definition.inputs, inputs, strict=True)}
    for port, present in zip(definition.outputs, outputs, strict=True):
        followed = by_name.get(port.shape_follows or "", [])
        for number, each in enumerate(present):
            dtype, shape = next(inferred)
            if each.shape is not None:
                continue
            if not definition.infers_shapes and number >= len(followed):
                raise InputError(f"{definition.name} has no InferShape, so pass '{each.name}' in out=")
            each.shape = shape if definition.infers_shapes else followed[number].shape
            each.dtype = None if dtype == "undefined" else dtype
            if min(each.shape or (), default=0) < 0:
                raise InputError(
                    f"{definition.name} infers the shape {list(shape)} for '{each.name}', so pass it in out="
                )
