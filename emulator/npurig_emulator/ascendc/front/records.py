"""Structs, classes and unions. A base class is a field that comes first."""

from __future__ import annotations

import re
from functools import partial

from tree_sitter import Node

from npurig.device.errors import NotModelledError
from npurig_emulator.ascendc.front import declarations, names, operators, statements, templates
from npurig_emulator.ascendc.front.scope import CONSTRUCTOR, Context, Entity, Field, Lazy
from npurig_emulator.ascendc.front.syntax import (
    bare,
    declared_name,
    first_error,
    function_declarator,
    part,
    split_name,
    text,
)
from npurig_emulator.ascendc.typed import tree, types


def define(node: Node, home: Context, arguments: tuple[Entity, ...]) -> types.Record:
    compilation, name = home.compilation, node.child_by_field_name("name")
    key = node.id, templates.key(arguments), home.scope.parent if arguments else home.scope
    if key in compilation.defining:
        return compilation.defining[key]
    spelling = bare(split_name(name)[1]) if name else "an unnamed struct"
    record = types.Record(spelling, arguments, place=home.place(node), union=node.type == "union_specifier")
    record.packing = home.unit.packing(node) or record.packing
    context = home.nested(function=None, template=None)
    compilation.defining[key], compilation.members[record] = record, context.scope
    context.scope.names[spelling] = record
    if arguments and home.template:
        compilation.templates[record] = home.template
    try:
        for child in node.named_children:
            _head(context, record, child)
        for member in part(node, "body").named_children:
            _member(context, record, member)
        if record.union and not types.layout(record):
            raise record.place.refuse(f"a union of library objects ({spelling})")
    except BaseException:
        del compilation.defining[key]
        raise
    return record


def _head(context: Context, record: types.Record, node: Node) -> None:
    if node.type == "base_class_clause":
        if "virtual" in text(node).split():
            raise context.place(node).refuse(f"virtual base classes ({record.name})")
        for written in node.named_children:
            if written.type in names.NAMES:
                _embed(context, record, names.base_type(context, written), written)
        parameters = context.scope.parent.names if record.arguments and context.scope.parent else {}
        context.scope.dependent = any(word in parameters for word in re.findall(r"\w+", text(node)))
        record.plain = False
    elif node.type == "alignas_qualifier":
        record.alignment = _alignment(context, node.named_children[0])
    elif node.type == "attribute_specifier":
        for attribute in node.named_children[0].named_children:
            if text(attribute).strip("_") == "packed":
                record.packing = 1
            elif attribute.type == "call_expression" and text(part(attribute, "function")).strip("_") == "aligned":
                record.alignment = _alignment(context, part(attribute, "arguments").named_children[0])
            else:
                record.opaque = True


def _alignment(context: Context, node: Node) -> int:
    value = names.template_argument(context, node)
    if isinstance(value, tree.Expr):
        return operators.whole_number(value, context.place(node))
    return (types.layout(value) or (1, 1))[1]


def _embed(context: Context, record: types.Record, inner: types.Type, node: Node) -> None:
    if not isinstance(inner, types.Record):
        raise context.place(node).reject(f"{inner} is not a class")
    name = f"{inner.name} #{len(record.fields)}"
    record.fields[name] = inner
    record.embedded.append(name)
    context.scope.bases.append(context.compilation.members[inner])


def _member(context: Context, record: types.Record, node: Node) -> None:
    inner = node.named_children[-1] if node.type == "template_declaration" else node
    if function_declarator(inner):
        _method(context, record, inner)
    elif node.is_error:
        record.opaque = True
        context.compilation.hints.append(f"there is a syntax error at {context.place(first_error(node))}")
    elif node.type == "static_assert_declaration":
        statements.static_assert(context, node)
    elif node.type == "field_declaration" and "static" not in context.unit.qualifiers(node):
        _fields(context, record, node)
    elif node.type == "using_declaration" and re.search(
        r"\b(\w+)(<.*>)?::\1;", text(node).replace(" ", "#", 1).replace(" ", "")
    ):
        context.scope.names[CONSTRUCTOR] = Lazy(partial(_refused, context.place(node).refuse("inherited constructors")))
    elif node.type == "friend_declaration":
        if node.named_children and node.named_children[-1].type == "function_definition":
            declarations.function(context, node.named_children[-1])
    else:
        declarations.declare(context, node)


def _refused(error: NotModelledError) -> Entity:
    raise error


def _method(context: Context, record: types.Record, node: Node) -> None:
    declarator, body, place = function_declarator(node), node.child_by_field_name("body"), context.place(node)
    assert declarator
    name = text(declared_name(declarator) or node).replace(" ", "")
    if any(child.type == "virtual" for child in node.children):
        raise place.refuse(f"virtual functions ({record.name})")
    if re.search(r"=\s*delete\s*;$", text(node)):
        return
    defaulted = re.search(r"=\s*default\s*;$", text(node))
    copies = re.fullmatch(rf"\(\s*(const\s+)?{record.name}\b[^,]*&[^,]*\)", text(part(declarator, "parameters")))
    if name.startswith("~"):
        later = [each.node for each in context.compilation.definitions.get(name, [])]
        if any(text(each).strip("{}; \n") for each in ([body] if body else [part(each, "body") for each in later])):
            raise place.refuse(f"destructors that do something ({record.name})")
    elif name == record.name and copies and not defaulted:
        raise place.refuse(f"copy constructors ({record.name})")
    elif not (defaulted and copies):
        record.plain &= name != record.name
        declarations.function(context, node, record)


def _fields(context: Context, record: types.Record, node: Node) -> None:
    written, declarators = part(node, "type"), declarations.initialised_declarators(node)
    if written.type in declarations.TYPE_DEFINITIONS:
        if written.type != "enum_specifier" and not written.child_by_field_name("name") and not declarators:
            _embed(context, record, define(written, context, ()), written)
        else:
            declarations.declare(context, written)
    for declarator, default in declarators:
        name = text(declared_name(declarator) or declarator)
        try:
            declared = _field_type(context, node, declarator)
        except NotModelledError as error:  # the rest of the class can still be used
            record.opaque, context.scope.names[name] = True, Lazy(partial(_refused, error))
            continue
        record.fields[name] = types.Pointer(declared.type, "stack") if declared.reference else declared.type
        for child in node.named_children:
            record.opaque |= child.type == "attribute_specifier"
            for each in child.named_children if child.type == "type_qualifier" else [child]:
                if each.type == "alignas_qualifier":
                    record.aligned[name] = _alignment(context, each.named_children[0])
        context.scope.names[name] = Field(name, record, declared.reference)
        if default:
            context.compilation.defaults[record, name], record.plain = (context, default), False


def _field_type(context: Context, node: Node, declarator: Node) -> names.Declared:
    context.unit.require_valid(node)
    if any(child.type == "bitfield_clause" for child in node.named_children):
        raise context.place(node).refuse("bit-fields")
    return names.declared(context, node, declarator)
