"""A shortcut that runs all of a block's threads at once, straight from the IR, with a mask for those that are active.

It runs only threads that wait for each other nowhere but at barriers and warp calls. At anything else, and at anything
that might be a finding, it takes back all that it did, and the threads run one at a time. Where the order of atomics
shows, it follows the seed, though it is not the plain path's order.
"""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Mapping
from functools import cache
from typing import Any, TypeAlias

import numpy as np

from npurig.device.dtypes import Array, is_float
from npurig.device.errors import RigError
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Buffer
from npurig_emulator.ascendc.hardware.threads import calls, warps
from npurig_emulator.ascendc.hardware.threads.block import Extents, indices
from npurig_emulator.ascendc.hardware.threads.launch import Shape, ub_array
from npurig_emulator.ascendc.hardware.threads.races import Phases
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.translate import bit_fields, ir
from npurig_emulator.ascendc.translate.calls import HINTS, intrinsic_family
from npurig_emulator.ascendc.translate.control_flow import Flow, successors
from npurig_emulator.ascendc.translate.intrinsics import INTRINSICS
from npurig_emulator.ascendc.translate.library_signatures import signature
from npurig_emulator.ascendc.translate.threads import arithmetic, pointers
from npurig_emulator.ascendc.translate.threads.memory import LaneMemory
from npurig_emulator.ascendc.translate.threads.values import (
    Active,
    Cell,
    Pointers,
    Private,
    Unsuited,
    dtype_in_lanes,
    merged,
)
from npurig_emulator.ascendc.translate.variables import LIFETIME_START
from npurig_emulator.ascendc.translate.writer import Program

PURE_CALLS = ("GetBlockIdx", "GetBlockNum", "_abs", "_sqrt", "clz", "bcnt0", "bcnt1", "sff0", "sff1", "sflbits")
"""The scalar unit's calls that threads may make too."""
_ON_ARRAYS = re.compile(r"fabs|sqrt|floor|ceil|trunc|rint|nearbyint|copysign|minnum|maxnum|expect")
_STEPS_PER_ITERATION = 200
"""An iteration of all lanes takes about as long as this many steps of one thread."""
_FARTHEST_INDEX = 1 << 40

_Region: TypeAlias = list["str | _Region"]
"""Blocks in the order in which they run. A list among them is a loop, whose header is first."""


class _Body:
    def __init__(self, function: ir.Function) -> None:
        self.function, flow = function, Flow(function)
        self.region = _nested(flow, list(flow.order), None)
        steps = [(label, step) for label in flow.order for step in function.blocks[label]]
        homes = {step.name: label for label, step in steps}
        self.used: set[str] = set()
        self.escaping: set[str] = set()
        """What is used for more than a load or a store, and so may be reached after its lifetime."""
        self.leaves_a_loop = False
        """Whether a value is used after its loop, where it would have been overwritten for lanes that left early."""
        for label, step in steps:
            for at, name in ((at, each.name) for at, each in enumerate(step.operands) if isinstance(each, ir.Local)):
                self.used.add(name)
                is_address = step.opcode in ("load", "store") and at == len(step.operands) - 1
                if not is_address and getattr(step.operands[0], "name", "") != LIFETIME_START:
                    self.escaping.add(name)
                user = step.detail[at] if step.opcode == "phi" else label
                self.leaves_a_loop |= any(
                    homes.get(name) in loop.blocks and user not in loop.blocks for loop in flow.loops.values()
                )
        self.phis = {label: [each for each in function.blocks[label] if each.opcode == "phi"] for label in flow.order}


def _nested(flow: Flow, labels: list[str], header: str | None) -> _Region:
    region: _Region = []
    taken: set[str] = set()
    for label in labels:
        if label in taken:
            continue
        if label in flow.loops and label != header:
            taken |= flow.loops[label].blocks
            region.append(_nested(flow, [each for each in labels if each in flow.loops[label].blocks], label))
        else:
            region.append(label)
    return region


class LaneCode:
    """`bound` has the library's calls, which the plain translation has bound and checked."""

    def __init__(self, program: Program, bound: Mapping[ir.Instruction, tuple[str, Callable[..., Any]]]) -> None:
        self.program, self.bound = program, bound
        self.body = cache(lambda name: _Body(program.module.function(name)))
        self.place = cache(program.debug.place)

    def run(self, name: str, place: Place, core: Core, shape: Shape, arguments: tuple[Any, ...]) -> Extents | None:
        lanes, parameters = _Lanes(self, core, shape, place), self.body(name).function.parameters
        try:
            values = [
                lanes.accesses.adopted(value, each.type) for value, each in zip(arguments, parameters, strict=True)
            ]
            _Frame(lanes, name, place).run(values, Active(np.ones(math.prod(shape), np.bool_)))
        except (Unsuited, warps.Undefined, RigError):
            lanes.memory.take_back()
            return None
        return lanes.memory.extents


class _Lanes:
    """One run."""

    def __init__(self, code: LaneCode, core: Core, shape: Shape, place: Place) -> None:
        self.code, self.core, self.phases = code, core, Phases(core, shape, place)
        self.memory = LaneMemory(self.phases)
        self.accesses = pointers.Accesses(core, self.memory)
        self.iterations_left = core.steps // _STEPS_PER_ITERATION
        self._globals: dict[str, Pointers] = {}
        for name, sizes in indices(core, shape, np.arange(math.prod(shape))).items():
            cells = {4 * axis: Cell(4, np.array(size, np.uint32, ndmin=1)) for axis, size in enumerate(sizes)}
            self._globals[name] = pointers.to(Private(12, cells, writable=False))

    def global_variable(self, operand: ir.Global, place: Place) -> Pointers:
        if operand.name not in self._globals:
            program = self.code.program
            if operand.type.space == ir.UNIFIED_BUFFER:
                found: Any = ub_array(program.ub_array(operand.name), place, self.core)
            else:
                found = program.variable(operand.name, place), 0
            self._globals[operand.name] = self.accesses.pointer(found)
        return self._globals[operand.name]


@cache
def _constant(type_: ir.Type, value: int) -> Any:
    if type_.kind == "pointer" and type_.space != ir.UNIFIED_BUFFER and not value:
        return pointers.NULL
    dtype = dtype_in_lanes(type_)
    return np.array([value % (1 << (type_.bits or 8 * type_.size))], f"u{dtype.itemsize}").view(dtype)


class _Frame:
    """One call of a function."""

    def __init__(self, lanes: _Lanes, name: str, place: Place) -> None:
        self._lanes, self._accesses, self._body, self._place = lanes, lanes.accesses, lanes.code.body(name), place
        self._values: dict[str, Any] = {}
        self._variables: dict[str, Private] = {}
        self._waiting: dict[str, Active] = {}
        self._result: Any = None

    def run(self, arguments: list[Any], active: Active) -> Any:
        if self._body.leaves_a_loop:
            raise Unsuited
        for parameter, value in zip(self._body.function.parameters, arguments, strict=True):
            self._values[parameter.name] = value
            if parameter.copied:
                copy = self._values[parameter.name] = self._allocate(parameter.name, parameter.copied.size)
                self._accesses.copy(copy, value, parameter.copied.size, active, self._place)
        self._waiting[next(iter(self._body.function.blocks))] = active
        self._region(self._body.region)
        for variable in self._variables.values():
            variable.end(active)
        return self._result

    def _allocate(self, name: str, size: int) -> Pointers:
        self._variables[name] = Private(size)
        return pointers.to(self._variables[name])

    def _region(self, region: _Region) -> None:
        for part in region:
            if isinstance(part, str):
                if part in self._waiting:
                    self._block(part, self._waiting.pop(part))
                continue
            while part[0] in self._waiting:
                self._lanes.iterations_left -= 1
                if self._lanes.iterations_left < 0:
                    raise Unsuited
                self._region(part)

    def _block(self, label: str, active: Active) -> None:
        function, place_of = self._body.function, self._lanes.code.place
        *steps, jump = function.blocks[label]
        for step in (*steps, jump):
            for name in function.ends.get(step, ()):
                if name in self._body.escaping:
                    self._variables[name].end(active)
            if step.location:
                self._place = place_of(step.location) or self._place
            if step is not jump and step.opcode != "phi":
                self._values[step.name] = self._step(step, active)
        self._jump(label, jump, active)

    def _jump(self, label: str, jump: ir.Instruction, active: Active) -> None:
        targets = successors(jump)
        if jump.opcode == "unreachable":
            raise Unsuited
        if jump.opcode == "ret":
            if jump.operands:
                value = self._value(jump.operands[0], active)
                self._result = value if self._result is None else merged(active.mask, value, self._result)
        elif len(targets) == 1:
            self._edge(label, targets[0], active)
        elif jump.opcode == "br":
            holds = self._value(jump.operands[0], active)
            taken = active.where(holds)
            self._edge(label, targets[0], taken)
            self._edge(label, targets[1], None if taken is active else active.where(~holds))
        else:
            chosen, *cases = (self._value(each, active) for each in jump.operands)
            for case, target in zip(cases, targets[1:], strict=True):
                self._edge(label, target, active.where(chosen == case))
            self._edge(label, targets[0], active.where(~np.isin(chosen, np.concatenate(cases))))

    def _edge(self, label: str, target: str, active: Active | None) -> None:
        if active is None:
            return
        others, phis = self._waiting.get(target), self._body.phis[target]
        values = [self._value(phi.operands[phi.detail.index(label)], active) for phi in phis]
        for phi, value in zip(phis, values, strict=True):
            self._values[phi.name] = merged(active.mask, value, self._values[phi.name]) if others else value
        self._waiting[target] = Active(others.mask | active.mask, others.count + active.count) if others else active

    def _value(self, operand: ir.Operand, active: Active) -> Any:
        if isinstance(operand, ir.Local):
            return self._values[operand.name]
        if isinstance(operand, ir.Global):
            return self._lanes.global_variable(operand, self._place)
        if isinstance(operand, ir.Instruction):
            return self._step(operand, active)
        if not isinstance(operand.value, int):
            raise Unsuited
        return _constant(operand.type, operand.value)

    def _step(self, step: ir.Instruction, active: Active) -> Any:
        opcode, accesses, place = step.opcode, self._accesses, self._place
        if opcode == "call":
            return self._call(step, active)
        if opcode == "alloca":
            return self._allocate(step.name, step.detail.size)
        if opcode == "load":
            return self._load(step, active)
        operands = [self._value(each, active) for each in step.operands]
        if opcode == "store":
            return accesses.store(
                operands[1], step.operands[0].type, operands[0], active, place, volatile=step.volatile
            )
        if opcode == "getelementptr":
            return _indexed(step, operands, active)
        if opcode == "select":
            return merged(*operands)
        if opcode == "extractvalue":
            return accesses.load(pointers.to(operands[0], step.detail), step.type, active, place)
        if opcode == "inttoptr":
            return accesses.from_numbers(operands[0], step.type, active, place)
        if opcode == "addrspacecast":
            return _in_space(operands[0], step.type)
        if opcode == "icmp" and isinstance(operands[0], Pointers):
            if step.detail not in ("eq", "ne") and len({*operands[0].targets, *operands[1].targets}) > 1:
                raise Unsuited
            return arithmetic.compare(step.detail, *map(pointers.addresses, operands))
        return arithmetic.compute(step, active, operands)

    def _load(self, step: ir.Instruction, active: Active) -> Any:
        (source,), lanes = step.operands, self._lanes
        if isinstance(source, ir.Global) and (read := lanes.code.program.catalogue.variables.get(source.name)):
            return self._accesses.adopted(read(lanes.core), step.type)
        if bit_fields.is_load(step):
            raise Unsuited
        return self._accesses.load(self._value(source, active), step.type, active, self._place, volatile=step.volatile)

    def _call(self, step: ir.Instruction, active: Active) -> Any:
        callee = step.operands[0]
        assert isinstance(callee, ir.Global)
        if callee.name == LIFETIME_START:
            return self._variables[getattr(step.operands[2], "name", "")].begin(active)
        if callee.name.startswith(HINTS):
            return None
        operands = [self._value(each, active) for each in step.operands[1:]]
        if callee.name.startswith("llvm."):
            return self._intrinsic(step, intrinsic_family(callee.name), operands, active)
        if step in self._lanes.code.bound:
            result = self._library(step, callee.name, operands, active)
            return result if result is None else result.view(dtype_in_lanes(step.type))
        if not self._lanes.code.program.module.defines(callee.name):
            raise Unsuited
        return _Frame(self._lanes, callee.name, self._place).run(operands, active)

    def _intrinsic(self, step: ir.Instruction, family: str, operands: list[Any], active: Active) -> Any:
        if family in INTRINSICS:
            function, bits = INTRINSICS[family], step.operands[1].type.bits
            if _ON_ARRAYS.fullmatch(family):
                return function(bits, *operands)
            return _lane_by_lane(lambda *values: function(bits, *values), operands, step.type, active)
        if family not in ("memcpy", "memmove", "memset") or operands[2].size != 1:
            raise Unsuited
        destination, source, size = operands[0], operands[1], int(operands[2][0])
        if family == "memset":
            return self._accesses.fill(destination, source, size, active, self._place)
        return self._accesses.copy(destination, source, size, active, self._place)

    def _library(self, step: ir.Instruction, callee: str, operands: list[Any], active: Active) -> Array | None:
        lanes = self._lanes
        name, run = lanes.code.bound[step]
        if isinstance(run, calls.Lanewise):
            return run.on_arrays(
                lanes.core, *(each.view(dtype) for each, dtype in zip(operands, run.operands, strict=True))
            )
        if isinstance(run, calls.AcrossWarp):
            return _across_warps(run, lanes.core, operands, active)
        if isinstance(run, calls.Barrier) and active.is_all:
            lanes.phases.advance()
            return None
        if isinstance(run, calls.Atomic):
            return self._accumulate(step, run, operands, active)
        if name not in PURE_CALLS:
            raise Unsuited
        kinds = [each for each in signature(lanes.code.program, callee)[1] if isinstance(each, types.Scalar)]
        typed = [each.view(kind.dtype) for each, kind in zip(operands, kinds, strict=True)]
        return _lane_by_lane(lambda *values: run(lanes.core, *values), typed, step.type, active)

    def _accumulate(
        self, step: ir.Instruction, atomic: calls.Atomic, operands: list[Any], active: Active
    ) -> Array | None:
        """The order shows in the old value, and in the rounding of floats."""
        (buffer, _), *others = operands[0].split(active)
        if others or not isinstance(buffer, Buffer) or not isinstance(atomic.function, np.ufunc):
            raise Unsuited
        values, memory = operands[1].view(atomic.dtype), self._lanes.memory
        if buffer.space == "ub" and values.itemsize == 8:
            raise Unsuited
        arguments = buffer, operands[0].offsets, atomic.function, values, active, self._place
        if step.name not in self._body.used and not is_float(atomic.dtype):
            memory.accumulate(*arguments)
            return None
        found = memory.accumulate_in_turn(*arguments)
        atomic.note_rounding(self._lanes.core, active.packed(atomic.function(found, values)))
        return found


def _indexed(step: ir.Instruction, operands: list[Any], active: Active) -> Pointers:
    base: Pointers = operands[0]
    if any(target is None for target, _ in base.split(active)):
        raise Unsuited
    offsets, type_ = base.offsets, step.detail
    for at, index in enumerate(map(arithmetic.signed, operands[1:])):
        if at and type_.kind != "array":
            type_, distance = type_.part(int(index[0]))
            offsets = offsets + distance
            continue
        type_ = type_.parts[0] if at else type_
        if index.itemsize == 8:
            active.forbid((index + _FARTHEST_INDEX).view(np.uint64) > np.uint64(2 * _FARTHEST_INDEX))
        offsets = offsets + index.astype(np.int64, copy=False) * type_.size
    return Pointers(base.targets, offsets)


def _in_space(value: Pointers, type_: ir.Type) -> Pointers:
    wanted = {ir.GLOBAL_MEMORY: "gm", ir.UNIFIED_BUFFER: "ub"}.get(type_.space)
    if type_.space != ir.GENERIC and not all(
        isinstance(each, Buffer) and each.space == wanted for each in value.targets
    ):
        raise Unsuited
    return value


def _lane_by_lane(function: Callable[..., Any], operands: list[Array], type_: ir.Type, active: Active) -> Array:
    dtype, is_uniform = dtype_in_lanes(type_), all(each.size == 1 for each in operands)
    columns = [each if is_uniform else active.packed(each) for each in operands]
    rows = zip(*(list(each) if is_float(each.dtype) else each.tolist() for each in columns), strict=True)
    results = [function(*row) for row in rows] if operands else [function()]
    values = np.array(results if type_.kind == "float" else [each % (1 << type_.bits) for each in results], dtype)
    return values if is_uniform else active.spread(values)


def _across_warps(run: calls.AcrossWarp, core: Core, operands: list[Array], active: Active) -> Array:
    count = active.mask.size

    def by_warp(values: Array) -> Array:
        padded = np.zeros(count + -count % warps.WARP_SIZE, values.dtype)
        padded[:count] = values
        return padded.reshape(-1, warps.WARP_SIZE)

    typed = [by_warp(each.view(dtype)) for each, dtype in zip(operands, run.call.operands, strict=True)]
    result = run.call.combine(by_warp(active.mask), *typed).astype(run.call.result).ravel()[:count]
    run.note_rounding(core, float(np.abs(active.packed(result)).max()))
    return result
