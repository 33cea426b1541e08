"""Python for a whole function. The IR jumps between blocks, and Python cannot.

A loop is a `while True`. A block that is reached from one place only is written there. A jump to any other sets `at`,
and that block follows later in its loop, under a test of `at` unless nothing else can be next.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from npurig_emulator.ascendc.hardware.core import LIBRARY_CALL_STEPS
from npurig_emulator.ascendc.translate import calls, chip_limits, ir
from npurig_emulator.ascendc.translate.batched.outlining import outline
from npurig_emulator.ascendc.translate.batched.replay import Replaying
from npurig_emulator.ascendc.translate.control_flow import Loop, successors
from npurig_emulator.ascendc.translate.operations import evaluate
from npurig_emulator.ascendc.translate.statements import Statement
from npurig_emulator.ascendc.translate.variables import Variables
from npurig_emulator.ascendc.translate.writer import Effects, Writer, kept

_DEEPEST_IF = 4
"""Within one loop. Python allows 100 levels in all."""
_GRACE_STEPS = 100_000
"""How far past the limit a call may still start, so that the loop which makes the calls is the one that is blamed."""


class Level:
    """The body of a function or of a loop, while it is written."""

    def __init__(self, loop: Loop | None) -> None:
        self.loop = loop
        self.pending: set[str] = set()
        """The blocks that `at` may name here."""
        self.exits: set[str] = set()


class FunctionWriter:
    """If the function is not the user's, all of it counts as being at the writer's place."""

    context: tuple[str, ...] = ("core",)
    """What each function takes before its own parameters."""
    variables = Variables

    def __init__(self, writer: Writer, is_users: bool) -> None:
        self._writer, self._is_users = writer, is_users
        self._flow, self._blocks = writer.flow, writer.function.blocks
        self._variables = self.variables(writer)
        self._batched: dict[Statement, bool] = {}
        self._phis = {each.name: writer.new_name() for each in writer.labels if each.opcode == "phi"}

    @property
    def effects(self) -> Effects:
        return self._writer.effects

    def definitions(self, name: str) -> list[Statement]:
        writer, start = self._writer, self._writer.place
        parameters = [writer.new_name() for _ in writer.function.parameters]
        head = Statement(f"def {name}({', '.join([*self.context, *parameters])}):", start)
        writer.statements = head.body
        charge = self._charge(-_GRACE_STEPS)
        is_vector_function = "vector_function" in writer.program.module.marks.get(writer.function.name, ())
        if is_vector_function:
            writer.statements = writer.emit(f"with core.vector_scope({writer.constant(start)}):").body
        try:
            for parameter, given in zip(writer.function.parameters, parameters, strict=True):
                self._variables.receive(parameter, given)
            self._level(Level(None), self._flow.entry)
        except ir.Unreadable as what:
            raise writer.place.not_modelled(str(what)) from None
        self._settle(charge)
        definitions, effects = outline(writer.program.namespace, head, self._batched), writer.effects
        if is_vector_function:
            is_procedure = writer.function.result.kind == "void" and effects.calls_library
            if writer.program.batches and is_procedure and effects.reversible and effects.replayable:
                definitions.append(Statement(f"{name} = {writer.constant(partial(Replaying, start))}({name})", start))
            effects.reversible = False
        return definitions

    def _charge(self, floor: int) -> Statement:
        charge = self._writer.emit("core.steps -= ")
        self._writer.emit(f"if core.steps < {floor}: raise core.runaway({self._writer.constant(self._writer.place)})")
        return charge

    def _settle(self, charge: Statement) -> None:
        charge.text += str(1 + LIBRARY_CALL_STEPS * self._writer.effects.library_calls)

    @contextmanager
    def _under(self, head: str) -> Iterator[Statement]:
        writer = self._writer
        outer, statement = writer.statements, writer.emit(head)
        writer.statements = statement.body
        yield statement
        if not statement.body:
            writer.emit("pass")
        writer.statements = outer

    def _level(self, level: Level, first: str) -> None:
        self._block(level, first, 0)
        while level.pending:
            label = min(level.pending, key=self._flow.order.__getitem__)
            level.pending.remove(label)
            if level.pending:
                with self._under(f"if at == {self._flow.order[label]}:"):
                    self._enter(level, label)
            else:
                self._enter(level, label)

    def _enter(self, level: Level, label: str) -> None:
        if label in self._flow.loops:
            self._loop(level, self._flow.loops[label])
        else:
            self._block(level, label, 0)

    def _loop(self, outer: Level, loop: Loop) -> None:
        writer, level = self._writer, Level(loop)
        around, writer.effects = writer.effects, Effects()
        self._move_to(self._blocks[self._flow.predecessors[loop.header][-1]][-1])
        with self._under("while True:") as statement:
            charge = self._charge(0)
            self._level(level, loop.header)
            self._settle(charge)
        inside, writer.effects = writer.effects, around
        around.include(inside)
        around.library_calls += inside.library_calls
        if writer.program.batches and inside.calls_library and inside.reversible:
            self._batched[statement] = inside.has_barrier
        for label in sorted(level.exits):
            if jump := self._leave(outer, label):
                writer.emit(f"if at == {self._flow.order[label]}: {jump}")

    def _leave(self, level: Level, target: str) -> str:
        """What must follow once `at` names the target."""
        if level.loop and target == level.loop.header:
            return "continue"
        if level.loop and target not in level.loop.blocks:
            level.exits.add(target)
            return "break"
        level.pending.add(target)
        return ""

    def _move_to(self, instruction: ir.Instruction) -> None:
        if self._is_users and instruction.location:
            self._writer.place = self._writer.program.debug.place(instruction.location) or self._writer.place

    def _block(self, level: Level, first: str, depth: int) -> None:
        label: str | None = first
        while label is not None:
            *body, jump = self._blocks[label]
            for instruction in body:
                self._instruction(instruction)
            self._move_to(jump)
            self._variables.end_before(jump)
            label = self._jump(level, label, jump, depth)

    def _instruction(self, instruction: ir.Instruction) -> None:
        writer, variables = self._writer, self._variables
        self._move_to(instruction)
        variables.end_before(instruction)
        variables.start_temporaries(instruction)
        if instruction.opcode == "load":
            variables.load(instruction)
        elif instruction.opcode == "store":
            variables.store(instruction)
        elif instruction.opcode == "alloca":
            variables.allocate(instruction)
        elif instruction.opcode == "call":
            writer.values[instruction.name] = calls.call(writer, variables, instruction)
        elif instruction.opcode == "phi":
            writer.values[instruction.name] = kept(instruction.type, self._phis[instruction.name])
        else:
            if self._is_users:
                chip_limits.check(writer, instruction)
            writer.define(instruction, evaluate(writer, instruction))

    def _jump(self, level: Level, label: str, jump: ir.Instruction, depth: int) -> str | None:
        """The block to write next at this depth, if any."""
        writer, targets = self._writer, successors(jump)
        if jump.opcode == "ret":
            writer.emit(f"return {writer.text(jump.operands[0]) if jump.operands else ''}")
        elif jump.opcode == "unreachable":
            writer.emit(f"raise fault({writer.constant('this place was declared unreachable')})")
        elif len(targets) == 1:
            return self._edge(level, label, targets[0], depth)
        elif jump.opcode == "switch":
            chosen = writer.named(writer.text(jump.operands[0]))
            for number, (case, target) in enumerate(zip(jump.operands[1:], targets[1:], strict=True)):
                self._arm(f"{'elif' if number else 'if'} {chosen} == {writer.text(case)}:", level, label, target, depth)
            self._arm("else:", level, label, targets[0], depth)
        elif self._ends_here(level, targets[1]):
            self._arm(f"if not {writer.text(jump.operands[0])}:", level, label, targets[1], depth)
            return self._edge(level, label, targets[0], depth)
        else:
            self._arm(f"if {writer.text(jump.operands[0])}:", level, label, targets[0], depth)
            self._arm("else:", level, label, targets[1], depth)
        return None

    def _is_dead_end(self, label: str) -> bool:
        return self._blocks[label][-1].opcode == "unreachable" and len(self._blocks[label]) <= 2

    def _ends_here(self, level: Level, target: str) -> bool:
        """Whether the Python for a jump never goes on to its next line."""
        return self._is_dead_end(target) or bool(level.loop and target not in level.loop.blocks)

    def _arm(self, head: str, level: Level, label: str, target: str, depth: int) -> None:
        place = self._writer.place
        with self._under(head):
            if following := self._edge(level, label, target, depth + 1):
                self._block(level, following, depth + 1)
        self._writer.place = place

    def _edge(self, level: Level, label: str, target: str, depth: int) -> str | None:
        """The target, if it is to be written here."""
        writer = self._writer
        if phis := [each for each in self._blocks[target] if each.opcode == "phi"]:
            values = [writer.text(each.operands[each.detail.index(label)]) for each in phis]
            writer.emit(f"{', '.join(self._phis[each.name] for each in phis)} = {', '.join(values)}")
        alone = len(self._flow.predecessors[target]) == 1 and (not level.loop or target in level.loop.blocks)
        if self._is_dead_end(target) or (alone and depth <= _DEEPEST_IF):
            return target
        jump = self._leave(level, target)
        if jump != "continue":
            writer.emit(f"at = {self._flow.order[target]}")
        if jump:
            writer.emit(jump)
        return None
