"""How a library module describes its types and calls.

A call is a C++ signature and a binder. The front end matches the signature as it would a user's. The binder runs once
for each place of call: it checks what the compiler would check, and returns `run(core, *arguments)`.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, TypeVar

from tree_sitter import Node

from npurig.device.chips import FEATURES, Chip
from npurig_emulator.ascendc.front import calls, declarations, operators, records
from npurig_emulator.ascendc.front.scope import CONSTRUCTOR, Compilation, Context, Entity, Lazy, Overloads, Template
from npurig_emulator.ascendc.front.syntax import LIBRARY, Unit, part, text
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import tree, types

Run = Callable[..., Any]
_NAME = re.compile(r"(operator(?:\(\)|[^\w\s(]+)|\w+)\(")


@dataclass(frozen=True)
class Site:
    """One place where a library function is called."""

    name: str
    place: Place
    chip: Chip
    template: Mapping[str, Entity]
    """The template arguments by name, the class's included."""
    destination: str
    """The variable that takes the result, if any."""

    def element(self, name: str = "T", allowed: str = "") -> types.Scalar:
        """A type argument. `allowed` lists the C++ types that Huawei's headers accept."""
        found = self.template[name]
        if allowed and str(found) not in allowed.split():
            raise self.place.reject(f"{self.name} does not take {found}; it takes {', '.join(allowed.split())}")
        if not isinstance(found, types.Scalar) or found.kind == "void":
            raise self.place.refuse(f"{self.name} on {found}")
        return found

    def value(self, name: str) -> Any:
        """A constant argument: an enum as its enumerator's name, and a struct, or a pointer to one, as a dict."""
        constant = self.template[name]
        return _plain(constant.type, constant.value)


def _plain(type_: types.Type, value: Any) -> Any:
    if isinstance(type_, types.Enum):
        return type_.names.get(value, str(value))
    if isinstance(type_, types.Pointer) and value:
        return _plain(type_.to, value.cells[value.at])
    if isinstance(type_, types.Record):
        return {name: _plain(field, each) for (name, field), each in zip(type_.fields.items(), value, strict=True)}
    return value


Binder = Callable[[Site], Run]
_Binder = TypeVar("_Binder", bound=Binder)


@dataclass(frozen=True)
class _Call:
    signature: str
    binder: Binder
    batchable: bool


@cache
def _parsed(source: str) -> Unit:
    return Unit([source], [LIBRARY])


def _subject(unit: Unit) -> tuple[Node, list[Node]]:
    """The one declaration of a unit, and its template parameters."""
    unit.require_valid(unit.root)
    node = unit.root.named_children[0]
    if node.type != "template_declaration":
        return node, []
    return node.named_children[1], part(node, "parameters").named_children


def _enumerator(argument: tree.Expr, place: Place) -> tree.Expr:
    """The argument, checked so that a binder meets only the values that an enum names."""
    enum = argument.type
    if not isinstance(enum, types.Enum):
        return argument

    def named(core: Any, value: int) -> int:
        if value not in enum.names:
            raise place.refuse(f"{enum} {value}", ", which has no name")
        return value

    if isinstance(argument, tree.Const):
        named(None, argument.value)
        return argument
    return tree.Intrinsic(enum, enum.name, named, [argument], place)


def _construct(run: Run, core: Any, made: Any, *arguments: Any) -> Any:
    run(core, made, *arguments)
    return made


class Library:
    """What one module adds to a namespace. `needs` is the chip feature that its calls require."""

    def __init__(self, namespace: str, source: str = "", *, needs: str = "") -> None:
        self._namespace, self._source, self._needs = namespace, source, needs
        self._calls: dict[str, dict[str, list[_Call]]] = {"": {}}
        self._natives: dict[str, Callable[[], Any]] = {}
        self._entities: dict[str, Callable[[Context], Entity]] = {}

    def call(self, signature: str, *, of: str = "", batchable: bool = False) -> Callable[[_Binder], _Binder]:
        """Decorates the binder of a function, or of a method `of` a native class.

        `run` gets objects as themselves, a method's object first, and a reference to anything else as a `Slot`.
        It returns a reference as a `Slot` too. A constructor's object is the factory's.
        """

        def add(binder: _Binder) -> _Binder:
            self._calls[of].setdefault(_NAME.findall(signature)[0], []).append(_Call(signature, binder, batchable))
            return binder

        return add

    def native(self, declaration: str, factory: Callable[[], Any]) -> str:
        """A class whose objects `factory` makes. Returns what `call` takes as `of`."""
        self._natives[declaration], self._calls[declaration] = factory, {}
        return declaration

    def entity(self, name: str, make: Callable[[Context], Entity]) -> None:
        """Anything that C++ text cannot declare."""
        self._entities[name] = make

    def trait(self, name: str, parameters: str, make: Callable[[Context, tuple[Entity, ...]], Entity]) -> None:
        """A template that Python evaluates."""
        unit = _parsed(f"template <{parameters}> struct {name} {{}};")
        self.entity(name, lambda context: Template(name, context._replace(unit=unit), _subject(unit)[1], make))

    def install(self, compilation: Compilation) -> None:
        scope = compilation.root
        for name in filter(None, self._namespace.split("::")):
            scope = scope.namespace(name)
        context = Context(compilation, _parsed(self._source), scope)
        context.unit.require_valid(context.unit.root)
        scope.names.update({name: make(context) for name, make in self._entities.items()})
        declarations.declare(context, context.unit.root)
        for declaration in self._natives:
            home = context._replace(unit=_parsed(declaration))
            (node, parameters), make = _subject(home.unit), partial(self._define, declaration)
            name = text(part(node, "name"))
            scope.names[name] = Template(name, home, parameters, make, is_class=True) if parameters else make(home, ())
        self._declare_calls(context, "", None, {})

    def _define(self, declaration: str, context: Context, arguments: tuple[Entity, ...]) -> types.Record:
        record = records.define(_subject(context.unit)[0], context, arguments)
        record.native = self._natives[declaration]
        inside = context._replace(scope=context.compilation.members[record])
        self._declare_calls(inside, declaration, record, context.scope.names if arguments else {})
        return record

    def _declare_calls(self, home: Context, of: str, owner: types.Record | None, outer: Mapping[str, Entity]) -> None:
        """A signature is parsed only when a program uses its name."""
        for name, forms in self._calls[of].items():
            spelling = CONSTRUCTOR if owner and name == owner.name else name
            own = Lazy(partial(self._overloads, home, spelling, forms, owner, outer))
            earlier = home.scope.names.get(spelling)
            home.scope.names[spelling] = Lazy(partial(declarations.together, earlier, own)) if earlier else own

    def _overloads(
        self, home: Context, name: str, forms: list[_Call], owner: types.Record | None, outer: Mapping[str, Entity]
    ) -> Overloads:
        found = Overloads(name, [])
        for call in forms:
            unit = _parsed(call.signature + " {}")
            declaration = declarations.describe(home._replace(unit=unit), _subject(unit)[0], name, owner)
            declaration.bind = partial(self._bind, call, outer)
            found.declarations.append(declaration)
        return found

    def _bind(
        self,
        call: _Call,
        outer: Mapping[str, Entity],
        context: Context,
        chosen: calls.Signature,
        arguments: list[tree.Expr],
        place: Place,
    ) -> tree.Expr:
        name, chip = chosen.declaration.name, context.compilation.chip
        constructed = chosen.declaration.member_of if name == CONSTRUCTOR else None
        name = constructed.name if constructed else name
        if self._needs and self._needs not in chip.features:
            raise place.reject(f"{name} belongs to {FEATURES[self._needs]}, which {chip.name} lacks")
        template = {**outer, **chosen.context.scope.names}
        for each in template.values():
            if isinstance(each, tree.Const):
                _enumerator(each, place)
        run = call.binder(Site(name, place, chip, template, context.destination))
        arguments = [_enumerator(each, place) for each in arguments]
        if constructed:
            run, arguments = partial(_construct, run), [tree.Build(constructed, []), *arguments]
        unwrapped = [
            operators.dereference(each, place)
            if isinstance(each, tree.Address) and each.target.type.is_object
            else each
            for each in arguments
        ]
        if chosen.result.reference:
            pointer = types.Pointer(chosen.result.type, "stack")
            return operators.dereference(tree.Intrinsic(pointer, name, run, unwrapped, place, call.batchable), place)
        return tree.Intrinsic(chosen.result.type, name, run, unwrapped, place, call.batchable)
