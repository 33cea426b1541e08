"""Structs, classes and enums."""

from __future__ import annotations

from functools import partial

from tree_sitter import Node

from npurig_emulator.ascendc._front import declarations, expressions, names, operators, statements
from npurig_emulator.ascendc._front.scope import Context, Entity, Field, Lazy
from npurig_emulator.ascendc._front.syntax import declared_name, function_declarator, part, text
from npurig_emulator.ascendc._typed import tree, types


def define(node: Node, home: Context, arguments: tuple[Entity, ...]) -> types.Record:
    name = node.child_by_field_name("name")
    record = types.Record(text(name) if name else "an unnamed struct", arguments)
    if node.type == "union_specifier":
        raise home.place(node).refuse("unions")
    for child in node.named_children:
        if child.type in ("base_class_clause", "attribute_specifier", "alignas_qualifier"):
            raise home.place(child).refuse(f"'{text(child)}' on {record.name}")
    context = home.nested(function=None)
    home.compilation.members[record] = context.scope
    if not arguments:
        context.scope.names[record.name] = record
    for member in part(node, "body").named_children:
        _member(context, record, member)
    return record


def _member(context: Context, record: types.Record, node: Node) -> None:
    inner = node.named_children[-1] if node.type == "template_declaration" else node
    if function_declarator(inner):
        _method(context, record, inner)
    elif node.is_error:
        context.unit.require_valid(node)
    elif node.type == "static_assert_declaration":
        statements.static_assert(context, node)
    elif node.type == "field_declaration" and "static" not in context.unit.qualifiers(node):
        _fields(context, record, node)
    else:
        declarations.declare(context, node)


def _method(context: Context, record: types.Record, node: Node) -> None:
    body, place = node.child_by_field_name("body"), context.place(node)
    if node.child_by_field_name("type") is None:
        idle = body is not None and not body.named_children and text(part(node, "declarator")).endswith("()")
        if not idle or any(child.type == "field_initializer_list" for child in node.named_children):
            raise place.refuse(f"constructors and destructors that do something ({record.name})")
    elif text(declared_name(function_declarator(node)) or node).replace(" ", "") == "operator=":
        raise place.refuse(f"operator= ({record.name})")
    elif body is None:
        raise place.refuse(f"methods defined outside their class ({record.name})")
    else:
        declarations.function(context, node, record)


def _fields(context: Context, record: types.Record, node: Node) -> None:
    context.unit.require_valid(node)
    place, written = context.place(node), part(node, "type")
    if written.type in declarations.TYPE_DEFINITIONS:
        if written.type != "enum_specifier" and not written.child_by_field_name("name"):
            raise place.refuse(f"unnamed structs and unions as members ({record.name})")
        declarations.declare(context, written)
    if any(child.type == "bitfield_clause" for child in node.named_children):
        raise place.refuse("bit-fields")
    for declarator, default in declarations.initialised_declarators(node):
        name, declared = text(declared_name(declarator) or declarator), names.declared(context, node, declarator)
        if declared.reference:
            raise place.refuse(f"the reference member '{name}'")
        record.fields[name] = declared.type
        context.scope.names[name] = Field(name)
        if default:
            context.compilation.defaults[record, name] = context, default


def declare_enum(context: Context, node: Node) -> None:
    scoped = any(child.type in ("class", "struct") for child in node.children)
    enum = Lazy(partial(_define_enum, context, node, scoped))
    if name := node.child_by_field_name("name"):
        context.scope.names[text(name)] = enum

    def enumerator(spelling: str) -> Entity:
        return context.compilation.members[enum.get()].names[spelling]

    for child in () if scoped else part(node, "body").named_children:
        if name := child.child_by_field_name("name"):
            context.scope.names[text(name)] = Lazy(partial(enumerator, text(name)))


def _define_enum(home: Context, node: Node, scoped: bool) -> types.Enum:
    home.unit.require_valid(node)
    name, base, place = node.child_by_field_name("name"), node.child_by_field_name("base"), home.place(node)
    underlying = names.base_type(home, base) if base else types.INT32
    if not isinstance(underlying, types.Scalar) or underlying.kind not in ("int", "bool"):
        raise place.reject(f"an enum cannot be based on {underlying}")
    enum, context = types.Enum(text(name) if name else "an unnamed enum", underlying, scoped), home.nested()
    value = -1
    for child in part(node, "body").named_children:
        written = child.child_by_field_name("value")
        value = operators.constant(expressions.lower(context, written), place).value if written else value + 1
        if not underlying.limits[0] <= value <= underlying.limits[1]:
            raise place.refuse(f"an enumerator outside {underlying} ({text(child)})")
        context.scope.names[text(part(child, "name"))] = tree.Const(underlying, value)
        enum.names.setdefault(value, text(part(child, "name")))
    for constant in context.scope.names.values():
        constant.type = enum
    home.compilation.members[enum] = context.scope
    return enum
