"""Python for a call: of the user's own function, of the library, or of one of LLVM's."""

from __future__ import annotations

import re

from npurig_emulator.ascendc.translate import ir, library_calls
from npurig_emulator.ascendc.translate.intrinsics import INTRINSICS
from npurig_emulator.ascendc.translate.library_signatures import library_number
from npurig_emulator.ascendc.translate.variables import LIFETIME_START, Variables
from npurig_emulator.ascendc.translate.writer import Value, Writer, kept

LEFT_OUT = "__npurig_left_out"
"""What stands in a block that did not compile. Its argument is the number of the reason."""
_INDEX_CHECK = 18
HINTS = ("llvm.assume", "llvm.invariant", "llvm.var.annotation", "llvm.prefetch", "llvm.experimental.noalias")


def call(writer: Writer, variables: Variables, instruction: ir.Instruction) -> Value:
    program, (callee, *arguments) = writer.program, instruction.operands
    if not isinstance(callee, ir.Global):
        function = None
    elif callee.name.startswith("llvm."):
        return _intrinsic(writer, variables, instruction, callee.name)
    elif callee.name == LEFT_OUT:
        raise program.refusals[writer.integer(arguments[0]).low]
    elif readable(callee.name) == "delete":  # each virtual destructor has a twin that does, and is never called
        writer.emit(f"raise not_modelled({writer.constant(repr('delete'))})")
        return ""
    elif not program.module.defines(callee.name):
        raise writer.place.not_modelled(
            f"'{readable(callee.name)}'", ", and the source declares it without defining it"
        )
    elif (number := library_number(program, callee.name)) is not None:
        return library_calls.bind(writer, variables, instruction, callee.name, program.catalogue.calls[number])
    else:
        function = callee.name
    text = writer.own_call(instruction, function, "".join(f", {writer.text(each)}" for each in arguments))
    if instruction.name:
        return kept(instruction.type, writer.named(text))
    writer.emit(text)
    return ""


def readable(symbol: str) -> str:
    """The name in a mangled symbol, well enough for a message."""
    operators = {"_Znw": "new", "_Zna": "new[]", "_Zdl": "delete", "_Zda": "delete[]"}
    if not symbol.startswith("_Z") or symbol[:4] in operators:
        return operators.get(symbol[:4], symbol)
    if local := re.match(r"_ZZ.*?E(N.*)", symbol):  # in a class that a function declares
        symbol = f"_Z{local[1]}"
    names, rest = [], symbol.lstrip("_ZNKLSt")
    while length := re.match(r"\d+", rest):
        end = length.end() + int(length[0])
        names.append(rest[length.end() : end])
        rest = rest[end:] if symbol.startswith("_ZN") else ""
    return "::".join(names) or symbol


def intrinsic_family(name: str) -> str:
    """Without the types that end it."""
    return re.sub(r"^llvm\.|(\.(?:[ipf]\d+|bf16))+$", "", name)


def _intrinsic(writer: Writer, variables: Variables, instruction: ir.Instruction, name: str) -> Value:
    arguments = instruction.operands[1:]
    family = intrinsic_family(name)
    if family in INTRINSICS:
        listed = ", ".join(map(writer.text, arguments))
        text = f"{writer.constant(INTRINSICS[family])}({arguments[0].type.bits}, {listed})"
        return kept(instruction.type, writer.named(text))
    if name == LIFETIME_START:
        assert isinstance(arguments[1], ir.Local)
        variables.start(arguments[1].name)
    elif family in ("memcpy", "memmove"):
        variables.copy(writer.address(arguments[0]), writer.address(arguments[1]), writer.text(arguments[2]))
    elif family == "memset":
        variables.insert(
            writer.address(arguments[0]), f"filled({writer.text(arguments[1])}, {writer.text(arguments[2])})"
        )
    elif family == "ubsantrap":
        writer.emit(f"raise {_failed_check(writer, instruction)}")
    elif family == "trap":
        writer.emit(f"raise fault({writer.constant('__builtin_trap was called')})")
    elif not name.startswith(HINTS):
        raise ir.Unreadable(f"the scalar function '{family}'")
    return ""


def _failed_check(writer: Writer, trap: ir.Instruction) -> str:
    """clang is asked to check two things: that an index lies in its array, and that a function returns its result."""
    if writer.integer(trap.operands[1]).low != _INDEX_CHECK:
        return f"fault({writer.constant('the function ends without a return')})"
    (before,) = writer.flow.predecessors[writer.labels[trap]]
    branch = writer.function.blocks[before][-1]
    if test := writer.definition(branch.operands[0]):
        return "outside({}, {})".format(*(writer.signed(each).text for each in test.operands))
    # The index is a constant, and clang has done the comparison. What would have come next still holds both numbers.
    step = writer.function.blocks[branch.detail[0]][0]
    if step.opcode == "getelementptr" and step.detail.kind == "array" and len(step.operands) == 3:
        count = step.detail.size // max(step.detail.parts[0].size, 1)
        return f"outside({writer.signed(step.operands[2]).text}, {count})"
    return f"here().finding('out-of-bounds', {writer.constant('a constant index is outside its array')})"
