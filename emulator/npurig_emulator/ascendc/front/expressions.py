"""Expressions, from syntax to the typed form. `_RULES` has one entry for each kind of syntax node."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from tree_sitter import Node

from npurig_emulator.ascendc.front import (
    calls,
    initializers,
    lambdas,
    literals,
    names,
    operators,
    precedence,
    templates,
)
from npurig_emulator.ascendc.front.scope import Context, Entity, Field, Form, Overloads, Template
from npurig_emulator.ascendc.front.syntax import part, text
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import tree, types

_WORDS = {"and": "&&", "or": "||", "not": "!", "bitand": "&", "bitor": "|", "xor": "^", "compl": "~", "not_eq": "!="}


def lower(context: Context, node: Node) -> tree.Expr:
    if node.type in names.NAMES:
        return _value_of(context, names.resolve(context, node), node)
    if node.type not in _RULES:
        raise context.place(node).refuse(f"the {node.type.replace('_', ' ')} '{text(node)[:40]}'")
    return _RULES[node.type](context, node)


def argument(context: Context, node: Node) -> initializers.Argument:
    """An expression, or a list in braces or parentheses."""
    if node.type not in ("initializer_list", "argument_list"):
        return lower(context, node)
    braces = initializers.Braces()
    for child in node.named_children:
        if child.type == "initializer_pair":
            braces.named[text(part(child, "designator")).lstrip(". ")] = argument(context, part(child, "value"))
        else:
            braces.items.append(argument(context, child))
    return braces


def discarded(context: Context, node: Node) -> tree.Expr:
    """An expression whose value is not used."""
    return _update(context, node, used=False) if node.type == "update_expression" else lower(context, node)


def _value_of(context: Context, entity: Entity, node: Node) -> tree.Expr:
    place = context.place(node)
    if isinstance(entity, Field):
        return _member(this_object(context, place), entity, place)
    if isinstance(entity, tree.Deref):
        return replace(entity, place=place)
    if isinstance(entity, Overloads):
        return calls.pointer_to(entity, place)
    if isinstance(entity, Form):
        raise place.refuse(f"the function '{text(node)}' as a value")
    if not isinstance(entity, tree.Expr):
        raise place.reject(f"'{text(node)}' is not a value")
    return entity


def this_object(context: Context, place: Place) -> tree.Expr:
    pointer = context.scope.lookup("this")
    if pointer is None:
        raise place.reject("a member is used without an object")
    return operators.dereference(pointer, place)


def _member(owner: tree.Expr, field: Field, place: Place) -> tree.Expr:
    value = operators.member(operators.as_base(owner, field.owner, place), field.name, place)
    return operators.dereference(value, place) if field.reference else value


def _selection(context: Context, node: Node) -> tuple[tree.Expr, Entity]:
    """The object and the member of `a.b` or `a->b`."""
    owner, place = lower(context, part(node, "argument")), context.place(node)
    if text(part(node, "operator")) == "->":
        owner = operators.dereference(owner, place)
    if not isinstance(owner.type, types.Record):
        raise place.reject(f"{owner.type} has no members")
    return owner, names.resolve(context, part(node, "field"), context.compilation.members[owner.type])


def _field(context: Context, node: Node) -> tree.Expr:
    owner, entity = _selection(context, node)
    if isinstance(entity, Field):
        return _member(owner, entity, context.place(node))
    return _value_of(context, entity, node)


def operator_of(node: Node) -> str:
    spelling = text(part(node, "operator"))
    return _WORDS.get(spelling, spelling)


def type_in_parentheses(context: Context, node: Node) -> types.Type | None:
    """The type in `(T)`, which the grammar takes for a value in `(T)(x)`, `(T)-1` and `sizeof(T)`."""
    if node.type == "parenthesized_expression" and node.named_children[0].type in names.NAMES:
        entity = names.resolve(context, node.named_children[0])
        return entity if isinstance(entity, types.Type) else None
    return None


def prefixed(context: Context, operator: str, operand: tree.Expr, node: Node) -> tree.Expr:
    place = context.place(node)
    if operator not in ("*", "&"):
        return _overloaded(context, operator, [operand], place) or operators.unary(operator, operand, place)
    if isinstance(operand, tree.Entry) or (isinstance(operand.type, types.FunctionPointer) and operator == "*"):
        return operand
    if operator == "*":
        return _overloaded(context, operator, [operand], place) or operators.dereference(operand, place)
    is_retyped = isinstance(operand, tree.Deref) and getattr(operand.pointer.type, "to", None) != operand.type
    if isinstance(operand, tree.Deref) and not is_retyped:
        return operand.pointer
    return operators.reference_to(operand)


def _overloaded(context: Context, operator: str, operands: list[tree.Expr], place: Place) -> tree.Expr | None:
    """The call of an operator that a class, or a function beside it, defines."""
    if not any(isinstance(each.type, types.Record) for each in operands):
        return None
    name, first = f"operator{operator}", operands[0]
    method = context.compilation.members[first.type].member(name) if isinstance(first.type, types.Record) else None
    if isinstance(method, Overloads) and method.declarations[0].owner:
        return calls.call(context, method, operands[1:], place, first)
    free = (
        None if operator == "=" else calls.with_argument_namespaces(context, name, context.scope.lookup(name), operands)
    )
    return calls.call(context, free, operands, place) if free else None


def combined(context: Context, operator: str, left: tree.Expr, right: tree.Expr, node: Node) -> tree.Expr:
    place = context.place(node)
    return _overloaded(context, operator, [left, right], place) or operators.binary(operator, left, right, place)


def _assignment(context: Context, node: Node) -> tree.Expr:
    target, place = lower(context, part(node, "left")), context.place(node)
    value = argument(context._replace(destination=text(part(node, "left"))), part(node, "right"))
    if isinstance(value, initializers.Braces):
        value = initializers.initialize(context, target.type, value, place)
    if called := _overloaded(context, operator_of(node), [target, value], place):
        return called
    if operator_of(node) == "=":
        made = initializers.initialize(context, target.type, value, place) if value.type != target.type else value
        return operators.assign(target, made, place)
    return operators.update(operator_of(node)[:-1], target, value, place)


def _update(context: Context, node: Node, used: bool = True) -> tree.Expr:
    target = part(node, "argument")
    postfix = used and target.start_byte == node.start_byte
    one = tree.Const(types.INT32, 1)
    return operators.update(operator_of(node)[0], lower(context, target), one, context.place(node), postfix=postfix)


def _conditional(context: Context, node: Node) -> tree.Expr:
    if node.child_by_field_name("consequence") is None:
        raise context.place(node).refuse("'?:' without a middle operand")
    condition, then, otherwise = (lower(context, part(node, f)) for f in ("condition", "consequence", "alternative"))
    return operators.choice(condition, then, otherwise, context.place(node))


def _comma(context: Context, node: Node) -> tree.Expr:
    parts = [discarded(context, part(node, "left")), lower(context, part(node, "right"))]
    return tree.Sequence(parts[-1].type, parts)


def _subscript(context: Context, node: Node) -> tree.Expr:
    owner = lower(context, part(node, "argument"))
    return indexed(context, owner, [lower(context, child) for child in part(node, "indices").named_children], node)


def indexed(context: Context, owner: tree.Expr, indices: list[tree.Expr], node: Node) -> tree.Expr:
    place = context.place(node)
    if isinstance(owner.type, types.Record):
        if method := context.compilation.members[owner.type].member("operator[]"):
            return calls.call(context, method, indices, place, owner)
        raise place.reject(f"{owner.type} has no operator[]")
    if len(indices) != 1:
        raise place.reject("a subscript takes one index")
    return operators.dereference(operators.binary("+", owner, indices[0], place), place)


def named_cast(
    context: Context, place: Place, template: tuple[Entity, ...], arguments: list[initializers.Argument]
) -> tree.Expr:
    match template, arguments:
        case [names.Declared(to)], [tree.Expr() as value]:
            return operators.cast_reference(value, to, place)
        case [types.Record() as to], [tree.Expr()]:
            return initializers.initialize(context, to, initializers.Braces(arguments), place)
        case [types.Type() as to], [tree.Expr() as value]:
            return operators.cast(value, to, place)
    raise place.reject("a cast takes one type and one value")


def _sizeof(context: Context, node: Node) -> tree.Expr:
    if written := node.child_by_field_name("type"):
        entity = names.template_argument(context, written)
    else:
        entity = type_in_parentheses(context, part(node, "value")) or lower(context, part(node, "value"))
    type_ = entity if isinstance(entity, types.Type) else entity.type
    return tree.Const(types.UINT64, operators.size_of(type_, context.place(node)))


def _compound_literal(context: Context, node: Node) -> tree.Expr:
    written = part(node, "type")
    type_ = names.base_type(context, part(written, "type") if written.type == "type_descriptor" else written)
    return initializers.initialize(context, type_, argument(context, part(node, "value")), context.place(node))


def _call(context: Context, node: Node) -> tree.Expr:
    callee, place = part(node, "function"), context.place(node)
    if callee.type == "field_expression":
        owner, entity = _selection(context, callee)
        return _apply(context, entity, _arguments(context, node), place, owner)
    if callee.type == "lambda_expression":
        form, copies = lambdas.define(context, callee)
        if not copies:
            return _apply(context, form, _arguments(context, node), place)
    if callee.type not in names.NAMES:
        called = type_in_parentheses(context, callee) or lower(context, callee)
        return _apply(context, called, _arguments(context, node), place)
    name = part(callee, "name") if callee.type == "template_function" else callee
    if name.type != "identifier":
        return _apply(
            context, _declared_by(context, node, names.resolve(context, callee)), _arguments(context, node), place
        )
    arguments = _arguments(context, node)
    # A template also finds later functions beside the types of its arguments.
    if all(isinstance(each, tree.Expr) and _is_built_in(each.type) for each in arguments):
        entity = _declared_by(context, node, context.lookup(name))
    else:
        entity = context.scope.lookup(text(name))
    if entity is None or isinstance(entity, Overloads):
        entity = calls.with_argument_namespaces(context, text(name), entity, arguments) or names.resolve(context, name)
    return _apply(
        context, entity if name is callee else names.with_arguments(context, callee, entity), arguments, place
    )


def _declared_by(context: Context, call: Node, entity: Entity) -> Entity:
    return entity.seen_from(context, call) if isinstance(entity, Overloads) else entity


def _is_built_in(type_: types.Type) -> bool:
    if isinstance(type_, types.Record) and type_.native:
        return all(_is_built_in(each) for each in type_.arguments if isinstance(each, types.Type))
    return _is_built_in(type_.to) if isinstance(type_, types.Pointer) else isinstance(type_, types.Scalar)


def _arguments(context: Context, call: Node) -> list[initializers.Argument]:
    return [argument(context, child) for child in part(call, "arguments").named_children]


def _apply(
    context: Context,
    entity: Entity,
    arguments: list[initializers.Argument],
    place: Place,
    owner: tree.Expr | None = None,
) -> tree.Expr:
    if isinstance(entity, Overloads):
        return calls.call(context, entity, arguments, place, owner)
    if isinstance(entity, Form):
        return entity.lower(context, place, entity.template_arguments, arguments)
    if isinstance(entity, Field):
        entity = _member(owner or this_object(context, place), entity, place)
    if isinstance(entity, tree.Expr) and isinstance(entity.type, types.Record):
        return _apply(context, context.compilation.members[entity.type].member("operator()"), arguments, place, entity)
    if isinstance(entity, tree.Expr) and isinstance(entity.type, types.FunctionPointer):
        return calls.through_pointer(context, entity, arguments, place)
    if isinstance(entity, Template):
        entity = templates.instantiate(entity, (), place)
    if not isinstance(entity, types.Type):
        raise place.refuse("a call of anything but a named function")
    if len(arguments) == 1 and not entity.is_object:
        return named_cast(context, place, (entity,), arguments)
    return initializers.initialize(context, entity, initializers.Braces(arguments), place)


def misparsed_arguments(context: Context, declarator: Node) -> list[initializers.Argument]:
    """The values in `f(a, b)` where the grammar saw a function's parameter types."""
    parameters = part(declarator, "parameters").named_children
    if any(each.type != "parameter_declaration" or each.named_child_count != 1 for each in parameters):
        raise context.place(declarator).refuse(f"'{text(declarator)}', which reads as a function's declaration")
    return [lower(context, part(each, "type")) for each in parameters]


def misparsed_call(context: Context, node: Node, declarator: Node) -> tree.Expr:
    entity = names.resolve(context, part(node, "type"))
    return _apply(context, entity, misparsed_arguments(context, declarator), context.place(node))


_RULES: dict[str, Callable[[Context, Node], tree.Expr]] = {
    "number_literal": literals.number,
    "true": lambda context, node: tree.Const(types.BOOL, True),
    "false": lambda context, node: tree.Const(types.BOOL, False),
    "null": lambda context, node: tree.Const(types.NULLPTR, 0),
    "char_literal": literals.character,
    "string_literal": literals.string,
    "concatenated_string": literals.string,
    "this": lambda context, node: operators.reference_to(this_object(context, context.place(node))),
    "parenthesized_expression": lambda context, node: lower(context, node.named_children[0]),
    **dict.fromkeys(
        ("unary_expression", "binary_expression", "pointer_expression", "cast_expression"),
        lambda context, node: precedence.lower(context, node),
    ),
    "assignment_expression": _assignment,
    "update_expression": _update,
    "conditional_expression": _conditional,
    "comma_expression": _comma,
    "subscript_expression": _subscript,
    "field_expression": _field,
    "sizeof_expression": _sizeof,
    "compound_literal_expression": _compound_literal,
    "call_expression": _call,
}
