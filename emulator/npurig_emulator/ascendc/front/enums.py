"""Enums."""

from __future__ import annotations

from functools import partial

from tree_sitter import Node

from npurig_emulator.ascendc.front import expressions, names, operators
from npurig_emulator.ascendc.front.scope import Context, Entity, Lazy
from npurig_emulator.ascendc.front.syntax import part, text
from npurig_emulator.ascendc.typed import tree, types


def declare(context: Context, node: Node) -> Lazy:
    scoped = any(child.type in ("class", "struct") for child in node.children)
    enum = Lazy(partial(_define, context, node, scoped))
    if name := node.child_by_field_name("name"):
        context.note(name)
        context.scope.names[text(name)] = enum

    def enumerator(spelling: str) -> Entity:
        return context.compilation.members[enum.get()].names[spelling]

    for child in () if scoped else part(node, "body").named_children:
        if name := child.child_by_field_name("name"):
            context.note(name)
            context.scope.names[text(name)] = Lazy(partial(enumerator, text(name)))
    return enum


def _define(home: Context, node: Node, scoped: bool) -> types.Enum:
    home.unit.require_valid(node)
    name, base, place = node.child_by_field_name("name"), node.child_by_field_name("base"), home.place(node)
    underlying = names.base_type(home, base) if base else types.INT32
    if not isinstance(underlying, types.Scalar) or underlying.kind not in ("int", "bool"):
        raise place.reject(f"an enum cannot be based on {underlying}")
    enum, context = types.Enum(text(name) if name else "an unnamed enum", underlying, scoped), home.nested()
    value = -1
    for child in part(node, "body").named_children:
        written = child.child_by_field_name("value")
        value = operators.whole_number(expressions.lower(context, written), place) if written else value + 1
        if not underlying.limits[0] <= value <= underlying.limits[1]:
            raise place.refuse(f"an enumerator outside {underlying} ({text(child)})")
        context.scope.names[text(part(child, "name"))] = tree.Const(underlying, value)
        enum.names.setdefault(value, text(part(child, "name")))
    for constant in context.scope.names.values():
        constant.type = enum
    home.compilation.members[enum] = context.scope
    return enum
