"""C's rules for conversions and operators, on typed expressions."""

from __future__ import annotations

from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import emit, tree, types

_INTEGER_ONLY = ("%", "&", "|", "^", "<<", ">>", "~")


def is_constant(expression: tree.Expr) -> bool:
    return not any(
        isinstance(node, tree.Variable | tree.Intrinsic | tree.Entry)
        or (isinstance(node, tree.Call) and "constexpr" not in node.function.qualifiers)
        or (isinstance(node, tree.Expr) and isinstance(node.type, types.Pointer) and node.type.space != "stack")
        for node in expression.walk()
    )


def constant(expression: tree.Expr, place: Place) -> tree.Const:
    if isinstance(expression, tree.Const):
        return expression
    if not is_constant(expression):
        raise place.reject("a constant expression is needed here")
    return tree.Const(expression.type, emit.evaluate(expression))


def whole_number(expression: tree.Expr, place: Place) -> int:
    value = constant(expression, place).value
    if not isinstance(value, int):
        raise place.reject(f"a whole number is needed here, not a {expression.type}")
    return value


def number(type_: types.Type) -> types.Scalar | None:
    """The arithmetic type that a value converts to by itself, if any."""
    if isinstance(type_, types.Enum):
        return None if type_.scoped else type_.underlying
    return type_ if isinstance(type_, types.Scalar) and type_.kind not in ("void", "raw") else None


def _promoted(scalar: types.Scalar) -> types.Scalar:
    return types.INT32 if scalar.kind != "float" and scalar.size < 4 else scalar


def _common(left: types.Scalar, right: types.Scalar) -> types.Scalar:
    return max(_promoted(left), _promoted(right), key=lambda each: (each.kind == "float", each.size, not each.signed))


def decayed(type_: types.Type) -> types.Type:
    return types.Pointer(type_.of, "stack") if isinstance(type_, types.Array) else type_


def conversion_cost(source: types.Type, to: types.Type) -> int | None:
    """0 for none, 1 for a promotion, 2 for another implicit conversion, and None if there is no such conversion."""
    if to in (source, decayed(source)):
        return 0
    if (scalar := number(source)) and isinstance(to, types.Scalar) and number(to):
        return 1 if to is _promoted(scalar) or (scalar, to) == (types.FLOAT, types.DOUBLE) else 2
    if types.path_to(source, to) or (source == types.NULLPTR and isinstance(to, types.FunctionPointer)):
        return 2
    if isinstance(source, types.FunctionPointer):
        return 2 if to is types.BOOL else None
    if isinstance(source := decayed(source), types.Pointer):
        if isinstance(to, types.Pointer) and source.space == to.space == "stack" and types.path_to(source.to, to.to):
            return 2
        to_pointer = isinstance(to, types.Pointer) and source == types.NULLPTR
        return 2 if to_pointer or to in (types.BOOL, types.Pointer(types.VOID, source.space)) else None
    return None


def convert(value: tree.Expr, to: types.Type, place: Place) -> tree.Expr:
    if value.type == to:
        return value
    if value.type is types.STRING and to is types.BOOL:
        return tree.Const(types.BOOL, True)
    if value.type is types.STRING and isinstance(to, types.Pointer | types.Array):
        raise place.refuse("a string literal used as a pointer or an array")
    if conversion_cost((value := decay(value, place)).type, to) is None:
        if isinstance(to, types.Pointer) and isinstance(value, tree.Const) and value.value == 0:
            return tree.Const(to, 0)
        if any(isinstance(each, types.Record) or getattr(each, "kind", "") == "raw" for each in (value.type, to)):
            raise place.doubt(f"a {value.type} is given where a {to} is needed", "this conversion")
        raise place.reject(f"cannot convert {value.type} to {to}")
    if isinstance(to, types.FunctionPointer):
        return tree.Const(to, 0)
    if value.type == to or isinstance(to, types.Record):
        return as_base(value, to, place)
    if isinstance(value.type, types.Pointer) and isinstance(to, types.Pointer) and types.path_to(value.type.to, to.to):
        return reference_to(as_base(dereference(value, place), to.to, place))
    converted = tree.Convert(to, value, place)
    exact = isinstance(value, tree.Const) and isinstance(value.value, int) and number(to)
    return constant(converted, place) if exact else converted


def decay(value: tree.Expr, place: Place) -> tree.Expr:
    """An array as a pointer to its first element. Anything else stays as it is."""
    if not isinstance(value.type, types.Array):
        return value
    if space := _device_space(value):
        assert isinstance(value, tree.Deref)
        return tree.Convert(types.Pointer(value.type.of, space), value.pointer, place)
    return tree.Convert(decayed(value.type), value, place)


def _device_space(value: tree.Expr) -> types.Space | None:
    pointer = value.pointer.type if isinstance(value, tree.Deref) else None
    return pointer.space if isinstance(pointer, types.Pointer) and pointer.space != "stack" else None


def member(owner: tree.Expr, name: str, place: Place) -> tree.Expr:
    assert isinstance(owner.type, types.Record)
    type_, index = owner.type.fields[name], list(owner.type.fields).index(name)
    if space := _device_space(owner):
        assert isinstance(owner, tree.Deref)
        offset = tree.Const(types.INT64, types.members(owner.type)[index][1])
        return dereference(tree.Binary(types.Pointer(type_, space), "+", owner.pointer, offset, place), place)
    return tree.Member(type_, owner, index, name, place)


def as_base(value: tree.Expr, base: types.Type, place: Place) -> tree.Expr:
    path = types.path_to(value.type, base)
    if path is None:
        raise place.reject(f"{value.type} is not a {base}")
    for name in path:
        value = member(value, name, place)
    return value


def _can_overlay(source: types.Type, to: types.Type) -> bool:
    """A library object holds raw bytes whatever its element type, so it is only relabelled."""
    if isinstance(source, types.Record) and isinstance(to, types.Record) and to.native:
        return source.native is to.native
    if isinstance(source, types.Pointer) or isinstance(to, types.Pointer):
        return False
    return bool(types.path_to(to, source) or (types.layout(source) and types.layout(to)))


def cast(value: tree.Expr, to: types.Type, place: Place) -> tree.Expr:
    source = (value := decay(value, place)).type
    if _pointer_to_const(value) or _is_in_const_array(value):
        value = tree.Sequence(source, [value])  # a cast may drop the const
    if conversion_cost(source, to) is not None:
        return convert(value, to, place)
    scalars = [each for each in (source, to) if isinstance(each, types.Enum) or number(each)]
    memory = [each for each in (source, to) if isinstance(each, types.Pointer) and each.space != "stack"]
    if len(memory) == 2 and memory[0].space != memory[1].space:
        raise place.reject(f"cannot cast {source} to {to}, which points into another memory")
    if to is types.VOID or len(scalars) + len(memory) == 2:
        return tree.Convert(to, value, place)
    if (
        isinstance(source, types.Pointer)
        and isinstance(to, types.Pointer)
        and not memory
        and _can_overlay(source.to, to.to)
    ):
        return tree.Convert(to, value, place)
    raise place.refuse(f"a cast from {source} to {to}")


def cast_reference(value: tree.Expr, to: types.Type, place: Place) -> tree.Expr:
    """`(To&)value`."""
    source = value.type
    if types.path_to(source, to) is not None:
        return tree.Deref(to, reference_to(as_base(value, to, place)), place)
    pointers = (
        isinstance(source, types.Pointer) and isinstance(to, types.Pointer) and source.space == to.space != "stack"
    )
    if not pointers and not _can_overlay(source, to):
        raise place.refuse(f"reading the bytes of a {source} as a {to}")
    if pointers or (isinstance(to, types.Record) and to.native):
        return tree.Deref(to, reference_to(value), place)
    return tree.Deref(to, tree.Convert(types.Pointer(to, "stack"), reference_to(value), place), place)


def reference_to(value: tree.Expr) -> tree.Expr:
    if isinstance(value, tree.Choice) and tree.is_lvalue(value) and not value.type.is_object:
        then, otherwise = reference_to(value.then), reference_to(value.otherwise)
        return tree.Choice(then.type, value.condition, then, otherwise)
    if isinstance(value, tree.Variable):
        value.address_taken = True
    return tree.Address(types.Pointer(value.type, "stack"), value)


def dereference(pointer: tree.Expr, place: Place) -> tree.Deref:
    pointer = decay(pointer, place)
    if not isinstance(pointer.type, types.Pointer):
        raise place.reject(f"{pointer.type} is not a pointer or an array")
    if pointer.type.space != "stack" and (
        isinstance(pointer.type.to, types.Pointer) or not types.layout(pointer.type.to)
    ):
        why = ", which has a member that is not modelled" * getattr(pointer.type.to, "opaque", False)
        raise place.refuse(f"reading a {pointer.type.to} in device memory", why)
    return tree.Deref(pointer.type.to, pointer, place, _is_in_const_array(pointer))


def size_of(type_: types.Type, place: Place) -> int:
    shape = types.layout(type_)
    if shape is None:
        raise place.refuse(f"the size of {type_}")
    return shape[0]


def unary(operator: str, operand: tree.Expr, place: Place) -> tree.Expr:
    if operator == "!":
        return tree.Unary(types.BOOL, "!", convert(operand, types.BOOL, place))
    scalar = number(operand.type)
    if operand.type.is_object or operand.type is types.STRING:
        raise place.refuse(f"operator{operator} on {operand.type}")
    if scalar is None or (scalar.kind == "float" and operator in _INTEGER_ONLY):
        raise place.reject(f"'{operator}' does not apply to {operand.type}")
    return tree.Unary(_promoted(scalar), operator, convert(operand, _promoted(scalar), place))


def binary(operator: str, left: tree.Expr, right: tree.Expr, place: Place) -> tree.Expr:
    if operator in ("&&", "||"):
        left, right = convert(left, types.BOOL, place), convert(right, types.BOOL, place)
        return tree.Binary(types.BOOL, operator, left, right, place)
    if any(isinstance(decayed(side.type), types.Pointer) for side in (left, right)):
        return _with_pointer(operator, left, right, place)
    if operator in tree.COMPARISONS and isinstance(left.type, types.Enum) and left.type is right.type:
        return tree.Binary(types.BOOL, operator, left, right, place)
    first, second = number(left.type), number(right.type)
    if left.type.is_object or right.type.is_object or types.STRING in (left.type, right.type):
        raise place.refuse(f"operator{operator} on {left.type} and {right.type}")
    if not first or not second or (operator in _INTEGER_ONLY and "float" in (first.kind, second.kind)):
        raise place.reject(f"'{operator}' does not apply to {left.type} and {right.type}")
    if operator in ("<<", ">>"):
        return tree.Binary(_promoted(first), operator, convert(left, _promoted(first), place), right, place)
    common = _common(first, second)
    result = types.BOOL if operator in tree.COMPARISONS else common
    return tree.Binary(result, operator, convert(left, common, place), convert(right, common, place), place)


def _with_pointer(operator: str, left: tree.Expr, right: tree.Expr, place: Place) -> tree.Expr:
    if operator == "+" and number(left.type):
        left, right = right, left
    left, right = decay(left, place), decay(right, place)
    pointer, step = left.type, number(right.type)
    if isinstance(pointer, types.Pointer):
        if operator in ("+", "-") and step and step.kind != "float":
            scale = 1 if pointer.space == "stack" else size_of(pointer.to, place)
            factor = tree.Const(types.INT64, scale if operator == "+" else -scale)
            distance = binary("*", convert(right, types.INT64, place), factor, place)
            return tree.Binary(pointer, "+", left, distance, place)
        if operator in ("==", "!=") and right.type == types.NULLPTR:
            return binary(operator, convert(left, types.BOOL, place), tree.Const(types.BOOL, False), place)
        if operator in ("-", *tree.COMPARISONS) and pointer == right.type and pointer.space != "stack":
            result = binary(operator, cast(left, types.INT64, place), cast(right, types.INT64, place), place)
            size = tree.Const(types.INT64, size_of(pointer.to, place))
            return binary("/", result, size, place) if operator == "-" else result
    raise place.refuse(f"'{operator}' on {left.type} and {right.type}")


def choice(condition: tree.Expr, then: tree.Expr, otherwise: tree.Expr, place: Place) -> tree.Expr:
    condition = convert(condition, types.BOOL, place)
    if not (isinstance(then.type, types.Array) and then.type == otherwise.type):
        then, otherwise = decay(then, place), decay(otherwise, place)
    first, second = number(then.type), number(otherwise.type)
    result = otherwise.type if then.type == types.NULLPTR else then.type
    if first and second and then.type != otherwise.type:
        result = _common(first, second)
    return tree.Choice(result, condition, convert(then, result, place), convert(otherwise, result, place))


def _start(pointer: tree.Expr) -> tree.Expr:
    """An address without its offsets."""
    while isinstance(pointer, tree.Binary) and isinstance(pointer.type, types.Pointer):
        pointer = pointer.left
    return pointer


def _pointer_to_const(pointer: tree.Expr) -> tree.Variable | None:
    """The variable that an address starts from, if it is declared so."""
    start = _start(pointer)
    return start if isinstance(start, tree.Variable) and start.to_const else None


def _is_in_const_array(pointer: tree.Expr) -> bool:
    start = _start(pointer)
    if not (isinstance(start, tree.Convert) and isinstance(start.operand.type, types.Array)):
        return False
    whole = start.operand
    while isinstance(whole, tree.Member):
        whole = whole.owner
    return isinstance(whole, tree.Const) or (tree.is_lvalue(whole) and not tree.is_writable(whole))


def assign(target: tree.Expr, value: tree.Expr, place: Place) -> tree.Expr:
    if isinstance(target, tree.Deref) and (pointer := _pointer_to_const(target.pointer)):
        raise place.reject(f"'{pointer.name}' points to const, so this cannot be assigned to")
    if not tree.is_writable(target):
        raise place.reject("this cannot be assigned to")
    if isinstance(target, tree.Choice):
        target = dereference(reference_to(target), place)
    return tree.Assign(target.type, target, convert(value, target.type, place))


def update(operator: str, target: tree.Expr, operand: tree.Expr, place: Place, *, postfix: bool = False) -> tree.Expr:
    """`target op= operand`, with the target's own side effects happening once."""
    parts: list[tree.Expr] = []

    def saved(value: tree.Expr) -> tree.Variable:
        temporary = tree.Variable(value.type, "", place)
        parts.append(tree.Assign(value.type, temporary, value))
        return temporary

    if tree.has_effects(operand):
        operand = saved(operand)
    if tree.has_effects(target) and tree.is_writable(target):
        target = tree.Deref(target.type, saved(reference_to(target)), place)
    old = saved(target) if postfix else target
    parts.append(assign(target, binary(operator, old, operand, place), place))
    parts += [old] if postfix else []
    return tree.Sequence(target.type, parts) if len(parts) > 1 else parts[0]
