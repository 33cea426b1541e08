"""Scalar arithmetic that C++ allows, and that Huawei's compiler rejects for some chips.

A chip is listed only where a build log shows the error. What clang folds to a constant never comes here.
"""

from __future__ import annotations

import itertools
import re

from npurig_emulator.ascendc.translate import ir
from npurig_emulator.ascendc.translate.writer import Writer

_NO_HALF_ARITHMETIC = (2201, 2002)
_NO_DOUBLE = (2201, 3510)
_NO_UNSIGNED_CASTS = (2201, 2002)
_ARITHMETIC = ("fadd", "fsub", "fmul", "fdiv", "fcmp")
_CONVERSIONS = ("fpext", "fptrunc", "sitofp", "uitofp", "fptosi", "fptoui")
_OPEN_CAST = re.compile(r"(?:\bstatic_cast\s*<[\w\s:]+>|\b(?:float|half|double|uint\d+_t))\s*\(\s*$")
_C_CAST = re.compile(r"(?<![\w\])])(?<!if )(?<!while )(?<!constexpr )\(\s*[\w:]+\s*\)\s*$")


def check(writer: Writer, instruction: ir.Instruction) -> None:
    chip, is_device_code = writer.program.chip, writer.function.name in writer.program.module.marks
    if is_device_code and (found := _rejected(writer, instruction, chip.arch)):
        what, advice = found
        raise writer.place.compile_error(f"{what} is not allowed in an aicore function on the {chip.family}; {advice}")


def _rejected(writer: Writer, instruction: ir.Instruction, arch: int) -> tuple[str, str] | None:
    if instruction.opcode in _ARITHMETIC and not instruction.name.startswith("%tobool"):
        operand = instruction.operands[0].type.name
        if operand == "half" and arch in _NO_HALF_ARITHMETIC:
            return "a half precision operation", "cast the operands to float"
        if operand == "double" and arch in _NO_DOUBLE:
            return "a double precision operation", "use float, and write constants as 0.5f"
    elif instruction.opcode in _CONVERSIONS and _is_written_cast(writer, instruction):
        if "double" in (instruction.operands[0].type.name, instruction.type.name) and arch in _NO_DOUBLE:
            return "a cast to or from double", "use float"
        if instruction.opcode in ("uitofp", "fptoui") and arch in _NO_UNSIGNED_CASTS:
            return "a cast between floating and unsigned types", "go through int32_t or int64_t"
    return None


def _is_written_cast(writer: Writer, conversion: ir.Instruction) -> bool:
    """Huawei's own kernels divide a float by a `uint32_t`, so a conversion that C++ makes unasked is allowed.

    The IR does not tell the two apart, but it points at the operand. A cast in a macro or over two lines may pass.
    """
    before, after = writer.program.debug.text_around(conversion.location)
    if _C_CAST.search(before):
        return True
    depths = list(itertools.accumulate((each == "(") - (each == ")") for each in after))
    if not _OPEN_CAST.search(before) or -1 not in depths:
        return False
    # In `float(n * 2.f)` the conversion of `n` starts at the same place, but is used inside the brackets.
    inside = range(len(before), len(before) + depths.index(-1))
    for user in writer.labels:
        if any(isinstance(each, ir.Local) and each.name == conversion.name for each in user.operands):
            left, right = writer.program.debug.text_around(user.location)
            if left + right == before + after and len(left) in inside:
                return False
    return True
