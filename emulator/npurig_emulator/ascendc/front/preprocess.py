"""Macros and includes, with the file and line of every token kept."""

from __future__ import annotations

import difflib
import io
import ntpath
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pcpp

from npurig.device.errors import InputError
from npurig_emulator.ascendc.front import quotes
from npurig_emulator.ascendc.place import Place

MAX_SOURCE_CHARACTERS = 8_000_000
MAX_INCLUDE_DEPTH = 64
_COMMENT = r"//(?:\\\n|[^\n])*|/\*[\s\S]*?\*/"
_COMMENT_OR_SEPARATED_NUMBER = quotes.in_code(rf"{_COMMENT}|(?P<number>\b\d[\w.]*(?:'\w[\w.]*)+)")
_DEFINED = re.compile(r"#\s*define\s+(\w+)")
_WIDE_SPACE = quotes.in_code(rf"({_COMMENT})|[\xa0\u3000]")
_WIDE_PUNCTUATION = quotes.in_code(r"([\u2018\u2019\u201c\u201d\u3001-\u3011\uff01-\uff5e])")
CANN_HEADER = re.compile(
    r"kernel_(operator|\w+_intf|tiling/)|(acl|op_kernel|basic_api|tiling|atvoss|adv_api|simt_api|ascendc|lib)/"
)
_WORD = re.compile(r"[A-Za-z_]\w*")
_PLAIN = "__npurig_plain_"


class MissingHeader(NamedTuple):
    place: Place
    written: str
    nearest: str | None

    def __str__(self) -> str:
        unreadable = ", whose name is not UTF-8 (save this file as UTF-8)," * ("\ufffd" in self.written)
        guess = f" (did you mean {self.nearest}?)" if self.nearest else ""
        return f"the header {self.written}{unreadable} was not found{guess}"


def nearest_file(written: str, paths: Iterable[str]) -> str | None:
    """The name, without its folder, that an `#include` may have misspelt."""
    name = ntpath.basename(written)
    return next(iter(difflib.get_close_matches(name, set(map(ntpath.basename, paths)) - {name}, 1, 0.85)), None)


@dataclass
class Expanded:
    lines: list[str] = field(default_factory=list)
    places: list[Place] = field(default_factory=list)
    packings: list[tuple[Place, int]] = field(default_factory=list)
    """What each `#pragma pack` sets."""
    missing_headers: list[MissingHeader] = field(default_factory=list)
    """CANN's and the host's headers are absent by design, so a missing one matters only when a name is unknown."""


def preprocess(
    text: str,
    file: str,
    headers: Mapping[str, str],
    include_dirs: Sequence[str],
    defines: Mapping[str, str],
    first: Sequence[str] = (),
) -> Expanded:
    """`headers` holds every file that may be included, by path. The disk is never read."""
    if len(text) + sum(map(len, headers.values())) > MAX_SOURCE_CHARACTERS:
        raise InputError(f"{file} and its headers have more than {MAX_SOURCE_CHARACTERS:,} characters")
    text, headers = plain_text(file, text), {name: plain_text(name, each) for name, each in headers.items()}
    preprocessor = _Preprocessor(file, headers)
    preprocessor.path = [*include_dirs, str(Path(file).parent), "."]
    for name, value in defines.items():
        preprocessor.define(f"{name} {value}")
    preprocessor.macro_names = {name for name in preprocessor.macros if defines.get(name) != name}
    preprocessor.macro_names |= {"__LINE__", "__COUNTER__"}
    for each in (text, *headers.values()):
        preprocessor.macro_names.update(_DEFINED.findall(each))
    expanded = preprocessor.expanded
    rows: list[list[str]] = []
    for token in preprocessor.read([*(f'#include "{name}"' for name in first), text]):
        if token.value.isspace() or token.type in preprocessor.t_COMMENT:
            if rows:
                rows[-1].append(" ")
            continue
        place = preprocessor.place(token.source, token.lineno)
        if token.value.startswith(_PLAIN):
            for offset, line in enumerate(preprocessor.plain[int(token.value.removeprefix(_PLAIN))]):
                rows.append([line])
                expanded.places.append(Place(place.file, place.line + offset))
            continue
        if not rows or place != expanded.places[-1]:
            rows.append([])
            expanded.places.append(place)
        rows[-1].append(token.value)
    expanded.lines = ["".join(row).replace("\n", " ") for row in rows]
    _reject_wide_punctuation(expanded)
    return expanded


def _reject_wide_punctuation(expanded: Expanded) -> None:
    """What a Chinese input method types. The parser would lose its way, and blame another line."""
    code = "\n".join(expanded.lines)
    for match in () if code.isascii() else _WIDE_PUNCTUATION.finditer(code):
        if match[1]:
            place = expanded.places[code.count("\n", 0, match.start())]
            raise place.reject(f"this line has a {unicodedata.name(match[1]).lower()} ({match[1]}); type it in ASCII")


def plain_text(file: str, text: str) -> str:
    """Without what editors add: a BOM, carriage returns, a final Ctrl-Z, and the wide spaces of pasted code."""
    if "\0" in text:
        raise InputError(f"{file}: holds NUL bytes, so it is binary or UTF-16; save it as UTF-8")
    text = io.StringIO(text.removeprefix("\ufeff").removesuffix("\x1a"), newline=None).read()
    if "\ufffd" in text:
        # The second byte of a GBK character may be a backslash, which must not join a comment to the next line.
        text = re.sub(r"(?<=[^\0-\x7f])\\$", "", text, flags=re.MULTILINE)
    return text if text.isascii() else _WIDE_SPACE.sub(lambda match: match["literal"] or match[1] or " ", text)


def _simplified(text: str) -> str:
    """Without comments, and without the digit separators and raw strings that pcpp misreads. Code stays on its line."""

    def simpler(match: re.Match[str]) -> str:
        if match["number"]:
            return match[0].replace("'", "")
        kept = quotes.ordinary(match) if match["literal"] else " "
        breaks = match[0].count("\n") - kept.count("\n")
        in_directive = breaks and text[text.rfind("\n", 0, match.start()) + 1 : match.start()].lstrip(" \t")[:1] == "#"
        return kept + ("\\\n" if in_directive else "\n") * breaks

    return _COMMENT_OR_SEPARATED_NUMBER.sub(simpler, text)


class _Preprocessor(pcpp.Preprocessor):  # type: ignore[misc]
    def __init__(self, file: str, headers: Mapping[str, str]) -> None:
        super().__init__()
        self.expanded = Expanded()
        self.rewrite_paths: list[Any] = []
        self._headers = headers
        # pcpp reports files by absolute path, and messages should spell them as the user did.
        self._spelling = {os.path.abspath(name): name for name in (*headers, file)}  # noqa: PTH100
        self._file = file
        self._packings = [0]
        self.macro_names: set[str] = set()
        self.plain: list[list[str]] = []

    def read(self, texts: Sequence[str]) -> Iterator[Any]:
        for text in texts:
            self.parse(self.shortened(text), self._file)
            yield from iter(self.token, None)

    def shortened(self, text: str) -> str:
        """The text with one word for each run of lines that no macro touches, since pcpp is slow on every token."""
        kept: list[str] = []
        run: list[str] = []
        depth, continued = 0, False
        for line in _simplified(text + "\n").split("\n"):
            directive = line.lstrip().startswith("#")
            joined = line.rstrip().endswith("\\")
            if not (directive or joined or continued or depth) and self.macro_names.isdisjoint(_WORD.findall(line)):
                kept.append("" if run else f"{_PLAIN}{len(self.plain)}")
                if not run:
                    self.plain.append(run)
                run.append(line)
                continue
            kept.append(line)
            run, code = [], quotes.without_literals(line).rstrip()
            # A macro's arguments may go on, or begin, on a later line.
            depth = depth if directive else max(depth + code.count("(") - code.count(")"), 0)
            continued = joined or (not directive and (continued if not code else code[-1] not in ";{},"))
        return "\n".join(kept) + "\n"

    def place(self, source: str | None, line: int) -> Place:
        return Place(self._spelling.get(source or "", self._file), line)

    def on_file_open(self, is_system_include: bool, includepath: str) -> io.StringIO:
        name = self._spelling.get(includepath, "")
        if name not in self._headers:
            raise FileNotFoundError(includepath)
        if self.include_depth > MAX_INCLUDE_DEPTH:
            raise Place(name, 1).reject(f"includes nest more than {MAX_INCLUDE_DEPTH} deep")
        return io.StringIO(self.shortened(self._headers[name]))

    def on_include_not_found(self, is_malformed: bool, is_system_include: bool, curdir: str, includepath: str) -> None:
        if is_malformed:
            self.on_error(self.lastdirective.source, self.lastdirective.lineno, "malformed #include")
        if not is_system_include and not CANN_HEADER.match(includepath):
            self._note_missing(includepath)
        raise pcpp.OutputDirective(pcpp.Action.IgnoreAndRemove)

    def _note_missing(self, written: str) -> None:
        on_windows = {ntpath.normcase(path): name for path, name in self._spelling.items() if name in self._headers}
        for folder in (*self.temp_path[:1], *self.path):
            if name := on_windows.get(ntpath.normcase(ntpath.normpath(ntpath.join(Path(folder).absolute(), written)))):
                why = f'"{written}" differs from the header {name} in letter case or slashes, which matter on Linux'
                self.on_error(self.lastdirective.source, self.lastdirective.lineno, why)
        place = self.place(self.lastdirective.source, self.lastdirective.lineno)
        self.expanded.missing_headers.append(MissingHeader(place, written, nearest_file(written, self._headers)))

    def on_error(self, file: str, line: int, msg: str) -> None:
        if msg.startswith("Could not evaluate"):  # it may use a macro of one of CANN's headers
            raise self.place(file, line).refuse("this #if", ", whose condition cannot be evaluated")
        raise self.place(file, line).reject(msg)

    def on_directive_unknown(self, directive: Any, toks: list[Any], ifpassthru: bool, precedingtoks: Any) -> bool:
        words = "".join(token.value for token in toks).strip()
        if directive.value not in ("pragma", "warning", "line"):
            self.on_error(directive.source, directive.lineno, f"#{directive.value} {words}")
        if pack := re.fullmatch(r"pack\s*\(\s*(push|pop)?[\s,]*(\d*)\s*\)", words):
            if pack[1] == "pop":
                self._packings = self._packings[:-1] or [0]
            elif pack[1] == "push":
                self._packings.append(int(pack[2] or self._packings[-1]))
            else:
                self._packings[-1] = int(pack[2] or 0)
            self.expanded.packings.append((self.place(directive.source, directive.lineno), self._packings[-1]))
        return True
