"""Python for the code that threads run. A function that may wait becomes a generator.

Each function also takes `where`, the position of its call, from which a warp knows which of its lanes are together.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

from npurig_emulator.ascendc.hardware import scalar_unit, stack
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Pointer
from npurig_emulator.ascendc.hardware.threads.block import Steps
from npurig_emulator.ascendc.hardware.threads.calls import Lanewise, Waiting
from npurig_emulator.ascendc.hardware.threads.launch import INDICES
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.translate import bit_fields, ir
from npurig_emulator.ascendc.translate.control_flow import Loop
from npurig_emulator.ascendc.translate.functions import FunctionWriter, Level
from npurig_emulator.ascendc.translate.operations import evaluate
from npurig_emulator.ascendc.translate.threads.function import DEFAULT_BOUND, ThreadFunction
from npurig_emulator.ascendc.translate.threads.lanes import PURE_CALLS, LaneCode
from npurig_emulator.ascendc.translate.translator import Translator
from npurig_emulator.ascendc.translate.variables import Variables
from npurig_emulator.ascendc.translate.writer import Address, Effects, Value, Writer, is_composite, kept, kind_of

_OTHER_CALLS = ("printf", "_assertion_failed", "clock", "GetValue", "SetValue", "GetPhyAddr", "SetGlobalBuffer")
_STEPS_IN_A_BLOCK = 1 << 20


class ThreadTranslator(Translator):
    def __init__(self, outer: Translator) -> None:
        super().__init__(
            outer.module, outer.debug, outer.catalogue, outer.chip, outer.refusals, outer.on_function, batches=False
        )
        self.side = outer.side
        self.bound_calls: dict[ir.Instruction, tuple[str, Callable[..., Any]]] = {}
        self.unfinished: set[str] = set()
        self._lanes = LaneCode(self, self.bound_calls) if outer.batches else None

    def started(self, name: str, place: Place) -> ThreadFunction:
        run, shown = self.executable(name, place), self.debug.plain_name(self.module.subprogram(name))
        lanes = partial(self._lanes.run, name, place) if self._lanes else None
        bound = self.module.launch_bound(name) or DEFAULT_BOUND
        unqualified = [each.type.space == ir.GENERIC for each in self.module.function(name).parameters]
        return ThreadFunction(shown, place, bound, unqualified, run, self.function(name, place)[1].waits, lanes)

    def writer_of(self, function: ir.Function, place: Place, is_users: bool) -> FunctionWriter:
        return _ThreadFunctionWriter(_ThreadWriter(self, function, place), is_users)

    def function(self, name: str, caller: Place) -> tuple[str, Effects]:
        if name in self.unfinished:
            raise caller.not_modelled("recursion in a thread")
        self.unfinished.add(name)
        try:
            return super().function(name, caller)
        finally:
            self.unfinished.remove(name)


class _ThreadWriter(Writer):
    def __init__(self, program: ThreadTranslator, function: ir.Function, place: Place) -> None:
        super().__init__(program, function, place, evaluate)
        self._bound_calls = program.bound_calls
        self.counters = {header: self.new_name() for header in self.flow.loops}

    def _position(self, call: ir.Instruction) -> str:
        """Each loop around it with its iteration, and then the call itself."""
        flow, label = self.flow, self.labels[call]
        around = [header for header, loop in flow.loops.items() if label in loop.blocks]
        parts = [f"{flow.order[each] * _STEPS_IN_A_BLOCK}, {self.counters[each]}, " for each in around]
        step = flow.order[label] * _STEPS_IN_A_BLOCK + self.function.blocks[label].index(call)
        return f"where + ({''.join(parts)}{step},)"

    def value(self, operand: ir.Operand) -> Value:
        if isinstance(operand, ir.Global) and operand.name in INDICES:
            return Address(self.named(f"core.threads.index({self.constant(operand.name)})"), whole=True)
        return super().value(operand)

    def own_call(self, call: ir.Instruction, callee: str | None, arguments: str) -> str:
        if callee is None:
            raise ir.Unreadable("a call through a pointer in a thread")
        if self.program.module.marks.get(callee, set()) & {"thread_function", "vector_function"}:
            raise self.place.compile_error("a thread cannot start a thread function or a vector function")
        function, effects = self.program.function(callee, self.place)
        self.effects.include(effects)
        if effects.waits:
            return f"(yield from {function}(core, {self._position(call)}{arguments}))"
        return f"{function}(core, where{arguments})"

    def library_call(self, call: ir.Instruction, name: str, run: Callable[..., Any], arguments: str) -> str:
        self._bound_calls[call] = name, run
        if isinstance(run, Waiting):
            self.effects.waits = True
            return f"(yield from {self.constant(run)}(core, {self._position(call)}{arguments}))"
        if not isinstance(run, Lanewise) and name not in (*PURE_CALLS, *_OTHER_CALLS):
            raise self.place.not_modelled(f"{name} in a thread")
        return f"{self.constant(run)}(core{arguments})"


class _ThreadVariables(Variables):
    """A pointer with no qualifier may lead to device memory, and its alignment and `volatile` matter there."""

    def _may_be_shared(self, access: ir.Instruction, type_: ir.Type) -> bool:
        pointer = access.operands[-1]
        made = self._writer.definition(pointer)
        if isinstance(pointer, ir.Global) and pointer.type.space == ir.GENERIC:
            return False
        if (made and made.opcode == "alloca") or is_composite(type_) or type_.kind == "object":
            return False
        value = self._writer.value(pointer)
        return isinstance(value, Address) and not value.whole

    def load(self, instruction: ir.Instruction) -> None:
        writer, type_ = self._writer, instruction.type
        is_special = bit_fields.is_load(instruction) or self._only_copies_a_member(instruction)
        if is_special or not self._may_be_shared(instruction, type_):
            super().load(instruction)
            return
        operands = f"core, {writer.text(instruction.operands[0])}, {kind_of(type_)}, {self._where(instruction, type_)}"
        if instruction.volatile:
            writer.effects.waits, text = True, f"(yield from {writer.constant(_poll)}({operands}))"
        else:
            text = f"{writer.constant(_load)}({operands})"
        writer.values[instruction.name] = kept(type_, writer.named(text))

    def store(self, instruction: ir.Instruction) -> None:
        writer, (value, pointer) = self._writer, instruction.operands
        made = writer.definition(value)
        is_copy = made and made.opcode == "load" and self._only_copies_a_member(made)
        if is_copy or not self._may_be_shared(instruction, value.type):
            super().store(instruction)
            return
        operands = f"{writer.text(pointer)}, {kind_of(value.type)}, {bit_fields.stored(writer, value)}"
        where = self._where(instruction, value.type)
        writer.emit(f"{writer.constant(_store)}(core, {operands}, {where}, {instruction.volatile})")


class _ThreadFunctionWriter(FunctionWriter):
    _writer: _ThreadWriter
    context = ("core", "where")
    variables = _ThreadVariables

    def _loop(self, outer: Level, loop: Loop) -> None:
        self._writer.emit(f"{self._writer.counters[loop.header]} = 0")
        super()._loop(outer, loop)

    def _level(self, level: Level, first: str) -> None:
        if level.loop:
            self._writer.emit(f"{self._writer.counters[level.loop.header]} += 1")
        super()._level(level, first)


def _shared(pointer: Any) -> Any:
    """As a pointer to device memory, or None if it leads to a variable."""
    if type(pointer) is not tuple:
        return pointer
    return Pointer(pointer[0].buffer, pointer[1]) if type(pointer[0]) is scalar_unit.Window else None


def _load(core: Core, pointer: Any, kind: int, place: Place, alignment: int) -> Any:
    if (shared := _shared(pointer)) is None:
        return pointer[0][pointer[1] * stack.KINDS + kind]
    return stack.decode(kind, scalar_unit.load(core, shared, stack.SIZES[kind], place, alignment))


def _poll(core: Core, pointer: Any, kind: int, place: Place, alignment: int) -> Steps:
    if (shared := _shared(pointer)) is None:
        return _load(core, pointer, kind, place, alignment)
    yield None
    return stack.decode(kind, core.threads.poll(shared, stack.SIZES[kind], place, alignment))


def _store(core: Core, pointer: Any, kind: int, value: Any, place: Place, alignment: int, volatile: bool) -> None:
    if (shared := _shared(pointer)) is None:
        pointer[0].put(pointer[1] * stack.KINDS + kind, value)
    else:
        core.threads.write(shared, stack.encode(kind, value), place, alignment, volatile=volatile)
