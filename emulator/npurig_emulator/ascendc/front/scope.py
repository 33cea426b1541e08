"""Scopes, what a name can stand for, and the context in which syntax is resolved."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tree_sitter import Node

from npurig.device.chips import Chip
from npurig_emulator.ascendc.front.preprocess import MissingHeader
from npurig_emulator.ascendc.front.syntax import Unit, bare, text
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import tree, types

CONSTRUCTOR = "(constructor)"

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
    def __init__(self, parent: Scope | None = None, *, is_namespace: bool = False) -> None:
        self.parent, self.is_namespace = parent, is_namespace
        self.names: dict[str, Entity] = {}
        self.used: list[Lazy] = []
        self.bases: list[Scope] = []
        self.dependent = False
        """Whether the bases depend on a template parameter, so that a bare name means something outside first."""

    def namespace(self, name: str) -> Scope:
        found = self.names.get(name)
        if not isinstance(found, Scope):
            found = self.names[name] = Scope(self, is_namespace=True)
        return found

    def _visible(self, seen: set[Scope]) -> Iterator[Scope]:
        """The namespaces that its using-directives name, and those that theirs do."""
        for used in self.used:
            if isinstance(scope := used.get(), Scope) and scope not in seen:
                seen.add(scope)
                yield scope
                yield from scope._visible(seen)

    def member(self, name: str) -> Entity:
        """What `scope::name` means, or None."""
        if isinstance(found := self.names.get(name), Scope | Template | types.Type):
            return found
        found = _meaning(name, [self] if name in self.names else self._visible(set()))
        for base in self.bases if found is None else ():
            if (found := base.member(name)) is not None:
                break
        return found

    def lookup(self, name: str, brought: Sequence[Scope] = (), hidden: Sequence[Scope] = ()) -> Entity:
        """What a bare name means here, or None. What the `hidden` scopes declare does not count.

        What a using-directive has `brought` counts as declared in the nearest scope that encloses it too.
        """
        if not (self.used or brought or self.bases or name in self.names):
            return self.parent.lookup(name, (), hidden) if self.parent else None
        if self.used:
            brought = [*brought, *(each for each in self._visible({self}) if name in each.names)]
        here = [self, *(each for each in brought if self.parent is None or self._encloses(each))]
        if (found := _meaning(name, [each for each in here if each not in hidden] if hidden else here)) is not None:
            return found
        inherited = self.member(name) if self.bases and not self.dependent else None
        outer = inherited or (self.parent.lookup(name, brought, hidden) if self.parent else None)
        return outer or (self.member(name) if self.dependent else None)

    def spellings(self) -> set[str]:
        """The names that `member` finds."""
        own = {name for scope in (self, *self._visible({self})) for name in scope.names}
        return own.union(*(base.spellings() for base in self.bases))

    def _encloses(self, inner: Scope | None) -> bool:
        while inner and inner is not self:
            inner = inner.parent
        return inner is self


def _meaning(name: str, scopes: Iterable[Scope]) -> Entity:
    """The first meaning that is no function, or else all the functions."""
    found = []
    for scope in scopes:
        if name in scope.names:
            entity = scope.names[name]
            found.append(entity.get() if isinstance(entity, Lazy) else entity)
            if not isinstance(found[0], Overloads):
                return found[0]
    return Overloads.merge(name, found) if found else None


@dataclass
class Compilation:
    """What all of one program's contexts share."""

    chip: Chip
    root: Scope = field(default_factory=lambda: Scope(is_namespace=True))
    members: dict[types.Type, Scope] = field(default_factory=dict)
    defaults: dict[tuple[types.Record, str], tuple[Context, Node]] = field(default_factory=dict)
    templates: dict[types.Record, Template] = field(default_factory=dict)
    functions: list[Declaration] = field(default_factory=list)
    definitions: dict[str, list[Definition]] = field(default_factory=dict)
    """By name: methods defined outside their class, and explicit specialisations of functions."""
    defining: dict[object, types.Record] = field(default_factory=dict)
    """Classes by their syntax and arguments, from the start of their definition, so that they can name themselves."""
    chosen: dict[object, Any] = field(default_factory=dict)
    """Overloads that were chosen before, for arguments of the same types."""
    first_declared: dict[tuple[Unit, str], dict[Scope, int]] = field(default_factory=dict)
    """For each of the user's names, where in the text each namespace first declares it."""
    trail: list[int] = field(default_factory=list)
    """Where the statements that are being read start, outermost first. After an error, it shows how far they got."""
    hints: list[str] = field(default_factory=list)
    """Where text did not parse, which may be why a name is unknown."""
    missing_headers: list[MissingHeader] = field(default_factory=list)


class Context(NamedTuple):
    compilation: Compilation
    unit: Unit
    scope: Scope
    function: tree.Function | None = None
    returns_reference: bool = False
    in_loop: bool = False
    switch_continues: tree.Variable | None = None
    """Directly inside a `switch`, the flag by which `continue` leaves it."""
    constructed: tree.Expr | None = None
    """The object that a constructor returns."""
    template: Template | None = None
    """The template that is being instantiated."""
    destination: str = ""
    """The variable that is being set, after which a new buffer is named."""

    def nested(self, **changes: Any) -> Context:
        return self._replace(scope=Scope(self.scope), **changes)

    def for_function(self, function: tree.Function, *, returns_reference: bool = False) -> Context:
        return Context(self.compilation, self.unit, Scope(self.scope), function, returns_reference)

    def place(self, node: Node) -> Place:
        return self.unit.place(node)

    def note(self, name: Node) -> int:
        """Remember that the scope declares a name here. The result is where it first did."""
        if self.unit.is_library or not self.scope.is_namespace:
            return 0
        homes = self.compilation.first_declared.setdefault((self.unit, bare(name)), {})
        return homes.setdefault(self.scope, name.start_byte)

    def lookup(self, name: Node) -> Entity:
        """What a bare name means where it stands. A later declaration counts only if nothing else is found."""
        spelling = text(name)
        homes = self.compilation.first_declared.get((self.unit, spelling), {})
        later = [scope for scope, start in homes.items() if start > name.start_byte]
        return (later and self.scope.lookup(spelling, hidden=later)) or self.scope.lookup(spelling)


@dataclass(eq=False)
class Template:
    """A class, alias or variable template. `make` gets a context in which the parameters are bound."""

    name: str
    context: Context
    parameters: list[Node]
    make: Callable[[Context, tuple[Entity, ...]], Entity]
    instances: dict[object, Entity] = field(default_factory=dict)
    specialisations: list[tuple[Node, Template]] = field(default_factory=list)
    """Each with the arguments that it is for."""
    is_class: bool = False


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
    member_of: types.Record | None = None
    """Its class. `owner` is the same, unless it is static."""
    visible_from: int = 0
    """Where in its text calls begin to see it."""
    parameters: list[Node] | None = None
    remembered: dict[object, Any] = field(default_factory=dict)
    """Its signatures, and the patterns of its parameters, by the template arguments that were given."""

    @property
    def title(self) -> str:
        return f"the constructor of {self.member_of}" if self.name == CONSTRUCTOR else f"'{self.name}'"


@dataclass(eq=False)
class Definition:
    """A function's body that stands apart from its declaration."""

    context: Context
    node: Node
    qualifiers: list[Node]
    """`A` and `B<T>` in `A::B<T>::f`."""
    name: Node
    template_heads: list[list[Node]]


@dataclass
class Overloads:
    name: str
    declarations: list[Declaration]
    template_arguments: tuple[Entity, ...] = ()

    def seen_from(self, context: Context, call: Node) -> Overloads:
        """Without the functions that are declared after a call, unless all are."""
        seen = [
            each
            for each in self.declarations
            if each.visible_from <= call.start_byte or each.context.unit is not context.unit
        ]
        return Overloads(self.name, seen or self.declarations, self.template_arguments)

    @staticmethod
    def merge(name: str, entities: list[Entity]) -> Overloads | None:
        if len(entities) == 1 and isinstance(entities[0], Overloads) and entities[0].template_arguments:
            return entities[0]  # a template parameter that stands for `f<T>`
        found = [each for entity in entities if isinstance(entity, Overloads) for each in entity.declarations]
        return Overloads(name, list(dict.fromkeys(found))) if found else None


@dataclass
class Field:
    name: str
    owner: types.Record
    reference: bool = False


@dataclass
class Form:
    """Something called like a function that no signature describes, such as `static_cast` or `asc_vf_call`."""

    lower: Callable[[Context, Place, tuple[Entity, ...], list[Any]], tree.Expr]
    template_arguments: tuple[Entity, ...] = ()
