"""Python for the instructions that compute a value from their operands alone."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from npurig_emulator.ascendc.hardware import stack
from npurig_emulator.ascendc.translate import integers, ir
from npurig_emulator.ascendc.translate.integers import Integer
from npurig_emulator.ascendc.translate.writer import (
    Address,
    Part,
    Value,
    Writer,
    is_composite,
    kept,
    kind_of,
    offset_of,
    space_of,
)

_FLOAT_OPERATORS = {"fadd": "+", "fsub": "-", "fmul": "*", "fdiv": "/"}
_ORDERED = {
    **{"oeq": "{0} == {1}", "olt": "{0} < {1}", "ole": "{0} <= {1}", "ogt": "{0} > {1}", "oge": "{0} >= {1}"},
    **{"one": "{0} < {1} or {0} > {1}", "ord": "{0} == {0} and {1} == {1}"},
}
_OPPOSITES = {"une": "oeq", "uge": "olt", "ugt": "ole", "ule": "ogt", "ult": "oge", "ueq": "one", "uno": "ord"}
_EXACT_IN_A_FLOAT = 1 << 24


def dtype_of(type_: ir.Type) -> np.dtype[Any]:
    return stack.FLOATS[kind_of(type_)]


def _integer_arithmetic(writer: Writer, instruction: ir.Instruction) -> Value:
    left, right = instruction.operands
    if instruction.detail == ir.SIGNED:
        return _signed_arithmetic(writer, instruction)
    if instruction.opcode in ("shl", "lshr", "ashr"):
        # clang first cuts a count to the width of what is shifted, which would hide one that is far too large.
        cut = writer.definition(right)
        count = writer.signed(
            cut.operands[0] if cut and cut.name.startswith("%sh_prom") and cut.opcode == "trunc" else right
        )
    else:
        count = writer.integer(right)
    result, may_raise = integers.binary(instruction.opcode, writer.integer(left), count, instruction.type.bits)
    if instruction.opcode == "sdiv" and writer.signed(right).low < 0:
        return _without_overflow(writer, result, instruction.type.bits)
    return result._replace(text=writer.named(result.text)) if may_raise else result


def _signed_arithmetic(writer: Writer, instruction: ir.Instruction) -> Value:
    left, right = map(writer.signed, instruction.operands)
    exact = {"add": integers.add, "sub": integers.subtract, "mul": integers.multiply}[instruction.opcode](left, right)
    bits = instruction.type.bits
    return exact if max(~exact.low, exact.high) < 1 << bits - 1 else _without_overflow(writer, exact, bits)


def _without_overflow(writer: Writer, exact: Integer, bits: int) -> Integer:
    name, half = writer.named(exact.text), 1 << bits - 1
    writer.emit(f"if not {-half} <= {name} < {half}: raise overflow({name}, {bits})")
    return Integer(name, max(exact.low, -half), min(exact.high, half - 1))


def _float_arithmetic(writer: Writer, instruction: ir.Instruction) -> Value:
    left, right = map(writer.text, instruction.operands)
    if instruction.opcode == "frem":
        return f"np.fmod({left}, {right})"
    return f"({left} {_FLOAT_OPERATORS[instruction.opcode]} {right})"


def _compare_integers(writer: Writer, instruction: ir.Instruction) -> Value:
    if instruction.operands[0].type.kind == "pointer":
        left, right = (integers.of_width(f"number_of({writer.text(each)})", 64) for each in instruction.operands)
        return integers.compared(instruction.detail, left, right, 64)
    left, right = map(writer.integer, instruction.operands)
    return integers.compared(instruction.detail, left, right, instruction.operands[0].type.bits)


def _compare_floats(writer: Writer, instruction: ir.Instruction) -> Value:
    operands, predicate = [writer.named(writer.text(each)) for each in instruction.operands], instruction.detail
    test = _ORDERED[_OPPOSITES.get(predicate, predicate)].format(*operands)
    return Integer(f"bool({test})" if predicate in _ORDERED else f"(not ({test}))", 0, 1)


def _resize_float(writer: Writer, instruction: ir.Instruction) -> Value:
    (operand,), dtype = instruction.operands, dtype_of(instruction.type)
    if operand.type.name == "double":
        return f"rounded({writer.text(operand)}, {writer.constant(dtype)})"
    return f"{writer.constant(dtype.type)}({writer.text(operand)})"


def _to_float(writer: Writer, instruction: ir.Instruction) -> Value:
    (operand,), dtype = instruction.operands, dtype_of(instruction.type)
    number = writer.signed(operand) if instruction.opcode == "sitofp" else writer.unsigned(operand)
    if max(number.high, -number.low) <= _EXACT_IN_A_FLOAT:
        return f"{writer.constant(dtype.type)}(float({number.text}))"
    return f"from_integer({number.text}, {writer.constant(dtype)})"


def _to_integer(writer: Writer, instruction: ir.Instruction) -> Value:
    bits, signed = instruction.type.bits, instruction.opcode == "fptosi"
    low = -(1 << bits - 1) if signed else 0
    return Integer(
        writer.named(f"truncated({writer.text(instruction.operands[0])}, {bits}, {signed})"), low, low + (1 << bits) - 1
    )


def _reinterpret(writer: Writer, instruction: ir.Instruction) -> Value:
    (operand,), to = instruction.operands, instruction.type
    data = f"stack.encode({kind_of(operand.type)}, {writer.text(operand)})"
    return kept(to, writer.named(f"stack.decode({kind_of(to)}, {data})"))


def _pointer_from(writer: Writer, number: str, to: ir.Type) -> Value:
    writer.effects.replayable = False
    if to.space == ir.GENERIC:
        return Address(writer.named(f"as_reference(core, {number})"))
    return Address(writer.named(f"in_space(core, {number}, {space_of(to)!r})"))


def _number_of(writer: Writer, instruction: ir.Instruction) -> Value:
    (operand,) = instruction.operands
    number, pointer = f"number_of({writer.text(operand)})", writer.value(operand)
    if operand.type.space == ir.GLOBAL_MEMORY and isinstance(pointer, Address) and pointer.offset.constant != 0:
        # A null pointer stays null as it advances, but `&((__gm__ T*)0)->member` is the member's offset.
        number = f"({number} or {integers.unsigned(pointer.offset, 64).text})"
    return integers.of_width(number, 64)


def _change_space(writer: Writer, instruction: ir.Instruction) -> Value:
    (operand,), to = instruction.operands, instruction.type
    if to.space == ir.GENERIC:
        return writer.address(operand)
    return _pointer_from(writer, f"number_of({writer.text(operand)})", to)


def _index(writer: Writer, instruction: ir.Instruction) -> Value:
    base = writer.value(instruction.operands[0])
    assert isinstance(base, Address)
    offset = integers.add(base.offset, offset_of(instruction, writer.signed))
    return base._replace(
        offset=offset if offset.constant is not None else offset._replace(text=writer.named(offset.text))
    )


def _select(writer: Writer, instruction: ir.Instruction) -> Value:
    condition, then, otherwise = map(writer.text, instruction.operands)
    return kept(instruction.type, writer.named(f"({then} if {condition} else {otherwise})"))


def _field(writer: Writer, instruction: ir.Instruction) -> Value:
    whole = writer.value(instruction.operands[0])
    if not isinstance(whole, Address):  # a library object is its own only field
        return whole
    at = whole._replace(offset=integers.add(whole.offset, integers.literal(instruction.detail)))
    return at if is_composite(instruction.type) else Part(at)


OPERATIONS: dict[str, Callable[[Writer, ir.Instruction], Value]] = {
    **dict.fromkeys(
        ["add", "sub", "mul", "udiv", "sdiv", "urem", "srem", "shl", "lshr", "ashr", "and", "or", "xor"],
        _integer_arithmetic,
    ),
    **dict.fromkeys((*_FLOAT_OPERATORS, "frem"), _float_arithmetic),
    "fneg": lambda writer, instruction: f"(-{writer.text(instruction.operands[0])})",
    "icmp": _compare_integers,
    "fcmp": _compare_floats,
    **dict.fromkeys(("trunc", "freeze"), lambda writer, instruction: writer.value(instruction.operands[0])),
    "zext": lambda writer, instruction: writer.unsigned(instruction.operands[0]),
    "sext": lambda writer, instruction: writer.signed(instruction.operands[0]),
    **dict.fromkeys(("fpext", "fptrunc"), _resize_float),
    **dict.fromkeys(("sitofp", "uitofp"), _to_float),
    **dict.fromkeys(("fptosi", "fptoui"), _to_integer),
    "bitcast": _reinterpret,
    "ptrtoint": _number_of,
    "inttoptr": lambda writer, instruction: _pointer_from(
        writer, writer.text(instruction.operands[0]), instruction.type
    ),
    "addrspacecast": _change_space,
    "getelementptr": _index,
    "select": _select,
    "extractvalue": _field,
}


def evaluate(writer: Writer, instruction: ir.Instruction) -> Value:
    if instruction.opcode not in OPERATIONS:
        raise ir.Unreadable(
            instruction.detail if instruction.opcode == "unknown" else f"clang's '{instruction.opcode}'"
        )
    return OPERATIONS[instruction.opcode](writer, instruction)
