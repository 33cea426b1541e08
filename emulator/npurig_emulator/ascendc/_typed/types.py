"""C++ types, once every template parameter and alias is resolved."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from npurig.device.dtypes import DTYPES

Space = Literal["gm", "ub", "stack"]


class Type:
    is_object = False
    """Objects are mutable Python values, shared by reference. Every other value is immutable."""


@dataclass(frozen=True, eq=False)
class Scalar(Type):
    name: str
    kind: Literal["void", "bool", "int", "float"]
    dtype: np.dtype[Any]

    @property
    def size(self) -> int:
        return self.dtype.itemsize

    @property
    def signed(self) -> bool:
        return self.dtype.kind == "i"

    @property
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
    space: Space

    def __str__(self) -> str:
        return {"gm": "__gm__ ", "ub": "__ubuf__ ", "stack": ""}[self.space] + f"{self.to}*"


@dataclass(frozen=True)
class Array(Type):
    of: Type
    count: int
    is_object = True

    def __str__(self) -> str:
        return f"{self.of}[{self.count}]"


@dataclass(eq=False)
class Enum(Type):
    name: str
    underlying: Scalar
    scoped: bool
    names: dict[int, str] = field(default_factory=dict)

    def __str__(self) -> str:
        return self.name


@dataclass(eq=False)
class Record(Type):
    """A struct or class. Its value is a list of its fields, or what `native` makes if the library supplies it."""

    name: str
    arguments: tuple[Any, ...] = ()
    fields: dict[str, Type] = field(default_factory=dict)
    native: Callable[[], Any] | None = None
    is_object = True

    def __str__(self) -> str:
        shown = [str(argument) for argument in self.arguments if isinstance(argument, Type)]
        return f"{self.name}<{', '.join(shown)}>" if shown else self.name


VOID = Scalar("void", "void", DTYPES["uint8"])
BOOL = Scalar("bool", "bool", DTYPES["bool"])
HALF = Scalar("half", "float", DTYPES["float16"])
BFLOAT16 = Scalar("bfloat16_t", "float", DTYPES["bfloat16"])
FLOAT = Scalar("float", "float", DTYPES["float32"])
DOUBLE = Scalar("double", "float", DTYPES["float64"])
NULLPTR = Pointer(Scalar("nullptr_t", "void", DTYPES["uint8"]), "stack")
SCALARS = {scalar.name: scalar for scalar in (VOID, BOOL, HALF, BFLOAT16, FLOAT, DOUBLE)} | {
    f"{name}_t": Scalar(f"{name}_t", "int", dtype) for name, dtype in DTYPES.items() if dtype.kind in "iu"
}


def integer(bits: int, signed: bool) -> Scalar:
    return SCALARS[f"{'' if signed else 'u'}int{bits}_t"]


INT32, INT64, UINT64 = integer(32, True), integer(64, True), integer(64, False)


def layout(type_: Type) -> tuple[int, int] | None:
    """Size and alignment in bytes, or None for a type whose bytes are the library's secret."""
    match type_:
        case Scalar(kind="bool" | "int" | "float"):
            return type_.size, type_.size
        case Enum():
            return layout(type_.underlying)
        case Pointer():
            return 8, 8
        case Array() if element := layout(type_.of):
            return element[0] * type_.count, element[1]
        case Record(native=None):
            parts = [part for part in map(layout, type_.fields.values()) if part]
            if len(parts) == len(type_.fields):
                alignment = max((part[1] for part in parts), default=1)
                end = max((offset + size for _, offset, size in members(type_)), default=1)
                return end + -end % alignment, alignment
    return None


def members(type_: Array | Record) -> Iterator[tuple[Type, int, int]]:
    """The type, offset and size of each element or field of a type that has a layout."""
    offset = 0
    for member in [type_.of] * type_.count if isinstance(type_, Array) else type_.fields.values():
        shape = layout(member)
        assert shape
        offset += -offset % shape[1]
        yield member, offset, shape[0]
        offset += shape[0]
