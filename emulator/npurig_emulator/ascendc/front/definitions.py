"""Finding the body of a function: an explicit specialisation, its own, or one that stands apart."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress

from tree_sitter import Node

from npurig.device.errors import CompileError
from npurig_emulator.ascendc.front import calls, names, templates
from npurig_emulator.ascendc.front.scope import Context, Definition, Entity, Overloads, Scope
from npurig_emulator.ascendc.front.syntax import bare, part, template_heads
from npurig_emulator.ascendc.typed import types


def find(chosen: calls.Signature) -> tuple[Context, Node]:
    """The definition, and a context in which its template parameters are bound."""
    declaration, found = chosen.declaration, []
    for definition in _candidates(chosen):
        with suppress(CompileError):
            if (context := _bound(definition, chosen)) and _same_parameters(context, definition.node, chosen):
                found.append((sum(map(len, definition.template_heads)), context, definition.node))
    if found:
        return min(found, key=lambda each: each[0])[1:]
    if declaration.node.child_by_field_name("body"):
        return chosen.context, declaration.node
    chosen.context.unit.require_valid(declaration.node)  # its body may have been lost in a syntax error
    raise chosen.context.place(declaration.node).refuse(declaration.title, ", which is declared and not defined")


def _candidates(chosen: calls.Signature) -> Iterator[Definition]:
    declaration = chosen.declaration
    yield from declaration.context.compilation.definitions.get(declaration.name, [])
    siblings = declaration.context.scope.names.get(declaration.name)
    if (
        isinstance(siblings, Overloads)
        and not declaration.member_of
        and not declaration.node.child_by_field_name("body")
    ):
        for each in siblings.declarations:
            if each.node.child_by_field_name("body"):
                yield Definition(each.context, each.node, [], each.node, template_heads(each.node))


def _bound(definition: Definition, chosen: calls.Signature) -> Context | None:
    declaration, heads = chosen.declaration, list(definition.template_heads)
    context = definition.context._replace(scope=Scope(declaration.context.scope))
    if bool(declaration.template_parameters) > len(heads):
        return None
    own = heads.pop() if declaration.template_parameters else []
    if record := declaration.member_of:
        arguments = _class_arguments(definition, [each for head in heads for each in head], record)
        if arguments is None:
            return None
        context.scope.names.update(arguments)
    elif heads or _namespace(definition) is not declaration.context.scope:
        return None
    if own:
        if len(own) != len(chosen.template_arguments):
            return None
        context.scope.names.update(zip(map(templates.parameter_name, own), chosen.template_arguments, strict=True))
    elif definition.name.type.startswith("template_"):
        written = [names.template_argument(context, each) for each in part(definition.name, "arguments").named_children]
        if not all(map(templates.same, written, chosen.template_arguments)):
            return None
    return context


def _namespace(definition: Definition) -> Scope | None:
    """Where a function that is no method belongs."""
    scope: Entity = definition.context.scope
    for index, qualifier in enumerate(definition.qualifiers):
        scope = (scope.member if index else scope.lookup)(bare(qualifier))
        if not isinstance(scope, Scope):
            return None
    found: Scope = scope
    return found


def _class_arguments(definition: Definition, parameters: list[Node], record: types.Record) -> dict[str, Entity] | None:
    """What the parameters are if the definition belongs to this class."""
    if not definition.qualifiers or bare(definition.qualifiers[-1]) != record.name:
        return None
    context = templates.with_unknowns(definition.context, parameters)
    scope = names.scope_of(context, definition.qualifiers[:-1]) if definition.qualifiers[1:] else None
    pattern = names.resolve(context, definition.qualifiers[-1], scope)
    found: dict[str, Entity] = {}
    if not templates.matches(context, pattern, record, found):
        return None
    # A member of the primary template is not one of a partial specialisation, nor the other way round.
    body = context.compilation.members[record].parent
    return found if not parameters or (body and len(body.names) == len(parameters)) else None


def _same_parameters(context: Context, node: Node, chosen: calls.Signature) -> bool:
    written = [calls.parameter(context, each) for each in calls.parameter_nodes(context, node)]
    return [(p.type, p.reference) for p in written] == [(p.type, p.reference) for p in chosen.parameters]
