"""From an address in a linked library to a line of the user's."""

from __future__ import annotations

import bisect
import io
import itertools
import posixpath
from collections.abc import Iterable
from functools import cached_property
from typing import Any, NamedTuple

SOURCES = "/source" + "/_" * 24
"""Where clang is shown the user's files. It is deep, so that a name may climb."""


class Line(NamedTuple):
    file: str
    number: int

    def __str__(self) -> str:
        return f"{self.file}:{self.number}"


def path_of(name: str) -> str:
    return posixpath.normpath(posixpath.join(SOURCES, name))


def users_line(path: str, number: int) -> Line | None:
    """None in a file that is not the user's."""
    return Line(posixpath.relpath(path, SOURCES), number) if path.startswith("/source/") and number else None


class LineTable:
    """It is read when first asked, which most runs never do."""

    def __init__(self, library: bytes) -> None:
        self._library = library

    def find(self, frames: Iterable[int]) -> Line | None:
        """The innermost frame that is in the user's code."""
        for offset in frames:
            index = bisect.bisect_right(self._ranges, offset, key=lambda each: each[0]) - 1
            if index >= 0 and offset < self._ranges[index][1]:
                return self._ranges[index][2]
        return None

    @cached_property
    def _ranges(self) -> list[tuple[int, int, Line]]:
        from elftools.elf.elffile import ELFFile  # slow to import

        dwarf: Any = ELFFile(io.BytesIO(self._library)).get_dwarf_info()
        ranges = []
        for table in filter(None, map(dwarf.line_program_for_CU, dwarf.iter_CUs())):
            folders = [b"/", *table["include_directory"]]
            paths = [posixpath.join(b"/", folders[each.dir_index], each.name) for each in table["file_entry"]]
            files = [users_line(each.decode(errors="replace"), 1) for each in paths]
            is_dropped = False  # the linker leaves the rows of an unused function, at address 0
            for row, following in itertools.pairwise(each.state for each in table.get_entries() if each.state):
                is_dropped = (is_dropped or not row.address) and not row.end_sequence
                if not (is_dropped or row.end_sequence) and row.line and (file := files[row.file - 1]):
                    ranges.append((row.address, following.address, Line(file.file, row.line)))
        return sorted(ranges)
