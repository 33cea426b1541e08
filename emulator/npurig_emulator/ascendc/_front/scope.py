"""Scopes, what a name can stand for, and the context in which syntax is resolved."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from tree_sitter import Node

from npurig.device.chips import Chip
from npurig_emulator.ascendc._front.syntax import Unit
from npurig_emulator.ascendc._place import Place
from npurig_emulator.ascendc._typed import tree, types

Entity = Any
"""A `Scope`, `Type`, `Expr`, `Template`, `Overloads`, `Field` or `Form`."""


class Lazy:
    """A declaration that is resolved when first used, so that host code and unused code cost and break nothing."""

    def __init__(self, resolve: Callable[[], Entity]) -> None:
        self._resolve = resolve
        self._entity: Entity = None

    def get(self) -> Entity:
        if self._entity is None:
            self._entity = self._resolve()
        return self._entity


class Scope:
    def __init__(self, parent: Scope | None = None) -> None:
        self.parent = parent
        self.names: dict[str, Entity] = {}
        self.used: list[Lazy] = []

    def namespace(self, name: str) -> Scope:
        found = self.names.get(name)
        if not isinstance(found, Scope):
            found = self.names[name] = Scope(self)
        return found

    def _visible(self, seen: set[Scope]) -> Iterator[Scope]:
        if self not in seen:
            seen.add(self)
            yield self
            for used in self.used:
                if isinstance(scope := used.get(), Scope):
                    yield from scope._visible(seen)

    def member(self, name: str) -> Entity:
        """What `scope::name` means, or None."""
        found = []
        for scope in self._visible(set()):
            if name in scope.names:
                entity = scope.names[name]
                found.append(entity.get() if isinstance(entity, Lazy) else entity)
                if not isinstance(found[0], Overloads):
                    return found[0]
        return Overloads.merge(name, found)

    def lookup(self, name: str) -> Entity:
        """What a bare name means here, or None."""
        found = self.member(name)
        if self.parent is None or not (found is None or isinstance(found, Overloads)):
            return found
        if found is None:
            return self.parent.lookup(name)
        # Functions that a using-directive brings in do not hide those outside.
        return found if name in self.names else Overloads.merge(name, [found, self.parent.lookup(name)])


@dataclass
class Compilation:
    """What all of one program's contexts share."""

    chip: Chip
    root: Scope = field(default_factory=Scope)
    members: dict[types.Type, Scope] = field(default_factory=dict)
    defaults: dict[tuple[types.Record, str], tuple[Context, Node]] = field(default_factory=dict)
    templates: dict[types.Record, Template] = field(default_factory=dict)
    functions: list[Declaration] = field(default_factory=list)
    hints: list[str] = field(default_factory=list)
    """Why a name may be unknown: includes that were not found, and text that did not parse."""


@dataclass(frozen=True)
class Context:
    compilation: Compilation
    unit: Unit
    scope: Scope
    function: tree.Function | None = None
    returns_reference: bool = False
    in_loop: bool = False
    destination: str = ""
    """The variable that is being set, after which a new buffer is named."""

    def nested(self, **changes: Any) -> Context:
        return replace(self, scope=Scope(self.scope), **changes)

    def place(self, node: Node) -> Place:
        return self.unit.place(node)


@dataclass(eq=False)
class Template:
    """A class, alias or variable template. `make` gets a context in which the parameters are bound."""

    name: str
    context: Context
    parameters: list[Node]
    make: Callable[[Context, tuple[Entity, ...]], Entity]
    instances: dict[object, Entity] = field(default_factory=dict)


@dataclass(eq=False)
class Declaration:
    """A function or function template. A library one has `bind` in place of a body."""

    name: str
    context: Context
    node: Node
    template_parameters: list[Node]
    owner: types.Record | None = None
    bind: Callable[..., tree.Expr] | None = None
    instances: dict[object, tree.Function] = field(default_factory=dict)


@dataclass
class Overloads:
    name: str
    declarations: list[Declaration]
    template_arguments: tuple[Entity, ...] = ()

    @staticmethod
    def merge(name: str, entities: list[Entity]) -> Overloads | None:
        found = [each for entity in entities if isinstance(entity, Overloads) for each in entity.declarations]
        return Overloads(name, list(dict.fromkeys(found))) if found else None


@dataclass
class Field:
    name: str


@dataclass
class Form:
    """Something called like a function that no signature describes, such as `static_cast` or `asc_vf_call`."""

    lower: Callable[[Context, Place, tuple[Entity, ...], list[Any]], tree.Expr]
    template_arguments: tuple[Entity, ...] = ()
