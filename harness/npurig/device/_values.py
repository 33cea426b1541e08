"""A call's arguments as the Python values that a body or a reference takes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from npurig.device.commands import CallOperator, Operand, OperandList, Value
from npurig.device.dtypes import Array


def input_values(call: CallOperator, array_of: Callable[[Operand], Array]) -> list[Any]:
    values: list[Any] = []
    for argument in call.arguments:
        if isinstance(argument, Value):
            values.append(argument.value)
        elif isinstance(argument, OperandList):
            if all(member.reads for member in argument.members):
                values.append([array_of(member) for member in argument.members])
        elif isinstance(argument, Operand) and argument.reads:
            values.append(array_of(argument))
    return values


def results_of(returned: Any) -> tuple[Any, ...]:
    """What a body or a reference returned: nothing, one array, or several."""
    if returned is None:
        return ()
    return tuple(returned) if isinstance(returned, tuple | list) else (returned,)
