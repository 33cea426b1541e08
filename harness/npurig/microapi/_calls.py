"""The kinds of call. Each checks its operands and writes its own line."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Literal, Protocol, TypeAlias

from npurig.device.errors import InputError
from npurig.microapi._tensors import API, INTEGERS, Value, literal

Operand: TypeAlias = Value | float
Attributes: TypeAlias = Mapping[str, str]


@dataclass(frozen=True)
class Node:
    kind: CallKind
    operands: tuple[Operand, ...]
    attributes: Attributes
    result: Value


class CallKind(Protocol):
    def result_dtype(self, operands: Sequence[Operand], attributes: Attributes) -> str:
        """Raises `InputError` if the call cannot take these."""

    def registers(self, operands: Sequence[Operand]) -> Sequence[bool]:
        """Which operands must be in registers. The graph broadcasts a scalar or a constant that stands there."""

    def line(self, node: Node, mask: str) -> str: ...

    def definitions(self, node: Node) -> Sequence[str]:
        """Constants that the line needs at file scope."""


def is_register(operand: Operand) -> bool:
    return isinstance(operand, Value) and operand.kind == "register"


@dataclass(frozen=True)
class Elementwise:
    """`Name(result, operands..., mask)`."""

    name: str
    arity: int
    dtypes: tuple[str, ...]
    last: Literal["register", "scalar", "either"] = "register"
    """What the last operand is. With `either`, the name gains an `s` for a scalar."""

    def result_dtype(self, operands: Sequence[Operand], attributes: Attributes) -> str:
        if attributes:
            raise InputError(f"it takes no attributes, and is given {', '.join(attributes)}")
        if len(operands) != self.arity:
            raise InputError(f"it takes {self.arity} argument{'s' * (self.arity > 1)}, not {len(operands)}")
        if self.last == "scalar" and is_register(operands[-1]):
            raise InputError("its last argument must be a scalar or a number")
        dtypes = sorted({operand.dtype for operand in operands if isinstance(operand, Value)})
        if len(dtypes) != 1:
            raise InputError(f"its arguments mix {' and '.join(dtypes)}" if dtypes else "all its arguments are numbers")
        if dtypes[0] not in self.dtypes:
            raise InputError(f"it does not take {dtypes[0]}; it takes {', '.join(self.dtypes)}")
        return dtypes[0]

    def registers(self, operands: Sequence[Operand]) -> Sequence[bool]:
        return [True] * (self.arity - 1) + [self.last == "register"]

    def callee(self, node: Node) -> str:
        return self.name + ("s" if self.last == "either" and not is_register(node.operands[-1]) else "")

    def line(self, node: Node, mask: str) -> str:
        operands = [
            each.variable if isinstance(each, Value) else literal(each, node.result.dtype) for each in node.operands
        ]
        return f"{API}{self.callee(node)}({', '.join([node.result.variable, *operands, mask])});"

    def definitions(self, node: Node) -> Sequence[str]:
        return ()


class _Div(Elementwise):
    """For float, the correctly rounded division."""

    def callee(self, node: Node) -> str:
        return "Div<float, &high_precision_div_mode>" if self.definitions(node) else "Div"

    def definitions(self, node: Node) -> Sequence[str]:
        mode = f"constexpr {API}DivSpecificMode high_precision_div_mode = {{{API}MaskMergeMode::ZEROING, true}};"
        return [f"static {mode}"] if node.result.dtype == "float32" else []


_FLOATS = ("float16", "float32")
_ALL = (*_FLOATS, *INTEGERS)
_SIGNED = (*_FLOATS, "int8", "int16", "int32")

DUPLICATE = Elementwise("Duplicate", 1, _ALL, "scalar")
CALL_KINDS: dict[str, CallKind] = {
    "abs": Elementwise("Abs", 1, _SIGNED),
    "neg": Elementwise("Neg", 1, _SIGNED),
    "relu": Elementwise("Relu", 1, (*_FLOATS, "int32")),
    "exp": Elementwise("Exp", 1, _FLOATS),
    "ln": Elementwise("Ln", 1, _FLOATS),
    "sqrt": Elementwise("Sqrt", 1, _FLOATS),
    "not": Elementwise("Not", 1, INTEGERS),
    "add": Elementwise("Add", 2, _ALL, "either"),
    "sub": Elementwise("Sub", 2, _ALL),
    "mul": Elementwise("Mul", 2, (*_FLOATS, "int16", "uint16", "int32", "uint32"), "either"),
    "div": _Div("Div", 2, _FLOATS),
    "max": Elementwise("Max", 2, _ALL, "either"),
    "min": Elementwise("Min", 2, _ALL, "either"),
    "and": Elementwise("And", 2, INTEGERS),
    "or": Elementwise("Or", 2, INTEGERS),
    "xor": Elementwise("Xor", 2, INTEGERS),
    "leaky_relu": Elementwise("LeakyRelu", 2, _FLOATS, "scalar"),
}
