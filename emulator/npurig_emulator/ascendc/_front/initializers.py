"""Giving a variable, parameter or field its first value."""

from __future__ import annotations

from dataclasses import dataclass, field, replace

from npurig_emulator.ascendc._front import expressions, names, operators
from npurig_emulator.ascendc._front.scope import Context
from npurig_emulator.ascendc._place import Place
from npurig_emulator.ascendc._typed import tree, types


@dataclass
class Braces:
    """`{a, b}` or `{.x = a}`, which has no type until it meets one."""

    items: list[Argument] = field(default_factory=list)
    named: dict[str, Argument] = field(default_factory=dict)


Argument = tree.Expr | Braces


def initialize(context: Context, type_: types.Type, value: Argument | None, place: Place) -> tree.Expr:
    """A new value of a type. With no initialiser, numbers and pointers are left unset."""
    if isinstance(value, tree.Expr):
        converted = operators.convert(value, type_, place)
        is_new = isinstance(converted, tree.Build | tree.Call | tree.Intrinsic)
        return tree.Convert(type_, converted, place) if type_.is_object and not is_new else converted
    if value and len(value.items) == 1:
        only = value.items[0]
        if not type_.is_object or (isinstance(only, tree.Expr) and only.type == type_):
            return initialize(context, type_, only, place)
    if isinstance(type_, types.Record):
        return _record(context, type_, value, place)
    items = value.items if value else []
    if (value and value.named) or len(items) > (type_.count if isinstance(type_, types.Array) else 0):
        raise place.reject(f"too many initialisers for {type_}")
    if isinstance(type_, types.Array):
        rest = initialize(context, type_.of, Braces() if value else None, place)
        given = [initialize(context, type_.of, item, place) for item in items]
        return tree.Build(type_, given + [rest] * (type_.count - len(given)))
    zero = 0.0 if isinstance(type_, types.Scalar) and type_.kind == "float" else 0
    return tree.Const(type_, zero if value else None)


def _record(context: Context, record: types.Record, value: Braces | None, place: Place) -> tree.Expr:
    given = dict(zip(record.fields, value.items, strict=False)) | value.named if value else {}
    if value and record.native and value.items:
        raise place.refuse(f"this constructor of {record}")
    if value and (len(value.items) > len(record.fields) or given.keys() - record.fields.keys()):
        raise place.reject(f"the initialisers do not match the fields of {record}: {', '.join(record.fields)}")
    parts = []
    for name, type_ in record.fields.items():
        item = given.get(name)
        if item is None and (default := context.compilation.defaults.get((record, name))):
            item = expressions.argument(*default)
        parts.append(initialize(context, type_, item or (Braces() if value else None), place))
    return tree.Build(record, parts)


def completed(declared: names.Declared, value: Argument | None, place: Place) -> names.Declared:
    """The declared type, with `auto` and `[]` filled in from the initialiser."""
    type_ = declared.type
    if isinstance(type_, types.Array) and not type_.count and isinstance(value, Braces):
        return replace(declared, type=types.Array(type_.of, len(value.items)))
    if names.AUTO in (type_, getattr(type_, "to", None)):
        if not isinstance(value, tree.Expr):
            raise place.reject("'auto' needs an initialiser that has a type")
        return replace(declared, type=value.type if declared.reference else operators.decayed(value.type))
    return declared


def cost(declared: names.Declared, value: Argument) -> int | None:
    """How well a value suits a parameter: lower is better, and None is not at all."""
    needs_lvalue = declared.reference and not declared.binds_temporaries
    if isinstance(value, Braces):
        return None if needs_lvalue else 3
    if needs_lvalue:
        return 0 if value.type == declared.type and tree.is_writable(value) else None
    return operators.conversion_cost(value.type, declared.type)


def passed(context: Context, declared: names.Declared, value: Argument | None, place: Place) -> tree.Expr:
    """What a variable or parameter holds: a new value or, for a reference, a pointer."""
    if not declared.reference:
        return initialize(context, declared.type, value, place)
    if value is None or cost(declared, value) is None:
        raise place.reject(f"a reference to {declared.type} cannot be bound to this")
    if not (isinstance(value, tree.Expr) and value.type == declared.type and tree.is_lvalue(value)):
        value = initialize(context, declared.type, value, place)
    return operators.reference_to(value)


def introduce(context: Context, name: str, declared: names.Declared, place: Place) -> tree.Variable:
    """Put a new variable in scope."""
    if name in context.scope.names:
        raise place.reject(f"'{name}' is declared twice")
    if declared.reference:
        variable = tree.Variable(types.Pointer(declared.type, "stack"), name, place)
        context.scope.names[name] = tree.Deref(declared.type, variable, place, declared.const)
    else:
        variable = context.scope.names[name] = tree.Variable(declared.type, name, place, declared.const)
    return variable
