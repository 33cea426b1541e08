"""Macros and includes, with the file and line of every token kept."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pcpp

from npurig_emulator.ascendc._place import Place

MAX_INCLUDE_DEPTH = 64


@dataclass
class Expanded:
    lines: list[str] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    missing_includes: list[str] = field(default_factory=list)
    """CANN's and the host's headers are absent by design, so a missing one matters only when a name is unknown."""


def preprocess(
    text: str, file: str, headers: Mapping[str, str], include_dirs: Sequence[str], defines: Mapping[str, str]
) -> Expanded:
    """`headers` holds every file that may be included, by path. The disk is never read."""
    preprocessor = _Preprocessor(file, headers)
    preprocessor.path = [*include_dirs, str(Path(file).parent), "."]
    for name, value in defines.items():
        preprocessor.define(f"{name} {value}")
    preprocessor.parse(_clean(text), file)
    expanded = preprocessor.expanded
    rows: list[list[str]] = []
    while token := preprocessor.token():
        if token.value.isspace() or token.type in preprocessor.t_COMMENT:
            if rows:
                rows[-1].append(" ")
            continue
        place = preprocessor.place(token.source, token.lineno)
        if not rows or place != expanded.places[-1]:
            rows.append([])
            expanded.places.append(place)
        rows[-1].append(token.value)
    expanded.lines = ["".join(row).replace("\n", " ") for row in rows]
    return expanded


def _clean(text: str) -> str:
    return io.StringIO(text.removeprefix("\ufeff"), newline=None).read() + "\n"


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def __init__(self, file: str, headers: Mapping[str, str]) -> None:
        super().__init__()
        self.expanded = Expanded()
        self.rewrite_paths: list[Any] = []
        self._headers = headers
        # pcpp reports files by absolute path, and messages should spell them as the user did.
        self._spelling = {os.path.abspath(name): name for name in (*headers, file)}  # noqa: PTH100
        self._file = file

    def place(self, source: str | None, line: int) -> Place:
        return Place(self._spelling.get(source or "", self._file), line)

    def on_file_open(self, is_system_include: bool, includepath: str) -> io.StringIO:
        name = self._spelling.get(includepath, "")
        if name not in self._headers:
            raise FileNotFoundError(includepath)
        if self.include_depth > MAX_INCLUDE_DEPTH:
            raise Place(name, 1).reject(f"includes nest more than {MAX_INCLUDE_DEPTH} deep")
        return io.StringIO(_clean(self._headers[name]))

    def on_include_not_found(self, is_malformed: bool, is_system_include: bool, curdir: str, includepath: str) -> None:
        if is_malformed:
            self.on_error(self.lastdirective.source, self.lastdirective.lineno, "malformed #include")
        if not is_system_include and includepath != "kernel_operator.h" and not includepath.startswith("acl/"):
            self.expanded.missing_includes.append(includepath)
        raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)

    def on_error(self, file: str, line: int, msg: str) -> None:
        raise self.place(file, line).reject(msg)

    def on_directive_unknown(self, directive: Any, toks: list[Any], ifpassthru: bool, precedingtoks: Any) -> bool:
        words = "".join(token.value for token in toks).strip()
        if directive.value not in ("pragma", "warning", "line"):
            self.on_error(directive.source, directive.lineno, f"#{directive.value} {words}")
        return True
