"""Choosing an overload, and specialising it."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from tree_sitter import Node

from npurig.device.errors import CompileError, NotModelledError
from npurig_emulator.ascendc._front import expressions, initializers, names, operators, statements, templates
from npurig_emulator.ascendc._front.scope import Context, Declaration, Entity, Overloads
from npurig_emulator.ascendc._front.syntax import declared_name, function_declarator, part, text
from npurig_emulator.ascendc._place import Place
from npurig_emulator.ascendc._typed import tree, types

_UNMODELLED = {"__simt_vf__": "SIMT", "__simt_callee__": "SIMT", "__cube__": "cube"}


@dataclass
class Signature:
    """A declaration with its template parameters bound, in `context`."""

    declaration: Declaration
    context: Context
    template_arguments: tuple[Entity, ...]
    parameters: list[names.Declared]

    @property
    def result(self) -> names.Declared:
        node = self.declaration.node
        return names.declared(self.context, node, part(node, "declarator"))


def _parameter_nodes(declaration: Declaration) -> list[Node]:
    declarator = function_declarator(declaration.node)
    assert declarator
    declaration.context.unit.require_valid(declarator)
    nodes = [node for node in part(declarator, "parameters").named_children if text(node) != "void"]
    if any(node.type.startswith("variadic") for node in nodes):
        raise declaration.context.place(declarator).refuse(f"the parameter pack of '{declaration.name}'")
    return nodes


def _parameter(context: Context, node: Node) -> names.Declared:
    found = names.declared(context, node, node.child_by_field_name("declarator"))
    return replace(found, type=operators.decayed(found.type))


def signature(declaration: Declaration, given: dict[str, Entity], place: Place) -> Signature:
    context, bound = templates.bind(declaration.context, declaration.template_parameters, given, place)
    return Signature(declaration, context, bound, [_parameter(context, n) for n in _parameter_nodes(declaration)])


def _match(
    declaration: Declaration, explicit: Sequence[Entity], arguments: Sequence[initializers.Argument], place: Place
) -> tuple[tuple[int, ...], Signature]:
    """The signature for these arguments, and its rank: lower is better."""
    nodes = _parameter_nodes(declaration)
    required = sum(node.type == "parameter_declaration" for node in nodes)
    if not required <= len(arguments) <= len(nodes):
        raise place.reject(f"it takes {len(nodes)} arguments")
    given = templates.by_name(declaration.template_parameters, explicit, place)
    generic = 0
    if len(given) < len(declaration.template_parameters):
        context = declaration.context.nested()
        for name in map(templates.parameter_name, declaration.template_parameters):
            context.scope.names[name] = given.get(name, templates.Unknown(name))
        for node, value in zip(nodes, arguments, strict=False):
            pattern = None
            with suppress(CompileError, NotModelledError):  # a type such as `typename T::U` deduces nothing
                pattern = _parameter(context, node)
            if pattern and isinstance(value, tree.Expr):
                generic += isinstance(pattern.type, templates.Unknown)
                templates.deduce(context, pattern.type, operators.decayed(value.type), given, place)
    found = signature(declaration, given, place)
    total = 0
    for position, (parameter, value) in enumerate(zip(found.parameters, arguments, strict=False), 1):
        cost = initializers.cost(parameter, value)
        if cost is None:
            wanted = f"a variable of type {parameter.type}" if parameter.reference else parameter.type
            raise place.reject(f"argument {position} must be {wanted}")
        total += cost
    return (total, bool(declaration.template_parameters), generic), found


def _choose(overloads: Overloads, arguments: Sequence[initializers.Argument], place: Place) -> Signature:
    matches, reasons = [], []
    for declaration in overloads.declarations:
        try:
            matches.append(_match(declaration, overloads.template_arguments, arguments, place))
        except CompileError as error:
            reasons.append(str(error).removeprefix(f"{place}: "))
    written = f"{overloads.name}({', '.join(str(getattr(value, 'type', '{...}')) for value in arguments)})"
    if not matches:
        why = "; or ".join(dict.fromkeys(reasons))
        if any(declaration.bind for declaration in overloads.declarations):
            raise place.refuse(written, f", if Ascend C has such a form. Of the forms it knows: {why}")
        raise place.reject(f"cannot call {written}: {why}")
    matches.sort(key=lambda match: match[0])
    if len(matches) > 1 and matches[0][0] == matches[1][0]:
        raise place.reject(f"the call {written} is ambiguous")
    return matches[0][1]


def with_argument_namespaces(
    context: Context, name: str, found: Overloads | None, arguments: Sequence[initializers.Argument]
) -> Overloads | None:
    """Argument-dependent lookup: `Add(a, b, c, mask)` is found in the namespace of its registers."""
    if found and found.declarations[0].owner:
        return found
    entities: list[Entity] = [found]
    for value in arguments:
        if isinstance(value, tree.Expr) and isinstance(value.type, types.Record):
            template = context.compilation.templates.get(value.type)
            home = template.context.scope if template else context.compilation.members[value.type].parent
            entities.append(home.names.get(name) if home else None)
    return Overloads.merge(name, entities)


def call(
    context: Context,
    overloads: Overloads,
    arguments: Sequence[initializers.Argument],
    place: Place,
    owner: tree.Expr | None = None,
) -> tree.Expr:
    chosen = _choose(overloads, arguments, place)
    declaration = chosen.declaration
    defaults = _parameter_nodes(declaration)[len(arguments) :]
    given = [*arguments, *(expressions.argument(chosen.context, part(node, "default_value")) for node in defaults)]
    values = [initializers.passed(context, *pair, place) for pair in zip(chosen.parameters, given, strict=True)]
    if declaration.owner:
        values.insert(0, operators.reference_to(owner or expressions.this_object(context, place)))
    if declaration.bind:
        return declaration.bind(context, chosen, values, place)
    function = specialise(chosen)
    if function.result is names.AUTO:
        raise place.reject(f"'{function.name}' is called before its return type is known")
    result = tree.Call(function.result, function, values)
    return operators.dereference(result, place) if chosen.result.reference else result


def specialise(chosen: Signature) -> tree.Function:
    """The typed function, made once for each set of template arguments."""
    declaration, key = chosen.declaration, templates.key(chosen.template_arguments)
    if key in declaration.instances:
        return declaration.instances[key]
    unit, place = chosen.context.unit, chosen.context.place(declaration.node)
    unit.require_valid(declaration.node)
    qualifiers, result = unit.qualifiers(declaration.node), chosen.result
    if unmodelled := qualifiers & _UNMODELLED.keys():
        raise place.refuse(f"{_UNMODELLED[min(unmodelled)]} code ('{declaration.name}' is {min(unmodelled)})")
    if result.reference and result.type is names.AUTO:
        raise place.refuse("'auto&' as a return type")
    returned = types.Pointer(result.type, "stack") if result.reference else result.type
    function = declaration.instances[key] = tree.Function(declaration.name, place, qualifiers, returned)
    try:
        _define(function, chosen)
    except BaseException:
        del declaration.instances[key]
        raise
    return function


def _define(function: tree.Function, chosen: Signature) -> None:
    declaration = chosen.declaration
    context = chosen.context.nested(
        function=function,
        returns_reference=chosen.result.reference,
        in_loop=False,
    )
    if declaration.owner:
        this = names.Declared(types.Pointer(declaration.owner, "stack"))
        function.parameters.append(initializers.introduce(context, "this", this, function.place))
    for position, (node, parameter) in enumerate(zip(_parameter_nodes(declaration), chosen.parameters, strict=True)):
        name = declared_name(node.child_by_field_name("declarator"))
        spelling = text(name) if name else f"parameter {position + 1}"
        function.parameters.append(initializers.introduce(context, spelling, parameter, context.place(node)))
    body = statements.lower(context, part(declaration.node, "body"))
    function.body = [tree.VectorScope(body, function.place)] if "__simd_vf__" in function.qualifiers else body
    if function.result is names.AUTO:
        function.result = types.VOID
