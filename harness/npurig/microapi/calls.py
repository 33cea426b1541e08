"""The kinds of call. Each checks its arguments and writes its own line."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, TypeAlias

import numpy as np

from npurig.device.errors import InputError
from npurig.microapi.tensors import API, FLOATS, INTEGERS, NUMBERS, Constant, Operand, Value, as_unsigned, width

Argument: TypeAlias = Value | float
Attributes: TypeAlias = Mapping[str, Any]


class Slot(NamedTuple):
    """What a call wants as one operand. The graph puts a scalar in a register if the slot needs one."""

    dtype: str
    takes_scalar: bool = False


class Signature(NamedTuple):
    result: str
    slots: Sequence[Slot]


@dataclass(frozen=True)
class Node:
    kind: CallKind
    operands: tuple[Operand, ...]
    attributes: Attributes
    result: Value


class CallKind:
    arity: int
    attribute_names: tuple[str, ...] = ()

    def signature(self, arguments: Sequence[Argument], attributes: Attributes) -> Signature:
        """Raises `InputError` if the call cannot take these."""
        raise NotImplementedError

    def line(self, node: Node, mask: str) -> str:
        raise NotImplementedError

    def definitions(self, node: Node) -> Sequence[str]:
        """Constants that the line needs at file scope."""
        return ()

    def is_approximate(self, node: Node) -> bool:
        """Whether a card may be 1 ULP from the correctly rounded result."""
        return False


def is_register(operand: Argument | Operand) -> bool:
    return isinstance(operand, Value) and operand.kind == "register"


def common_dtype(arguments: Sequence[Argument], allowed: Sequence[str]) -> str:
    dtypes = sorted({argument.dtype for argument in arguments if isinstance(argument, Value)})
    if not dtypes:
        raise InputError("numbers alone do not say which dtype is meant; declare one as a scalar")
    if len(dtypes) > 1:
        raise InputError(f"its arguments mix {' and '.join(dtypes)}; cast one of them")
    if dtypes[0] not in allowed:
        raise InputError(f"it does not take {dtypes[0]}; it takes {', '.join(allowed)}")
    return dtypes[0]


def call_line(callee: str, *arguments: Operand | str) -> str:
    return f"{API}{callee}({', '.join(each if isinstance(each, str) else each.variable for each in arguments)});"


def fill(register: str, number: Constant, *mask: str) -> str:
    """Sets lanes to a number. C++ has no literal for an infinity or a NaN, so those go in as bits."""
    if number.finite:
        return call_line("Duplicate", register, number, *mask)
    size = width(number.dtype)
    bits = np.array(number.number, number.dtype).view(f"u{size}").item()
    return call_line("Duplicate", as_unsigned(register, size), f"static_cast<uint{8 * size}_t>({bits:#x})", *mask)


@dataclass(frozen=True)
class Elementwise(CallKind):
    """`Name(result, operands..., mask)`."""

    name: str
    arity: int
    dtypes: tuple[str, ...]
    scalar_dtypes: tuple[str, ...] = ()
    """With these, the last operand may be a scalar, and the name then gains an `s`."""
    approximate: bool = False

    def signature(self, arguments: Sequence[Argument], attributes: Attributes) -> Signature:
        dtype = common_dtype(arguments, self.dtypes)
        return Signature(dtype, [*[Slot(dtype)] * (self.arity - 1), Slot(dtype, dtype in self.scalar_dtypes)])

    def callee(self, node: Node) -> str:
        return self.name + ("" if is_register(node.operands[-1]) else "s")

    def line(self, node: Node, mask: str) -> str:
        return call_line(self.callee(node), node.result, *node.operands, mask)

    def is_approximate(self, node: Node) -> bool:
        return self.approximate


class Div(Elementwise):
    """For float, the correctly rounded division."""

    def callee(self, node: Node) -> str:
        return "Div<float, &high_precision_div_mode>" if self.definitions(node) else "Div"

    def definitions(self, node: Node) -> Sequence[str]:
        mode = f"constexpr {API}DivSpecificMode high_precision_div_mode = {{{API}MaskMergeMode::ZEROING, true}};"
        return [f"static {mode}"] if node.result.dtype == "float32" else []

    def is_approximate(self, node: Node) -> bool:
        return node.result.dtype == "float16"


class LeakyRelu(Elementwise):
    def signature(self, arguments: Sequence[Argument], attributes: Attributes) -> Signature:
        slope = arguments[1]
        if is_register(slope) or not (isinstance(slope, Value) or abs(slope) < math.inf):
            raise InputError("the slope must be a scalar or a finite number")
        return super().signature(arguments, attributes)

    def callee(self, node: Node) -> str:
        return self.name


class Truncate(Elementwise):
    """To a whole number of the same dtype. `name` is the rounding mode."""

    def callee(self, node: Node) -> str:
        return f"Truncate<{node.result.c_type}, AscendC::RoundMode::{self.name}>"


class Shift(Elementwise):
    def signature(self, arguments: Sequence[Argument], attributes: Attributes) -> Signature:
        dtype, count = common_dtype(arguments[:1], self.dtypes), arguments[1]
        slot = Slot(dtype.removeprefix("u")) if is_register(count) else Slot("int16", takes_scalar=True)
        if isinstance(count, Value) and count.dtype != slot.dtype:
            raise InputError(f"the count must be {slot.dtype}, and is {count.dtype}")
        if not isinstance(count, Value) and count < 0:
            raise InputError("the count must not be negative")
        return Signature(dtype, [Slot(dtype), slot])


@dataclass(frozen=True)
class Compare(CallKind):
    mode: str
    arity = 2

    def signature(self, arguments: Sequence[Argument], attributes: Attributes) -> Signature:
        dtype = common_dtype(arguments, NUMBERS)
        return Signature("bool", [Slot(dtype), Slot(dtype, takes_scalar=True)])

    def line(self, node: Node, mask: str) -> str:
        left, right = node.operands
        assert isinstance(left, Value)
        name = "Compare" if is_register(right) else "Compares"
        return call_line(f"{name}<{left.c_type}, AscendC::CMPMODE::{self.mode}>", node.result, left, right, mask)


class Where(CallKind):
    arity = 3

    def signature(self, arguments: Sequence[Argument], attributes: Attributes) -> Signature:
        if not isinstance(arguments[0], Value):
            raise InputError("the condition must be a value, not a number")
        dtype = common_dtype(arguments[1:], (*NUMBERS, "bool"))
        return Signature(dtype, [Slot("bool"), Slot(dtype), Slot(dtype)])

    def line(self, node: Node, mask: str) -> str:
        return call_line("Select", node.result, *node.operands[1:], node.operands[0])


class Broadcast(CallKind):
    """Gives every element of a row the row's value, or a scalar's."""

    arity = 1

    def signature(self, arguments: Sequence[Argument], attributes: Attributes) -> Signature:
        dtype = common_dtype(arguments, (*NUMBERS, "bool"))
        return Signature(dtype, [Slot(dtype, takes_scalar=True)])

    def line(self, node: Node, mask: str) -> str:
        (source,) = node.operands
        if isinstance(source, Constant):
            return fill(node.result.variable, source, mask)
        if is_register(source):  # a row's value is in every lane already
            return call_line("Move", node.result, source)
        return call_line("Duplicate", node.result, source, mask)


@dataclass(frozen=True)
class Reduce(CallKind):
    """Along the last axis. Each lane gathers its own elements, and the lanes are combined after the loop."""

    type: Literal["SUM", "MAX", "MIN"]
    dtypes: tuple[str, ...]
    arity = 1

    def signature(self, arguments: Sequence[Argument], attributes: Attributes) -> Signature:
        dtype = common_dtype(arguments, self.dtypes)
        return Signature(dtype, [Slot(dtype)])

    def identity(self, dtype: str) -> Constant:
        low, high = (-math.inf, math.inf) if dtype in FLOATS else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return Constant.of({"SUM": 0, "MAX": low, "MIN": high}[self.type], dtype)

    def merge(self, total: Value, other: Operand | str, mask: str) -> str:
        """Lanes outside the mask keep what they hold. By default they would become zero."""
        name = {"SUM": "Add", "MAX": "Max", "MIN": "Min"}[self.type]
        return call_line(f"{name}<{total.c_type}, {API}MaskMergeMode::MERGING>", total, total, other, mask)

    def line(self, node: Node, mask: str) -> str:
        return self.merge(node.result, node.operands[0], mask)

    def across_lanes(self, total: Value, mask: str) -> str:
        return call_line(f"Reduce<{API}ReduceType::{self.type}>", total, total, mask)


_PLAIN_FLOATS = ("float16", "float32")
_SIGNED = (*_PLAIN_FLOATS, "int8", "int16", "int32", "int64")
_MULTIPLIABLE = (*_PLAIN_FLOATS, *INTEGERS[2:])
_SUMMABLE = (*_PLAIN_FLOATS, "int32", "uint32")
ROUNDINGS = ("rint", "round", "floor", "ceil", "trunc")

OPERATIONS: dict[str, CallKind] = {
    "abs": Elementwise("Abs", 1, _SIGNED),
    "neg": Elementwise("Neg", 1, _SIGNED),
    "relu": Elementwise("Relu", 1, (*_PLAIN_FLOATS, "int32", "int64")),
    **{
        name.lower(): Elementwise(name, 1, _PLAIN_FLOATS, approximate=True)
        for name in ("Exp", "Ln", "Log2", "Log10", "Sqrt")
    },
    **{name: Truncate(f"CAST_{name.upper()}", 1, FLOATS) for name in ROUNDINGS},
    "not": Elementwise("Not", 1, (*INTEGERS, "bool")),
    "add": Elementwise("Add", 2, NUMBERS, NUMBERS),
    "sub": Elementwise("Sub", 2, NUMBERS),
    "mul": Elementwise("Mul", 2, (*_MULTIPLIABLE, "bfloat16"), _MULTIPLIABLE),
    "div": Div("Div", 2, _MULTIPLIABLE),
    "max": Elementwise("Max", 2, NUMBERS, NUMBERS),
    "min": Elementwise("Min", 2, NUMBERS, NUMBERS),
    **{name.lower(): Elementwise(name, 2, (*INTEGERS, "bool")) for name in ("And", "Or", "Xor")},
    "shift_left": Shift("ShiftLeft", 2, INTEGERS),
    "shift_right": Shift("ShiftRight", 2, INTEGERS),
    "leaky_relu": LeakyRelu("LeakyRelu", 2, _PLAIN_FLOATS, _PLAIN_FLOATS),
    **{mode.lower(): Compare(mode) for mode in ("EQ", "NE", "LT", "LE", "GT", "GE")},
    "where": Where(),
    "broadcast": Broadcast(),
    "reduce_sum": Reduce("SUM", _SUMMABLE),
    "reduce_max": Reduce("MAX", (*_SUMMABLE, "int16", "uint16")),
    "reduce_min": Reduce("MIN", (*_SUMMABLE, "int16", "uint16")),
}
