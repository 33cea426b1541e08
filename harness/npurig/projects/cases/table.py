"""A case file's rows, as TTK's users write them or as a spreadsheet saves them."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from npurig.device.errors import InputError
from npurig.projects.cases.cells import literal

MAX_BYTES = 64 << 20
_HEAD_BYTES = 16 << 10
_TITLE_LINES = 20
_REQUIRED = ("op_name", "input_shapes", "input_dtypes", "output_shapes", "output_dtypes")
_SHOWN = 60


@dataclass(frozen=True)
class Row:
    path: Path
    line: int
    name: str
    """Unique in its file."""
    cells: Mapping[str, str]

    def text(self, column: str) -> str:
        return self.cells.get(column, "")

    def value(self, column: str, default: Any = None) -> Any:
        try:
            found = literal(self.text(column) or "None")
        except ValueError as error:
            raise self.error(column, str(error)) from None
        return default if found is None else found

    def error(self, column: str, reason: str) -> InputError:
        text = self.text(column)
        shown = text if len(text) <= _SHOWN else f"{text[:_SHOWN]}..."
        return InputError(f"{self.path}, line {self.line}: {column} is {shown!r}: {reason}")


def looks_like_cases(path: Path) -> bool:
    """Whether a file that was found in a folder is meant as one. It may still be unreadable."""
    head = _bytes(path, _HEAD_BYTES).replace(b"\0", b"").decode(errors="replace").lower()
    return all(re.search(name.replace("_", "[ _]?"), head) for name in _REQUIRED[:2])


def read_rows(path: Path) -> list[Row]:
    data = _bytes(path, MAX_BYTES + 1)
    if len(data) > MAX_BYTES:
        raise InputError(f"{path} is larger than {MAX_BYTES >> 20} MiB: split it")
    if b"\0" in data:
        raise InputError(f"{path} is not UTF-8 text: save it as CSV in UTF-8")
    lines = io.StringIO(data.decode("utf-8-sig", errors="replace"), newline="")
    rows: dict[str, Row] = {}
    for line, cells in _records(path, lines):
        name = " ".join(cells.get("testcase_name", "").split()) or f"line_{line}"
        while name in rows:
            name += f"_line_{line}"
        rows[name] = Row(path, line, name, cells)
    return list(rows.values())


def _bytes(path: Path, most: int) -> bytes:
    try:
        with path.open("rb") as file:
            return file.read(most)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}") from None


def _records(path: Path, lines: io.StringIO) -> Iterator[tuple[int, dict[str, str]]]:
    line = 1
    try:
        above, separator, headings = _headings(path, lines)
        reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
        line = above + 1
        for record in reader:
            cells = [each.strip() for each in record]
            if any(cells[len(headings) :]):
                raise InputError(
                    f"{path}, line {line} has {len(cells)} cells under {len(headings)} headings. "
                    f"A cell that holds {separator!r} needs double quotes around it"
                )
            if any(cells):
                yield line, dict(zip(headings, cells, strict=False))
            line = above + reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"{path}, line {line}: {error}") from None


def _headings(path: Path, lines: io.StringIO) -> tuple[int, str, list[str]]:
    """Their line's number, the separator, and their names."""
    for number in range(1, _TITLE_LINES + 1):
        line = lines.readline()
        for separator in ",;\t|":
            cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
            names = ["_".join(each.lower().split()) for each in cells]
            if "api_name" in names:
                raise InputError(f"{path} has an api_name, so its cases are for aclnn or a framework, not for a kernel")
            if "op_name" not in names:
                continue
            if missing := [each for each in _REQUIRED if each not in names]:
                raise InputError(f"{path} has no column {', '.join(missing)}")
            if twice := next((each for each in names if each and names.count(each) > 1), None):
                raise InputError(f"{path} has two columns headed {twice}")
            return number, separator, names
    raise InputError(f"{path} is no TTK kernel case file: it has no line with the headings {', '.join(_REQUIRED)}")
