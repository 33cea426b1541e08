"""The functions to judge, and as much of their heads as it takes to name an instance."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from npurig.toolchain.outline import Region
from npurig.toolchain.text import LITERAL
from npurig_emulator.ascendc.compiler.preprocessed import Preprocessed
from npurig_emulator.ascendc.place import Place

VECTOR_SCOPE = "__npurig_vector_scope"
"""What `__VEC_SCOPE__` leaves in preprocessed text."""
# These three match masked text.
_TEMPLATE_HEAD = re.compile(r"\btemplate\s*<(@*)>")
_FUNCTION = re.compile(
    r"\b(?!__attribute__|decltype)(?P<owner>(?:\w+\s*(?:<@*>\s*)?::\s*)*)(?P<name>operator\s*(?:\(\)|[^\w(]+)|~?\w+)"
    r"\s*(?P<given><@*>)?\s*(?P<parameters>\(@*\))"
)
_CLASS = re.compile(r"\b(?:class|struct|union)\s+(?:\w+\(@*\)\s*)*(?P<name>[\w:]+)\s*(?P<given><@*>)?")

Arguments = tuple[str, ...]


class Parameter(NamedTuple):
    """Of a template."""

    type: str
    """Empty if it stands for a type."""
    name: str
    default: str


@dataclass(eq=False)
class Subject:
    region: Region
    first_line: int
    """In the preprocessed text, from 0."""
    place: Place

    @property
    def code(self) -> str:
        return self.region.text[self.region.start : self.region.end]

    @property
    def is_kernel(self) -> bool:
        return "global" in self.region.marks

    @property
    def whole(self) -> Region:
        return [*self.region.around()][-1]

    @property
    def _classes(self) -> list[Region]:
        return [each for each in self.region.around() if each.kind == "class"][::-1]

    @cached_property
    def namespaces(self) -> list[str]:
        """Outermost first. One with no name is empty. A method may be defined further out than its class is."""
        own, owner = _namespaces(self.region), self.region.name.split("::")[-2:-1]
        classes = (each for each in self.whole.walk() if each.kind == "class" and [each.name] == owner)
        return min((each for each in map(_namespaces, classes) if each[: len(own)] == own), key=len, default=own)

    @cached_property
    def name(self) -> str:
        return "::".join(each.name for each in (*self._classes, self.region))

    @cached_property
    def parameters(self) -> list[Parameter]:
        """Its classes' and then its own."""
        regions = [*self._classes, self.region]
        return [each for region in regions for head in _template_heads(region.head) for each in head]

    @cached_property
    def written(self) -> dict[str, str]:
        """Its `owner`, `name`, `given` template arguments and `parameters`, as its definition has them."""
        return _parts(_FUNCTION, self.region.head)

    @property
    def owner(self) -> str:
        """What comes before its last `::`, in terms of the template parameters."""
        names = []
        for region in self._classes:
            found, heads = _parts(_CLASS, region.head), _template_heads(region.head)
            names.append(found["name"] + (found["given"] or _passed_on(heads)))
        return "::".join(filter(None, [*names, self.written["owner"].rstrip().removesuffix("::")]))

    @property
    def instance(self) -> str:
        """What comes after it."""
        own = _template_heads(self.region.head)[_masked(self.written["owner"]).count("<") :]
        return self.written["name"] + (self.written["given"] or _passed_on(own))


def subjects(text: Preprocessed, whole: Region, path: Path) -> Iterator[Subject]:
    """The kernels and vector functions that one file defines."""
    names = {name for name in text.unit.texts if Path(name).resolve() == path.resolve()}
    for region in (each for each in whole.walk() if each.kind == "function"):
        code = whole.text[region.start : region.end]
        has_scope = VECTOR_SCOPE in code and VECTOR_SCOPE in re.sub(LITERAL, "", code)
        if has_scope or region.marks & {"global", "vector_function"}:
            first = whole.text.count("\n", 0, region.start)
            ends = [each.end() for each in _TEMPLATE_HEAD.finditer(_masked(region.head))]
            after_heads = len(region.head) - len(region.head[max(ends, default=0) :].lstrip())
            place = text.places[first + region.head.count("\n", 0, after_heads)]
            if place and place.file in names:
                yield Subject(region, first, place)


def _namespaces(region: Region) -> list[str]:
    around = [each for each in region.around() if each.kind == "namespace" and each.parent]
    return [each.name for each in reversed(around) if not each.head.startswith("extern")]


def _masked(text: str) -> str:
    """With an @ for each character inside brackets."""
    masked, closers = [], list[str]()
    pairs = {"(": ")", "{": "}", "<": ">"}
    for character in text:
        if closers and character == closers[-1]:
            closers.pop()
        masked.append("@" if closers else character)
        if character in "({" or (character == "<" and closers[-1:] != [")"]):
            closers.append(pairs[character])
    return "".join(masked)


def _parts(pattern: re.Pattern[str], head: str) -> dict[str, str]:
    found = pattern.search(_masked(head))
    return {name: head[slice(*found.span(name))] if found else "" for name in pattern.groupindex}


def _template_heads(head: str) -> list[list[Parameter]]:
    return [list(_parameters(head[slice(*found.span(1))])) for found in _TEMPLATE_HEAD.finditer(_masked(head))]


def _parameters(text: str) -> Iterator[Parameter]:
    """Up to a pack or one with no name, which are left to clang."""
    for item in re.finditer(r"[^,]+", _masked(text)):
        declaration, _, default = " ".join(text[slice(*item.span())].split()).partition("=")
        found = re.fullmatch(r"(.*[\s&*])(\w+)\s*", declaration)
        if not found or "..." in declaration or "enable_if" in declaration:
            return
        type_ = found[1].strip()
        yield Parameter("" if type_ in ("class", "typename") else type_, found[2], default.strip())


def _passed_on(heads: list[list[Parameter]]) -> str:
    return f"<{', '.join(each.name for each in heads[-1])}>" if heads else ""
