"""What commands carry, as the Python values that a body takes or that a test gets back."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from npurig.compare.partly_written import checked, whole_elements
from npurig.device.commands import CallOperator, Contents, Operand, OperandList, Read, Value
from npurig.device.dtypes import Array, as_numpy, is_torch_tensor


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
    several = returned if isinstance(returned, tuple | list) else (returned,)
    return tuple(as_numpy(each) if is_torch_tensor(each) else each for each in several)


def array_read(read: Read, contents: Contents, name: str) -> Any:
    """An array, or a `PartlyWritten` that calls itself `name`."""
    whole = read.tensor.view(contents.data)
    kept: Any = ... if read.kept is None else tuple(map(slice, read.kept))
    values = whole if read.kept is None else np.ascontiguousarray(whole[kept])
    if contents.written is None:
        return values
    return checked(values, whole_elements(np.frombuffer(contents.written, np.bool_), whole)[kept], name)
