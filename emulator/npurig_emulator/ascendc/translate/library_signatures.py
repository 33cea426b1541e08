"""Which functions of a module are the library's, and what they take."""

from __future__ import annotations

import re

from npurig_emulator.ascendc.hardware.native import Native
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.translate.writer import Program

_LIBRARY_CALL = re.compile(r"call void @__npurig_call\(i32 noundef (\d+)\)")


def library_number(program: Program, function: str) -> int | None:
    found = _LIBRARY_CALL.search(program.module.text_of(function))
    return int(found[1]) if found else None


def signature(program: Program, function: str) -> tuple[types.Type, list[types.Type]]:
    """The result and the parameters. A method's first is a reference to its object."""
    subprogram = program.module.subprogram(function)
    result, parameters = program.debug.signature(subprogram)
    if owner := program.debug.owner(subprogram):
        parameters[0] = types.Pointer(owner, "stack", reference=True)
    return result, parameters


def native_parameter(program: Program, type_: types.Type) -> tuple[int, type[Native]] | None:
    """For one that takes a library object, by value or by reference: where the object lies, and what makes one."""
    if isinstance(type_, types.Pointer):
        return program.catalogue.native_of(type_.to) if type_.reference and type_.space == "stack" else None
    return program.catalogue.native_of(type_)
