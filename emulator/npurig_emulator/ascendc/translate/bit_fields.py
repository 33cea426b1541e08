"""Bit-fields. clang loads and stores all the bytes that neighbours share, so which of them are set is kept by the bit.

The instructions are known by the names that clang gives them.
"""

from __future__ import annotations

from npurig_emulator.ascendc.translate import ir
from npurig_emulator.ascendc.translate.writer import Writer, cell, kind_of

_NARROWINGS = ("%bf.shl", "%bf.lshr", "%bf.ashr", "%bf.clear")


def is_load(load: ir.Instruction) -> bool:
    return load.name.startswith("%bf.load")


def load(writer: Writer, instruction: ir.Instruction) -> str:
    cells, key = cell(writer.address(instruction.operands[0]), kind_of(instruction.type))
    return writer.named(f"bit_fields({cells}, {key}, {_bits_read(writer, instruction)})")


def _bits_read(writer: Writer, step: ir.Instruction) -> int:
    """None of them, if the load only fetches the neighbours for a store."""
    field = every = (1 << step.type.bits) - 1
    lowest = 0
    while (users := writer.users[step.name]) and users[0].name.startswith(_NARROWINGS):
        step = users[0]
        number = writer.unsigned(step.operands[1]).low
        if step.opcode == "shl":
            field, lowest = field & every >> number, lowest - number
        elif step.opcode == "and":
            field &= number << lowest
        else:
            lowest += number
            field &= every << lowest
    return 0 if users and users[0].name.startswith("%bf.set") else field


def stored(writer: Writer, value: ir.Operand) -> str:
    """Python for any value that is about to be stored."""
    merge = writer.definition(value)
    if not (merge and merge.name.startswith("%bf.set") and (cleared := writer.definition(merge.operands[0]))):
        return writer.text(value)
    before, neighbours = map(writer.text, cleared.operands)
    return f"stack.partly_set({writer.text(value)}, {before}.unset & {neighbours})"
