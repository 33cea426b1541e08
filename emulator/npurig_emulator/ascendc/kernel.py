"""Running a kernel on each of its blocks."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from npurig.device.chips import Chip
from npurig.device.commands import SIMT_ALONE
from npurig.device.commands.control import Leeway
from npurig.device.errors import Finding, InputError, RigError
from npurig_emulator.ascendc import launch_progress
from npurig_emulator.ascendc.findings import Findings, extended
from npurig_emulator.ascendc.hardware import stack
from npurig_emulator.ascendc.hardware.core import Core, Observer
from npurig_emulator.ascendc.hardware.cube.memories import CubeMemoryUse
from npurig_emulator.ascendc.hardware.hazards import Hazards
from npurig_emulator.ascendc.hardware.leeway import Approximations
from npurig_emulator.ascendc.hardware.leftovers import Leftovers
from npurig_emulator.ascendc.hardware.memory import Buffer, Pointer
from npurig_emulator.ascendc.hardware.scalar_cache import ScalarCaches
from npurig_emulator.ascendc.hardware.scalar_unit import following_stored_pointers
from npurig_emulator.ascendc.hardware.scheduler import Scheduler
from npurig_emulator.ascendc.hardware.team import Team
from npurig_emulator.ascendc.hardware.threads.feeding import reporting_stuck_threads
from npurig_emulator.ascendc.hardware.threads.launch import UB_WITH_THREADS, Geometry, Launched
from npurig_emulator.ascendc.hardware.vector_unit import Running, VectorFunctions
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.core import operator_build, soc_state
from npurig_emulator.ascendc.place import Place, running_block

if TYPE_CHECKING:
    from npurig_emulator.ascendc.translate.threads.function import ThreadFunction

Argument: TypeAlias = Buffer | np.generic | bytes

MAX_BLOCKS = 65_535
BASE_STEPS = 20_000_000
STEPS_PER_BYTE = 50
"""A block may take more steps the more data the kernel is given, so that only a runaway meets the limit."""

_PLAIN = Geometry()
OBSERVERS: list[Callable[[], Observer]] = [VectorFunctions, Hazards]
"""The checks that follow each launch."""


class Signature(NamedTuple):
    name: str
    place: Place
    marks: set[str]
    """Its qualifiers, as `language.h` spells them."""
    parameters: list[tuple[str, types.Type]]
    workspace: int | None = None
    """Which parameter is marked `__kfc_workspace__`."""


class Kernel:
    """`runs` has the code for each core of a block. A kernel that is SIMT `alone` is itself a thread function."""

    def __init__(
        self,
        signature: Signature,
        runs: Sequence[Callable[..., Any]],
        chip: Chip,
        *,
        team: Team,
        auto_sync: bool,
        shortcuts: bool,
        flushes_at_end: bool,
        has_threads: bool = False,
        alone: ThreadFunction | None = None,
    ) -> None:
        self._has_threads, self._alone = has_threads, alone
        self._flushes_at_end = flushes_at_end
        self._signature, self._runs, self._chip, self.team = signature, runs, chip, team
        self._settings: dict[str, Any] = {"auto_sync": auto_sync, "shortcuts": shortcuts, "team": team}

    @property
    def name(self) -> str:
        return self._signature.name

    def check(self, arguments: Sequence[Argument], blocks: int, geometry: Geometry = _PLAIN) -> list[Any]:
        """The parameters' values. Raises if the launch does not suit the kernel."""
        parameters = self._signature.parameters
        if not 1 <= blocks <= MAX_BLOCKS:
            raise InputError(f"a launch has 1 to {MAX_BLOCKS} blocks, not {blocks}")
        if len(arguments) != len(parameters):
            expected = ", ".join(f"{type_} {name}" for name, type_ in parameters)
            raise InputError(f"{self.name}({expected}) takes {len(parameters)} arguments, not {len(arguments)}")
        self._check_geometry(geometry)
        pairs = zip(parameters, arguments, strict=True)
        return [_value(self._signature.place, *each, given, bool(self._alone)) for each, given in pairs]

    def _check_geometry(self, geometry: Geometry) -> None:
        if self._alone and geometry.threads:
            if problem := self._alone.objection(geometry.threads):
                raise InputError(f"{self._signature.place}: {problem}")
        elif self._alone:
            raise InputError(f"'{self.name}' was compiled with {SIMT_ALONE}, so its launch must say how many threads")
        elif geometry.threads:
            raise InputError(
                f"only a kernel compiled with {SIMT_ALONE} is launched with threads, and '{self.name}' was not"
            )
        if geometry.dynamic_ub_bytes > (room := UB_WITH_THREADS if self._has_threads else self._chip.ub_bytes):
            raise InputError(f"'{self.name}' can have {room} bytes of dynamic UB, not {geometry.dynamic_ub_bytes}")

    def launch(
        self,
        arguments: Sequence[Argument],
        blocks: int = 1,
        *,
        steps: int | None = None,
        watch: Sequence[Observer] = (),
        beyond: Sequence[Buffer] = (),
        seed: int = 0,
        findings: Findings | None = None,
        leftovers: Leftovers | None = None,
        geometry: Geometry = _PLAIN,
    ) -> Leeway | None:
        """Run the blocks, each with a fresh UB. The result says if a card need not give the same bits.

        `beyond` is the memory that pointers inside the arguments lead to.
        """
        given = self.check(arguments, blocks, geometry)
        tensors = [*(each for each in arguments if isinstance(each, Buffer)), *beyond]
        limit = steps or _step_limit(tensors)
        team = self.team
        observers = [*([CubeMemoryUse()] if team.knows_cube else []), *(make() for make in OBSERVERS), *watch]
        at_once = team.blocks_at_once(self._chip)
        scheduler = Scheduler(blocks, at_once, seed, team)
        launched = scheduler.state(Launched)
        launched.geometry, launched.has_threads = geometry, self._has_threads
        if self._has_threads and not self._alone:
            from npurig_emulator.ascendc.hardware.threads.pipes import ThreadsAndPipes  # few kernels need it

            observers.append(ThreadsAndPipes())
        noted, left = findings or Findings(), leftovers or Leftovers()
        unstarted: dict[int, Core] = {}
        last_blocks: set[int] = set()  # once a finding is held back, only its own block's cores still start

        def new_core(number: int) -> Core:
            return Core(self._chip, number, blocks, tensors, observers, limit, scheduler=scheduler, **self._settings)

        def run_block(number: int) -> None:
            block, member = divmod(number, team.size)
            if last_blocks and block not in last_blocks:
                return
            if number not in unstarted:  # a core may write to the memory of a partner that has not started
                partners = [new_core(block * team.size + each) for each in range(team.size)]
                for each in partners:
                    unstarted[each.block], each.partners = each, partners
            core = unstarted.pop(number)
            soc_state.inherit(core, left.waiting_for(core, is_reused=block >= at_once))
            if self._signature.workspace is not None:
                operator_build.name_workspace(core, given[self._signature.workspace])
            running_block.goes_on_after = partial(_goes_on_after, noted, core)
            try:
                with np.errstate(all="ignore"), following_stored_pointers(core), reporting_stuck_threads(core):
                    self._runs[member](core, *given)
                core.finish()
                scheduler.state(ScalarCaches).end_block(core, writes_back=self._flushes_at_end)
                left.leave(core, self.name, soc_state.left_by(core))
            except RecursionError:
                raise self._signature.place.fault(f"calls in '{self.name}' recurse without end") from None
            except Finding as found:
                if team.size > 1 and noted.holds_back(_explained(found, core)):
                    last_blocks.add(block)
                else:
                    noted.end_block(_explained(found, core))
            finally:
                running_block.goes_on_after = None

        stopped_by = None
        try:
            with launch_progress.shown(self.name, blocks, lambda: scheduler.finished // team.size):
                scheduler.run(run_block)
        except RigError as error:
            stopped_by = error
        left.end_launch()
        noted.conclude(stopped_by)
        return scheduler.state(Approximations).leeway


def _step_limit(tensors: Sequence[Buffer]) -> int:
    if not (text := os.environ.get("NPURIG_MAX_STEPS")):
        return BASE_STEPS + STEPS_PER_BYTE * sum(tensor.data.size for tensor in tensors)
    with suppress(ValueError, OverflowError):
        if (limit := int(float(text))) > 0:
            return limit
    raise InputError(f"NPURIG_MAX_STEPS must be a number above 0, such as 1e9, not {text!r}")


def _explained(found: Finding, core: Core) -> Finding:
    where = f" (block {core.block} of {core.blocks})" if core.blocks > 1 else ""
    if core.team.size > 1:
        where = f" ({core.team.name(core.block)}, in block {core.seat.block} of {core.blocks})"
    return extended(found, core.notes.get(found.kind, "") + where)


def _goes_on_after(findings: Findings, core: Core, found: Finding, other: Place | None) -> bool:
    """A batch of iterations is only a guess, so it is taken back, and they run one at a time."""
    unit = core.state(Running).unit
    if core.tape:
        core.tape.is_whole = False
    return not (unit and unit.batch) and findings.goes_on_after(_explained(found, core), other)


def _value(place: Place, name: str, declared: types.Type, argument: Argument, is_simt: bool) -> Any:
    """As translated code holds it. In a kernel that is SIMT alone, a pointer needs no `__gm__`."""
    type_ = types.stored_as(declared)
    by_value = isinstance(type_, types.Record) or type_ in types.WRAPPED.values()
    if isinstance(argument, Buffer):
        if isinstance(type_, types.Pointer) and (type_.space == "gm" or (is_simt and type_.space == "stack")):
            argument.name = name
            return Pointer(argument, argument.origin)
        given = "a tensor"
    elif isinstance(argument, bytes):
        if type_.size == len(argument) and not isinstance(type_, types.Pointer):
            return _from_bytes(type_, argument, by_value)
        given = f"{len(argument)} bytes in place of {type_.size}"
    else:
        if isinstance(type_, types.Scalar) and type_.dtype == argument.dtype:
            return _from_bytes(type_, argument.tobytes(), by_value)
        if isinstance(type_, types.Pointer) and argument.dtype == np.uint64 and not argument:
            return stack.NULL if type_.space == "stack" else 0
        given = f"a {argument.dtype.name}"
    if isinstance(type_, types.Record) and not isinstance(argument, bytes):
        given += f". It is passed by value, so it takes its {type_.size} bytes, such as an array's .tobytes()"
    raise InputError(f"{place}: '{name}' is a {declared}, and is given {given}")


def _from_bytes(type_: types.Type, data: bytes, by_value: bool) -> Any:
    if by_value:
        return stack.holding(stack.of_bytes(data))
    if isinstance(type_, types.Scalar) and type_.kind == "float":
        return np.frombuffer(data, type_.dtype)[0]
    return int.from_bytes(data, "little")
