"""Tensors that can be Python locals, since they are only set, copied whole and handed to the library.

Kernels make several for each tile, and a `stack.Variable` for each would cost as much as the calls that take them.
Such a local is None until it is first set or used.
"""

from __future__ import annotations

from collections.abc import Iterator

from npurig_emulator.ascendc.hardware import stack
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.translate import ir
from npurig_emulator.ascendc.translate.library_signatures import library_number, native_parameter, signature
from npurig_emulator.ascendc.translate.writer import Writer

_SIZE = stack.SIZES[stack.OBJECT]


def qualifies(writer: Writer, slot: ir.Instruction) -> bool:
    if slot.detail.kind != "object" or slot.detail.size != _SIZE:
        return False
    uses = set(_uses(writer, slot))
    return "library" in uses and "other" not in uses


def _uses(writer: Writer, pointer: ir.Instruction) -> Iterator[str]:
    for user in writer.users[pointer.name]:
        places = [at for at, each in enumerate(user.operands) if writer.definition(each) is pointer]
        if user.opcode == "getelementptr" and all(_is(each, 0) for each in user.operands[1:]):
            yield from _uses(writer, user)
        elif user.opcode == "store" and places == [1] and user.operands[0].type.kind == "object":
            yield "whole"
        elif user.opcode == "call" and isinstance(callee := user.operands[0], ir.Global):
            yield _use_in_call(writer, callee.name, user.operands[1:], [at - 1 for at in places])
        else:
            yield "other"


def _use_in_call(writer: Writer, callee: str, arguments: list[ir.Operand], places: list[int]) -> str:
    program = writer.program
    if callee.startswith("llvm.lifetime") or (callee.startswith("llvm.memcpy") and _is(arguments[2], _SIZE)):
        return "whole"
    if not program.module.defines(callee) or library_number(program, callee) is None:
        return "other"
    parameters = signature(program, callee)[1]
    return "library" if all(native_parameter(program, parameters[at]) == (0, Tensor) for at in places) else "other"


def _is(operand: ir.Operand, number: int) -> bool:
    return isinstance(operand, ir.Constant) and operand.value == number


def assigned(old: Tensor | None, new: Tensor | None) -> Tensor | None:
    """As in `Variable.insert`, a tensor that is there already stays, and takes the other's value."""
    if old is None or new is None:
        return new and new.clone()
    old.assign(new)
    return old


def as_piece(tensor: Tensor | None) -> stack.Piece:
    every_byte = (1 << _SIZE) - 1
    return stack.Piece(_SIZE, {stack.OBJECT: tensor or Tensor()}, None, every_byte, every_byte)


def from_piece(piece: stack.Piece) -> Tensor:
    found = piece.cells.get(stack.OBJECT)
    tensor: Tensor = found if isinstance(found, Tensor) else stack.holding(piece)[0].native(0, Tensor)
    return tensor
