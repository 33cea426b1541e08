"""Binding a call of the library at its place, and passing values between the IR's form and the library's."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from npurig.device.chips import FEATURES
from npurig.device.errors import Finding
from npurig_emulator.ascendc.hardware import stack
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.library import sides, types
from npurig_emulator.ascendc.library.binding import Call, Run, Site, Slot
from npurig_emulator.ascendc.library.catalogue import Catalogue
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.translate import integers, ir
from npurig_emulator.ascendc.translate.integers import Integer
from npurig_emulator.ascendc.translate.library_signatures import native_parameter, signature
from npurig_emulator.ascendc.translate.operations import dtype_of
from npurig_emulator.ascendc.translate.parser import pointer
from npurig_emulator.ascendc.translate.variables import Variables
from npurig_emulator.ascendc.translate.writer import Address, Value, Writer, split

_Argument = types.Type | types.Constant
_Reader = Callable[[Any, int], Any]
_FLOAT_KINDS = {dtype: kind for kind, dtype in stack.FLOATS.items()}


def bind(writer: Writer, variables: Variables, instruction: ir.Instruction, callee: str, call: Call) -> Value:
    program, debug, place = writer.program, writer.program.debug, writer.place
    subprogram, operands = program.module.subprogram(callee), instruction.operands[1:]
    name, owner = debug.plain_name(subprogram), debug.owner(subprogram)
    if call.needs and call.needs not in program.chip.features:
        raise place.compile_error(f"{name} belongs to {FEATURES[call.needs]}, which {program.chip.name} lacks")
    result, parameters = signature(program, callee)
    template = {**(owner.template if owner else {}), **debug.template(subprogram)}
    destination = variables.final_name(operands[0]) if owner and name == owner.name else ""
    if instruction.type.kind == "object":
        destination = variables.destination(instruction)
    template = {key: _copied(writer, callee, key, each) for key, each in template.items()}
    constants = {
        key: _constant(writer, each) if isinstance(each, types.Constant) else each for key, each in template.items()
    }
    site = Site(name, place, program.chip, constants, destination, parameters, program.side)
    is_procedure = not owner and instruction.type.kind == "void"
    try:
        run = sides.bound(call, site, program.catalogue.routes.get(name), is_procedure=is_procedure)
    except Finding as found:
        run = partial(_found, found)
    if program.marks_calls:
        run = partial(_marked, run)
    arguments = "".join(f", {_argument(writer, variables, *pair)}" for pair in zip(operands, parameters, strict=True))
    effects = writer.effects
    effects.library_calls, effects.calls_library = effects.library_calls + 1, True
    effects.reversible &= call.batchable
    effects.replayable &= call.replayable and program.side != "cube"
    effects.has_barrier |= name in ("LocalMemBar", "mem_bar")
    return _result(writer, writer.library_call(instruction, name, run, arguments), result, instruction.type)


def _found(finding: Finding, *arguments: Any) -> None:
    raise finding


def _marked(run: Run, core: Core, *arguments: Any) -> Any:
    core.call_start = core.clocks.now
    return run(core, *arguments)


def _copied(writer: Writer, callee: str, name: str, argument: _Argument) -> _Argument:
    """A reference to a constant leads to the callee's own copy, which the catalogue gave it."""
    symbol = f"_ZZ{callee.removeprefix('_Z')}E{len(f'copy_{name}')}copy_{name}"
    if f"@{symbol}" not in writer.program.module.definitions:
        return argument
    # Debug information that has lost the value gives only the type.
    type_ = argument.type if isinstance(argument, types.Constant) else argument
    return types.Constant(type_, ir.Global(pointer(), symbol))


def _constant(writer: Writer, argument: types.Constant) -> types.Constant:
    type_, operand = argument
    if isinstance(type_, types.Pointer) and isinstance(operand, ir.Global):
        variable = writer.program.variable(operand.name, writer.place)
        return types.Constant(type_, _reader(writer.program.catalogue, type_.to, writer.place)(variable, 0))
    stored = types.stored_as(type_)
    if not (isinstance(stored, types.Scalar) and isinstance(operand, ir.Constant)):
        return types.Constant(type_, None)
    value = _with_sign(stored, operand.value % (1 << 8 * stored.size))
    return types.Constant(type_, _named(type_, writer.place, value) if isinstance(type_, types.Enum) else value)


def _named(enum: types.Enum, place: Place, value: int) -> int:
    """So that a binder meets only the values that an enum names."""
    if value not in enum.names:
        raise place.not_modelled(f"{enum} {value}", ", which has no name")
    return value


def _argument(writer: Writer, variables: Variables, operand: ir.Operand, type_: types.Type) -> str:
    if operand.type.kind == "int":
        stored = types.stored_as(type_)
        number = (
            writer.signed(operand) if isinstance(stored, types.Scalar) and stored.signed else writer.unsigned(operand)
        )
        if not isinstance(type_, types.Enum):
            return number.text
        check = partial(_named, type_, writer.place)
        return f"{writer.constant(check)}({number.text})" if number.constant is None else str(check(number.low))
    if operand.type.kind == "float" or operand.type.space != ir.GENERIC:
        return writer.text(operand)
    catalogue, (cells, offset) = writer.program.catalogue, split(writer.address(operand))
    target = type_.to if isinstance(type_, types.Pointer) else type_
    is_array = isinstance(type_, types.Pointer) and not type_.reference
    if native := native_parameter(writer.program, type_):
        factory = writer.constant(native[1])
        if variables.is_tensor(cells):
            return f"({cells} or ({cells} := {factory}()))"
        return f"{cells}.native({integers.add(offset, integers.literal(native[0])).text}, {factory})"
    read = writer.constant(_reader(catalogue, target, writer.place))
    if isinstance(type_, types.Pointer) and (is_array or not type_.const):
        write = writer.constant(partial(_write, target))
        return f"{writer.constant(Slot)}({cells}, {offset.text}, {target.size}, {read}, {write})"
    return f"{read}({cells}, {offset.text})"


def _kind(type_: types.Type) -> int:
    if isinstance(type_, types.Pointer):
        return stack.STACK_POINTER if type_.space == "stack" else stack.DEVICE_POINTER
    return _FLOAT_KINDS.get(getattr(type_, "dtype", None), stack.integer_kind(type_.size))  # type: ignore[arg-type]


def _with_sign(scalar: types.Scalar, bits: int) -> int:
    return bits - (1 << 8 * scalar.size) if scalar.signed and bits > scalar.limits[1] else bits


def _reader(catalogue: Catalogue, type_: types.Type, place: Place) -> _Reader:
    """What takes a value from a variable and an offset. A struct or an array is a list, and a union its first."""
    if native := catalogue.native_of(type_):
        return lambda cells, offset: cells.native(offset + native[0], native[1])
    if isinstance(type_, types.Array):
        element, size, count = _reader(catalogue, type_.of, place), type_.of.size, type_.count
        return lambda cells, offset: [element(cells, offset + index * size) for index in range(count)]
    if isinstance(type_, types.Record):
        fields = [(field.offset, _reader(catalogue, field.type, place)) for field in type_.fields]
        return fields[0][1] if type_.union else lambda cells, offset: [read(cells, offset + at) for at, read in fields]
    stored = types.stored_as(type_)
    kind = _kind(stored)
    if isinstance(stored, types.Scalar) and stored.kind == "float" and kind not in stack.FLOATS:
        return lambda cells, offset: np.uint8(cells[offset * stack.KINDS + kind]).view(stored.dtype)
    if isinstance(stored, types.Scalar) and stored.signed:
        return lambda cells, offset: _with_sign(stored, cells[offset * stack.KINDS + kind])
    return lambda cells, offset: cells[offset * stack.KINDS + kind]


def _write(type_: types.Type, cells: Any, offset: int, value: Any) -> None:
    """Of an integer or a pointer."""
    kind = _kind(type_)
    cells.put(offset * stack.KINDS + kind, value & (1 << 8 * type_.size) - 1 if kind <= stack.INT128 else value)


def _result(writer: Writer, call: str, type_: types.Type, given: ir.Type) -> Value:
    stored = types.stored_as(type_)
    if given.kind == "void":
        writer.emit(call)
        return ""
    if given.kind == "int":
        assert isinstance(stored, types.Scalar)
        return Integer(writer.named(call), *stored.limits)
    if given.kind == "float":
        return writer.named(f"{writer.constant(dtype_of(given).type)}({call})")
    if given.kind == "object":
        return writer.named(call)
    if given.kind == "pointer":
        return Address(writer.named(f"around({call})" if given.space == ir.GENERIC else call))
    assert isinstance(stored, types.Scalar), "of structs, the library returns only elements"
    return Address(writer.named(f"{writer.constant(partial(_wrapped, stored))}({call})"))


def _wrapped(element: types.Scalar, value: Any) -> stack.Reference:
    return stack.holding(stack.of_bytes(np.asarray(value).astype(element.dtype).tobytes()))
