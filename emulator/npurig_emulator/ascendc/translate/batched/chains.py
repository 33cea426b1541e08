"""Guessing what carried registers hold on each iteration, by running in order only the calls that lead back to them.

All else that those calls read is taken from a batch that has run. A wrong guess costs only time.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array, Bytes, is_float
from npurig_emulator.ascendc.hardware import arithmetic
from npurig_emulator.ascendc.hardware.conversion import settle_nans
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.iterations import Affine
from npurig_emulator.ascendc.hardware.progress import NOTHING, Progress
from npurig_emulator.ascendc.hardware.registers import VECTOR_BYTES, Mask, Register, Tracked
from npurig_emulator.ascendc.library.binding import Run
from npurig_emulator.ascendc.library.register.sketches import sketch_of

Link = tuple[Bytes, Bytes, Bytes]
"""A register's bytes before the loop, and the arrays that it started and ended the batch with."""


class _Call(NamedTuple):
    """A value is known by the identity of its array, which is kept here."""

    run: Run
    given: list[Any]
    """The arguments, with copies of the registers and masks."""
    results: dict[int, Array]
    """By the argument's position."""


def _value(argument: Any) -> Any:
    return argument.bits if isinstance(argument, Mask) else argument.data if isinstance(argument, Register) else None


class Chains:
    """The calls of a batch whose results wait for one of the marks."""

    def __init__(self, marks: Iterable[Progress]) -> None:
        self._marks = list(marks)
        self._calls: list[_Call] = []

    def call(self, run: Run, core: Core, arguments: Sequence[Any]) -> None:
        given = [each.clone() if isinstance(each, Tracked) else each for each in arguments]
        run(core, *arguments)
        # A register that is given twice is written as the first of them.
        results = {
            [*map(id, arguments)].index(id(now)): _value(now)
            for now, before in zip(arguments, given, strict=True)
            if _value(now) is not _value(before) and any(map(now.after.covers, self._marks))
        }
        if results:
            self._calls.append(_Call(run, given, results))

    def follow(self, core: Core, links: Sequence[Link], iterations: int, *, roughly: bool) -> list[Bytes]:
        """For each register, a row for the start of each iteration. `roughly` is quicker, and usually right."""
        calls = self._leading_to([end for _, _, end in links])
        if roughly:
            found = [_accumulated(self._leading_to([link[2]]), link, iterations) for link in links]
            if len(known := [each for each in found if each is not None]) == len(links):
                return known
            if sketched := _sketched(calls, links, iterations):
                return sketched
        return _replayed(core, calls, links, iterations)

    def _leading_to(self, ends: list[Bytes]) -> list[_Call]:
        wanted, calls = set(map(id, ends)), []
        for call in reversed(self._calls):
            if not wanted.isdisjoint(map(id, call.results.values())):
                wanted.update(id(_value(each)) for each in call.given)
                calls.append(call)
        return calls[::-1]


def _accumulated(calls: list[_Call], link: Link, iterations: int) -> Bytes | None:
    """If the calls only add whole registers to this one, or the like, numpy can run them in order itself."""
    first, latest, end = link
    kinds = {(sketch := sketch_of(call.run)) and (sketch.compute, sketch.dtype) for call in calls}
    if len(kinds) != 1 or not (kind := kinds.pop()) or not isinstance(ufunc := kind[0], np.ufunc):
        return None
    dtype = kind[1]
    terms = np.empty((1 + iterations * len(calls), VECTOR_BYTES), np.uint8)
    terms[0] = first
    for number, call in enumerate(calls, 1):
        _, left, right, mask = map(_value, call.given)
        if right is None or (left is latest) == (right is latest) or not mask[..., :: dtype.itemsize].all():
            return None
        if right is latest and ufunc is np.subtract:
            return None
        terms[number :: len(calls)], latest = right if left is latest else left, call.results[0]
    if latest is not end:
        return None
    totals = ufunc.accumulate(terms.view(dtype), dtype=dtype)
    if is_float(dtype):
        settle_nans(totals[1:])
    return np.ascontiguousarray(totals[: -1 : len(calls)]).view(np.uint8)


def _sketched(calls: list[_Call], links: Sequence[Link], iterations: int) -> list[Bytes] | None:
    """If each call has a sketch and one mask throughout, each value is a table that bare numpy fills row by row."""
    results = {id(call.results.get(0)): np.zeros((iterations, VECTOR_BYTES), np.uint8) for call in calls}
    if len(results.keys() & {id(end) for _, _, end in links}) != len(links):
        return None
    tables = dict(results)
    for first, start, end in links:
        both = np.zeros((iterations + 1, VECTOR_BYTES), np.uint8)
        both[0], tables[id(start)], tables[id(end)] = first, both[:-1], both[1:]

    def rows(argument: Any, dtype: np.dtype[Any]) -> Array:
        value = _value(argument)
        lanes = arithmetic.scalar(argument, dtype) if value is None else tables.get(id(value), value).view(dtype)
        return np.broadcast_to(lanes, (iterations, VECTOR_BYTES // dtype.itemsize))

    steps: list[Iterator[object]] = []
    for call in calls:
        if not (sketch := sketch_of(call.run)) or call.given[-1].bits.ndim > 1:
            return None
        compute, dtype, enabled = sketch.compute, sketch.dtype, call.given[-1].bits[:: sketch.dtype.itemsize]
        result = tables[id(call.results[0])].view(dtype)
        if not enabled.all():
            compute = partial(compute, where=enabled)
            if sketch.merging:
                steps.append(map(np.copyto, result, rows(call.given[0], dtype)))
        operands = [rows(call.given[position], dtype) for position in sketch.operands]
        steps.append(map(partial(_into, compute), result, *operands))
    for _ in zip(*steps, strict=True):  # each round takes one row through every step
        pass
    return [tables[id(start)] for _, start, _ in links]


def _into(compute: Callable[..., Array], result: Array, *operands: Array) -> Array:
    return compute(*operands, out=result)


class _Step:
    """One call, on registers of its own. `values` has what each array of the batch holds on the current iteration."""

    def __init__(self, call: _Call, values: dict[int, Array]) -> None:
        self._run, self._values, self._arguments = call.run, values, call.given[:]
        self._counters = [(position, each) for position, each in enumerate(call.given) if isinstance(each, Affine)]
        self._inputs: list[tuple[Any, int]] = []
        for position, each in enumerate(call.given):
            if isinstance(each, Tracked):
                own = self._arguments[position] = Mask() if isinstance(each, Mask) else Register()
                own.flaws = None
                if id(value := _value(each)) in values:
                    self._inputs.append((own, id(value)))
                elif isinstance(value, np.ndarray):
                    _put(own, value)
        self._results = [(self._arguments[position], id(value)) for position, value in call.results.items()]

    def run(self, core: Core, iteration: int) -> None:
        values = self._values
        for register, key in self._inputs:
            _put(register, values[key])
        for position, counter in self._counters:
            self._arguments[position] = counter.at(iteration)
        self._run(core, *self._arguments)
        for register, key in self._results:
            values[key] = _value(register)


def _put(register: Any, value: Array) -> None:
    if type(register) is Mask:
        register.derive(value, None, ())
    else:
        register.set(value, None, None, NOTHING)


def _replayed(core: Core, calls: list[_Call], links: Sequence[Link], iterations: int) -> list[Bytes]:
    computed = [start for _, start, _ in links] + [value for call in calls for value in call.results.values()]
    read = [end for _, _, end in links] + [_value(each) for call in calls for each in call.given]
    known = set(map(id, computed))
    tables = {id(each): each for each in read if isinstance(each, np.ndarray) and each.ndim > 1}
    tables = {key: table for key, table in tables.items() if key not in known}
    values = {id(each): each for each in (*computed, *tables.values())}
    steps, rows = [_Step(call, values) for call in calls], [[first for first, _, _ in links]]
    for iteration in range(iterations - 1):
        for key, table in tables.items():
            values[key] = table[iteration]
        for (_, start, _), row in zip(links, rows[-1], strict=True):
            values[id(start)] = row
        for step in steps:
            step.run(core, iteration)
        rows.append([values.get(id(end), end) for _, _, end in links])
    return [np.array(each) for each in zip(*rows, strict=True)]
