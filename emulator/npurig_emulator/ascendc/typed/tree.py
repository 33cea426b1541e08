"""The typed form: what is left of a function when names, templates, overloads and conversions are settled."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, fields
from functools import cache
from typing import Any

from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed.types import BOOL, Enum, Type

COMPARISONS = ("==", "!=", "<", "<=", ">", ">=")


@dataclass(eq=False)
class Node:
    def walk(self) -> Iterator[Node]:
        """This node and all below it. Called functions are not entered."""
        waiting: list[Node] = [self]
        while waiting:
            yield (node := waiting.pop())
            for name, is_list in node._children():
                if is_list:
                    waiting += reversed(getattr(node, name))
                elif child := getattr(node, name):
                    waiting.append(child)

    @classmethod
    @cache
    def _children(cls) -> list[tuple[str, bool]]:
        """The fields that hold nodes, last first, and whether each is a list."""
        holders = ("Expr", "Expr | None", "Variable", "list[Expr]", "list[Node]")
        return [(each.name, "[" in str(each.type)) for each in reversed(fields(cls)) if each.type in holders]


@dataclass(eq=False)
class Expr(Node):
    type: Type


@dataclass(eq=False)
class Const(Expr):
    value: Any

    def __str__(self) -> str:
        if isinstance(self.type, Enum):
            return f"{self.type}::{self.type.names.get(self.value, self.value)}"
        if self.type is BOOL:
            return "true" if self.value else "false"
        return f"a {self.type}" if self.type.is_object else str(self.value)


@dataclass(eq=False)
class Variable(Expr):
    """A local or a parameter. A reference is a variable that holds a pointer, seen through `Deref`."""

    name: str
    place: Place
    const: bool = False
    starts_unset: bool = False
    address_taken: bool = False
    to_const: bool = False


@dataclass(eq=False)
class Member(Expr):
    """A field of a record."""

    owner: Expr
    index: int
    name: str
    place: Place


@dataclass(eq=False)
class Deref(Expr):
    pointer: Expr
    place: Place
    const: bool = False


@dataclass(eq=False)
class Address(Expr):
    """A pointer to `target`, or to a temporary that holds it."""

    target: Expr


@dataclass(eq=False)
class Convert(Expr):
    """Between numbers, enums and pointers; from an array to a pointer; or a copy of an object.

    A pointer to the stack that changes its type sees the same bytes, or the object that its base class is part of.
    """

    operand: Expr
    place: Place


@dataclass(eq=False)
class Unary(Expr):
    operator: str
    operand: Expr


@dataclass(eq=False)
class Binary(Expr):
    """Both operands have one type, apart from shifts and a pointer plus an integer."""

    operator: str
    left: Expr
    right: Expr
    place: Place


@dataclass(eq=False)
class Choice(Expr):
    condition: Expr
    then: Expr
    otherwise: Expr


@dataclass(eq=False)
class Assign(Expr):
    target: Expr
    value: Expr
    initialises: bool = False
    """Whether the target is a field that holds nothing yet, and takes a new object as it is."""


@dataclass(eq=False)
class Sequence(Expr):
    """Evaluates each part in order. Its value is the last."""

    parts: list[Expr]


@dataclass(eq=False)
class Build(Expr):
    """A new object from its fields or elements."""

    parts: list[Expr]


@dataclass(eq=False)
class Call(Expr):
    function: Function
    arguments: list[Expr]


@dataclass(eq=False)
class Entry(Expr):
    """A pointer to a function."""

    function: Function


@dataclass(eq=False)
class Intrinsic(Expr):
    """A library call, bound to its line and template arguments. It runs as `run(core, *arguments)`."""

    name: str
    run: Callable[..., Any]
    arguments: list[Expr]
    place: Place
    batchable: bool = False
    """Whether `run` touches registers only, and accepts them with leading iteration axes."""


@dataclass(eq=False)
class Declare(Node):
    variable: Variable
    value: Expr


@dataclass(eq=False)
class If(Node):
    condition: Expr
    then: list[Node]
    otherwise: list[Node]


@dataclass(eq=False)
class Loop(Node):
    condition: Expr
    step: list[Node]
    body: list[Node]
    place: Place
    tests_first: bool = True


@dataclass(eq=False)
class Break(Node):
    pass


@dataclass(eq=False)
class Continue(Node):
    pass


@dataclass(eq=False)
class Return(Node):
    value: Expr | None


@dataclass(eq=False)
class VectorScope(Node):
    """The body of a `__simd_vf__` function, or a `__VEC_SCOPE__` block."""

    body: list[Node]
    place: Place


@dataclass(eq=False)
class Function:
    """One specialisation. A method's first parameter is `this`."""

    name: str
    place: Place
    qualifiers: frozenset[str]
    result: Type
    parameters: list[Variable] = field(default_factory=list)
    body: list[Node] = field(default_factory=list)


def has_effects(expression: Expr) -> bool:
    return any(isinstance(node, Assign | Call | Intrinsic) for node in expression.walk())


def is_lvalue(expression: Expr) -> bool:
    if isinstance(expression, Member):
        return is_lvalue(expression.owner)
    if isinstance(expression, Choice):
        return is_lvalue(expression.then) and is_lvalue(expression.otherwise)
    return isinstance(expression, Variable | Deref)


def is_writable(expression: Expr) -> bool:
    if isinstance(expression, Member):
        return is_writable(expression.owner)
    if isinstance(expression, Choice):
        return is_writable(expression.then) and is_writable(expression.otherwise)
    return isinstance(expression, Variable | Deref) and not expression.const
