"""Statements, from syntax to the typed form. `_RULES` has one entry for each kind of syntax node."""

from __future__ import annotations

from collections.abc import Callable

from tree_sitter import Node

from npurig_emulator.ascendc.front import declarations, expressions, initializers, lambdas, names, operators
from npurig_emulator.ascendc.front.scope import Context
from npurig_emulator.ascendc.front.syntax import declared_name, function_declarator, part, text
from npurig_emulator.ascendc.typed import tree, types


def lower(context: Context, node: Node | None) -> list[tree.Node]:
    if node is None:
        return []
    trail = context.compilation.trail
    depth, lowered = len(trail), []
    trail.append(node.start_byte)
    if node.type in _RULES:
        lowered = _RULES[node.type](context, node)
    elif node.type in declarations.RULES:
        declarations.RULES[node.type](context, node)
    else:
        raise context.place(node).refuse(f"the {node.type.replace('_', ' ')}")
    del trail[depth:]
    return lowered


def _compound(context: Context, node: Node) -> list[tree.Node]:
    inner = context.nested()
    return [statement for child in node.named_children for statement in lower(inner, child)]


def _declaration(context: Context, node: Node) -> list[tree.Node]:
    statements: list[tree.Node] = []
    words, place = context.unit.qualifiers(node), context.place(node)
    if (written := node.child_by_field_name("type")) and written.type in declarations.TYPE_DEFINITIONS:
        declarations.declare(context, written)
    for declarator in node.children_by_field_name("declarator"):
        if declarator.type == "structured_binding_declarator" or text(declarator).lstrip("& ").startswith("["):
            raise place.refuse("structured bindings")
        name = text(declared_name(declarator) or declarator)
        value: initializers.Argument | None = None
        if (written := declarator.child_by_field_name("value")) and written.type == "lambda_expression":
            context.scope.names[name], copies = lambdas.define(context, written)
            statements += copies
            continue
        if written:
            value = expressions.argument(context._replace(destination=name), written)
        elif declarator.type == "function_declarator" and function_declarator(node):
            value = initializers.Braces(expressions.misparsed_arguments(context, declarator))
        declared = initializers.completed(names.declared(context, node, declarator), value, place)
        first = initializers.passed(context._replace(destination=name), declared, value, place)
        if "constexpr" in words or (declared.const and not declared.reference and _folds(first, words)):
            target = first.target if declared.reference and isinstance(first, tree.Address) else first
            context.scope.names[name] = operators.constant(target, place)
            continue
        if "static" in words:
            raise place.refuse(f"the static variable '{name}'")
        variable = initializers.introduce(context, name, declared, place)
        variable.starts_unset = value is None and not declared.type.is_object
        statements.append(tree.Declare(variable, first))
    return statements


def _folds(value: tree.Expr, words: frozenset[str]) -> bool:
    return ("static" in words or not value.type.is_object) and operators.is_constant(value)


def _condition(context: Context, node: Node) -> tree.Expr:
    if node.type == "condition_clause":
        node = part(node, "value")
    return operators.convert(expressions.lower(context, node), types.BOOL, context.place(node))


def _if(context: Context, node: Node) -> list[tree.Node]:
    clause, then, otherwise = (
        part(node, "condition"),
        part(node, "consequence"),
        node.child_by_field_name("alternative"),
    )
    if text(clause) == "(__VEC_SCOPE__)":
        return [tree.VectorScope(lower(context.nested(), then), context.place(node))]
    context = context.nested()
    before, condition = lower(context, clause.child_by_field_name("initializer")), _condition(context, clause)
    if any(child.type == "constexpr" for child in node.children):
        taken = operators.constant(condition, context.place(node)).value
        return before + lower(context.nested(), then if taken else otherwise)
    return [*before, tree.If(condition, lower(context.nested(), then), lower(context.nested(), otherwise))]


def _switch(home: Context, node: Node) -> list[tree.Node]:
    """A loop that runs once, so that `break` leaves it. Each case runs if the chosen one is not after it."""
    place, clause = home.place(node), part(node, "condition")
    continues, chosen = tree.Variable(types.BOOL, "", place), tree.Variable(types.INT32, "", place)
    context = home.nested(switch_continues=continues)
    before = lower(context, clause.child_by_field_name("initializer"))
    value = expressions.lower(context, part(clause, "value"))
    subject, cases = tree.Variable(value.type, "", place), part(node, "body").named_children
    if any(case.type != "case_statement" for case in cases):
        raise place.refuse("a switch with statements outside its cases")
    labels = [case.child_by_field_name("value") for case in cases]
    default = labels.index(None) if None in labels else len(cases)
    body: list[tree.Node] = [tree.Declare(chosen, tree.Const(types.INT32, default))]
    for index, label in enumerate(labels):
        if label:
            equal = operators.binary("==", subject, operators.constant(expressions.lower(context, label), place), place)
            body.append(tree.If(equal, [tree.Assign(types.INT32, chosen, tree.Const(types.INT32, index))], []))
    for index, (case, label) in enumerate(zip(cases, labels, strict=True)):
        inside = [each for child in case.named_children if child != label for each in lower(context, child)]
        body.append(tree.If(operators.binary("<=", chosen, tree.Const(types.INT32, index), place), inside, []))
    no = tree.Const(types.BOOL, False)
    after = [tree.If(continues, _continue(home), [])] if home.in_loop else []
    return [
        *before,
        tree.Declare(subject, value),
        tree.Declare(continues, no),
        tree.Loop(no, [], body, place, False),
        *after,
    ]


def _continue(context: Context) -> list[tree.Node]:
    if context.switch_continues:
        return [tree.Assign(types.BOOL, context.switch_continues, tree.Const(types.BOOL, True)), tree.Break()]
    return [tree.Continue()]


def _loop(context: Context, node: Node) -> list[tree.Node]:
    inner = context.nested(in_loop=True, switch_continues=None)
    start, test, update = (node.child_by_field_name(field) for field in ("initializer", "condition", "update"))
    before: list[tree.Node] = []
    if start:
        before = lower(inner, start) if start.type == "declaration" else [expressions.discarded(inner, start)]
    condition = _condition(inner, test) if test else tree.Const(types.BOOL, True)
    step: list[tree.Node] = [expressions.discarded(inner, update)] if update else []
    body = lower(inner.nested(), part(node, "body"))
    return [*before, tree.Loop(condition, step, body, context.place(node), node.type != "do_statement")]


def _jump(context: Context, node: Node) -> list[tree.Node]:
    if not context.in_loop and not (context.switch_continues and node.type == "break_statement"):
        raise context.place(node).reject(f"'{text(node)}' is outside a loop")
    return [tree.Break()] if node.type == "break_statement" else _continue(context)


def _return(context: Context, node: Node) -> list[tree.Node]:
    function, place = context.function, context.place(node)
    assert function
    value = expressions.argument(context, node.named_children[0]) if node.named_children else None
    if value is None and context.constructed:
        return [tree.Return(context.constructed)]
    if value is None:
        if function.result not in (types.VOID, names.AUTO):
            raise place.reject(f"'{function.name}' must return {function.result}")
        return [tree.Return(None)]
    if context.returns_reference and isinstance(function.result, types.Pointer):
        result = names.Declared(function.result.to, reference=True, binds_temporaries=True)
        result = initializers.completed(result, value, place)
        function.result = types.Pointer(result.type, "stack")
    else:
        result = initializers.completed(names.Declared(function.result), value, place)
        function.result = result.type
    return [tree.Return(initializers.passed(context, result, value, place))]


def static_assert(context: Context, node: Node) -> list[tree.Node]:
    if not operators.constant(_condition(context, part(node, "condition")), context.place(node)).value:
        message = node.child_by_field_name("message") or part(node, "condition")
        raise context.place(node).reject(f"static assertion failed: {text(message)}")
    return []


_RULES: dict[str, Callable[[Context, Node], list[tree.Node]]] = {
    "compound_statement": _compound,
    "expression_statement": lambda context, node: [expressions.discarded(context, n) for n in node.named_children],
    "else_clause": lambda context, node: lower(context, node.named_children[0]),
    "declaration": _declaration,
    "init_statement": lambda context, node: lower(context, node.named_children[0]),
    "attributed_statement": lambda context, node: lower(context, node.named_children[-1]),
    "switch_statement": _switch,
    "if_statement": _if,
    "for_statement": _loop,
    "while_statement": _loop,
    "do_statement": _loop,
    "break_statement": _jump,
    "continue_statement": _jump,
    "return_statement": _return,
    "static_assert_declaration": static_assert,
}
