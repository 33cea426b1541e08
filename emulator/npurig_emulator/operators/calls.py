"""The two phases of an operator call: its arguments are checked at once, and its body runs at the next wait."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Callable
from typing import Any

import msgspec
import numpy as np

from npurig import code_refs
from npurig.device.backend import Handlers
from npurig.device.commands import CallOperator, Operand
from npurig.device.commands.control import RowTrace, TraceRows
from npurig.device.dtypes import DTYPES, Array, Bytes, as_bytes, is_float
from npurig.device.errors import AclError, Finding, InputError, NotModelledError, RigError
from npurig.values import input_values, results_of
from npurig_emulator.machine import Machine
from npurig_emulator.memory import Region
from npurig_emulator.operators import arithmetic, hash_tables, lookup
from npurig_emulator.operators.table_access import TableAccess
from npurig_emulator.streams import Kernel

# By C symbol. Unlike a user's body, each takes the machine before the inputs.
_BODIES: dict[str, Callable[..., Any]] = {**arithmetic.BODIES, **lookup.BODIES}


class Operators:
    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._tables = TableAccess(machine)

    def handlers(self) -> Handlers:
        return {CallOperator: self._call, TraceRows: self._trace}

    def _call(self, call: CallOperator) -> None:
        self._check_arguments(call)
        _check_overlap(call)
        body = self._find_body(call)
        symbol = call.operator.symbol
        # A card follows pointers without asking whether their buffers still exist.
        work = msgspec.structs.replace(call, reached=()) if self._machine.options.silent else call
        self._machine.streams.submit(work, lambda: self._run(call, body), Kernel(symbol, symbol.removeprefix("aclnn")))

    def _trace(self, command: TraceRows) -> RowTrace:
        trace = self._tables.trace()
        # After a profile, lockstep adopts the result of several calls at once, so it needs whole operands.
        return RowTrace(picked=trace.picked) if self._machine.streams.observers else trace

    def _check_arguments(self, call: CallOperator) -> None:
        chip = self._machine.chip
        for parameter, argument in zip(call.operator.parameters, call.arguments, strict=True):
            accepted = [dtype for dtype in parameter.dtypes or DTYPES if dtype in chip.dtypes]
            for operand in argument.operands:
                if operand.tensor.dtype not in accepted:
                    detail = f"{operand.name} is {operand.tensor.dtype}; on {chip.name} it may be {', '.join(accepted)}"
                    raise AclError(161002, f"{call.operator.symbol}GetWorkspaceSize", detail)
                if operand.tensor.offset % DTYPES[operand.tensor.dtype].itemsize:
                    region = self._machine.memory.region(operand.tensor, call)
                    raise Finding("misaligned", f"{call}: {operand.name} is {region}, which starts inside an element")

    def _find_body(self, call: CallOperator) -> Callable[..., Any]:
        if call.operator.body is not None:
            return code_refs.resolve(call.operator.body)
        if call.operator.symbol in hash_tables.BODIES:
            return functools.partial(hash_tables.BODIES[call.operator.symbol], self._tables)
        if call.operator.symbol not in _BODIES:
            raise NotModelledError(f"operator {call.operator.name} ({call.operator.symbol}) has no numpy body")
        return functools.partial(_BODIES[call.operator.symbol], self._machine)

    def _run(self, call: CallOperator, body: Callable[..., Any]) -> None:
        self._tables.begin(call)
        self._check_defined(call, body)
        inputs = input_values(call, lambda operand: self._input(call, operand))
        results = _evaluate(call, body, inputs)
        if call.operator.symbol == "aclnnInplaceIndexCopy" and call.operator.body is None and inputs[1] == 0:
            self._tables.note_touched("selfRef", inputs[2].copy())
        outputs = [operand for operand in call.operands if operand.access == "out"]
        if len(results) != len(outputs):
            raise InputError(f"{call}: the operator has {len(outputs)} output(s), and its body returned {len(results)}")
        stored = [as_bytes(_as_declared(call, *pair)) for pair in zip(outputs, results, strict=True)]
        for output, result, data in zip(outputs, results, stored, strict=True):
            region = self._machine.memory.region(output.tensor, call)
            if np.ma.is_masked(result):
                _store_unmasked(region, data, np.ma.getmaskarray(result))
            elif call.operator.body is not None or not region.allocation.take_over(data):  # a user may keep theirs
                region.store(data)

    def _input(self, call: CallOperator, operand: Operand) -> Array:
        region = self._machine.memory.region(operand.tensor, call)
        if operand.writes:
            region.allocation.derived = None
        array = operand.tensor.view(region.data)
        array.flags.writeable = operand.writes
        return array

    def _check_defined(self, call: CallOperator, body: Callable[..., Any]) -> None:
        # Backwards, so that a lookup's ids are known to be defined before they are used below.
        for operand in reversed([each for argument in call.arguments for each in argument.operands]):
            region = self._machine.memory.region(operand.tensor, call)
            defined = region.defined() if operand.reads else None
            if defined is None:
                continue
            if operand is _table_of(call):
                # Only the rows that are looked up matter, so look up the flags as well.
                flags = defined.reshape(*operand.tensor.shape, -1).all(axis=-1)
                _, *rest = input_values(call, lambda each: self._input(call, each))
                if _evaluate(call, body, [flags, *rest])[0].all():
                    continue
            raise Finding(
                "uninitialized",
                f"{call} reads {operand.name}, {region}, and {defined.size - np.count_nonzero(defined)} of them "
                f"were never written, the first at offset {region.start + int(defined.argmin())}",
            )


def _store_unmasked(region: Region, data: Bytes, masked: Array) -> None:
    written = np.repeat(~masked.reshape(-1), data.size // masked.size)
    defined = region.defined()
    region.store(np.where(written, data, region.data), None if defined is None else defined | written)


def _table_of(call: CallOperator) -> Operand | None:
    """The operand that a lookup picks from."""
    return call.operands[0] if call.operator.symbol in lookup.PICKERS and call.operator.body is None else None


def _check_overlap(call: CallOperator) -> None:
    """An elementwise operator may write over exactly its input. Any other overlap depends on the order of the cores."""
    for output, other in itertools.permutations(call.operands, 2):
        if output.writes and output.tensor.buffer == other.tensor.buffer and output.tensor.overlaps(other.tensor):
            if other.tensor == output.tensor and not other.writes and _table_of(call) is None:
                continue
            raise Finding("overlap", f"{call} writes {output.name} over {other.name}, in buffer {other.tensor.buffer}")


def _evaluate(call: CallOperator, body: Callable[..., Any], inputs: list[Any]) -> tuple[Any, ...]:
    try:
        with np.errstate(all="ignore"):
            return results_of(body(*inputs))
    except Finding as finding:
        raise Finding(finding.kind, f"{call}: {finding.detail}") from None
    except RigError:
        raise
    except Exception as error:
        raise InputError(f"{call}: the operator's body raised {error!r}") from error


def _as_declared(call: CallOperator, output: Operand, result: Any) -> Array:
    """A body may compute in a wider float, which is rounded here. Any other difference is its mistake."""
    array, dtype = np.asarray(result), DTYPES[output.tensor.dtype]
    if array.shape != output.tensor.shape or not (array.dtype == dtype or (is_float(array.dtype) and is_float(dtype))):
        raise InputError(
            f"{call}: for {output.name}, the operator's body returned {array.dtype}{list(array.shape)}, "
            f"but its definition gives {dtype}{list(output.tensor.shape)}"
        )
    with np.errstate(all="ignore"):
        return array.astype(dtype, copy=False)
