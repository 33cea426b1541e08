"""Entering declarations in their scopes. Nothing is resolved until it is used."""

from __future__ import annotations

import re
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from tree_sitter import Node

from npurig.device.errors import CompileError, NotModelledError
from npurig_emulator.ascendc.front import enums, expressions, initializers, names, operators, records
from npurig_emulator.ascendc.front.scope import (
    CONSTRUCTOR,
    Context,
    Declaration,
    Definition,
    Entity,
    Lazy,
    Overloads,
    Scope,
    Template,
)
from npurig_emulator.ascendc.front.syntax import (
    bare,
    declared_name,
    first_error,
    function_declarator,
    part,
    split_name,
    template_heads,
    text,
)
from npurig_emulator.ascendc.typed import types

TYPE_DEFINITIONS = ("struct_specifier", "class_specifier", "union_specifier", "enum_specifier")
Make = Callable[[Context, tuple[Entity, ...]], Entity]


def declare(context: Context, node: Node) -> None:
    """Enter what a node declares. Whatever declares nothing that a kernel could name is passed over."""
    if node.type in RULES:
        RULES[node.type](context, node)
    elif node.type in ("translation_unit", "declaration_list", "linkage_specification", "ERROR"):
        if node.is_error:
            context.compilation.hints.append(f"there is a syntax error at {context.place(first_error(node))}")
        for child in node.named_children:
            declare(context, child)


def _specialisation(primary: Entity, name: Node, special: Template) -> None:
    if isinstance(primary, Template):
        primary.specialisations.append((part(name, "arguments"), special))


def _qualified(context: Context, name: Node, special: Template) -> None:
    """`struct ns::S<int> {}`. Any other definition by a qualified name is passed over, and unknown when used."""
    qualifiers, last = split_name(name)
    with suppress(NotModelledError, CompileError):
        if last.type.startswith("template_"):
            _specialisation(names.scope_of(context, qualifiers).member(bare(last)), last, special)


def _undefined(name: Node, context: Context, arguments: tuple[Entity, ...]) -> Entity:
    raise context.place(name).refuse(f"this instance of '{text(name)}', which is declared and not defined")


def _enter(context: Context, node: Node, name: Node, make: Make) -> None:
    """Enter a type, alias or constant, which may be a template."""

    def checked(inner: Context, arguments: tuple[Entity, ...]) -> Entity:
        if node.type not in TYPE_DEFINITIONS:  # a class's methods are judged one by one
            context.unit.require_valid(node)
        return make(inner, arguments)

    heads = template_heads(node)
    context.note(name)
    if name.type == "qualified_identifier":
        _qualified(context, name, Template(text(name), context, heads[-1] if heads else [], checked))
    elif name.type.startswith("template_"):
        _specialisation(
            context.scope.lookup(bare(name)), name, Template(bare(name), context, heads[-1] if heads else [], checked)
        )
    elif heads:
        template, earlier = Template(text(name), context, heads[-1], checked), context.scope.names.get(text(name))
        template.is_class = node.type in TYPE_DEFINITIONS
        if isinstance(earlier, Template):
            template.specialisations = earlier.specialisations
        context.scope.names[text(name)] = template
    elif context.function:  # a later local of the same name must not change its meaning
        context.scope.names[text(name)] = checked(context, ())
    else:
        if (
            node.type not in TYPE_DEFINITIONS
            and len(re.findall(rf"(?<![\w:]){re.escape(text(name))}\b", text(node))) > 1
        ):
            context = _outside_directives(context)  # `using T = T::Inner` means an outer T
        context.scope.names[text(name)] = Lazy(partial(checked, context, ()))


def _namespace(context: Context, node: Node) -> None:
    scope, name = context.scope, node.child_by_field_name("name")
    for word in text(name).split("::") if name and node.children[0].type != "inline" else ():
        scope = scope.namespace(word.strip())
    declare(context._replace(scope=scope), part(node, "body"))


def _outside_directives(context: Context) -> Context:
    """The scope as it is now, so that a `using` is not looked up through itself."""
    snapshot = Scope(context.scope.parent)
    snapshot.bases = context.scope.bases
    snapshot.names, snapshot.used = dict(context.scope.names), list(context.scope.used)
    return context._replace(scope=snapshot)


def _using(context: Context, node: Node) -> None:
    name, before = node.named_children[-1], _outside_directives(context)
    if any(child.type == "namespace" for child in node.children):
        scope = Scope()
        with suppress(NotModelledError):  # a host or CANN namespace that we lack; its names are refused when used
            scope = names.resolve(before, name)
        context.scope.used.append(Lazy(lambda: scope))
    else:
        with suppress(NotModelledError, CompileError):
            if (
                context.scope.parent
                and not context.function
                and names.scope_of(context, split_name(name)[0]) is context.scope
            ):
                return
        spelling = text(name).split("::")[-1].strip()
        context.note(split_name(name)[1])
        earlier = context.scope.names.get(spelling)
        context.scope.names[spelling] = Lazy(partial(together, earlier, Lazy(partial(names.resolve, before, name))))


def together(first: Entity, second: Entity) -> Entity:
    """What a name means that is declared twice: all its functions, or else the second meaning."""
    found = [each.get() if isinstance(each, Lazy) else each for each in (first, second)]
    return Overloads.merge(found[1].name, found) if isinstance(found[1], Overloads) else found[1]


def _namespace_alias(context: Context, node: Node) -> None:
    target = Lazy(partial(names.resolve, _outside_directives(context), node.named_children[-1]))
    context.scope.names[text(part(node, "name"))] = target


def _aliased(node: Node, declarator: Node | None, context: Context, arguments: tuple[Entity, ...]) -> types.Type:
    found = names.aliased(context, node, declarator)
    if found.reference:
        raise context.place(node).refuse("an alias of a reference type")
    return found.type


def _alias(context: Context, node: Node) -> None:
    target = part(node, "type")
    _enter(context, node, part(node, "name"), partial(_aliased, target, target.child_by_field_name("declarator")))


def _typedef(context: Context, node: Node) -> None:
    if (written := part(node, "type")).type in TYPE_DEFINITIONS:
        _type_definition(context, written)
    for declarator in node.children_by_field_name("declarator"):
        _enter(context, node, declared_name(declarator) or declarator, partial(_aliased, node, declarator))


def _type_definition(context: Context, node: Node) -> None:
    name = node.child_by_field_name("name")
    if node.child_by_field_name("body") is None:
        if name and template_heads(node) and text(name) not in context.scope.names:
            _enter(context, node, name, partial(_undefined, name))
        elif name:
            context.note(name)
    elif node.type == "enum_specifier":
        enums.declare(context, node)
    elif name:
        _enter(context, node, name, partial(records.define, node))


def defined_type(context: Context, node: Node) -> types.Type:
    """The type that `struct S` or `struct { ... }` stands for inside another declaration."""
    name = node.child_by_field_name("name")
    if name and (node.child_by_field_name("body") is None or text(name) in context.scope.names):
        return names.base_type(context, name)
    if node.type == "enum_specifier":
        declared: types.Type = enums.declare(context, node).get()
        return declared
    return records.define(node, context, ())


def _global(node: Node, declarator: Node, written: Node | None, context: Context, _: tuple[Entity, ...]) -> Entity:
    place = context.place(node)
    declared = names.declared(context, node, declarator)
    if not declared.const or written is None:
        raise place.refuse(f"the global variable '{text(declared_name(declarator) or declarator)}'")
    value = expressions.argument(context, written)
    type_ = initializers.completed(declared, value, place).type
    return operators.constant(initializers.initialize(context, type_, value, place), place)


def initialised_declarators(node: Node) -> list[tuple[Node, Node | None]]:
    """Each declarator of a declaration or a field declaration, with its initialiser."""
    found: list[tuple[Node, Node | None]] = []
    for index, child in enumerate(node.children):
        if node.field_name_for_child(index) == "declarator":
            found.append((child, child.child_by_field_name("value")))
        elif node.field_name_for_child(index) == "default_value" and found:
            found[-1] = (found[-1][0], child)
    return found


def _variables(context: Context, node: Node) -> None:
    if (type_ := node.child_by_field_name("type")) and type_.type in TYPE_DEFINITIONS:
        _type_definition(context, type_)
    if function_declarator(node):
        function(context, node)
        return
    for declarator, value in initialised_declarators(node):
        _enter(context, node, declared_name(declarator) or declarator, partial(_global, node, declarator, value))


def function(context: Context, node: Node, member_of: types.Record | None = None) -> Declaration | None:
    """Enter a function. One that is declared elsewhere is only noted, and gives None."""
    written = declared_name(function_declarator(node))
    if written is None:
        return None
    (qualifiers, name), heads = split_name(written), template_heads(node)
    spelling = bare(name)
    class_name = bare(qualifiers[-1]) if qualifiers else member_of and member_of.name
    if spelling == class_name:
        spelling = CONSTRUCTOR
    if qualifiers or heads == [[]]:
        if node.child_by_field_name("body"):
            definition = Definition(context, node, qualifiers, name, heads)
            context.compilation.definitions.setdefault(spelling, []).append(definition)
        return None
    declaration = describe(context, node, spelling, member_of)
    earlier = context.scope.names.setdefault(spelling, Overloads(spelling, []))
    declaration.visible_from = context.note(name)
    if isinstance(earlier, Overloads):
        declaration.visible_from = name.start_byte if context.scope.is_namespace else 0
        earlier.declarations.append(declaration)
    elif isinstance(earlier, Lazy) and node.child_by_field_name("body"):  # its prototype was only noted
        context.scope.names[spelling] = Lazy(partial(together, earlier, Overloads(spelling, [declaration])))
    return declaration


def describe(context: Context, node: Node, name: str, member_of: types.Record | None) -> Declaration:
    heads = template_heads(node)
    static = name == CONSTRUCTOR or (member_of and "static" in context.unit.qualifiers(node))
    return Declaration(
        name, context, node, heads[-1] if heads else [], None if static else member_of, member_of=member_of
    )


def _function(context: Context, node: Node) -> None:
    if (declaration := function(context, node)) and not context.unit.is_library:
        context.compilation.functions.append(declaration)


RULES: dict[str, Callable[[Context, Node], None]] = {
    "namespace_definition": _namespace,
    "namespace_alias_definition": _namespace_alias,
    "using_declaration": _using,
    "alias_declaration": _alias,
    "type_definition": _typedef,
    "declaration": _variables,
    "field_declaration": _variables,
    "function_definition": _function,
    "template_declaration": lambda context, node: declare(context, node.named_children[-1]),
    **dict.fromkeys(TYPE_DEFINITIONS, _type_definition),
}
