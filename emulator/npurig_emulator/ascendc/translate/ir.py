"""The part of LLVM IR that clang emits before it optimises, as plain data."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, TypeAlias

GENERIC, GLOBAL_MEMORY, UNIFIED_BUFFER, LIBRARY_OBJECT = 0, 1, 3, 7
"""Address spaces. No pointer is ever in the last: it marks the room that a library object takes."""
SIGNED = "nsw"
"""The `detail` of arithmetic that C++ does not allow to overflow."""


@dataclass(frozen=True, eq=False)
class Type:
    kind: Literal["void", "int", "float", "pointer", "object", "array", "struct"]
    """An `object` is one of the library's, such as a `LocalTensor`."""
    name: str
    size: int = 0
    alignment: int = 1
    bits: int = 0
    space: int = GENERIC
    parts: tuple[Type, ...] = ()
    """A struct's fields, or an array's one element type."""
    offsets: tuple[int, ...] = ()

    def part(self, index: int) -> tuple[Type, int]:
        """The type and offset of a field or element."""
        if self.kind == "object":
            return self, 0
        if self.kind == "array":
            return self.parts[0], index * self.parts[0].size
        return self.parts[index], self.offsets[index]


class Local(NamedTuple):
    type: Type
    name: str


class Global(NamedTuple):
    type: Type
    name: str


class Constant(NamedTuple):
    """`value` is an integer, a float's bits, bytes, or a list of operands. Zero fits any type; None is undefined."""

    type: Type
    value: Any


@dataclass(eq=False)
class Instruction:
    """One with no `name` has no result, or is a constant expression inside another."""

    opcode: str
    type: Type
    operands: list[Operand]
    detail: Any = None
    """The type that is allocated or indexed, a comparison's predicate, indices, or the labels of a branch or phi."""
    name: str = ""
    location: str = ""
    """Its node of debug information."""
    volatile: bool = False


Operand: TypeAlias = Local | Global | Constant | Instruction


class Parameter(NamedTuple):
    type: Type
    name: str
    copied: Type | None
    """For a struct that is passed by value, its type: the pointer leads to the caller's, and the callee copies it."""
    is_result: bool
    """Whether it is the hidden pointer to where the result goes."""


@dataclass(eq=False)
class Function:
    name: str
    result: Type
    parameters: list[Parameter]
    subprogram: str
    blocks: dict[str, list[Instruction]] = field(default_factory=dict)
    variables: dict[str, str] = field(default_factory=dict)
    """The node of debug information of each stack slot that has a name in the source."""
    ends: dict[Instruction, list[str]] = field(default_factory=dict)
    """The stack slots whose lifetime ends just before an instruction."""


def users_among(instructions: Iterable[Instruction]) -> defaultdict[str, list[Instruction]]:
    """Those that take each local value, by its name."""
    users = defaultdict(list)
    for instruction in instructions:
        for operand in instruction.operands:
            if isinstance(operand, Local):
                users[operand.name].append(instruction)
    return users


class Variable(NamedTuple):
    type: Type
    value: Operand | None
    """None if another file defines it."""
    debug: str


class Unreadable(Exception):
    """IR that the translator does not take. The argument names the C++ behind it."""
