"""C++ types as the library sees them: without typedefs, and with `const` only on what a pointer leads to."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np

from npurig.device.dtypes import DTYPES
from npurig_emulator.ascendc.hardware.memory import Space


class Type:
    size: int


@dataclass(frozen=True, eq=False)
class Scalar(Type):
    name: str
    kind: Literal["void", "bool", "int", "float", "raw"]
    """A raw value is only moved, unless by the library."""
    dtype: np.dtype[Any]

    @cached_property
    def size(self) -> int:  # type: ignore[override]
        return self.dtype.itemsize

    @cached_property
    def signed(self) -> bool:
        return self.dtype.kind == "i"

    @cached_property
    def limits(self) -> tuple[int, int]:
        if self.kind == "bool":
            return 0, 1
        span = 1 << 8 * self.size
        return (-span // 2, span // 2 - 1) if self.signed else (0, span - 1)

    def __str__(self) -> str:
        return self.name


@dataclass(frozen=True)
class Pointer(Type):
    to: Type
    space: Space | Literal["stack"]
    reference: bool = False
    const: bool = False
    size: int = 8

    def __str__(self) -> str:
        qualifier = {"gm": "__gm__ ", "ub": "__ubuf__ ", "stack": ""}[self.space]
        return f"{qualifier}{self.to}{'&' if self.reference else '*'}"


@dataclass(frozen=True)
class Array(Type):
    of: Type
    count: int
    size: int

    def __str__(self) -> str:
        return f"{self.of}[{self.count}]"


@dataclass(eq=False)
class Enum(Type):
    name: str
    qualified_name: str
    underlying: Scalar
    names: dict[int, str]
    size: int

    def __str__(self) -> str:
        return self.name


class Field(NamedTuple):
    """A base class and a union with no name are fields whose name is empty."""

    name: str
    offset: int
    type: Type


@dataclass(eq=False)
class Record(Type):
    name: str
    """Without its namespace or its template arguments."""
    qualified_name: str
    size: int
    union: bool
    read_fields: Callable[[], list[Field]]
    read_template: Callable[[], Mapping[str, Any]]
    """Both are read when they are needed, since a record may point to itself."""

    @cached_property
    def fields(self) -> list[Field]:
        return self.read_fields()

    @cached_property
    def template(self) -> Mapping[str, Any]:
        return self.read_template()

    @property
    def arguments(self) -> list[Any]:
        return list(self.template.values())

    def __str__(self) -> str:
        shown = [str(argument) for argument in self.arguments if isinstance(argument, Type)]
        return f"{self.name}<{', '.join(shown)}>" if shown else self.name


@dataclass(frozen=True)
class Opaque(Type):
    """A type that no call of the library takes, such as a function's."""

    name: str
    size: int = 0

    def __str__(self) -> str:
        return self.name


class Constant(NamedTuple):
    """A template's value argument: a number, or the fields of the struct that it refers to."""

    type: Type
    value: Any


VOID = Scalar("void", "void", DTYPES["uint8"])
BOOL = Scalar("bool", "bool", DTYPES["bool"])
HALF = Scalar("half", "float", DTYPES["float16"])
BFLOAT16 = Scalar("bfloat16_t", "float", DTYPES["bfloat16"])
FLOAT = Scalar("float", "float", DTYPES["float32"])
DOUBLE = Scalar("double", "float", DTYPES["float64"])
WRAPPED = {
    "fp8_e4m3fn_t": Scalar("fp8_e4m3fn_t", "float", DTYPES["float8_e4m3fn"]),
    "fp8_e5m2_t": Scalar("fp8_e5m2_t", "float", DTYPES["float8_e5m2"]),
    "complex32": Scalar("complex32", "raw", DTYPES["uint32"]),
    "complex64": Scalar("complex64", "raw", DTYPES["uint64"]),
} | {
    name: Scalar(name, "raw", DTYPES["uint8"])
    for name in ("fp8_e8m0_t", "hifloat8_t", "fp4x2_e2m1_t", "fp4x2_e1m2_t", "int4x2_t", "int4b_t")
}
"""Element types that clang lacks. The header makes each a struct of its bits."""
SCALARS = {scalar.name: scalar for scalar in (VOID, BOOL, HALF, BFLOAT16, FLOAT, DOUBLE)} | WRAPPED
SCALARS |= {f"{name}_t": Scalar(f"{name}_t", "int", dtype) for name, dtype in DTYPES.items() if dtype.kind in "iu"}


def stored_as(type_: Type) -> Type:
    """An enum's underlying type. Any other stays as it is."""
    return type_.underlying if isinstance(type_, Enum) else type_


def derives_from(type_: Type, *names: str) -> bool:
    """Whether it is one of these classes, or has one as a base."""
    if not isinstance(type_, Record):
        return False
    return type_.name in names or any(derives_from(field.type, *names) for field in type_.fields if not field.name)


def member_at(type_: Type, offset: int, *, until: Callable[[Type], bool]) -> tuple[str, Type]:
    """How C++ names what lies at an offset, such as `.rows[2].size`, and its type. It looks no deeper than `until`."""
    if not until(type_):
        if isinstance(type_, Array) and type_.of.size:
            index, rest = divmod(offset, type_.of.size)
            path, inner = member_at(type_.of, rest, until=until)
            return f"[{index}]{path}", inner
        for field in reversed(type_.fields) if isinstance(type_, Record) else ():
            if 0 <= offset - field.offset < field.type.size:
                path, inner = member_at(field.type, offset - field.offset, until=until)
                return f".{field.name}{path}" if field.name else path, inner
    return "", type_
