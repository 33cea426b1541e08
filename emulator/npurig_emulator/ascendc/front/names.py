"""What names and written types mean."""

from __future__ import annotations

import re
from dataclasses import replace
from typing import NamedTuple, cast

from tree_sitter import Node

from npurig_emulator.ascendc.front import calls, declarations, expressions, operators, templates, unknown
from npurig_emulator.ascendc.front.scope import Context, Entity, Form, Overloads, Scope, Template
from npurig_emulator.ascendc.front.syntax import inner_declarator, part, text
from npurig_emulator.ascendc.typed import tree, types

MAX_ARRAY = 65_536
AUTO = types.Scalar("auto", "void", types.VOID.dtype)
NAMES = frozenset(
    (
        *("identifier", "type_identifier", "namespace_identifier", "field_identifier", "primitive_type"),
        *("qualified_identifier", "nested_namespace_specifier", "dependent_name", "dependent_type"),
        *("template_type", "template_function", "template_method", "sized_type_specifier"),
    )
)
_SPACES = {"__gm__": "gm", "__ubuf__": "ub"}
_OTHER_SPACES = frozenset(("__cbuf__", "__ca__", "__cb__", "__cc__", "__fbuf__"))


class Declared(NamedTuple):
    """A type as a declaration gives it."""

    type: types.Type
    const: bool = False
    reference: bool = False
    binds_temporaries: bool = False
    deduced: bool = False
    """Whether the type came from the value. Types here carry no `const`, so such a reference binds a constant too."""
    to_const: bool = False
    """Whether it is a pointer to `const`."""


def resolve(context: Context, node: Node, within: Scope | None = None) -> Entity:
    """The entity that a name stands for. Template arguments are read in `context` even `within` another scope."""
    match node.type:
        case "qualified_identifier":
            outer = node.child_by_field_name("scope")
            scope = _scope_of(context, outer, within) if outer else context.compilation.root
            return resolve(context, part(node, "name"), scope)
        case "nested_namespace_specifier":
            for child in node.named_children:
                within = _scope_of(context, child, within)
            return within
        case "dependent_name" | "dependent_type":
            return resolve(context, node.named_children[0], within)
        case "template_type" | "template_function" | "template_method":
            return with_arguments(context, node, resolve(context, part(node, "name"), within))
        case "sized_type_specifier":
            return _sized(context, node)
    found = within.member(text(node)) if within else context.lookup(node)
    if found is None:
        raise unknown.error(context, text(node), context.place(node), within)
    return found


def with_arguments(context: Context, node: Node, entity: Entity) -> Entity:
    """`entity<...>`, with the arguments that `node` lists."""
    arguments = tuple(template_argument(context, child) for child in part(node, "arguments").named_children)
    if isinstance(entity, Overloads | Form):
        return replace(entity, template_arguments=arguments)
    if isinstance(entity, types.Record):  # inside a class template, its name stands for both
        entity = context.compilation.templates.get(entity)
    if not isinstance(entity, Template):
        raise context.place(node).reject(f"'{text(part(node, 'name'))}' is not a template")
    return templates.instantiate(entity, arguments, context.place(node))


def scope_of(context: Context, qualifiers: list[Node]) -> Scope:
    scope = None
    for qualifier in qualifiers:
        scope = _scope_of(context, qualifier, scope)
    return scope or context.compilation.root


def _scope_of(context: Context, node: Node, within: Scope | None) -> Scope:
    entity = base_type(context, node) if node.type == "decltype" else resolve(context, node, within)
    if isinstance(entity, tree.Expr) and not within and context.scope.parent:  # a variable hides nothing before `::`
        return _scope_of(context._replace(scope=context.scope.parent), node, None)
    scope = context.compilation.members.get(entity) if isinstance(entity, types.Type) else entity
    if not isinstance(scope, Scope):
        raise context.place(node).reject(f"'{text(node)}' is not a namespace, class or enum")
    return scope


def _sized(context: Context, node: Node) -> types.Scalar:
    words = text(node).split()
    if "double" in words:
        raise context.place(node).refuse("long double")
    bits = 8 if "char" in words else 16 if "short" in words else 64 if "long" in words else 32
    return types.integer(bits, "unsigned" not in words)


def template_argument(context: Context, node: Node) -> Entity:
    """A type, a constant or a function. The grammar cannot tell which a name is, so its meaning decides."""
    if node.type == "type_descriptor":
        declarator = node.child_by_field_name("declarator")
        if declarator and declarator.type == "abstract_function_declarator" and not inner_declarator(declarator):
            return operators.constant(expressions.misparsed_call(context, node, declarator), context.place(node))
        if declarator or part(node, "type").type not in NAMES:
            found = declared(context, node, declarator)
            return found if found.reference else found.type
        node = part(node, "type")
    entity = resolve(context, node) if node.type in NAMES else expressions.lower(context, node)
    return operators.constant(entity, context.place(node)) if isinstance(entity, tree.Expr) else entity


def base_type(context: Context, node: Node) -> types.Type:
    if node.type == "placeholder_type_specifier":
        return AUTO
    if node.type == "decltype":
        return expressions.lower(context, node.named_children[0]).type
    if node.type in declarations.TYPE_DEFINITIONS:
        return declarations.defined_type(context, node)
    entity = resolve(context, node)
    if isinstance(entity, Template):
        entity = templates.instantiate(entity, (), context.place(node))
    if not isinstance(entity, types.Type):
        raise context.place(node).reject(f"'{text(node)}' is not a type")
    return entity


def declared(context: Context, node: Node, declarator: Node | None) -> Declared:
    """The type that one declarator of a declaration, parameter or type descriptor has."""
    words = context.unit.qualifiers(node)
    if other := words & _OTHER_SPACES:
        raise context.place(node).refuse(f"cube memory ({min(other)})")
    if node.child_by_field_name("type") is None:
        raise context.place(node).refuse(f"'{text(node)[:40]}', which has no type")
    space = cast("types.Space", next((_SPACES[word] for word in words if word in _SPACES), "stack"))
    found = Declared(base_type(context, part(node, "type")), const=bool(words & {"const", "constexpr"}))
    while declarator is not None and declarator.type.endswith("_declarator"):
        kind = declarator.type.removeprefix("abstract_")
        if kind == "pointer_declarator":
            const = "constexpr" in words or "const" in context.unit.qualifiers(declarator)
            to = found.type
            pointer = to.pointer if isinstance(to, types.Signature) else types.Pointer(to, space)
            found, space = Declared(pointer, const, to_const=found.const and "constexpr" not in words), "stack"
        elif kind == "reference_declarator":
            temporaries = found.const or text(declarator).startswith("&&")
            found = found._replace(reference=True, binds_temporaries=temporaries)
        elif kind == "array_declarator":
            found = found._replace(type=types.Array(found.type, _array_size(context, declarator)))
        elif kind == "function_declarator" and _in_brackets(declarator):
            return Declared(_function_pointer(context, found, declarator))
        declarator = inner_declarator(declarator)
    return found


def aliased(context: Context, node: Node, declarator: Node | None) -> Declared:
    """Like `declared`, where a list of parameters makes a function's type."""
    if declarator and declarator.type.endswith("function_declarator") and not _in_brackets(declarator):
        return Declared(types.Signature(_function_pointer(context, declared(context, node, None), declarator)))
    return declared(context, node, declarator)


def _in_brackets(declarator: Node) -> bool:
    return "parenthesized" in getattr(inner_declarator(declarator), "type", "")


def _function_pointer(context: Context, result: Declared, declarator: Node) -> types.FunctionPointer:
    is_plain = not _in_brackets(declarator) or re.fullmatch(r"\(\s*\*\s*\w*\s*\)", text(part(declarator, "declarator")))
    if result.reference or not is_plain:
        raise context.place(declarator).refuse(f"the declarator '{text(declarator)}'")
    written = [each for each in part(declarator, "parameters").named_children if text(each) != "void"]
    parameters = [calls.parameter(context, each) for each in written]
    return types.FunctionPointer(result.type, tuple((each.type, each.reference) for each in parameters))


def _array_size(context: Context, declarator: Node) -> int:
    """0 where the initialiser gives the size."""
    size, place = declarator.child_by_field_name("size"), context.place(declarator)
    if size is None:
        return 0
    count: int = operators.constant(
        operators.convert(expressions.lower(context, size), types.INT64, place), place
    ).value
    if not 0 < count <= MAX_ARRAY:
        raise place.reject(f"an array must have 1 to {MAX_ARRAY} elements, not {count}")
    return count
