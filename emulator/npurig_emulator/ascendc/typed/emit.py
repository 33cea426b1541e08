"""The reference executor: each typed function becomes a Python function, once.

No text of the user's reaches the Python source. Names are numbered, and every constant but an integer is passed
as an object.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import lru_cache
from types import CodeType
from typing import Any

import numpy as np

from npurig_emulator.ascendc.hardware import memory
from npurig_emulator.ascendc.hardware.core import Meter
from npurig_emulator.ascendc.typed import overlay, tree, types, values

INTRINSIC_STEPS = 40
"""A library call takes about as long as this many turns of an empty loop."""
CONSTANT_STEPS = 1_000_000
_RUN_TIME = {**vars(values), "memory": memory, "overlay": overlay}


def executable(function: tree.Function, emitter: Emitter | None = None) -> Callable[..., Any]:
    """The function as `run(core, *arguments)`."""
    emitter = emitter or Emitter()
    name = emitter.function(function)
    run: Callable[..., Any] = emitter.load()[name]
    return run


def evaluate(expression: tree.Expr) -> Any:
    """The value of an expression that needs no core."""
    emitter = Emitter()
    emitter.lines.append(f"def constant(core): return {emitter.value(expression)}")
    with np.errstate(all="ignore"):
        return emitter.load()["constant"](Meter(CONSTANT_STEPS))


@lru_cache(maxsize=512)
def _compiled(source: str) -> CodeType:
    """Most of what is compiled is the conversion of a small constant, again and again."""
    return compile(source, "<kernel>", "exec")


def _indent(lines: list[str]) -> list[str]:
    return [f" {line}" for line in lines or ["pass"]]


def _in_memory(node: tree.Expr) -> bool:
    return isinstance(node.type, types.Pointer) and node.type.space != "stack"


def _number(type_: types.Type) -> types.Scalar:
    scalar = types.stored_as(type_)
    assert isinstance(scalar, types.Scalar)
    return scalar


def _boxed(variable: tree.Variable) -> bool:
    return variable.address_taken and not variable.type.is_object


class Emitter:
    def __init__(self) -> None:
        self.lines: list[str] = []
        self._globals: dict[str, Any] = dict(_RUN_TIME)
        self._names: dict[object, str] = {}
        self._loops: list[tree.Loop] = []

    def load(self) -> dict[str, Any]:
        exec(_compiled("\n".join(self.lines)), self._globals)
        return self._globals

    def _object(self, value: object) -> str:
        name = f"k{len(self._globals)}"
        self._globals[name] = value
        return name

    def _name(self, entity: object) -> str:
        return self._names.setdefault(entity, f"v{len(self._names)}")

    def function(self, function: tree.Function) -> str:
        if function not in self._names:
            name = self._name(function)
            parameters = "".join(f", {self._name(parameter)}" for parameter in function.parameters)
            body = [f"{self._name(p)} = [{self._name(p)}]" for p in function.parameters if _boxed(p)]
            body += self._charge(function.body, function.place) + self._block(function.body)
            if function.result is not types.VOID:
                body.append(f"raise {self._object(function.place)}.fault('the function ends without a return')")
            self.lines += [f"def {name}(core{parameters}):", *_indent(body)]
        return self._names[function]

    def _charge(self, body: list[tree.Node], place: object) -> list[str]:
        calls = sum(isinstance(node, tree.Intrinsic) for statement in body for node in statement.walk())
        steps = 1 + INTRINSIC_STEPS * calls
        return [f"core.steps -= {steps}", f"if core.steps < 0: raise core.runaway({self._object(place)})"]

    def _block(self, body: list[tree.Node]) -> list[str]:
        return [line for statement in body for line in self._statement(statement)]

    def _statement(self, node: tree.Node) -> list[str]:
        match node:
            case tree.Declare(variable, value):
                text = self.value(value)
                return [f"{self._name(variable)} = {f'[{text}]' if _boxed(variable) else text}"]
            case tree.If(condition, then, otherwise):
                lines = [f"if {self.value(condition)}:", *_indent(self._block(then))]
                return lines + (["else:", *_indent(self._block(otherwise))] if otherwise else [])
            case tree.Loop():
                return self._loop(node)
            case tree.Break():
                return ["break"]
            case tree.Continue():
                return [*self._next_turn(self._loops[-1]), "continue"]
            case tree.Return(value):
                return [f"return {self.value(value) if value else ''}"]
            case tree.VectorScope(body, place):
                return [f"with core.vector_scope({self._object(place)}):", *_indent(self._block(body))]
        assert isinstance(node, tree.Expr)
        return [self.value(node)]

    def _loop(self, loop: tree.Loop) -> list[str]:
        self._loops.append(loop)
        body = self._charge(loop.body, loop.place) + self._block(loop.body) + self._next_turn(loop)
        self._loops.pop()
        return [f"while {self.value(loop.condition) if loop.tests_first else True}:", *_indent(body)]

    def _next_turn(self, loop: tree.Loop) -> list[str]:
        return self._block(loop.step) if loop.tests_first else [f"if not {self.value(loop.condition)}: break"]

    def value(self, node: tree.Expr) -> str:
        """Python for an expression. Each kind of node has a method named after it."""
        text: str = getattr(self, f"_{type(node).__name__.lower()}")(node)
        return text

    def _values(self, nodes: list[tree.Expr]) -> str:
        return "".join(f"{self.value(node)}, " for node in nodes)

    def _const(self, node: tree.Const) -> str:
        return f"({node.value})" if isinstance(node.value, int) else self._object(node.value)

    def _variable(self, node: tree.Variable) -> str:
        text = self._name(node) + ("[0]" if _boxed(node) else "")
        return self._known(text, node) if node.starts_unset else text

    def _member(self, node: tree.Member) -> str:
        text = f"{self.value(node.owner)}[{node.index}]"
        return text if node.type.is_object else self._known(text, node)

    def _known(self, text: str, node: tree.Variable | tree.Member) -> str:
        return f"known({text}, {self._object(node.place)}, {self._object(repr(node.name))})"

    def _deref(self, node: tree.Deref) -> str:
        if node.type.is_object and isinstance(node.pointer, tree.Address):
            return self.value(node.pointer.target)
        return f"{self._slot(node)}.get({self._object(node.place)})"

    def _address(self, node: tree.Address) -> str:
        if isinstance(node.target, tree.Member):
            return f"overlay.Field({self.value(node.target.owner)}, {node.target.index})"
        return self._slot(node.target)

    def _slot(self, node: tree.Expr) -> str:
        match node:
            case tree.Variable() if _boxed(node):
                return f"Slot({self._name(node)}, 0)"
            case tree.Member():
                return f"Slot({self.value(node.owner)}, {node.index})"
            case tree.Deref(type_, pointer, place) if _in_memory(pointer) and type_.is_object:
                return f"overlay.in_memory(core, {self.value(pointer)}, {self._object(type_)}, {self._object(place)})"
            case tree.Deref(type_, pointer, place) if _in_memory(pointer):
                dtype = self._object(_number(type_).dtype)
                return f"Slot(memory.Element(core, {self.value(pointer)}, {dtype}, {self._object(place)}), 0)"
            case tree.Deref(_, pointer, place):
                return f"checked({self.value(pointer)}, {self._object(place)})"
        return f"Slot([{self.value(node)}], 0)"

    def _assign(self, node: tree.Assign) -> str:
        target, value = node.target, self.value(node.value)
        if target.type.is_object and not node.initialises:
            return f"overwrite({self.value(target)}, {value})"
        if isinstance(target, tree.Variable) and not _boxed(target):
            return f"({self._name(target)} := {value})"
        return f"{self._slot(target)}.set({value})"

    def _fit(self, text: str, to: types.Scalar) -> str:
        """Bring an exact result into a type's range."""
        if to.kind == "float":
            return f"float({self._object(to.dtype.type)}({text}))"
        low, high = to.limits
        return f"((({text}) + {-low} & {high - low}) - {-low})" if low else f"(({text}) & {high})"

    def _convert(self, node: tree.Convert) -> str:
        source, text = node.operand.type, self.value(node.operand)
        if node.type.is_object:
            return f"clone({text})"
        if node.type is types.BOOL:
            return f"bool({text})"
        if node.type is types.VOID:
            return text
        if isinstance(node.type, types.Pointer):
            if isinstance(source, types.Array):
                return f"Slot({text}, 0)"
            if isinstance(source, types.Pointer):
                return text if _in_memory(node) else self._retyped(text, source.to, node.type.to, node.place)
            return f"core.pointer({self._object(node.type.space)}, {text}, {self._object(node.place)})"
        to = _number(node.type)
        if isinstance(source, types.Pointer):
            return self._fit(f"memory.address_of({text})", to)
        origin = _number(source)
        if to.kind == "float":
            return self._fit(f"float({text})", to)
        if origin.kind == "float":
            return f"truncate({text}, {self._object(to)}, {self._object(node.place)})"
        fits = to.limits[0] <= origin.limits[0] and origin.limits[1] <= to.limits[1]
        return text if fits and origin.kind == "int" else self._fit(text, to)

    def _retyped(self, text: str, source: types.Type, to: types.Type, place: object) -> str:
        if path := types.path_to(to, source):
            return "overlay.enclosing(" * len(path) + text + f", {self._object(place)})" * len(path)
        if types.layout(source) and types.layout(to):
            return f"overlay.reinterpret({text}, {self._object(source)}, {self._object(to)}, {self._object(place)})"
        return text

    def _unary(self, node: tree.Unary) -> str:
        text = self.value(node.operand)
        return f"(not {text})" if node.operator == "!" else self._fit(node.operator + text, _number(node.type))

    def _binary(self, node: tree.Binary) -> str:
        operator, left, right = node.operator, self.value(node.left), self.value(node.right)
        if operator in ("&&", "||"):
            return f"({left} {'and' if operator == '&&' else 'or'} {right})"
        if operator in tree.COMPARISONS:
            return f"({left} {operator} {right})"
        if isinstance(node.type, types.Pointer):
            return f"{'memory.' if _in_memory(node) else ''}advance({left}, {right})"
        to, place = _number(node.type), self._object(node.place)
        if operator == "/" and to.kind == "float":
            return self._fit(f"float_quotient({left}, {right})", to)
        if operator in ("/", "%"):
            return self._fit(f"{'quotient' if operator == '/' else 'remainder'}({left}, {right}, {place})", to)
        if operator in ("<<", ">>"):
            right = f"shift_count({right}, {8 * to.size}, {place})"
        return self._fit(f"{left} {operator} {right}", to)

    def _choice(self, node: tree.Choice) -> str:
        return f"({self.value(node.then)} if {self.value(node.condition)} else {self.value(node.otherwise)})"

    def _sequence(self, node: tree.Sequence) -> str:
        return f"({self._values(node.parts)})[-1]"

    def _build(self, node: tree.Build) -> str:
        if isinstance(node.type, types.Record) and node.type.native:
            return f"{self._object(node.type.native)}()"
        parts = f"[{self._values(node.parts)}]"
        if isinstance(node.type, types.Record) and node.type.union:
            return f"overlay.union({self._object(node.type)}, {self._object(node.type.place)}).assign({parts})"
        return parts

    def _call(self, node: tree.Call) -> str:
        return f"{self.function(node.function)}(core, {self._values(node.arguments)})"

    def _entry(self, node: tree.Entry) -> str:
        return self.function(node.function)

    def _intrinsic(self, node: tree.Intrinsic) -> str:
        return f"{self._object(node.run)}(core, {self._values(node.arguments)})"
