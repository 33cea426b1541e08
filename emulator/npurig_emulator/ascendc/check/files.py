"""Finding the kernels and vector functions of files, and judging each."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Literal

from npurig.device.chips import DEFAULT_SOC, Chip, find_chip
from npurig.device.commands import Source
from npurig.device.errors import CompileError, InputError, NotModelledError
from npurig.files.paths import user_path
from npurig.toolchain.outline import outline
from npurig.toolchain.projects import kernel_folder
from npurig.toolchain.sources import PathLike, read_source
from npurig.toolchain.text import COMMENT, LITERAL, read_text, sources_under
from npurig_emulator.ascendc.check.probes import FunctionProber, probe_kernels
from npurig_emulator.ascendc.check.search import judge, lacks_a_name
from npurig_emulator.ascendc.check.subjects import subjects
from npurig_emulator.ascendc.check.undecided import Undecided
from npurig_emulator.ascendc.compiler.preprocessed import Preprocessed
from npurig_emulator.ascendc.compiler.unit import Unit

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

    def file(self, path: Path) -> list[Verdict]:
        content = path.read_bytes()
        if not any(mark.encode() in content.replace(b"\0", b"") for mark in _MARKS):
            return []
        source = read_source(path, self._defines, self._include_dirs)
        try:
            verdicts = self._verdicts(source, path)
        except (CompileError, NotModelledError) as error:
            return list(_unread(path, source.text, str(error)))
        # A header may count on what its includer has declared before it.
        lacking = {each.line for each in verdicts if any(map(lacks_a_name, each.unsupported))}
        if lacking and (whole := self._including(path)):
            with suppress(CompileError, NotModelledError):
                better = {(each.function, each.line): each for each in self._verdicts(whole, path, lacking)}
                return [better.get((each.function, each.line), each) for each in verdicts]
        return verdicts

    def _including(self, header: Path) -> Source | None:
        folder = kernel_folder(header) or header.parent
        for path in (each for each in sources_under(folder, ".cpp", ".asc") if each != header):
            with suppress(InputError):
                source = read_source(path, self._defines, self._include_dirs)
                if any(Path(name).resolve() == header.resolve() for name in source.includes):
                    return source
        return None

    def _verdicts(self, source: Source, path: Path, lines: set[int] | None = None) -> list[Verdict]:
        text = Preprocessed(Unit(source, self._chip))
        whole = outline(text.own_text)
        found = [each for each in subjects(text, whole, path) if lines is None or each.place.line in lines]
        searches = judge([each for each in found if each.is_kernel], partial(probe_kernels, source, self._chip))
        if functions := [each for each in found if not each.is_kernel]:
            searches += judge(functions, FunctionProber(source, text, whole))
        verdicts, undecided = [], Undecided(text, whole)
        for search in sorted(searches, key=lambda each: each.subject.region.start):
            subject = search.subject
            kind: Literal["vector", "kernel"] = "kernel" if subject.is_kernel else "vector"
            unsupported = search.unsupported or undecided.bearing_on(subject)
            verdicts.append(Verdict(str(path), subject.name, subject.place.line, kind, unsupported, search.instances))
        for (file, first, last), reason in undecided.conditions if lines is None else ():
            if file == text.unit.name:  # it may leave out whole functions
                listed = {each.function.rpartition("::")[2] for each in verdicts}
                inside = (each for each in _unread(path, source.text, reason) if first < each.line < last)
                verdicts += [each for each in inside if each.function.rpartition("::")[2] not in listed]
        return verdicts


def _unread(path: Path, text: str, reason: str) -> Iterator[Verdict]:
    """For a file that cannot be preprocessed, or that lacks a header: each function with a mark is refused."""
    code = re.sub(f"{COMMENT}|{LITERAL}", lambda found: "\n" * found[0].count("\n"), text)
    whole, seen = outline(code), set()
    for mark in re.finditer("|".join(_MARKS), code):
        function = next((each for each in whole.at(mark.start()).around() if each.kind == "function"), None)
        if function not in seen:
            seen.add(function)
            line = code.count("\n", 0, min(mark.start(), function.brace) if function else mark.start()) + 1
            kind: Literal["vector", "kernel"] = "kernel" if mark[0] == "__global__" else "vector"
            yield Verdict(str(path), function.name if function else "?", line, kind, [reason])
