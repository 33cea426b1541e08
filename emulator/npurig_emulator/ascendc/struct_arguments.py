"""A struct's bytes, from its fields by name."""

from __future__ import annotations

import math
import numbers
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from npurig.device.dtypes import Bytes, as_bytes
from npurig.device.errors import InputError, unknown_name
from npurig_emulator.ascendc.library import types


def fitted_number(what: str, kind: types.Type, value: Any) -> Any:
    scalar = types.stored_as(kind)
    if not isinstance(scalar, types.Scalar) or not isinstance(value, numbers.Real | np.generic):
        raise InputError(f"{what} is a {kind}, so it takes a number")
    number: Any = value
    if scalar.kind != "float" and not (scalar.limits[0] <= number <= scalar.limits[1] and number == int(number)):
        raise InputError(f"{what} is a {kind}, which cannot hold {value}")
    with np.errstate(over="ignore"):
        result = scalar.dtype.type(float(number) if scalar.kind == "float" else int(number))
    if math.isfinite(number) and not math.isfinite(result):
        raise InputError(f"{what} is a {kind}, which cannot hold {value}")
    return result


def packed(what: str, structs: Sequence[types.Record], fields: Mapping[str, Any]) -> Bytes:
    """As whichever of `structs` has these fields. One that is not named is 0, as the host's struct starts."""
    if not structs:
        raise InputError(f"{what} is given fields, and the kernel reads no struct from it with GET_TILING_DATA")
    given: dict[str, Any] = {}
    for path, value in _given("", fields):
        if path in given:
            raise InputError(f"{what} is given its field {path} twice")
        given[path] = value
    layouts = [(each, {path: rest for path, *rest in _leaves("", each, 0)}) for each in structs]
    fitting = [each for each in layouts if given.keys() <= each[1].keys()]
    if not fitting:
        struct, leaves = max(layouts, key=lambda each: len(given.keys() & each[1].keys()))
        raise unknown_name(f"field of {struct},", next(path for path in given if path not in leaves), leaves)
    results = []
    for struct, leaves in fitting:
        data = np.zeros(struct.size, np.uint8)
        for path, value in given.items():
            offset, kind = leaves[path]
            data[offset : offset + kind.size] = as_bytes(np.array(fitted_number(f"{struct}.{path}", kind, value)))
        results.append(data)
    largest = max(results, key=len)
    if any(not np.array_equal(each, largest[: len(each)]) for each in results):
        names = " and ".join(str(struct) for struct, _ in fitting)
        raise InputError(f"{what} is read as {names}, which lay these fields out differently: pass its bytes")
    return largest


def _given(path: str, value: Any) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for name, each in value.items():
            yield from _given(f"{path}.{name}".lstrip("."), each)
    elif isinstance(value, list | tuple) or np.ndim(value):
        for index, each in enumerate(value):
            yield from _given(f"{path}[{index}]", each)
    else:
        yield path, value


def _leaves(path: str, kind: types.Type, offset: int) -> Iterator[tuple[str, Any, Any]]:
    if isinstance(kind, types.Record):
        for field in kind.fields:
            yield from _leaves(".".join(filter(None, (path, field.name))), field.type, offset + field.offset)
    elif isinstance(kind, types.Array):
        for index in range(kind.count):
            yield from _leaves(f"{path}[{index}]", kind.of, offset + index * kind.of.size)
    else:
        yield path, offset, kind
