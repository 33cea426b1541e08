"""What one call of a vector function does with the bytes of its registers, noted so that it can be done again.

A value is known by the identity of its array, which never changes. So copying a register needs no step, and bytes that
come from code which notes nothing are known to be missing.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array, Bytes
from npurig_emulator.ascendc.hardware.core import Access, Core
from npurig_emulator.ascendc.hardware.iterations import Affine, Batch
from npurig_emulator.ascendc.hardware.progress import NOTHING
from npurig_emulator.ascendc.hardware.registers import Mask, Register

_MOST_STEPS, _MOST_BYTES = 4096, 32 << 20


class Draft(NamedTuple):
    """A lane-by-lane call's arithmetic alone. It neither zeroes the disabled lanes, nor gives NaN the device's bits.

    Calls of the same `kind`, which is their type and their mask, can see neither.
    """

    kind: Hashable
    compute: Callable[..., Array]
    sources: Sequence[Array]
    constants: Sequence[Array]
    """Those of the sources that are scalars."""
    finish: Callable[[Array], Bytes]
    """Makes the register's bytes of what `compute` has just made."""


class Step(NamedTuple):
    """`result = compute(core, *sources)`. A store has no result."""

    compute: Callable[..., Any]
    sources: Sequence[Array]
    result: Array | None
    draft: Draft | None = None
    in_place: Callable[..., Bytes] | None = None
    """For a load, what gives the UB's own bytes instead of a copy."""


class Tape:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.accesses: list[Access] = []
        """What the core's observers have heard."""
        self.is_whole = True
        """False once the call has done something that the steps would not do again."""
        self._bytes = 0

    def note(self, step: Step) -> None:
        if any(step.result is each for each in step.sources):
            return
        self._bytes += 0 if step.result is None else step.result.nbytes
        self.is_whole &= len(self.steps) < _MOST_STEPS and self._bytes < _MOST_BYTES
        if self.is_whole:
            self.steps.append(step)

    def call(self, run: Callable[..., None], core: Core, arguments: Sequence[Any]) -> None:
        """Make a call that touches only registers and masks. It may have a `draft`, which takes its arguments."""
        registers = list(dict.fromkeys(each for each in arguments if isinstance(each, Register)))
        # A batch hides a register from the iteration that is about to overwrite it.
        before = {each: each.data if isinstance(each.data, np.ndarray) else UNSET for each in registers}
        held = [each.data for each in registers]
        run(core, *arguments)
        self.is_whole &= not any(each.second for each in registers)
        if not self.is_whole:
            return
        if hasattr(run, "draft"):
            draft = run.draft(arguments, before)
            self.note(Step(partial(_finished, draft.compute, draft.finish), draft.sources, arguments[0].data, draft))
            return
        given = [_kept(each) for each in arguments]
        places = [(at, registers.index(each)) for at, each in enumerate(arguments) if isinstance(each, Register)]
        for number, register in enumerate(registers):
            if register.data is not held[number]:
                self.note(Step(partial(_called, run, given, places, number), list(before.values()), register.data))


UNSET = Register().data


def _kept(argument: Any) -> Any:
    """What `_called` needs of an argument, with no hold on this launch's memory."""
    if isinstance(argument, Affine):
        return Affine(argument.start, argument.step, Batch(argument.batch.iterations))
    if isinstance(argument, Mask):
        return argument.clone()
    return None if isinstance(argument, Register) else argument


def _finished(compute: Callable[..., Array], finish: Callable[[Array], Bytes], core: Core, *sources: Array) -> Bytes:
    return finish(compute(core, *sources))


def _called(
    run: Callable[..., None], given: list[Any], places: list[tuple[int, int]], result: int, core: Core, *sources: Array
) -> Bytes:
    """The call itself, on registers of its own."""
    registers, arguments = [Register() for _ in sources], given[:]
    for register, data in zip(registers, sources, strict=True):
        register.set(data, None, None, NOTHING)
    for at, number in places:
        arguments[at] = registers[number]
    run(core, *arguments)
    return registers[result].data


def moved(core: Core, move: Callable[[Bytes], Bytes], data: Bytes) -> Bytes:
    """`move(data)`, for a register's bytes. A tape, if there is one, notes it."""
    result = move(data)
    if core.tape:
        core.tape.note(Step(lambda core, source: move(source), (data,), result))
    return result
