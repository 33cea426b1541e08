"""Constructors. Each becomes a function that makes an object and returns it."""

from __future__ import annotations

import re

from tree_sitter import Node

from npurig_emulator.ascendc.front import calls, expressions, initializers, names, operators
from npurig_emulator.ascendc.front.scope import CONSTRUCTOR, Context, Declaration, Field, Lazy, Overloads, Scope
from npurig_emulator.ascendc.front.syntax import text
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import tree, types


def of(context: Context, record: types.Record) -> Overloads | None:
    found = context.compilation.members[record].names.get(CONSTRUCTOR)
    overloads: Overloads | None = found.get() if isinstance(found, Lazy) else found
    return overloads


def construct(
    context: Context, record: types.Record, value: initializers.Braces | None, place: Place
) -> tree.Expr | None:
    """A call of the constructor that these values choose, or None for a record that is filled field by field."""
    overloads, given = of(context, record), bool(value and (value.items or value.named))
    if overloads and not given and (record.native or any(map(_is_defaulted, overloads.declarations))):
        overloads = None
    if overloads:
        return calls.call(context, overloads, value.items if value else [], place)
    if given or not any(_needs_object(context, record, name) for name in record.fields):
        return None
    function = tree.Function(record.name, place, frozenset(("constexpr",)), record)
    inner = context._replace(scope=Scope(context.compilation.members[record]), function=function)
    made, function.body = begin(inner, record, None, zeroed=value is not None)
    function.body.append(tree.Return(made))
    return tree.Call(record, function, [])


def _is_defaulted(declaration: Declaration) -> bool:
    return bool(re.search(r"\(\s*\)\s*=\s*default", text(declaration.node)))


def _needs_object(context: Context, record: types.Record, name: str) -> bool:
    """Whether a field's default mentions the object that is being made."""
    default = context.compilation.defaults.get((record, name))
    if default is None:
        return False
    found = map(default[0].scope.names.get, words := re.findall(r"\w+", text(default[1])))
    inherited = bool(record.embedded) and any(word.isidentifier() for word in words)
    return "this" in words or inherited or any(isinstance(each, Field | Overloads) for each in found)


def begin(
    context: Context, record: types.Record, node: Node | None, *, zeroed: bool = False
) -> tuple[tree.Expr, list[tree.Node]]:
    """The new object, and the statements that give its fields their first values. `this` enters the scope."""
    assert context.function
    place = context.function.place
    made = tree.Variable(record, "the new object", place)
    this = context.scope.names["this"] = operators.reference_to(made)
    written = _written(context, record, node)
    if "" in written:
        return made, [tree.Declare(made, initializers.initialize(context, record, written[""], place))]
    blank = tree.Build(record, [tree.Const(type_, None) for type_ in record.fields.values()])
    body: list[tree.Node] = [tree.Declare(made, blank)]
    for index, (name, type_) in enumerate(record.fields.items()):
        value: initializers.Argument | None = written.get(name)
        if value is None and (default := context.compilation.defaults.get((record, name))):
            home = default[0].nested()
            home.scope.names["this"] = this
            value = expressions.argument(home, default[1])
        first = initializers.field_value(
            context, record, name, value or (initializers.Braces() if zeroed else None), place
        )
        body.append(tree.Assign(type_, tree.Member(type_, made, index, name, place), first, initialises=True))
    return made, body


def _written(context: Context, record: types.Record, node: Node | None) -> dict[str, initializers.Argument]:
    """The member initialisers by field. The key "" is a call of another constructor."""
    found: dict[str, initializers.Argument] = {}
    lists = [child for child in node.named_children if child.type == "field_initializer_list"] if node else []
    for each in lists[0].named_children if lists else ():
        target, value = each.named_children[0], expressions.argument(context, each.named_children[-1])
        entity = text(target) if text(target) in record.fields else names.resolve(context, target)
        if isinstance(entity, types.Record):
            entity = next(iter(types.path_to(record, entity) or []), "")
        if not isinstance(entity, str):
            raise context.place(each).refuse(f"the member initialiser '{text(each)}'")
        found[entity] = value
    return found
