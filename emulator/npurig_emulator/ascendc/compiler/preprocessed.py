"""A unit with its includes and macros expanded into one text, whose lines still know where they came from."""

from __future__ import annotations

import posixpath
import re
from functools import cached_property
from typing import NamedTuple

from npurig.device.errors import InputError
from npurig.toolchain import clang
from npurig.toolchain.messages import line_marker, read_messages
from npurig_emulator.ascendc.compiler import build_macros, headers
from npurig_emulator.ascendc.compiler.unit import Unit
from npurig_emulator.ascendc.place import Place

_MACROS = "/npurig/macros.h"
_UNDEFINED = re.compile(r"'(\w+)' is not defined, evaluates to 0")


class MissingHeader(NamedTuple):
    place: Place
    written: str
    line: int
    """Of the expanded text, from 0."""


class Preprocessed:
    def __init__(self, unit: Unit) -> None:
        self.unit = unit
        words = ["-include", _MACROS, *unit.arguments, "-Wno-everything", "-Wundef", "-E", unit.main]
        result = clang.run(
            unit.name, words, unit.files | {_MACROS: headers.macros(unit.chip.arch, unit.side, unit.has_threads)}
        )
        for error in read_messages(result.messages):
            raise (unit.place(error.file, error.line) or Place(unit.name, 1)).compile_error(error.text)
        require_build_macros(unit, result.messages)
        self.lines: list[str] = []
        self.places: list[Place | None] = []
        """None for a line of C++'s own headers."""
        self.missing: list[MissingHeader] = []
        file, number = "", 1
        for line in result.output.decode(errors="replace").split("\n"):
            if marker := line_marker(line):
                left, (file, number) = posixpath.normpath(file), marker
                if left in unit.missing and (place := unit.place(file, number - 1)):
                    self.missing.append(MissingHeader(place, unit.missing[left], len(self.lines)))
            else:
                self.lines.append(line)
                self.places.append(unit.place(file, number))
                number += 1

    @cached_property
    def own_text(self) -> str:
        """With the lines of C++'s own headers empty."""
        return "\n".join(line if place else "" for line, place in zip(self.lines, self.places, strict=True))


def require_build_macros(unit: Unit, messages: str) -> None:
    for warning in read_messages(messages, "warning"):
        found, place = _UNDEFINED.match(warning.text), unit.place(warning.file, warning.line)
        if found and place and (reason := build_macros.misspelt(found[1], unit.defines)):
            raise InputError(f"{place}: {reason}")
        name = found[1].removeprefix(build_macros.UNSET) if found else ""
        if place and (hint := build_macros.advice_for_condition(name, unit.defines)):
            raise place.not_modelled(f"'{name}'", f", and this #if needs its value; {hint}")
