"""Finding the kernels and vector functions of files, and judging each."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from tree_sitter import Node

from npurig.device.chips import DEFAULT_SOC, Chip, find_chip
from npurig.device.errors import CompileError, InputError, NotModelledError
from npurig.files.paths import user_path
from npurig_emulator.ascendc.check.instances import Subject
from npurig_emulator.ascendc.check.search import judge
from npurig_emulator.ascendc.front.syntax import first_error
from npurig_emulator.ascendc.front.unknown import UNDEFINED
from npurig_emulator.ascendc.program import Program
from npurig_emulator.ascendc.sources import PathLike, kernel_folder, read_source, read_text, sources_under

_SUFFIXES = (".asc", ".cce", ".cpp", ".cc", ".cxx", ".h", ".hpp")
_MARKS = ("__global__", "__simd_vf__", "__VEC_SCOPE__")


@dataclass(frozen=True)
class Verdict:
    path: str
    function: str
    line: int
    kind: Literal["vector", "kernel"]
    unsupported: list[str]
    """What stands in its way, each with its place. Empty if the function runs."""
    instances: list[dict[str, str]] = field(default_factory=list)
    """For a template, the arguments with which it was seen to compile."""


def check_kernels(
    *paths: PathLike,
    soc: str | None = None,
    defines: Mapping[str, object] | None = None,
    include_dirs: Sequence[PathLike] = (),
) -> Iterator[Verdict]:
    """A verdict on each `__global__` kernel, `__simd_vf__` function and function that holds a `__VEC_SCOPE__`.

    Files that cannot be read are named in one `InputError`, after the verdicts on the rest.
    """
    checker = _Checker(find_chip(soc or DEFAULT_SOC), defines, include_dirs)
    unusable = []
    for given in map(user_path, paths):
        for path in sources_under(given, *_SUFFIXES) if given.is_dir() else [given]:
            try:
                if path == given:  # in a folder, a file with no kernel is passed over whatever it holds
                    read_text(path)
                yield from checker.file(path)
            except InputError as error:
                unusable.append(str(error))
            except OSError as error:
                unusable.append(f"{error.filename or path}: {error.strerror}")
    if unusable:
        raise InputError("\n".join(dict.fromkeys(unusable)))


class _Checker:
    def __init__(self, chip: Chip, defines: Mapping[str, object] | None, include_dirs: Sequence[PathLike]) -> None:
        self._chip, self._defines, self._include_dirs = chip, defines, include_dirs
        self._includer: tuple[Path, Program] | None = None

    def file(self, path: Path) -> list[Verdict]:
        content = path.read_bytes()
        if not any(mark.encode() in content.replace(b"\0", b"") for mark in _MARKS):
            return []
        source = read_source(path, self._defines, self._include_dirs)
        try:
            verdicts = list(_verdicts(Program(source, self._chip), path))
        except (CompileError, NotModelledError) as error:
            return [
                _unread(path, line, text, str(error))
                for line, text in enumerate(source.text.split("\n"), 1)
                if any(mark in text for mark in _MARKS)
            ]
        # A header may count on what its includer has declared before it.
        lacking = {each.line for each in verdicts if any(UNDEFINED in reason for reason in each.unsupported)}
        if lacking and (whole := self._including(path)):
            better = {each.line: each for each in _verdicts(whole, path, lacking)}
            verdicts = [better.get(each.line, each) for each in verdicts]
        return verdicts

    def _including(self, header: Path) -> Program | None:
        folder = kernel_folder(header) or header.parent
        for path in (each for each in sources_under(folder, ".cpp", ".asc") if each != header):
            with suppress(InputError, NotModelledError):
                source = read_source(path, self._defines, self._include_dirs)
                if any(Path(name).resolve() == header.resolve() for name in source.includes):
                    if not self._includer or self._includer[0] != path:
                        self._includer = path, Program(source, self._chip)
                    return self._includer[1]
        return None


def _unread(path: Path, line: int, text: str, reason: str) -> Verdict:
    name = re.search(r"\bvoid\s+([\w:]+)", text)
    return Verdict(str(path), name[1] if name else "?", line, "kernel" if "__global__" in text else "vector", [reason])


def _verdicts(program: Program, path: Path, lines: set[int] | None = None) -> Iterator[Verdict]:
    unit, seen, here = program.context.unit, set[Node](), path.resolve()
    for mark in unit.marked(*_MARKS):
        if Path(unit.place(mark).file).resolve() != here:
            continue
        node = mark
        while node.parent and node.type not in ("function_definition", "field_declaration", "declaration"):
            node = node.parent
        subject = Subject.of(program, node)
        if node in seen or (subject is None and node.type.endswith("declaration") and not node.has_error):
            continue
        line = unit.place(node if subject else mark).line
        if lines is not None and line not in lines:
            continue
        if subject is None:
            text = unit.source[mark.start_byte :].partition(b"\n")[0].decode(errors="replace")
            yield _unread(path, line, text, f"{unit.place(first_error(node))}: this syntax cannot be parsed")
            continue
        seen.add(node)
        kind: Literal["vector", "kernel"] = "kernel" if "__global__" in unit.qualifiers(node) else "vector"
        yield Verdict(str(path), subject.name, line, kind, *judge(subject))
