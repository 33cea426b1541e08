"""The two phases of an operator call: its arguments are checked at once, and its body runs at the next wait."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from npurig.device import _code
from npurig.device._values import input_values, results_of
from npurig.device.backend import Handlers
from npurig.device.commands import CallOperator, Operand, operands_among
from npurig.device.dtypes import DTYPES, Array, as_bytes, is_float
from npurig.device.errors import AclError, Finding, InputError, NotModelledError, RigError
from npurig_emulator._machine import Machine
from npurig_emulator.operators import _arithmetic, _lookup
from npurig_emulator.streams import Kernel

# By C symbol. Unlike a user's body, each takes the machine before the inputs.
_BODIES: dict[str, Callable[..., Any]] = {**_arithmetic.BODIES, **_lookup.BODIES}


class Operators:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def handlers(self) -> Handlers:
        return {CallOperator: self._call}

    def _call(self, call: CallOperator) -> None:
        self._check_arguments(call)
        body = self._find_body(call)
        symbol = call.operator.symbol
        self._machine.streams.submit(call, lambda: self._run(call, body), Kernel(symbol, symbol.removeprefix("aclnn")))

    def _check_arguments(self, call: CallOperator) -> None:
        chip = self._machine.chip
        for parameter, argument in zip(call.operator.parameters, call.arguments, strict=True):
            accepted = [dtype for dtype in parameter.dtypes or DTYPES if dtype in chip.dtypes]
            for operand in operands_among((argument,)):
                if operand.tensor.dtype not in accepted:
                    detail = f"{operand.name} is {operand.tensor.dtype}; on {chip.name} it may be {', '.join(accepted)}"
                    raise AclError(161002, f"{call.operator.symbol}GetWorkspaceSize", detail)
                if operand.tensor.offset % DTYPES[operand.tensor.dtype].itemsize:
                    region = self._machine.memory.region(operand.tensor, call)
                    raise Finding("misaligned", f"{call}: {operand.name} is {region}, which starts inside an element")

    def _find_body(self, call: CallOperator) -> Callable[..., Any]:
        if call.operator.body is not None:
            return _code.resolve(call.operator.body)
        if call.operator.symbol not in _BODIES:
            raise NotModelledError(f"operator {call.operator.name} ({call.operator.symbol}) has no numpy body")
        return functools.partial(_BODIES[call.operator.symbol], self._machine)

    def _run(self, call: CallOperator, body: Callable[..., Any]) -> None:
        inputs = input_values(call, lambda operand: self._input(call, operand))
        try:
            with np.errstate(all="ignore"):
                results = results_of(body(*inputs))
        except Finding as finding:
            raise Finding(finding.kind, f"{call}: {finding.detail}") from None
        except RigError:
            raise
        except Exception as error:
            raise InputError(f"{call}: the operator's body raised {error!r}") from error
        outputs = [operand for operand in call.operands if operand.access == "out"]
        if len(results) != len(outputs):
            raise InputError(f"{call}: the operator has {len(outputs)} output(s), and its body returned {len(results)}")
        stored = [as_bytes(_as_declared(call, *pair)) for pair in zip(outputs, results, strict=True)]
        for output, data in zip(outputs, stored, strict=True):
            self._machine.memory.region(output.tensor, call).store(data)

    def _input(self, call: CallOperator, operand: Operand) -> Array:
        region = self._machine.memory.region(operand.tensor, call)
        defined = region.defined()
        if defined is not None:
            raise Finding(
                "uninitialized",
                f"{call} reads {operand.name}, {region}, and {defined.size - np.count_nonzero(defined)} of them "
                f"were never written, the first at offset {region.start + int(defined.argmin())}",
            )
        array = operand.tensor.view(region.data)
        array.flags.writeable = operand.writes
        return array


def _as_declared(call: CallOperator, output: Operand, result: Any) -> Array:
    """A body may compute in a wider float, which is rounded here. Any other difference is its mistake."""
    array, dtype = np.asarray(result), DTYPES[output.tensor.dtype]
    if array.shape != output.tensor.shape or not (array.dtype == dtype or (is_float(array.dtype) and is_float(dtype))):
        raise InputError(f"{call}: for {output.name}, the operator's body returned {array.dtype}{list(array.shape)}")
    with np.errstate(all="ignore"):
        return array.astype(dtype, copy=False)
