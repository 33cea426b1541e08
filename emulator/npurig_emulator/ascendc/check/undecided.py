"""Conditions that ask whether a build's macro is defined, when nobody has said. A build may well define it."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from npurig.toolchain.outline import Region
from npurig_emulator.ascendc.check.subjects import Subject
from npurig_emulator.ascendc.compiler import build_macros
from npurig_emulator.ascendc.compiler.preprocessed import Preprocessed
from npurig_emulator.ascendc.place import Place

_ASKS_IF_DEFINED = re.compile(r"\b(?:ifn?def|defined)[\s(]+((?:ORIG_DTYPE|DTYPE|FORMAT)_\w+)")
_DIRECTIVE = re.compile(r"\s*#\s*(if|elif|endif)")


class Lines(NamedTuple):
    file: str
    first: int
    last: int

    def overlaps(self, other: Lines) -> bool:
        return self.file == other.file and self.first <= other.last and other.first <= self.last


class Condition(NamedTuple):
    lines: Lines
    """Up to its `#endif`."""
    reason: str


class Undecided:
    def __init__(self, text: Preprocessed, whole: Region) -> None:
        self._text, self._whole, self._unit = text, whole, text.unit
        included = {text.unit.name} | {place.file for place in text.places if place}
        self.conditions = [each for file in text.unit.texts if file in included for each in self._conditions(file)]

    def bearing_on(self, subject: Subject) -> list[str]:
        """A kernel may depend on any of them. A vector function depends on those in or around what it names."""
        if subject.is_kernel or not self.conditions:
            return [each.reason for each in self.conditions]
        reached = [lines for region in self._named_from(subject.region) if (lines := self._lines(region))]
        words = {word for lines in reached for word in re.findall(r"\w+", self._written(lines))}
        return [
            each.reason
            for each in self.conditions
            if any(map(each.lines.overlaps, reached))
            or words.intersection(re.findall(r"#\s*define\s+(\w+)", self._written(each.lines)))
        ]

    def _conditions(self, file: str) -> Iterator[Condition]:
        texts, open_ones = self._unit.texts, list[list[tuple[int, str]]]()
        if not _ASKS_IF_DEFINED.search(texts[file]):
            return
        for number, line in enumerate(texts[file].split("\n"), 1):
            if not (directive := _DIRECTIVE.match(line)):
                continue
            if directive[1] == "if":
                open_ones.append([])
            if open_ones:
                open_ones[-1] += [(number, name) for name in _ASKS_IF_DEFINED.findall(line)]
            for first, name in open_ones.pop() if open_ones and directive[1] == "endif" else ():
                hint, own = build_macros.advice(name), re.compile(rf"#\s*define\s+{name}\b")
                if hint and name not in self._unit.defines and not any(map(own.search, texts.values())):
                    refusal = Place(file, first).not_modelled(f"'{name}'", f", and this #if asks for it; {hint}")
                    yield Condition(Lines(file, first, number), str(refusal))

    @cached_property
    def _by_name(self) -> dict[str, list[Region]]:
        found = defaultdict(list)
        for region in self._whole.walk():
            if region.kind in ("function", "declaration"):
                found[region.name.rpartition("::")[2]].append(region)
        return found

    def _named_from(self, start: Region) -> list[Region]:
        """It goes by names alone, so it may find more than the function uses."""
        regions, seen = [start], set[str]()
        for region in regions:  # the list grows while it is walked
            names = set(re.findall(r"\w+", region.text[region.start : region.end])) - seen
            seen |= names
            regions += [each for name in names for each in self._by_name.get(name, ())]
        return regions

    @cached_property
    def _line_ends(self) -> list[int]:
        return [found.start() for found in re.finditer("\n", self._text.own_text)]

    def _lines(self, region: Region) -> Lines | None:
        first, last = (self._text.places[bisect_left(self._line_ends, at)] for at in (region.start, region.end - 1))
        return Lines(first.file, first.line, (last or first).line) if first else None

    def _written(self, lines: Lines) -> str:
        return "\n".join(self._unit.texts.get(lines.file, "").split("\n")[lines.first - 1 : lines.last])
