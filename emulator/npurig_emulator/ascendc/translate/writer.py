"""What is known while one function is written: the Python for each value of the IR so far, and the current line."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias

from npurig.device.chips import Chip
from npurig.device.commands import SIMT_ALONE
from npurig.device.errors import RigError
from npurig_emulator.ascendc.hardware import stack
from npurig_emulator.ascendc.hardware.memory import Space
from npurig_emulator.ascendc.hardware.threads.launch import UbArray, block_index, ub_array
from npurig_emulator.ascendc.library.binding import Side
from npurig_emulator.ascendc.library.catalogue import Catalogue
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.translate import integers, ir
from npurig_emulator.ascendc.translate.control_flow import Flow
from npurig_emulator.ascendc.translate.debug_info import DebugInfo
from npurig_emulator.ascendc.translate.integers import Integer
from npurig_emulator.ascendc.translate.parser import Module
from npurig_emulator.ascendc.translate.statements import Namespace, Statement

_LONGEST_EXPRESSION = 160
_FLOAT_KINDS = {"half": stack.HALF, "bfloat": stack.BFLOAT16, "float": stack.FLOAT, "double": stack.DOUBLE}


class Address(NamedTuple):
    """A pointer that is not built until it has to be: `offset` bytes past `base`."""

    base: str
    offset: Integer = integers.literal(0)
    whole: bool = False
    """Whether `base` is a `stack.Variable` itself, and not a pointer."""


class Part(NamedTuple):
    """A field of a struct that is a value. Storing one copies it, so that it need not have been set."""

    at: Address


Value: TypeAlias = Integer | Address | Part | str
"""A struct's is the `Address` of a copy of it. A float's or a library object's is its Python."""


@dataclass
class Effects:
    """What some code does, with all that it calls."""

    library_calls: int = 0
    """Its own alone."""
    calls_library: bool = False
    reversible: bool = True
    """Whether it changes only variables, registers and, through the vector unit, the UB."""
    replayable: bool = True
    """If it is reversible: whether it makes only replayable calls, and asks the core for no pointer or variable."""
    has_barrier: bool = False
    starts_threads: bool = False
    waits: bool = False
    """For a thread: whether it may have to let others run."""

    def include(self, other: Effects) -> None:
        self.calls_library |= other.calls_library
        self.reversible &= other.reversible
        self.replayable &= other.replayable
        self.has_barrier |= other.has_barrier
        self.starts_threads |= other.starts_threads
        self.waits |= other.waits


class Program(Protocol):
    """What a function's writer needs of the translator of the whole module."""

    module: Module
    debug: DebugInfo
    namespace: Namespace
    catalogue: Catalogue
    chip: Chip
    side: Side
    refusals: list[RigError]
    """Why each block that did not compile was left out."""
    batches: bool
    marks_calls: bool

    def function(self, name: str, caller: Place) -> tuple[str, Effects]:
        """Its name in the namespace. Code that is not the user's takes the place of its caller."""

    def variable(self, name: str, user: Place) -> stack.Variable:
        """What a global's address leads to."""

    def ub_array(self, name: str) -> UbArray: ...

    def thread_function(self, name: str, place: Place) -> Callable[..., None]:
        """What starts it on the threads that the kernel has just asked for."""


def kind_of(type_: ir.Type) -> int:
    """The kind of cell that holds a value."""
    if type_.kind == "int":
        if type_.bits > 64 and type_.bits != 128:
            raise ir.Unreadable(f"an integer, or a run of bit-fields, of {type_.bits} bits")
        return stack.integer_kind((type_.bits + 7) // 8)
    if type_.kind == "pointer":
        return stack.STACK_POINTER if type_.space == ir.GENERIC else stack.DEVICE_POINTER
    return stack.OBJECT if type_.kind == "object" else _FLOAT_KINDS[type_.name]


_SPACES: dict[int, Space] = {ir.GLOBAL_MEMORY: "gm", ir.UNIFIED_BUFFER: "ub"}
_SPACES |= {11: "l1", 12: "l0a", 13: "l0b", 14: "l0c", 15: "fb"}  # as `language.h` numbers them


def space_of(type_: ir.Type) -> Space:
    if type_.space not in _SPACES:
        raise ir.Unreadable(f"a pointer into address space {type_.space}")
    return _SPACES[type_.space]


def is_composite(type_: ir.Type) -> bool:
    return type_.kind in ("struct", "array")


def kept(type_: ir.Type, text: str) -> Value:
    """The value of Python that holds it as a variable does."""
    if type_.kind == "int":
        return integers.of_width(text, type_.bits)
    return Address(text) if type_.kind == "pointer" or is_composite(type_) else text


class Writer:
    def __init__(
        self, program: Program, function: ir.Function, place: Place, evaluate: Callable[[Writer, ir.Instruction], Value]
    ) -> None:
        self.program, self.function, self.place, self._evaluate = program, function, place, evaluate
        self.constant = program.namespace.constant
        self.flow = Flow(function)
        self.statements: list[Statement] = []
        self.effects = Effects()
        self.values: dict[str, Value] = {}
        self.definitions: dict[str, ir.Instruction] = {}
        self.labels: dict[ir.Instruction, str] = {}
        for label in self.flow.order:
            for instruction in function.blocks[label]:
                self.definitions[instruction.name], self.labels[instruction] = instruction, label
        self.users = ir.users_among(each for label in self.flow.order for each in function.blocks[label])

    def emit(self, text: str) -> Statement:
        self.statements.append(statement := Statement(text, self.place))
        return statement

    def new_name(self) -> str:
        return self.program.namespace.new_name("v")

    def named(self, text: str) -> str:
        """Computes it here and now."""
        if text.isidentifier():
            return text
        name = self.new_name()
        self.emit(f"{name} = {text}")
        return name

    def define(self, instruction: ir.Instruction, value: Value) -> None:
        """The Python of `value` must have no effects, and give the same whenever it runs. Used once, it is inlined."""
        shared = len(self.users[instruction.name]) > 1
        if isinstance(value, Integer) and value.constant is None and (shared or len(value.text) > _LONGEST_EXPRESSION):
            value = value._replace(text=self.named(value.text))
        elif isinstance(value, str) and (shared or len(value) > _LONGEST_EXPRESSION):
            value = self.named(value)
        self.values[instruction.name] = value

    def definition(self, operand: ir.Operand) -> ir.Instruction | None:
        return self.definitions.get(operand.name) if isinstance(operand, ir.Local) else None

    def value(self, operand: ir.Operand) -> Value:
        if isinstance(operand, ir.Local):
            value = self.values[operand.name]
            return self.read(value.at, operand.type) if isinstance(value, Part) else value
        if isinstance(operand, ir.Global):
            if operand.type.space == ir.UNIFIED_BUFFER:
                find = partial(ub_array, self.program.ub_array(operand.name), self.place)
                self.effects.replayable = False
                return Address(self.named(f"{self.constant(find)}(core)"))
            if operand.name == "blockIdx" and self.program.module.variable(operand.name).value is None:
                self.effects.replayable = False
                return Address(self.named(f"{self.constant(block_index)}(core)"), whole=True)
            if operand.type.space != ir.GENERIC:
                raise ir.Unreadable("a static or global variable in global memory or in the cube's memories")
            return Address(self.constant(self.program.variable(operand.name, self.place)), whole=True)
        return self._evaluate(self, operand) if isinstance(operand, ir.Instruction) else self._constant(operand)

    def _constant(self, operand: ir.Constant) -> Value:
        type_, value = operand
        if is_composite(type_):
            made = stack.Variable(stack.Declaration(type_.size))
            initialise(self.program, made, 0, operand, self.place)
            return Address(self.constant(made), whole=True)
        if type_.kind == "object":
            return "None"
        if value is None:
            self.emit(f"raise fault({self.constant('C++ leaves the value of a constant expression here undefined')})")
            value = 0
        if type_.kind == "int":
            return integers.literal(value)
        if type_.kind == "float":
            return self.constant(stack.decode(kind_of(type_), value.to_bytes(type_.size, "little")))
        if type_.space == ir.UNIFIED_BUFFER:  # its address 0 is one like any other
            self.effects.replayable = False
            return Address(self.named("in_space(core, 0, 'ub')"))
        return Address("NULL" if type_.space == ir.GENERIC else "(0)")

    def own_call(self, call: ir.Instruction, callee: str | None, arguments: str) -> str:
        """Python that calls a function with a body, or with None a pointer. Each argument has a comma before it."""
        if callee is None:
            self.effects.reversible = False
            function = f"callee({self.text(call.operands[0])})"
        elif "thread_function" in self.program.module.marks.get(callee, ()):
            if self.program.side == "cube":
                return "None"
            self.effects.reversible, self.effects.starts_threads = False, True
            function = self.constant(self.program.thread_function(callee, self.place))
        else:
            function, effects = self.program.function(callee, self.place)
            self.effects.include(effects)
        return f"{function}(core{arguments})"

    def library_call(self, call: ir.Instruction, name: str, run: Callable[..., Any], arguments: str) -> str:
        if getattr(run, "needs_a_thread", False):
            raise outside_threads(name, self.place)
        return f"{self.constant(run)}(core{arguments})"

    def integer(self, operand: ir.Operand) -> Integer:
        value = self.value(operand)
        assert isinstance(value, Integer)
        return value

    def unsigned(self, operand: ir.Operand) -> Integer:
        return integers.unsigned(self.integer(operand), operand.type.bits)

    def signed(self, operand: ir.Operand) -> Integer:
        return integers.signed(self.integer(operand), operand.type.bits)

    def text(self, operand: ir.Operand) -> str:
        """Python for the value as a variable holds it."""
        value = self.value(operand)
        if isinstance(value, Integer):
            return integers.unsigned(value, operand.type.bits).text
        if not isinstance(value, Address):
            return str(value)
        if value.offset.constant == 0 and not value.whole:
            return value.base
        if operand.type.space != ir.GENERIC:
            return f"advance({value.base}, {value.offset.text})"
        cells, offset = split(value)
        return f"({cells}, {offset.text})"

    def address(self, operand: ir.Operand) -> Address:
        """As a pointer with no qualifier."""
        if operand.type.space != ir.GENERIC:
            self.effects.reversible = False
            return Address(self.named(f"unqualified(core, {self.text(operand)})"))
        value = self.value(operand)
        assert isinstance(value, Address)
        return value

    def read(self, at: Address, type_: ir.Type) -> Value:
        if is_composite(type_):
            return Address(self.named(f"holding({extracted(at, str(type_.size))})"))
        cells, key = cell(at, kind_of(type_))
        if kind_of(type_) <= stack.INT64 and self.program.module.sets_bit_fields:
            return kept(type_, self.named(f"stack.wholly_set({cells}[{key}])"))
        return kept(type_, self.named(f"{cells}.get({key})" if type_.kind == "object" else f"{cells}[{key}]"))


def outside_threads(name: str, place: Place) -> RigError:
    slip = f"{name} is used outside a __simt_vf__ function. A kernel that is SIMT alone needs the option {SIMT_ALONE}"
    return place.likely_mistake(slip, "that")


def split(at: Address) -> tuple[str, Integer]:
    """Python for the variable that a pointer with no qualifier leads into, and the offset there."""
    if at.whole:
        return at.base, at.offset
    return f"{at.base}[0]", integers.add(Integer(f"{at.base}[1]", 0, stack.MAX_BYTES), at.offset)


def cell(at: Address, kind: int) -> tuple[str, str]:
    """The variable, and the key of a cell in it."""
    key = integers.add(integers.multiply(at.offset, integers.literal(stack.KINDS)), integers.literal(kind))
    return (at.base, key.text) if at.whole else (f"{at.base}[0]", f"{at.base}[1] * {stack.KINDS} + {key.text}")


def extracted(at: Address, size: str) -> str:
    cells, offset = split(at)
    return f"{cells}.extract({offset.text}, {size})"


def initialise(program: Program, variable: stack.Variable, offset: int, value: ir.Operand, place: Place) -> None:
    """Give a variable a constant's value, even one that is read-only."""
    type_ = value.type
    if not isinstance(value, ir.Constant):
        pointer = _constant_pointer(program, value, place)
        number = type_.kind == "int"
        stack.Variable.put(
            variable, offset * stack.KINDS + kind_of(type_), stack.number_of(pointer) if number else pointer
        )
    elif isinstance(value.value, list):
        for index, part in enumerate(value.value):
            initialise(program, variable, offset + type_.part(index)[1], part, place)
    elif isinstance(value.value, bytes) or (value.value == 0 and type_.kind not in ("int", "float")):
        stack.Variable.insert(variable, offset, stack.of_bytes(value.value or bytes(type_.size)))
    elif value.value is not None:
        size = stack.SIZES[kind := kind_of(type_)]
        data = (value.value % (1 << 8 * size)).to_bytes(size, "little")
        stack.Variable.put(variable, offset * stack.KINDS + kind, stack.decode(kind, data))


def _constant_pointer(program: Program, value: ir.Operand, place: Place) -> stack.Reference:
    if value.type.space != ir.GENERIC:
        raise ir.Unreadable("a constant that holds a pointer to device memory")
    if isinstance(value, ir.Global):
        return program.variable(value.name, place), 0
    if isinstance(value, ir.Constant):  # a table of virtual functions holds offsets as pointers
        return stack.NOWHERE, value.value
    if isinstance(value, ir.Instruction) and value.opcode in ("ptrtoint", "inttoptr", "getelementptr"):
        variable, offset = _constant_pointer(program, value.operands[0], place)
        if value.opcode == "getelementptr":
            offset += offset_of(value, lambda index: integers.literal(index.value)).low  # type: ignore[union-attr]
        return variable, offset
    raise ir.Unreadable("a constant that is computed from an address")


def offset_of(indexing: ir.Instruction, number: Callable[[ir.Operand], Integer]) -> Integer:
    """The bytes that a `getelementptr` adds. `number` gives an index's value."""
    type_: ir.Type = indexing.detail
    first, *rest = indexing.operands[1:]
    total = integers.multiply(number(first), integers.literal(type_.size))
    for index in rest:
        if type_.kind == "array":
            type_ = type_.parts[0]
            total = integers.add(total, integers.multiply(number(index), integers.literal(type_.size)))
        else:
            type_, offset = type_.part(number(index).low)
            total = integers.add(total, integers.literal(offset))
    return total
