"""Where the declarations, functions and blocks of preprocessed C++ begin and end.

It goes by brackets and a few words, and is no parser. It serves to leave out what does not compile, and to list
functions. clang still reads every line that runs.
"""

from __future__ import annotations

import re
from bisect import bisect_right
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from npurig.toolchain.text import LITERAL

_TOKEN = re.compile(rf"^#.*|\b\d[\w.]*(?:'\w[\w.]*)+|{LITERAL}|[{{}}();]", re.MULTILINE)
_LEAD = re.compile(r"(?:\s+|#.*|(?:public|private|protected)\s*:)*")
_NAMESPACE = re.compile(r'(?:inline\s+)?namespace\b([^=(]*)$|extern\s*"[^"]*"\s*$')
_OPERATOR = re.compile(r"\boperator\s*(?:\(\s*\)|[^\w\s(]+)")
_CLASS = re.compile(
    r"\s*(?:typedef\s+)?(?:enum\s+)?(?:class|struct|union|enum)\s+([\w:]+?)\s*(?:final\s*)?(?:(?<!:):(?!:)|[{;]|$)"
)
_MARK = re.compile(r'annotate\("([^"]*)"')
_GROUPS = {r"\([^()]*\)": "\0", r"\b(?:__attribute__|alignas|decltype)\s*\0|\[\[.*?\]\]": " ", r"<[^<>]*>": ""}

Kind = Literal["namespace", "class", "function", "declaration", "block"]


@dataclass(eq=False)
class Region:
    """A `function` has a body. A `declaration` is anything else that ends in `;` outside functions."""

    kind: Kind
    text: str = field(repr=False)
    """The whole file's."""
    start: int
    brace: int
    """Where its body opens, or else where it ends."""
    end: int = 0
    parent: Region | None = field(default=None, repr=False)
    children: list[Region] = field(default_factory=list, repr=False)

    @property
    def head(self) -> str:
        return self.text[self.start : self.brace]

    @cached_property
    def bare_head(self) -> str:
        return _bare(self.head)

    @property
    def marks(self) -> set[str]:
        """Its qualifiers, as `language.h` spells them."""
        return set(_MARK.findall(self.head))

    @property
    def declares_function(self) -> bool:
        return self.kind == "function" or (self.kind == "declaration" and _is_function(self.bare_head))

    @cached_property
    def name(self) -> str:
        """As it is written, with any qualifiers but without template arguments. Empty if there is no telling."""
        head = self.bare_head
        if self.kind == "namespace":
            return "".join(re.findall(r"[\w:]+", head.partition("namespace")[2]))
        if found := _CLASS.match(head):
            return found[1]
        before = re.split(r"[(=\[{;]", head)[0]
        return "".join(found[0].split()) if (found := re.search(r"(?:\b\w+\s*::\s*)*~?\b\w+\s*$", before)) else ""

    def walk(self) -> Iterator[Region]:
        yield self
        for child in self.children:
            yield from child.walk()

    def around(self) -> Iterator[Region]:
        """Itself, and then outwards."""
        region: Region | None = self
        while region:
            yield region
            region = region.parent

    def at(self, offset: int) -> Region:
        """The innermost region there."""
        before = bisect_right(self.children, offset, key=lambda child: child.start)
        return inner.at(offset) if before and offset < (inner := self.children[before - 1]).end else self


def _bare(head: str) -> str:
    """Without attributes, template heads and arguments, and with nothing inside parentheses."""
    head = _OPERATOR.sub("operator", re.sub(LITERAL, "", head)).replace("->", " ")
    for group, left in _GROUPS.items():
        while (shorter := re.sub(group, left, head)) != head:
            head = shorter
    return re.sub(r"\btemplate\b", "", head).replace("\0", "()")


def _is_function(bare: str) -> bool:
    return "(" in bare and not re.search(r"=|\b(?:static_assert|typedef)\b", bare.partition("(")[0])


def _kind_of_brace(head: str) -> Kind | None:
    """Outside functions. None for an initialiser or an enum's list."""
    if _NAMESPACE.match(head):
        return "namespace"
    bare = _bare(head).rstrip()
    if _is_function(bare):
        initialises_member = re.search(r"\)[\s\w]*:(?!:)", bare) and not head.rstrip().endswith((")", "}", "..."))
        return None if initialises_member else "function"
    return "class" if re.search(r"\b(?:class|struct|union)\b", bare) and not re.search(r"=|\benum\b", bare) else None


class _Scanner:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = (found for found in _TOKEN.finditer(text) if len(found[0]) == 1 and found[0] != "#")

    def declarations(self, scope: Region, start: int) -> None:
        depth, open_class = 0, None
        for token in self._tokens:
            mark, at = token[0], token.start()
            depth += (mark == "(") - (mark == ")")
            if mark == "}":
                start = _LEAD.match(self._text, start).end()  # type: ignore[union-attr]
                if scope.kind == "namespace" and start < at:  # a macro that we lack, which needs no semicolon
                    scope.children.append(Region("declaration", self._text, start, at, at, scope))
                scope.end = at + 1
                return
            if mark not in "{;" or (mark == ";" and depth > 0):
                continue
            start = _LEAD.match(self._text, start).end()  # type: ignore[union-attr]
            kind = "declaration" if mark == ";" else None if depth > 0 else _kind_of_brace(self._text[start:at])
            if kind is None:
                self._statements(None)
                continue
            if open_class and mark == ";":
                open_class.end = at + 1
            else:
                scope.children.append(region := Region(kind, self._text, start, at, at + 1, scope))
                if kind == "function":
                    region.children.append(body := Region("block", self._text, at, at, parent=region))
                    region.end = body.end = self._statements(body)
                elif kind != "declaration":
                    self.declarations(region, at + 1)
            last = scope.children[-1]
            start, depth, open_class = last.end, 0, last if kind == "class" else None
        scope.end = len(self._text)

    def _statements(self, scope: Region | None, is_block: bool = True) -> int:
        """To the end of a pair of braces. The blocks of statements inside become children of `scope`."""
        for token in self._tokens:
            if token[0] == "}":
                return token.end()
            if token[0] == "{":
                at = token.start()
                before = self._text[max(at - 200, 0) : at].rstrip()
                if scope and (
                    before.endswith(")") or (is_block and re.search(r"(?:[;{}:]|\belse|\bdo)$", before[-5:]))
                ):
                    scope.children.append(block := Region("block", self._text, at, at, parent=scope))
                    block.end = self._statements(block)
                else:
                    self._statements(scope, is_block=False)
        return len(self._text)


def outline(text: str) -> Region:
    whole = Region("namespace", text, 0, 0)
    _Scanner(text).declarations(whole, 0)
    return whole
