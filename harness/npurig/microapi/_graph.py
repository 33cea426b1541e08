"""A graph of vector operations."""

from __future__ import annotations

import numbers

import numpy.typing as npt

from npurig.device.dtypes import resolve_dtype
from npurig.device.errors import InputError, unknown_name
from npurig.microapi._calls import CALL_KINDS, DUPLICATE, Node, Operand, is_register
from npurig.microapi._tensors import TensorManager, check_name, literal
from npurig.microapi._tensors import Value as Value


class Graph:
    """Built in order: each step may use what came before it, as a `Value` or by name."""

    def __init__(self, name: str) -> None:
        self.name = check_name(name)
        self._tensors = TensorManager()
        self._inputs: list[Value] = []
        self._scalars: list[Value] = []
        self._nodes: list[Node] = []
        self._outputs: list[Value] = []

    def input(self, name: str, dtype: npt.DTypeLike) -> Value:
        """A tensor in global memory."""
        self._inputs.append(self._tensors.add(name, resolve_dtype(dtype).name))
        return self._inputs[-1]

    def scalar(self, name: str, dtype: npt.DTypeLike) -> Value:
        """A number that is given at launch."""
        self._scalars.append(self._tensors.add(name, resolve_dtype(dtype).name, "scalar"))
        return self._scalars[-1]

    def call(self, op: str, /, *arguments: Value | str | float, name: str | None = None, **attributes: str) -> Value:
        """Apply an operation. A number takes the dtype of the other arguments."""
        kind = CALL_KINDS.get(op.lower())
        if kind is None:
            raise unknown_name("operation", op, CALL_KINDS)
        try:
            operands = [self._operand(argument) for argument in arguments]
            dtype = kind.result_dtype(operands, attributes)
            for operand in operands:
                if not isinstance(operand, Value):
                    literal(operand, dtype)
        except InputError as error:
            raise InputError(f"{op}: {error}") from None
        placed = [
            self._broadcast(operand, dtype) if needed and not is_register(operand) else operand
            for operand, needed in zip(operands, kind.registers(operands), strict=True)
        ]
        self._nodes.append(Node(kind, tuple(placed), attributes, self._tensors.add(name, dtype)))
        return self._nodes[-1].result

    def output(self, value: Value | str) -> None:
        """Write a value to a tensor in global memory."""
        found = self._tensors.get(value)
        self._outputs.append(found if is_register(found) else self._broadcast(found, found.dtype))

    def _operand(self, argument: object) -> Operand:
        if isinstance(argument, Value | str):
            return self._tensors.get(argument)
        if not isinstance(argument, numbers.Real):
            raise InputError(f"an argument is a value, a name or a number, not {type(argument).__name__}")
        return float(argument)

    def _broadcast(self, operand: Operand, dtype: str) -> Value:
        self._nodes.append(Node(DUPLICATE, (operand,), {}, self._tensors.add(None, dtype)))
        return self._nodes[-1].result
