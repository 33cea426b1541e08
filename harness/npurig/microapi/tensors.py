"""The values of a graph, and the names that they have in generated code."""

from __future__ import annotations

import enum
import math
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Literal, TypeAlias

import numpy as np

from npurig.device.dtypes import DTYPES
from npurig.device.errors import InputError, unknown_name

API = "AscendC::MicroAPI::"
MAX_VALUES = 4096
INTEGERS = tuple(f"{sign}int{bits}" for bits in (8, 16, 32, 64) for sign in ("", "u"))
FLOATS = ("float16", "bfloat16", "float32")
NUMBERS = (*FLOATS, *INTEGERS)
C_TYPES = {
    **{"float16": "half", "bfloat16": "bfloat16_t", "float32": "float"},
    **{name: f"{name}_t" for name in INTEGERS},
    **{"float8_e4m3fn": "fp8_e4m3fn_t", "float8_e5m2": "fp8_e5m2_t", "bool": "uint8_t"},
}


class Varies(enum.IntEnum):
    """How often a value changes, which decides the loop that computes it. A row runs along the last axis."""

    NEVER = 0
    BY_ROW = 1
    BY_ELEMENT = 2


@dataclass(frozen=True, eq=False)
class Value:
    """An input, a scalar or a result of one graph. `name` and `dtype` are public, and the rest is the generator's."""

    id: int
    name: str
    dtype: str
    kind: Literal["register", "scalar"] = "register"
    _varies: Varies = field(default=Varies.BY_ELEMENT, repr=False)

    @property
    def variable(self) -> str:
        prefix = "scalar" if self.kind == "scalar" else "mask_reg" if self.dtype == "bool" else "vreg"
        return f"{prefix}_{self.id}"

    @property
    def c_type(self) -> str:
        return C_TYPES[self.dtype]


@dataclass(frozen=True)
class Constant:
    """A number that has been checked against its dtype, and rounded to it."""

    number: float
    dtype: str

    @classmethod
    def of(cls, number: float, dtype: str) -> Constant:
        if dtype in INTEGERS:
            limits = np.iinfo(dtype)
            if not (limits.min <= number <= limits.max and number == int(number)):
                raise InputError(f"{number} is not a value of {dtype}")
            return cls(int(number), dtype)
        if dtype not in FLOATS:
            raise InputError(f"a number cannot stand for a {dtype}")
        with np.errstate(over="ignore"):
            rounded = math.inf if abs(number) > 1e300 else float(DTYPES[dtype].type(float(number)))
        if abs(number) == math.inf:
            return cls(number, dtype)
        if math.isinf(rounded):
            raise InputError(f"{number} is not finite in {dtype}")
        return cls(rounded, dtype)

    @property
    def finite(self) -> bool:
        return math.isfinite(self.number)

    @property
    def variable(self) -> str:
        """The number in C++, with every digit that its type holds."""
        if self.dtype in FLOATS:
            # How numpy prints a float32 depends on its version, and a recording holds this text.
            digits = f"{float(np.format_float_scientific(np.float32(self.number)))!r}f"
        elif self.number == -(2**63):  # C++ would negate a literal that has no signed type
            digits = f"{self.number + 1} - 1"
        else:
            digits = f"{self.number}ULL" if self.number >= 2**63 else f"{self.number}"
        return f"static_cast<{C_TYPES[self.dtype]}>({digits})"


Operand: TypeAlias = Value | Constant


def width(dtype: str) -> int:
    return DTYPES[dtype].itemsize


def as_unsigned(variable: str, size: int) -> str:
    """A register, seen as unsigned lanes of `size` bytes."""
    return f"({API}RegTensor<uint{8 * size}_t> &){variable}"


def check_name(name: str) -> str:
    if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z][A-Za-z0-9_]{0,99}", name):
        raise InputError(
            f"{name!r} cannot be a name: use up to 100 ASCII letters, digits and _, starting with a letter"
        )
    return name


class TensorManager:
    """A graph's values, in the order of their ids."""

    def __init__(self) -> None:
        self._values: dict[str, Value] = {}

    def __contains__(self, name: str) -> bool:
        return name in self._values

    def check_free(self, name: str | None) -> None:
        if name is not None and check_name(name) in self._values:
            raise InputError(f"the name {name!r} is used twice")

    def add(
        self, name: str | None, dtype: str, varies: Varies, kind: Literal["register", "scalar"] = "register"
    ) -> Value:
        self.check_free(name)
        if dtype not in C_TYPES:
            raise InputError(f"the generator has no {dtype}; it has {', '.join(C_TYPES)}")
        number = len(self._values)
        if number == MAX_VALUES:
            raise InputError(f"a graph may have at most {MAX_VALUES:,} values")
        value = Value(number, name or f"_{number}", dtype, kind, varies)
        self._values[value.name] = value
        return value

    def get(self, reference: Value | str) -> Value:
        if isinstance(reference, Value):
            if self._values.get(reference.name) is not reference:
                raise InputError(f"the value {reference.name!r} belongs to another graph")
            return reference
        if not isinstance(reference, str):
            raise InputError(f"a value or its name is needed, not {type(reference).__name__}")
        if reference not in self._values:
            raise unknown_name("value", reference, [name for name in self._values if not name.startswith("_")])
        return self._values[reference]


def declarations(values: Iterable[Value]) -> Iterator[str]:
    for value in sorted(values, key=lambda value: value.id):
        if value.kind == "register":
            yield f"{API}{'MaskReg' if value.dtype == 'bool' else f'RegTensor<{value.c_type}>'} {value.variable};"
