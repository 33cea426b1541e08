"""Choosing an overload, and specialising it."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from tree_sitter import Node

from npurig.device.errors import CompileError, NotModelledError
from npurig_emulator.ascendc.front import (
    constructors,
    definitions,
    expressions,
    initializers,
    names,
    operators,
    statements,
    templates,
)
from npurig_emulator.ascendc.front.scope import CONSTRUCTOR, Context, Declaration, Entity, Overloads
from npurig_emulator.ascendc.front.syntax import declared_name, function_declarator, part, text
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import tree, types

_UNMODELLED = {"__simt_vf__": "SIMT", "__simt_callee__": "SIMT", "__cube__": "cube"}
# Huawei's guide does not say whether the device may call a `constexpr` function that has no other mark.
_FOR_THE_DEVICE = {
    *("__aicore__", "__global__", "__vector__", "__mix__", "__simd_vf__", "__simd_callee__", "constexpr"),
    *_UNMODELLED,
}


@dataclass
class Signature:
    """A declaration with its template parameters bound, in `context`."""

    declaration: Declaration
    context: Context
    template_arguments: tuple[Entity, ...]
    parameters: list[names.Declared]

    @cached_property
    def result(self) -> names.Declared:
        node, declarator = self.declaration.node, function_declarator(self.declaration.node)
        if self.declaration.name == CONSTRUCTOR and self.declaration.member_of:
            return names.Declared(self.declaration.member_of)
        written = trailing_type(self.context, declarator) if declarator else None
        return written or names.declared(self.context, node, part(node, "declarator"))


def trailing_type(context: Context, declarator: Node) -> names.Declared | None:
    """The type after `->`. One that mentions the parameters is left to be deduced."""
    for child in declarator.named_children:
        if child.type == "trailing_return_type" and "decltype" not in text(child):
            written = child.named_children[0]
            return names.declared(context, written, written.child_by_field_name("declarator"))
    return None


def parameter_nodes(context: Context, function: Node) -> list[Node]:
    declarator = function_declarator(function)
    assert declarator
    context.unit.require_valid(declarator)
    nodes = [node for node in part(declarator, "parameters").named_children if text(node) != "void"]
    if any(node.type.startswith("variadic") for node in nodes):
        raise context.place(declarator).refuse(f"the parameter pack of '{text(part(declarator, 'declarator'))}'")
    return nodes


def _parameter_nodes(declaration: Declaration) -> list[Node]:
    if declaration.parameters is None:
        declaration.parameters = parameter_nodes(declaration.context, declaration.node)
    return declaration.parameters


def _takes(declaration: Declaration, count: int) -> bool:
    nodes = _parameter_nodes(declaration)
    return sum(node.type == "parameter_declaration" for node in nodes) <= count <= len(nodes)


def has_same_arity(declaration: Declaration, definition: Node) -> bool:
    return len(_parameter_nodes(declaration)) == len(parameter_nodes(declaration.context, definition))


def takes_one(constructor: Declaration) -> bool:
    """Whether a constructor converts a value by itself."""
    explicit = any(child.type == "explicit_function_specifier" for child in constructor.node.children)
    return _takes(constructor, 1) and not explicit


def parameter(context: Context, node: Node) -> names.Declared:
    found = names.declared(context, node, node.child_by_field_name("declarator"))
    if isinstance(found.type, types.Array) and not found.reference:
        return names.Declared(operators.decayed(found.type))
    return found


def signature(declaration: Declaration, given: dict[str, Entity], place: Place) -> Signature:
    key = "signature", tuple(given), templates.key(list(given.values()))
    if key not in declaration.remembered:
        context, bound = templates.bind(declaration.context, declaration.template_parameters, given, place)
        found = Signature(declaration, context, bound, [parameter(context, n) for n in _parameter_nodes(declaration)])
        if (written := declaration.node.child_by_field_name("type")) and "enable_if" in text(written):
            _ = found.result
        declaration.remembered[key] = found
    remembered: Signature = declaration.remembered[key]
    return remembered


def _patterns(declaration: Declaration, given: dict[str, Entity]) -> list[names.Declared | None]:
    """The parameters' types, with unknowns for what is still to be deduced."""
    key = "patterns", templates.key(list(given.values()))
    if key not in declaration.remembered:
        context = templates.with_unknowns(declaration.context, declaration.template_parameters, given)
        found: list[names.Declared | None] = []
        for node in _parameter_nodes(declaration):
            found.append(None)
            with suppress(CompileError, NotModelledError):  # a type such as `typename T::U` deduces nothing
                found[-1] = parameter(context, node)
        declaration.remembered[key] = found
    remembered: list[names.Declared | None] = declaration.remembered[key]
    return remembered


def _match(
    declaration: Declaration, explicit: Sequence[Entity], arguments: Sequence[initializers.Argument], place: Place
) -> tuple[tuple[int, ...], Signature]:
    """The signature for these arguments, and its rank: lower is better."""
    if not _takes(declaration, len(arguments)):
        raise place.reject(f"it takes {len(_parameter_nodes(declaration))} arguments")
    context, given = declaration.context, templates.by_name(declaration.template_parameters, explicit, place)
    bare = set()
    if len(given) < len(declaration.template_parameters):
        for position, (pattern, value) in enumerate(zip(_patterns(declaration, given), arguments, strict=False)):
            if pattern and isinstance(value, tree.Expr):
                bare |= {position} if isinstance(pattern.type, templates.Unknown) else set()
                actual = value.type if pattern.reference else operators.decay(value, place).type
                templates.deduce(context, pattern.type, actual, given, place)
    found = signature(declaration, given, place)
    total = constants = 0
    for position, (wanted, value) in enumerate(zip(found.parameters, arguments, strict=False)):
        if position in bare:
            wanted = found.parameters[position] = wanted._replace(deduced=True)
        cost = initializers.cost(context, wanted, value, place)
        if cost is None:
            what = f"a variable of type {wanted.type}" if wanted.reference else wanted.type
            raise place.reject(f"argument {position + 1} must be {what}")
        total, constants = total + cost, constants + (wanted.reference and wanted.const)
    return (total, bool(declaration.template_parameters), len(bare), *_tie_breaks(declaration, constants)), found


def _tie_breaks(declaration: Declaration, constants: int) -> tuple[int, ...]:
    """The user's copy of a library function wins, and so does a prototype, which holds the defaults."""
    declarator = function_declarator(declaration.node)
    const = bool(declarator and "const" in declaration.context.unit.qualifiers(declarator))
    defined = not declaration.member_of and declaration.node.child_by_field_name("body") is not None
    return constants, const, declaration.context.unit.is_library, defined


def _choose(
    context: Context, overloads: Overloads, arguments: Sequence[initializers.Argument], place: Place
) -> Signature:
    if not all(isinstance(each, tree.Expr) and not isinstance(each.type, types.Array) for each in arguments):
        return _best(context, overloads, arguments, place)
    shapes = [(a.type, tree.is_writable(a), getattr(a, "value", 1) == 0) for a in arguments if isinstance(a, tree.Expr)]
    key = *templates.key([overloads]), *shapes
    if key not in context.compilation.chosen:
        context.compilation.chosen[key] = _best(context, overloads, arguments, place)
    chosen: Signature = context.compilation.chosen[key]
    return chosen


def _best(
    context: Context, overloads: Overloads, arguments: Sequence[initializers.Argument], place: Place
) -> Signature:
    matches, reasons = [], []
    for declaration in overloads.declarations:
        try:
            matches.append(_match(declaration, overloads.template_arguments, arguments, place))
        except CompileError as error:
            reasons.append(str(error).removeprefix(f"{place}: "))
    written = f"{overloads.name}({', '.join(str(getattr(value, 'type', '{...}')) for value in arguments)})"
    if not matches:
        why = "; or ".join(dict.fromkeys(reasons))
        if any(declaration.context.unit.is_library for declaration in overloads.declarations):
            raise place.refuse(written, f", if Ascend C has such a form. Of the forms it knows: {why}")
        if context.compilation.hints or context.compilation.missing_headers:
            raise place.refuse(written, f", if a header has such a form. Of the forms it knows: {why}")
        raise place.reject(f"cannot call {written}: {why}")
    matches.sort(key=lambda match: match[0])
    first = matches[0][1]
    for rank, other in matches[1:]:
        repeated = not other.declaration.node.child_by_field_name("body") and other.parameters == first.parameters
        if rank == matches[0][0] and not repeated:  # this ranking is coarser than a compiler's
            raise place.refuse(f"the choice between the overloads of {written}")
    return first


def with_argument_namespaces(
    context: Context, name: str, found: Overloads | None, arguments: Sequence[initializers.Argument]
) -> Overloads | None:
    """Argument-dependent lookup: `Add(a, b, c, mask)` is found in the namespace of its registers."""
    if found and found.declarations[0].member_of:
        return found
    entities: list[Entity] = [found]
    for value in arguments:
        if isinstance(value, tree.Expr) and isinstance(value.type, types.Record):
            template = context.compilation.templates.get(value.type)
            home = template.context.scope if template else context.compilation.members[value.type].parent
            entities.append(home.member(name) if home and name in home.names else None)
            if name.startswith("operator"):
                friends = context.compilation.members[value.type].member(name)
                free = [each for each in friends.declarations if not each.member_of] if friends else []
                entities.append(Overloads(name, free))
    return Overloads.merge(name, entities)


def call(
    context: Context,
    overloads: Overloads,
    arguments: Sequence[initializers.Argument],
    place: Place,
    owner: tree.Expr | None = None,
) -> tree.Expr:
    chosen = _choose(context, overloads, arguments, place)
    declaration = chosen.declaration
    defaults = _parameter_nodes(declaration)[len(arguments) :]
    given = [*arguments, *(expressions.argument(chosen.context, part(node, "default_value")) for node in defaults)]
    values = [initializers.passed(context, *pair, place) for pair in zip(chosen.parameters, given, strict=True)]
    if declaration.owner:
        whole = owner or expressions.this_object(context, place)
        values.insert(0, operators.reference_to(operators.as_base(whole, declaration.owner, place)))
    if declaration.bind:
        return declaration.bind(context, chosen, values, place)
    can_fail = declaration.context.unit.is_library and declaration.name != CONSTRUCTOR
    function = specialise(chosen, place if can_fail else None)
    if names.AUTO in (function.result, getattr(function.result, "to", None)):
        raise place.reject(f"'{function.name}' is called before its return type is known")
    result = tree.Call(function.result, function, values)
    return operators.dereference(result, place) if chosen.result.reference else result


def pointer_to(overloads: Overloads, place: Place) -> tree.Expr:
    defined = [each for each in overloads.declarations if each.node.child_by_field_name("body")]
    if len(defined) != 1 or defined[0].bind or defined[0].owner:
        raise place.refuse(f"a pointer to '{overloads.name}'")
    given = templates.by_name(defined[0].template_parameters, overloads.template_arguments, place)
    chosen = signature(defined[0], given, place)
    function, parameters = specialise(chosen), tuple((each.type, each.reference) for each in chosen.parameters)
    return tree.Entry(types.FunctionPointer(function.result, parameters), function)


def through_pointer(
    context: Context, pointer: tree.Expr, arguments: Sequence[initializers.Argument], place: Place
) -> tree.Expr:
    assert isinstance(pointer.type, types.FunctionPointer)
    if len(arguments) != len(pointer.type.parameters):
        raise place.reject(f"a {pointer.type} takes {len(pointer.type.parameters)} arguments")

    def run(core: object, function: Callable[..., object] | None, *values: object) -> object:
        if not function:
            raise place.fault("a null pointer is called")
        return function(core, *values)

    wanted = [names.Declared(type_, reference=each, binds_temporaries=True) for type_, each in pointer.type.parameters]
    values = [initializers.passed(context, *pair, place) for pair in zip(wanted, arguments, strict=True)]
    return tree.Intrinsic(pointer.type.result, "a call through a pointer", run, [pointer, *values], place)


def specialise(chosen: Signature, caller: Place | None = None) -> tree.Function:
    """The typed function, made once for each set of template arguments, and for each `caller` that errors must name."""
    declaration, key = chosen.declaration, (templates.key(chosen.template_arguments), caller)
    if key in declaration.instances:
        return declaration.instances[key]
    context, node = definitions.find(chosen)
    if caller:
        context = context._replace(unit=context.unit.used_at(caller))
    place, result = context.place(node), chosen.result
    qualifiers = context.unit.qualifiers(node) | chosen.context.unit.qualifiers(declaration.node)
    if unmodelled := qualifiers & _UNMODELLED.keys():
        raise place.refuse(f"{_UNMODELLED[min(unmodelled)]} code ('{declaration.name}' is {min(unmodelled)})")
    context.unit.require_valid(node)
    if not (declaration.context.unit.is_library or qualifiers & _FOR_THE_DEVICE):
        place.warn(f"{declaration.title} lacks __aicore__, so Huawei's compiler will not let a kernel call it")
    returned = types.Pointer(result.type, "stack") if result.reference else result.type
    function = declaration.instances[key] = tree.Function(declaration.name, place, qualifiers, returned)
    try:
        _define(function, chosen, context, node)
    except BaseException:
        del declaration.instances[key]
        raise
    return function


def _define(function: tree.Function, chosen: Signature, home: Context, node: Node) -> None:
    declaration = chosen.declaration
    context = home.for_function(function, returns_reference=chosen.result.reference)
    if declaration.owner:
        this = names.Declared(types.Pointer(declaration.owner, "stack"))
        function.parameters.append(initializers.introduce(context, "this", this, function.place))
    for position, written in enumerate(parameter_nodes(home, node)):
        name = declared_name(written.child_by_field_name("declarator"))
        spelling = text(name) if name else f"parameter {position + 1}"
        variable = initializers.introduce(context, spelling, chosen.parameters[position], context.place(written))
        function.parameters.append(variable)
    if declaration.name == CONSTRUCTOR and declaration.member_of:
        made, first = constructors.begin(context, declaration.member_of, node)
        body = [*first, *statements.lower(context._replace(constructed=made), part(node, "body")), tree.Return(made)]
    else:
        body = statements.lower(context, part(node, "body"))
    function.body = [tree.VectorScope(body, function.place)] if "__simd_vf__" in function.qualifiers else body
    if function.result is names.AUTO:
        function.result = types.VOID
