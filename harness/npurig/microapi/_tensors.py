"""The values of a graph, and the names that they have in generated code."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from npurig.device.dtypes import DTYPES
from npurig.device.errors import InputError, unknown_name

API = "AscendC::MicroAPI::"
INTEGERS = ("int8", "uint8", "int16", "uint16", "int32", "uint32")
C_TYPES = {"float16": "half", "float32": "float"} | {name: f"{name}_t" for name in INTEGERS}


@dataclass(frozen=True, eq=False)
class Value:
    """An input, a scalar or a result of one graph."""

    id: int
    name: str
    dtype: str
    kind: Literal["register", "scalar"] = "register"

    @property
    def variable(self) -> str:
        return f"vreg_{self.id}" if self.kind == "register" else f"scalar_{self.id}"

    @property
    def c_type(self) -> str:
        return C_TYPES[self.dtype]


def check_name(name: str) -> str:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", name):
        raise InputError(
            f"{name!r} cannot be a name: use up to 100 ASCII letters, digits and _, starting with a letter"
        )
    return name


def literal(number: float, dtype: str) -> str:
    """A constant in C++, with every digit that its type holds."""
    if dtype in INTEGERS:
        limits = np.iinfo(dtype)
        if not (limits.min <= number <= limits.max and number == int(number)):
            raise InputError(f"the constant {number} is not a value of {dtype}")
        return f"static_cast<{C_TYPES[dtype]}>({int(number)})"
    with np.errstate(over="ignore"):
        rounded = np.float32(DTYPES[dtype].type(number))
    if not math.isfinite(rounded):
        raise InputError(f"the constant {number} is not finite in {dtype}; pass such a value as a scalar")
    return f"static_cast<{C_TYPES[dtype]}>({rounded!s}f)"


class TensorManager:
    """A graph's values, in the order of their ids."""

    def __init__(self) -> None:
        self._values: dict[str, Value] = {}

    def add(self, name: str | None, dtype: str, kind: Literal["register", "scalar"] = "register") -> Value:
        if name in self._values:
            raise InputError(f"the name {name!r} is used twice")
        if dtype not in C_TYPES:
            raise InputError(f"the generator has no {dtype}; it has {', '.join(C_TYPES)}")
        number = len(self._values)
        value = Value(number, f"_{number}" if name is None else check_name(name), dtype, kind)
        self._values[value.name] = value
        return value

    def get(self, reference: Value | str) -> Value:
        if isinstance(reference, Value):
            if self._values.get(reference.name) is not reference:
                raise InputError(f"the value {reference.name!r} belongs to another graph")
            return reference
        if reference not in self._values:
            raise unknown_name("value", reference, self._values)
        return self._values[reference]

    def declarations(self) -> Iterator[str]:
        for value in self._values.values():
            if value.kind == "register":
                yield f"{API}RegTensor<{value.c_type}> {value.variable};"
