"""A graph of vector operations."""

from __future__ import annotations

import numbers
from collections.abc import Sequence

import ml_dtypes
import numpy.typing as npt

from npurig.device.dtypes import resolve_dtype
from npurig.device.errors import InputError, unknown_name
from npurig.microapi.calls import OPERATIONS, Argument, Attributes, CallKind, Node, Reduce, Slot, is_register
from npurig.microapi.casts import Cast
from npurig.microapi.tensors import NUMBERS, Constant, Operand, TensorManager, Value, Varies, check_name, width

MAX_AXES = 4
CALL_KINDS: dict[str, CallKind] = {**OPERATIONS, "cast": Cast()}


class Graph:
    """Built in order: each step may use what came before it, as a `Value` or by name.

    `axes` names up to four axes, outermost first. Without it, inputs of any one shape count as flat.
    """

    def __init__(self, name: str, axes: Sequence[str] | None = None) -> None:
        self.name = check_name(name)
        self.axes = None if axes is None else _names(axes)
        if self.axes is not None and not 1 <= len(self.axes) <= MAX_AXES:
            raise InputError(f"a graph has from 1 to {MAX_AXES} axes, as the chip nests at most {MAX_AXES} loops")
        self._rank = len(self.axes) if self.axes else 1
        self._tensors = TensorManager()
        self._inputs: dict[Value, tuple[int, ...]] = {}
        self._scalars: list[Value] = []
        self._nodes: list[Node] = []
        self._outputs: list[Value] = []

    def input(self, name: str, dtype: npt.DTypeLike, axes: Sequence[str] | None = None) -> Value:
        """A tensor in global memory. It is broadcast along the graph's axes that `axes` leaves out."""
        positions = tuple(range(self._rank)) if axes is None else self._positions(_names(axes))
        varies = Varies.BY_ELEMENT if self._rank - 1 in positions else Varies.BY_ROW
        resolved = resolve_dtype(dtype).name
        _check_storable(resolved, varies)
        value = self._tensors.add(check_name(name), resolved, varies)
        self._inputs[value] = positions
        return value

    def scalar(self, name: str, dtype: npt.DTypeLike) -> Value:
        """A number that is given at launch."""
        if (resolved := resolve_dtype(dtype).name) not in NUMBERS:
            raise InputError(f"a scalar cannot be {resolved}; it can be {', '.join(NUMBERS)}")
        self._scalars.append(self._tensors.add(check_name(name), resolved, Varies.NEVER, "scalar"))
        return self._scalars[-1]

    def call(self, op: str, /, *arguments: Value | str | float, name: str | None = None, **attributes: object) -> Value:
        """Apply an operation. A number takes the dtype of the other arguments."""
        kind = CALL_KINDS.get(str(op).lower())
        if kind is None:
            raise unknown_name("operation", str(op), CALL_KINDS)
        self._tensors.check_free(name)
        try:
            return self._apply(kind, [self._argument(argument) for argument in arguments], attributes, name)
        except InputError as error:
            raise InputError(f"{op}: {error}") from None

    def output(self, value: Value | str) -> None:
        """Write a value to a tensor in global memory. One that is the same along each row loses the last axis."""
        found = self._tensors.get(value)
        _check_storable(found.dtype, found._varies)
        self._outputs.append(found if is_register(found) else self._in_register(found))

    def _positions(self, axes: tuple[str, ...]) -> tuple[int, ...]:
        known = self.axes or ()
        for axis in axes:
            if axis not in known:
                raise unknown_name("axis", axis, known) if known else InputError("the graph names no axes")
        positions = tuple(map(known.index, axes))
        if list(positions) != sorted(positions):
            raise InputError(f"the axes must keep the graph's order: {', '.join(known)}")
        return positions

    def _argument(self, argument: object) -> Argument:
        if isinstance(argument, Value | str):
            return self._tensors.get(argument)
        if isinstance(argument, numbers.Integral):
            return int(argument)
        if not isinstance(argument, numbers.Real | ml_dtypes.bfloat16):
            raise InputError(f"an argument is a value, a name or a number, not {type(argument).__name__}")
        return float(argument)

    def _apply(self, kind: CallKind, arguments: list[Argument], attributes: Attributes, name: str | None) -> Value:
        if len(arguments) != kind.arity:
            raise InputError(f"it takes {kind.arity} argument{'s' if kind.arity > 1 else ''}, not {len(arguments)}")
        for key in attributes:
            if key not in kind.attribute_names:
                raise InputError(f"it has no attribute {key!r}; it has {', '.join(kind.attribute_names) or 'none'}")
        dtype, slots = kind.signature(arguments, attributes)
        operands = tuple(self._place(argument, slot) for argument, slot in zip(arguments, slots, strict=True))
        varies = max((each._varies for each in operands if isinstance(each, Value)), default=Varies.NEVER)
        if isinstance(kind, Reduce):
            if varies != Varies.BY_ELEMENT:
                raise InputError("only the last axis can be reduced, and its argument does not have that axis")
            varies = Varies.BY_ROW
        elif kind is CALL_KINDS["broadcast"]:
            varies = Varies.BY_ELEMENT
        self._nodes.append(Node(kind, operands, attributes, self._tensors.add(name, dtype, varies)))
        return self._nodes[-1].result

    def _place(self, argument: Argument, slot: Slot) -> Operand:
        operand = argument if isinstance(argument, Value) else Constant.of(argument, slot.dtype)
        if slot.dtype == "bool" and operand.dtype != "bool":
            return self._apply(CALL_KINDS["ne"], [argument, 0], {}, None)
        if is_register(operand) or (slot.takes_scalar and (isinstance(operand, Value) or operand.finite)):
            return operand
        return self._in_register(operand)

    def _in_register(self, scalar: Operand) -> Value:
        result = self._tensors.add(None, scalar.dtype, Varies.NEVER)
        self._nodes.append(Node(CALL_KINDS["broadcast"], (scalar,), {}, result))
        return result


def _names(axes: Sequence[str]) -> tuple[str, ...]:
    if isinstance(axes, str):
        raise InputError(f"axes are a list of names, such as [{axes!r}]")
    names = tuple(map(check_name, axes))
    if len(set(names)) != len(names):
        raise InputError("an axis is named twice")
    return names


def _check_storable(dtype: str, varies: Varies) -> None:
    if varies == Varies.BY_ROW and width(dtype) > 4:
        raise InputError(f"a tensor of {dtype} needs the last axis, as the chip moves no single element that wide")
