"""A source as the host's preprocessor leaves it, and edits of it that keep every line where it is."""

from __future__ import annotations

import itertools
from collections.abc import Iterable
from typing import NamedTuple

from npurig.device.errors import CompileError
from npurig.projects.host_unit import HostUnit, explained
from npurig.toolchain.host import compiling
from npurig.toolchain.host.lines import Line, users_line
from npurig.toolchain.messages import line_marker, read_messages


class Edit(NamedTuple):
    start: int
    end: int
    text: str = ""


def edited(text: str, edits: Iterable[Edit]) -> str:
    """An edit inside another is dropped."""
    parts, done = [], 0
    for start, end, new in sorted(edits, key=lambda each: (each.start, -each.end)):
        if start >= done:
            parts += [text[done:start], new.replace("\n", " "), "\n" * text.count("\n", start, end)]
            done = end
    return "".join(parts) + text[done:]


class Expanded:
    def __init__(self, unit: HostUnit) -> None:
        result = compiling.preprocess(unit.name, unit.main, unit.files, unit.options)
        if not result.succeeded:
            errors = [
                (users_line(each.file, each.line) or Line(unit.name, 1), each)
                for each in read_messages(result.messages)
            ]
            raise explained(errors) if errors else CompileError(f"{unit.name}: {result.messages}")
        self.places: list[Line | None] = []
        """For each line. None for a marker, and in a header that is not the user's."""
        own, self._others = [], []
        file: Line | None = None
        number = 1
        for line in result.output.decode(errors="replace").split("\n"):
            if marker := line_marker(line):
                file, number = users_line(marker[0], 1), marker[1] - 1
            is_own = file is not None and marker is None
            self.places.append(Line(file.file, number) if file and is_own else None)
            own.append(line if is_own else "")
            self._others.append("" if is_own else line)
            number += 1
        self.own_text = "\n".join(own)
        """With every other line empty."""

    def place_at(self, offset: int) -> Line | None:
        return self.places[self.own_text.count("\n", 0, offset)]

    def whole(self, own_text: str) -> str:
        """An edited `own_text`, with the other lines back in it."""
        return "\n".join(map("".join, itertools.zip_longest(own_text.split("\n"), self._others, fillvalue="")))
