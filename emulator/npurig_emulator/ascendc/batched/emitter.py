"""Finds the loops that are worth trying, and makes one turn of each a function of its own."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from typing import Any

from npurig_emulator.ascendc.batched.loop import Loop
from npurig_emulator.ascendc.hardware.registers import Tracked
from npurig_emulator.ascendc.typed import emit, tree, types


def executable(function: tree.Function, *, batched: bool = True) -> Callable[..., Any]:
    """The function as `run(core, *arguments)`. Without `batched`, every loop runs one turn at a time."""
    return emit.executable(function, _BatchingEmitter() if batched else _RegisterEmitter())


class _RegisterEmitter(emit.Emitter):
    """Tells each register where it is declared, which the barrier check needs."""

    def _build(self, node: tree.Build) -> str:
        text = super()._build(node)
        factory = node.type.native if isinstance(node.type, types.Record) else None
        if not (isinstance(factory, type) and issubclass(factory, Tracked)):
            return text
        return f"{self._object(_housed)}({text}, {self._object(object())})"


def _housed(register: Tracked, home: object) -> Tracked:
    register.home = home
    return register


class _BatchingEmitter(_RegisterEmitter):
    def _loop(self, loop: tree.Loop) -> list[str]:
        nodes = list(_reached(loop, set()))
        calls = [node for node in nodes if isinstance(node, tree.Intrinsic)]
        if not (loop.tests_first and calls and all(map(_reversible, nodes)) and _runs_through(loop)):
            return super()._loop(loop)
        own = list(loop.walk())
        inner = {node.variable for node in own if isinstance(node, tree.Declare)}
        outer = dict.fromkeys(node for node in own if isinstance(node, tree.Variable) and node in self._names)
        names = "[" + "".join(f"{self._name(variable)}, " for variable in outer if variable not in inner) + "]"
        constants = [node.value for node in nodes if isinstance(node, tree.Const)]
        runner = Loop(constants, has_barrier=any(call.name in ("LocalMemBar", "mem_bar") for call in calls))

        test = self.value(loop.condition)
        body = self._charge(loop.body, loop.place) + self._block(loop.body) + self._block(loop.step)
        turn = self._name(runner)
        self.lines += [f"def {turn}(core, held):", f" {names} = held", f" more = bool({test})", " if more:"]
        self.lines += [*(f"  {line}" for line in body), f" held[:] = {names}", " return more"]
        return [f"{names} = {self._object(runner.run)}(core, {turn}, {names})"]


def _reached(root: tree.Node, entered: set[tree.Function]) -> Iterator[tree.Node]:
    for node in root.walk():
        yield node
        if isinstance(node, tree.Call) and node.function not in entered:
            entered.add(node.function)
            for statement in node.function.body:
                yield from _reached(statement, entered)


def _reversible(node: tree.Node) -> bool:
    """Whether it changes only variables, registers and, through the vector unit, the UB."""
    match node:
        case tree.Intrinsic(batchable=False) | tree.VectorScope() | tree.Expr(type=types.Record(union=True)):
            return False
        case tree.Deref(pointer=tree.Expr(type=types.Pointer(space=space))):
            return space == "stack"
        case tree.Convert(type=types.Pointer(to, "stack"), operand=tree.Expr(type=types.Pointer(source))):
            return source == to or isinstance(to, types.Pointer) or not types.layout(to)  # no number is seen as bytes
    return True


def _runs_through(loop: tree.Loop) -> bool:
    """Whether every turn reaches the end of the body."""

    def jumps(body: list[tree.Node]) -> bool:
        return any(
            isinstance(node, tree.Break | tree.Continue)
            or (isinstance(node, tree.If) and (jumps(node.then) or jumps(node.otherwise)))
            for node in body
        )

    return not jumps(loop.body) and not any(isinstance(node, tree.Return) for node in loop.walk())
