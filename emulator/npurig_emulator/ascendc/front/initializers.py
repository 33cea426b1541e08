"""Giving a variable, parameter or field its first value."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, field

from npurig.device.errors import CompileError, NotModelledError
from npurig_emulator.ascendc.front import calls, constructors, expressions, names, operators
from npurig_emulator.ascendc.front.scope import Context, Field
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import tree, types


@dataclass
class Braces:
    """`{a, b}` or `{.x = a}`, which has no type until it meets one."""

    items: list[Argument] = field(default_factory=list)
    named: dict[str, Argument] = field(default_factory=dict)


Argument = tree.Expr | Braces


def initialize(context: Context, type_: types.Type, value: Argument | None, place: Place) -> tree.Expr:
    """A new value of a type. With no initialiser, numbers and pointers are left unset."""
    if isinstance(value, tree.Expr) and _converts(context, type_, value):
        value = Braces([value])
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
        if isinstance(type_, types.Array) and type_.of.is_object:
            raise place.refuse(f"initialising {type_} without its inner braces")
        raise place.reject(f"too many initialisers for {type_}")
    if isinstance(type_, types.Array):
        given = [initialize(context, type_.of, item, place) for item in items]
        if missing := type_.count - len(given):
            given += [initialize(context, type_.of, Braces() if value else None, place)] * missing
        return tree.Build(type_, given)
    zero = 0.0 if isinstance(type_, types.Scalar) and type_.kind == "float" else 0
    return tree.Const(type_, zero if value else None)


def _record(context: Context, record: types.Record, value: Braces | None, place: Place) -> tree.Expr:
    if made := constructors.construct(context, record, value, place):
        return made
    given = dict(zip(record.fields, value.items, strict=False)) | value.named if value else {}
    if value and (record.native or record.opaque) and value.items:
        raise place.refuse(f"this constructor of {record}")
    if value and (len(value.items) > len(record.fields) or given.keys() - record.fields.keys()):
        if any(type_.is_object for type_ in record.fields.values()):
            raise place.refuse(f"initialising {record} without its inner braces")
        raise place.reject(f"the initialisers do not match the fields of {record}: {', '.join(record.fields)}")
    if record.union and value is not None and not given:
        given = dict.fromkeys(list(record.fields)[:1], Braces())
    parts: list[tree.Expr] = []
    for name, type_ in record.fields.items():
        item = given.get(name)
        if (
            item is None
            and (default := context.compilation.defaults.get((record, name)))
            and not (record.union and given)
        ):
            item = expressions.argument(*default)
        if item is None and record.union:
            parts.append(tree.Const(type_, None))
        else:
            parts.append(field_value(context, record, name, item or (Braces() if value else None), place))
    return tree.Build(record, parts)


def field_value(context: Context, record: types.Record, name: str, value: Argument | None, place: Place) -> tree.Expr:
    type_, entity = record.fields[name], context.compilation.members[record].names.get(name)
    if isinstance(entity, Field) and entity.reference and isinstance(type_, types.Pointer) and value is not None:
        only = value.items[0] if isinstance(value, Braces) and len(value.items) == 1 else value
        return passed(context, names.Declared(type_.to, reference=True, binds_temporaries=True), only, place)
    return initialize(context._replace(destination=name), type_, value, place)


def completed(declared: names.Declared, value: Argument | None, place: Place) -> names.Declared:
    """The declared type, with `auto` and `[]` filled in from the initialiser."""
    type_ = declared.type
    if isinstance(type_, types.Array) and not type_.count and isinstance(value, Braces):
        return declared._replace(type=types.Array(type_.of, len(value.items)))
    if names.AUTO in (type_, getattr(type_, "to", None)):
        if not isinstance(value, tree.Expr):
            raise place.reject("'auto' needs an initialiser that has a type")
        found = value.type if declared.reference else operators.decay(value, place).type
        return declared._replace(type=found, deduced=True)
    return declared


def cost(context: Context, declared: names.Declared, value: Argument, place: Place) -> int | None:
    """How well a value suits a parameter: lower is better, and None is not at all."""
    needs_lvalue = declared.reference and not declared.binds_temporaries
    if needs_lvalue:
        if isinstance(value, Braces) or (path := types.path_to(value.type, declared.type)) is None:
            return None
        if tree.is_writable(value):
            return 2 * bool(path)
        return 1 if declared.deduced and (value.type.is_object or tree.is_lvalue(value)) else None
    if isinstance(value, Braces) or _converts(context, declared.type, value):
        with suppress(CompileError, NotModelledError):
            made = initialize(context, declared.type, value, place)
            return 3 + (isinstance(value, Braces) and _narrows(value, made))
        return None
    if isinstance(declared.type, types.Pointer) and isinstance(value, tree.Const) and value.type is types.INT32:
        return None if value.value else 3
    return operators.conversion_cost(
        operators.decay(value, place).type if not declared.type.is_object else value.type, declared.type
    )


def _narrows(value: Braces, made: tree.Expr) -> bool:
    """Whether a variable in the braces loses bits, which C++ forbids there."""
    parts = made.parts if isinstance(made, tree.Build) else made.arguments if isinstance(made, tree.Call) else []
    return any(
        isinstance(item, tree.Expr)
        and not operators.is_constant(item)
        and (types.layout(item.type) or (0, 0)) > (types.layout(part.type) or (0, 0))
        for item, part in zip(value.items, parts, strict=False)
    )


def _converts(context: Context, type_: types.Type, value: tree.Expr) -> bool:
    """Whether it takes a constructor to turn the value into the type."""
    if not isinstance(type_, types.Record) or types.path_to(value.type, type_) is not None:
        return False
    overloads = constructors.of(context, type_)
    return bool(overloads and any(calls.takes_one(each) for each in overloads.declarations))


def passed(context: Context, declared: names.Declared, value: Argument | None, place: Place) -> tree.Expr:
    """What a variable or parameter holds: a new value or, for a reference, a pointer."""
    if not declared.reference:
        return initialize(context, declared.type, value, place)
    if value is None or cost(context, declared, value, place) is None:
        raise place.reject(f"a reference to {declared.type} cannot be bound to this")
    if isinstance(value, tree.Expr) and types.path_to(value.type, declared.type):
        value = operators.as_base(value, declared.type, place)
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
        variable.to_const = declared.to_const
    return variable
