"""Lambdas that are called at once, or by the name that they are given. What they capture is passed at each call."""

from __future__ import annotations

import re
from functools import partial

from tree_sitter import Node

from npurig_emulator.ascendc.front import calls, initializers, names, operators, quotes, statements
from npurig_emulator.ascendc.front.scope import Context, Entity, Form
from npurig_emulator.ascendc.front.syntax import declared_name, part, text
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import tree, types


def define(context: Context, node: Node) -> tuple[Form, list[tree.Node]]:
    """What calls it, and the statements that copy what it captures by value."""
    place, listed = context.place(node), re.sub(r"\s", "", text(part(node, "captures")))[1:-1].split(",")
    if node.child_by_field_name("template_parameters") or not all(re.fullmatch(r"=|&?\w*", each) for each in listed):
        raise place.refuse("this form of lambda")
    captured: dict[str, tree.Expr] = {}
    copies: list[tree.Node] = []
    for name in dict.fromkeys(
        ["this", *re.findall(r"[A-Za-z_]\w*", quotes.without_literals(text(part(node, "body"))))]
    ):
        if (value := _local(context, name)) is None:
            continue
        if name != "this" and (name in listed or ("=" in listed and f"&{name}" not in listed)):
            copy = tree.Variable(value.type, name, place)
            copies.append(tree.Declare(copy, initializers.initialize(context, value.type, value, place)))
            value = copy
        captured[name] = value
    return Form(partial(_call, context, node, captured)), copies


def _local(context: Context, name: str) -> tree.Expr | None:
    scope = context.scope
    while name not in scope.names and scope.parent:
        scope = scope.parent
    found = scope.names.get(name)
    return found if isinstance(found, tree.Expr) and not isinstance(found, tree.Const) else None


def _call(
    home: Context,
    node: Node,
    captured: dict[str, tree.Expr],
    caller: Context,
    place: Place,
    template: tuple[Entity, ...],
    arguments: list[initializers.Argument],
) -> tree.Expr:
    if any(_local(caller, name) is not _local(home, name) for name in captured):
        raise place.refuse("a call of a lambda where what it captures is hidden")
    declarator = node.child_by_field_name("declarator")
    written = part(declarator, "parameters").named_children if declarator else []
    if len(written) != len(arguments):
        raise place.refuse(f"a call with {len(arguments)} arguments of a lambda that has {len(written)} parameters")
    result = (calls.trailing_type(home, declarator) if declarator else None) or names.Declared(names.AUTO)
    if result.reference:
        raise place.refuse("a lambda that returns a reference")
    function = tree.Function("the lambda", home.place(node), frozenset(("constexpr",)), result.type)
    outer = home.for_function(function)
    context, values = outer.nested(), list[tree.Expr]()
    for name, value in captured.items():
        function.parameters.append(
            initializers.introduce(outer, name, names.Declared(value.type, reference=True), place)
        )
        values.append(operators.reference_to(value))
    for position, (each, given) in enumerate(zip(written, arguments, strict=True)):
        declared = initializers.completed(calls.parameter(home, each), given, place)
        spelling = declared_name(each.child_by_field_name("declarator"))
        function.parameters.append(
            initializers.introduce(context, text(spelling) if spelling else f"#{position}", declared, place)
        )
        values.append(initializers.passed(caller, declared, given, place))
    function.body = statements.lower(context, part(node, "body"))
    if function.result is names.AUTO:
        function.result = types.VOID
    return tree.Call(function.result, function, values)
