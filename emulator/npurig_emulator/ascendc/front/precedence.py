"""Regrouping operators where the grammar has to guess: `(a) - b` is a cast if `a` is a type, and otherwise is not."""

from __future__ import annotations

from collections.abc import Callable

from tree_sitter import Node

from npurig_emulator.ascendc.front import expressions, literals, names, operators
from npurig_emulator.ascendc.front.scope import Context
from npurig_emulator.ascendc.front.syntax import part, text
from npurig_emulator.ascendc.typed import tree, types

_LEVELS = ("* / %", "+ -", "<< >>", "<=>", "< <= > >=", "== !=", "&", "^", "|", "&&", "||")
_PREFIXES = ("unary_expression", "pointer_expression")

Operand = tree.Expr | types.Type
"""A type stands for `(T)`, until the operand after it is known."""
Chain = tuple[list[Operand], list[tuple[str, Node]]]
"""Operands, and the operators between them."""


def lower(context: Context, node: Node) -> tree.Expr:
    operands, between = _chain(context, node)
    for index in reversed(range(len(between))):
        if isinstance(to := operands[index], types.Type):
            operator, at = between.pop(index)
            value = expressions.prefixed(context, operator, _value(context, operands.pop(index + 1), at), at)
            operands[index] = operators.cast(value, to, context.place(at))
    values = [_value(context, each, node) for each in operands]
    for level in _LEVELS if between else ():
        index = 0
        while index < len(between):
            if between[index][0] in level.split():
                operator, at = between.pop(index)
                values[index] = expressions.combined(context, operator, values[index], values.pop(index + 1), at)
            else:
                index += 1
    if between:
        raise context.place(node).refuse(f"the operator {between[0][0]}")
    return values[0]


def _value(context: Context, operand: Operand, node: Node) -> tree.Expr:
    if isinstance(operand, types.Type):
        raise context.place(node).reject(f"the type {operand} is not a value")
    return operand


def _chain(context: Context, node: Node) -> Chain:
    if node.type == "binary_expression":
        left, right = _chain(context, part(node, "left")), _chain(context, part(node, "right"))
        return left[0] + right[0], [*left[1], (expressions.operator_of(node), node), *right[1]]
    if node.type in _PREFIXES:
        operator = expressions.operator_of(node)
        return _first(
            context, part(node, "argument"), lambda value: expressions.prefixed(context, operator, value, node)
        )
    if node.type == "cast_expression":
        return _cast(context, node)
    return [expressions.type_in_parentheses(context, node) or expressions.lower(context, node)], []


def _first(context: Context, node: Node, apply: Callable[[tree.Expr], tree.Expr]) -> Chain:
    """A prefix belongs to the first operand alone."""
    operands, between = _chain(context, node)
    return [apply(_value(context, operands[0], node)), *operands[1:]], between


def _cast(context: Context, node: Node) -> Chain:
    written, value, place = part(node, "type"), part(node, "value"), context.place(node)
    left = _misread_value(context, written)
    if left is None:
        to = names.template_argument(context, written)
        return _first(context, value, lambda each: expressions.named_cast(context, place, (to,), [each]))
    if value.type in _PREFIXES:
        operands, between = _chain(context, part(value, "argument"))
        return [left, *operands], [(expressions.operator_of(value), value), *between]
    if value.type == "number_literal" and text(value)[0] in "+-":
        return [left, literals.unsigned_number(context, value)], [(text(value)[0], value)]
    raise place.refuse(f"'{text(node)[:40]}', which reads as a cast")


def _misread_value(context: Context, written: Node) -> tree.Expr | None:
    """The value of `a` or `a[i]` where the grammar saw a type."""
    name, declarator = part(written, "type"), written.child_by_field_name("declarator")
    if name.type not in names.NAMES or isinstance(names.resolve(context, name), types.Type):
        return None
    value = expressions.lower(context, name)
    if declarator and declarator.type == "abstract_array_declarator" and declarator.named_child_count == 1:
        return expressions.indexed(context, value, [expressions.lower(context, part(declarator, "size"))], written)
    if declarator:
        raise context.place(written).refuse(f"'({text(written)})', which reads as a type")
    return value
