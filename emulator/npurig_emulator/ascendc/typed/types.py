"""C++ types, once every template parameter and alias is resolved."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Any, Literal

import numpy as np

from npurig.device.dtypes import DTYPES
from npurig_emulator.ascendc.place import Place

Space = Literal["gm", "ub", "stack"]


class Type:
    is_object = False
    """Objects are mutable Python values, shared by reference. Every other value is immutable."""


@dataclass(frozen=True, eq=False)
class Scalar(Type):
    name: str
    kind: Literal["void", "bool", "int", "float", "raw"]
    """A raw value is only moved, unless by the library."""
    dtype: np.dtype[Any]

    @cached_property
    def size(self) -> int:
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
    space: Space

    def __str__(self) -> str:
        return {"gm": "__gm__ ", "ub": "__ubuf__ ", "stack": ""}[self.space] + f"{self.to}*"


@dataclass(frozen=True)
class FunctionPointer(Type):
    result: Type
    parameters: tuple[tuple[Type, bool], ...]
    """Each with whether it is a reference."""

    def __str__(self) -> str:
        return f"{self.result} (*)({', '.join(f'{type_}' + '&' * reference for type_, reference in self.parameters)})"


@dataclass(frozen=True)
class Signature(Type):
    """A function's own type, which an alias may name so that `*` can follow."""

    pointer: FunctionPointer

    def __str__(self) -> str:
        return str(self.pointer).replace(" (*)", "", 1)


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
    embedded: list[str] = field(default_factory=list)
    """The fields whose members count as this record's own: base classes, and unions that have no name."""
    place: Place = Place("", 0)  # noqa: RUF009
    union: bool = False
    plain: bool = True
    """Whether C could have declared it. If not, a derived class reuses the padding at its end."""
    opaque: bool = False
    """Whether it has a member that is not modelled, and so no known layout."""
    packing: int = 1 << 16
    alignment: int = 1
    aligned: dict[str, int] = field(default_factory=dict)
    """What `alignas` asks of each member that has it."""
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
STRING = Scalar("a string literal", "void", DTYPES["uint8"])
SCALARS = {scalar.name: scalar for scalar in (VOID, BOOL, HALF, BFLOAT16, FLOAT, DOUBLE)} | {
    f"{name}_t": Scalar(f"{name}_t", "int", dtype) for name, dtype in DTYPES.items() if dtype.kind in "iu"
}
SCALARS |= {
    "fp8_e4m3fn_t": Scalar("fp8_e4m3fn_t", "float", DTYPES["float8_e4m3fn"]),
    "fp8_e5m2_t": Scalar("fp8_e5m2_t", "float", DTYPES["float8_e5m2"]),
    "complex32": Scalar("complex32", "raw", DTYPES["uint32"]),
    "complex64": Scalar("complex64", "raw", DTYPES["uint64"]),
} | {
    name: Scalar(name, "raw", DTYPES["uint8"])
    for name in ("fp8_e8m0_t", "hifloat8_t", "fp4x2_e2m1_t", "fp4x2_e1m2_t", "int4x2_t", "int4b_t")
}


def integer(bits: int, signed: bool) -> Scalar:
    return SCALARS[f"{'' if signed else 'u'}int{bits}_t"]


INT32, INT64, UINT64 = integer(32, True), integer(64, True), integer(64, False)


def stored_as(type_: Type) -> Type:
    """An enum's underlying type. Any other stays as it is."""
    return type_.underlying if isinstance(type_, Enum) else type_


def layout(type_: Type) -> tuple[int, int] | None:
    """Size and alignment in bytes, or None for a type whose bytes are the library's secret."""
    match type_:
        case Scalar(kind="bool" | "int" | "float" | "raw"):
            return type_.size, type_.size
        case Enum():
            return layout(type_.underlying)
        case Pointer():
            return 8, 8
        case Array() if element := layout(type_.of):
            return element[0] * type_.count, element[1]
        case Record(native=None, opaque=False):
            parts = [part for part in map(layout, type_.fields.values()) if part]
            if len(parts) == len(type_.fields):
                alignment = max(
                    [type_.alignment, *type_.aligned.values(), *(min(part[1], type_.packing) for part in parts)]
                )
                end = max(_end(type_), 1)
                return end + -end % alignment, alignment
    return None


@lru_cache(maxsize=256)
def members(type_: Array | Record) -> list[tuple[Type, int, int]]:
    """The type, offset and size of each element or field of a type that has a layout."""
    if isinstance(type_, Array):
        size = size_of(type_.of)
        return [(type_.of, index * size, size) for index in range(type_.count)]
    found, offset = [], 0
    for name, member in type_.fields.items():
        size, alignment = layout(member) or (0, 1)
        alignment = max(min(alignment, type_.packing), type_.aligned.get(name, 1))
        offset = 0 if type_.union else offset + -offset % alignment
        if name in type_.embedded and isinstance(member, Record) and not (member.plain and member.fields):
            size = _end(member)
        found.append((member, offset, size))
        offset += size
    return found


def _end(record: Record) -> int:
    return max((offset + size for _, offset, size in members(record)), default=0)


def size_of(type_: Type) -> int:
    shape = layout(type_)
    assert shape, f"{type_} has no layout"
    return shape[0]


def path_to(outer: Type, inner: Type) -> list[str] | None:
    """The fields that lead from a record to a base class of it, or None if `inner` is not one."""
    if outer == inner:
        return []
    if isinstance(outer, Record):
        for name in outer.embedded:
            if (rest := path_to(outer.fields[name], inner)) is not None:
                return [name, *rest]
    return None
