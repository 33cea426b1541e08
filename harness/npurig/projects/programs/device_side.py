"""The `Source` that a device compiles for a program's kernel: the user's files, with the host's code left out.

A compiler of kernels alone need not know `main()` or `<iostream>`, and is much quicker without them. Only whole lines
go, and only those of a declaration that nothing else names. What stays by that caution is the device's to deal with.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from npurig.device.chips import Chip
from npurig.device.commands import Source
from npurig.projects.programs.host_side import HostSide
from npurig.toolchain.build_options import build_options
from npurig.toolchain.outline import Region
from npurig.toolchain.text import COMMENT, INCLUDE, LITERAL

_COMMENT = re.compile(rf"{COMMENT}|{LITERAL}")
_DIRECTIVE = re.compile(r"^[ \t]*#(?:.*\\\n)*.*", re.MULTILINE)
_HOST_HEADER = re.compile(
    r"(?:[if]?ostream|[ifs]stream|iomanip|iterator|algorithm|numeric|functional|memory|vector|string|(?:unordered_)?"
    r"(?:map|set)|random|chrono|thread|mutex|filesystem|stdexcept|ctime|cerrno|unistd\.h|fcntl\.h|sys/\w+\.h)$"
)
_USES_THE_STANDARD_LIBRARY = re.compile(
    r"\bstd\s*::\s*(?!is_|enable_if|conditional|u?int\d+_t|size_t)|namespace\s+std\b"
)
_ENUM = re.compile(r"(?:typedef\s+)?enum\b[^{(]*\{")
_USES_ACL = re.compile(r"\b(?:acl[a-zA-Z]|ACL_)")


class _Span(NamedTuple):
    file: str
    lines: range
    names: frozenset[str]


class DeviceSide:
    def __init__(self, host: HostSide, path: Path, auto_sync: bool | None) -> None:
        self._host, self._path, self._auto_sync = host, path.resolve(), auto_sync
        self.has_kernels, self.instances = bool(host.kernels), host.instances
        self._texts = {name: _COMMENT.sub(_without_comment, text) for name, text in host.unit.texts.items()}

    def source(self, chip: Chip, entries: Sequence[str], others: Sequence[DeviceSide] = ()) -> Source:
        """`entries` are instances of templates. Of the `others`, those that define a function for this one join it."""
        own, texts = self._host.unit.source, self._without_host_code(" ".join(entries))
        declared = _device_functions(self._host.outline, "declaration") - _device_functions(
            self._host.outline, "function"
        )
        for other in others:
            if other is not self and declared & _device_functions(other._host.outline, "function"):
                texts = other._without_host_code("") | texts
                texts[own.name] += f'\n#include "{other._host.unit.name}"\n'
        text = texts.pop(own.name)
        return msgspec.structs.replace(
            own,
            text=text,
            includes=texts,
            options=(*own.options, *build_options(self._path, chip, self._auto_sync)),
            entries=tuple(entries),
        )

    def _without_host_code(self, entries: str) -> dict[str, str]:
        spans = set(self._host_spans())
        while True:
            texts = {
                name: _emptied(text, [each.lines for each in spans if each.file == name])
                for name, text in self._texts.items()
            }
            code = " ".join(
                [entries, *self._host.unit.source.options, *(INCLUDE.sub("", each) for each in texts.values())]
            )
            words = set(re.findall(r"\w+", code))
            if not (named := {each for each in spans if each.names & words}):
                break
            spans -= named

        def include(found: re.Match[str]) -> str:
            if found[3].startswith("acl/") and not _USES_ACL.search(code):
                return ""
            is_for_host = found[2] == "<" and _HOST_HEADER.match(found[3])
            return "" if is_for_host and not _USES_THE_STANDARD_LIBRARY.search(code) else found[0]

        return {name: INCLUDE.sub(include, text) for name, text in texts.items()}

    def _host_spans(self) -> Iterator[_Span]:
        expanded = self._host.expanded
        text = expanded.own_text
        for region in filter(_is_for_the_host, self._host.outline.walk()):
            first, last = expanded.place_at(region.start), expanded.place_at(region.end - 1)
            if not first or not last or first.file != last.file or first.file not in self._texts:
                continue
            before, after = (
                text[text.rfind("\n", 0, region.start) + 1 : region.start],
                text[region.end :].partition("\n")[0],
            )
            written = "\n".join(self._texts[first.file].split("\n")[first.number - 1 : last.number])
            # What a macro has made may begin or end elsewhere.
            is_whole = written.rstrip().endswith(("}", ";")) and written.count("(") >= written.count(")")
            if is_whole and not before.strip() and not after.strip(" ;") and region.name.rpartition("::")[2] in written:
                yield _Span(first.file, range(first.number - 1, last.number), _names(region))


def _names(region: Region) -> frozenset[str]:
    """Any of these would be a use of it."""
    if _ENUM.match(region.head):
        return frozenset(re.findall(r"\b(?!(?:typedef|enum|class|struct)\b)[A-Za-z_]\w*", region.head))
    return frozenset(region.name.strip("~").split("::"))


def _is_for_the_host(region: Region) -> bool:
    if region.parent and region.parent.kind == "namespace" and _ENUM.match(region.head):
        return True  # its values may be macros on the device, such as DT_FLOAT
    if not region.parent or region.parent.kind != "namespace" or region.kind == "namespace" or not region.name:
        return False
    text = region.text[region.start : region.end]
    if any(each.marks for each in region.walk()) or re.search(
        r"\b(?:constexpr|operator|enum|using)\b", region.bare_head
    ):
        return False
    if region.declares_function:
        return True
    declares_one = (
        re.search(r"\}\s*;$", text)
        if region.kind == "class"
        else "," not in re.sub(r"(?s)\{.*\}", "", region.bare_head)
    )
    return bool(declares_one and (_USES_THE_STANDARD_LIBRARY.search(text) or _USES_ACL.search(text)))


def _device_functions(whole: Region, kind: str) -> set[str]:
    functions = (each for each in whole.walk() if each.kind == kind and each.declares_function)
    return {each.name.rpartition("::")[2] for each in functions if each.marks and "global" not in each.marks}


def _without_comment(found: re.Match[str]) -> str:
    if found["literal"]:
        return found[0]
    is_in_directive = (
        found.string[found.string.rfind("\n", 0, found.start()) + 1 : found.start()].lstrip().startswith("#")
    )
    return " " + ("\\\n" if is_in_directive else "\n") * found[0].count("\n")


def _emptied(text: str, spans: list[range]) -> str:
    """Directives stay, since an `#if` or a `#define` reaches beyond its function."""
    lines = text.split("\n")
    for span in spans:
        part = "\n".join(lines[span.start : span.stop])
        kept = {
            part.count("\n", 0, found.start()) + each
            for found in _DIRECTIVE.finditer(part)
            for each in range(found[0].count("\n") + 1)
        }
        for number in (each for each in span if each - span.start not in kept):
            lines[number] = ""
    return "\n".join(lines)
