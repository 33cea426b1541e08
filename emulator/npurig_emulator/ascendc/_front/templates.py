"""Binding and deducing template parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from tree_sitter import Node

from npurig_emulator.ascendc._front import names, operators
from npurig_emulator.ascendc._front.scope import Context, Entity, Overloads, Template
from npurig_emulator.ascendc._front.syntax import declared_name, text
from npurig_emulator.ascendc._place import Place
from npurig_emulator.ascendc._typed import tree, types

_TYPE_PARAMETERS = ("type_parameter_declaration", "optional_type_parameter_declaration")
_VALUE_PARAMETERS = ("parameter_declaration", "optional_parameter_declaration")


@dataclass(frozen=True)
class Unknown(types.Type):
    """A parameter that is still to be deduced."""

    name: str


@dataclass(frozen=True, eq=False)
class Pattern(types.Type):
    """A class template applied to unknowns, such as `RegTensor<T>`."""

    template: Template
    arguments: tuple[Entity, ...]


def parameter_name(parameter: Node) -> str:
    if parameter.type == "type_parameter_declaration":
        name = next(iter(parameter.named_children), None)
    else:
        name = parameter.child_by_field_name("name") or declared_name(parameter.child_by_field_name("declarator"))
    return text(name) if name else f"#{parameter.start_byte}"


def bind(
    home: Context, parameters: Sequence[Node], given: Mapping[str, Entity], place: Place
) -> tuple[Context, tuple[Entity, ...]]:
    """A context in which each parameter stands for what is given, or else for its default."""
    context = home.nested()
    for parameter in parameters:
        name = parameter_name(parameter)
        if parameter.type not in _TYPE_PARAMETERS + _VALUE_PARAMETERS:
            raise home.place(parameter).refuse(f"the template parameter '{text(parameter)}'")
        argument = given.get(name)
        if argument is None:
            default = parameter.child_by_field_name("default_type") or parameter.child_by_field_name("default_value")
            if default is None:
                raise place.reject(f"template parameter '{name}' cannot be deduced")
            argument = names.template_argument(context, default)
        context.scope.names[name] = _fit(context, parameter, argument, place)
    return context, tuple(context.scope.names.values())


def _fit(context: Context, parameter: Node, argument: Entity, place: Place) -> Entity:
    if parameter.type in _TYPE_PARAMETERS:
        if isinstance(argument, names.Declared):
            raise place.refuse("a reference type as a template argument")
        if not isinstance(argument, types.Type):
            raise place.reject(f"template parameter '{parameter_name(parameter)}' needs a type")
        return argument
    wanted = names.declared(context, parameter, parameter.child_by_field_name("declarator")).type
    if wanted is names.AUTO and isinstance(argument, tree.Const | Overloads):
        return argument
    if not isinstance(argument, tree.Const):
        raise place.reject(f"template parameter '{parameter_name(parameter)}' needs a constant of type {wanted}")
    return operators.constant(operators.convert(argument, wanted, place), place)


def by_name(parameters: Sequence[Node], arguments: Sequence[Entity], place: Place) -> dict[str, Entity]:
    if len(arguments) > len(parameters) and not any(p.type.startswith("variadic") for p in parameters):
        raise place.reject(f"{len(arguments)} template arguments are given for {len(parameters)} parameters")
    return dict(zip(map(parameter_name, parameters), arguments, strict=False))


def key(arguments: Sequence[Entity]) -> tuple[object, ...]:
    """Equal for arguments that give the same specialisation."""

    def one(argument: Entity) -> object:
        if isinstance(argument, Overloads):
            return tuple(argument.declarations), key(argument.template_arguments)
        return (argument.type, repr(argument.value)) if isinstance(argument, tree.Const) else argument

    return tuple(map(one, arguments))


def instantiate(template: Template, arguments: tuple[Entity, ...], place: Place) -> Entity:
    if any(isinstance(argument, Unknown | Pattern) for argument in arguments):
        return Pattern(template, arguments)
    context, bound = bind(template.context, template.parameters, by_name(template.parameters, arguments, place), place)
    if key(bound) not in template.instances:
        entity = template.instances[key(bound)] = template.make(context, bound)
        if isinstance(entity, types.Record):
            context.compilation.templates.setdefault(entity, template)
    return template.instances[key(bound)]


def deduce(context: Context, pattern: Entity, actual: Entity, found: dict[str, Entity], place: Place) -> None:
    """Record in `found` what the unknowns of `pattern` must be for it to equal `actual`."""
    match pattern:
        case Unknown(name):
            if key([found.setdefault(name, actual)]) != key([actual]):
                raise place.reject(f"'{name}' would be both {found[name]} and {actual}")
        case types.Pointer(to) if isinstance(actual, types.Pointer):
            deduce(context, to, actual.to, found, place)
        case Pattern(template, arguments) if context.compilation.templates.get(actual) is template:
            for inner, argument in zip(arguments, actual.arguments, strict=False):
                deduce(context, inner, argument, found, place)
