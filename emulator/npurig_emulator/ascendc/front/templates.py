"""Binding and deducing template parameters."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from tree_sitter import Node

from npurig.device.errors import CompileError, NotModelledError
from npurig_emulator.ascendc.front import names, operators
from npurig_emulator.ascendc.front.scope import Context, Entity, Overloads, Template
from npurig_emulator.ascendc.front.syntax import declared_name, text
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import tree, types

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
    if isinstance(wanted, types.FunctionPointer) and isinstance(argument, Overloads):
        return argument  # each call chooses among the overloads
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


def with_unknowns(home: Context, parameters: Sequence[Node], given: Mapping[str, Entity] | None = None) -> Context:
    context = home.nested()
    for name in map(parameter_name, parameters):
        context.scope.names[name] = (given or {}).get(name, Unknown(name))
    return context


def _is_open(argument: Entity) -> bool:
    return _is_open(argument.to) if isinstance(argument, types.Pointer) else isinstance(argument, Unknown | Pattern)


def instantiate(template: Template, arguments: tuple[Entity, ...], place: Place) -> Entity:
    if any(map(_is_open, arguments)):
        return Pattern(template, arguments)
    if (written := key(arguments)) in template.instances:
        return template.instances[written]
    context, bound = bind(template.context, template.parameters, by_name(template.parameters, arguments, place), place)
    if key(bound) not in template.instances:
        make = template.make
        if special := _specialisation(template, bound, place):
            make, context = special[0].make, bind(special[0].context, special[0].parameters, special[1], place)[0]
        template.instances[key(bound)] = make(
            context._replace(template=template, unit=context.unit.used_at(place)), bound
        )
    return template.instances.setdefault(written, template.instances[key(bound)])


def _specialisation(
    template: Template, bound: tuple[Entity, ...], place: Place
) -> tuple[Template, dict[str, Entity]] | None:
    """The most specialised of those that match, with its own arguments."""
    viable = []
    for written, special in template.specialisations:
        context, found = with_unknowns(special.context, special.parameters), dict[str, Entity]()
        patterns = [_pattern(context, each) for each in written.named_children]
        if _all_match(context, patterns, bound, found):
            context = with_unknowns(special.context, special.parameters, found)
            with suppress(CompileError):  # a failed substitution only rules this one out
                actual = [names.template_argument(context, each) for each in written.named_children]
                given = by_name(template.parameters, actual, place)
                if key(bind(template.context, template.parameters, given, place)[1]) == key(bound):
                    viable.append((patterns, special, found))
    for patterns, special, found in viable:
        if all(_all_match(special.context, other, patterns, {}) for other, _, _ in viable):
            return special, found
    if viable:
        raise place.refuse(f"the choice between these specialisations of '{template.name}'")
    return None


def _pattern(context: Context, node: Node) -> Entity:
    """None for an argument from which nothing can be deduced, such as `enable_if_t<...>` or `N + 1`."""
    if node.type == "type_descriptor" and "const" in context.unit.qualifiers(node):
        raise context.place(node).refuse("a specialisation for const types")
    with suppress(CompileError, NotModelledError):
        pattern = names.template_argument(context, node)
        return None if isinstance(pattern, Pattern) and not pattern.template.is_class else pattern
    return None


def same(first: Entity, second: Entity) -> bool:
    if isinstance(first, tree.Const) and isinstance(second, tree.Const):
        return bool(first.value == second.value)
    return key([first]) == key([second])


def _all_match(
    context: Context, patterns: Sequence[Entity], actual: Sequence[Entity], found: dict[str, Entity]
) -> bool:
    return all(matches(context, *pair, found) for pair in zip(patterns, actual, strict=False))


def matches(context: Context, pattern: Entity, actual: Entity, found: dict[str, Entity]) -> bool:
    """Whether some values of its unknowns, which are recorded in `found`, make `pattern` equal `actual`."""
    match pattern:
        case None:
            return True
        case Unknown(name):
            return same(found.setdefault(name, actual), actual)
        case types.Pointer(to, space):
            return (
                isinstance(actual, types.Pointer) and actual.space == space and matches(context, to, actual.to, found)
            )
        case Pattern(template, arguments):
            origin = actual.template if isinstance(actual, Pattern) else None
            origin = context.compilation.templates.get(actual) if isinstance(actual, types.Record) else origin
            return origin is template and _all_match(context, arguments, actual.arguments, found)
    return same(pattern, actual)


def deduce(context: Context, pattern: Entity, actual: Entity, found: dict[str, Entity], place: Place) -> None:
    """Record in `found` what the unknowns of `pattern` must be for it to equal `actual`."""
    match pattern:
        case Unknown(name):
            if key([found.setdefault(name, actual)]) != key([actual]):
                raise place.reject(f"'{name}' would be both {found[name]} and {actual}")
        case types.Pointer(to) if isinstance(actual, types.Pointer):
            deduce(context, to, actual.to, found, place)
        case Pattern(template) if (
            isinstance(actual, types.Record) and context.compilation.templates.get(actual) is not template
        ):
            for name in actual.embedded:
                deduce(context, pattern, actual.fields[name], found, place)
        case Pattern(_, arguments) if isinstance(actual, types.Record):
            for inner, argument in zip(arguments, actual.arguments, strict=False):
                deduce(context, inner, argument, found, place)
