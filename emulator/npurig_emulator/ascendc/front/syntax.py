"""Parsing. A syntax error counts only when the declaration that holds it is used."""

from __future__ import annotations

import copy
import re
from collections.abc import Sequence
from functools import lru_cache

import tree_sitter
import tree_sitter_cpp
from tree_sitter import Node

from npurig_emulator.ascendc.front import quotes
from npurig_emulator.ascendc.place import Place

_LANGUAGE = tree_sitter.Language(tree_sitter_cpp.language())
_FIELDS = {_LANGUAGE.field_name_for_id(number): number for number in range(1, _LANGUAGE.field_count + 1)}
LIBRARY = Place("<Ascend C library>", 1)
_WORDS = (
    "global|aicore|aicpu|vector|cube|host|simd_vf|simd_callee|simt_vf|simt_callee|no_simd_vf_fusion|"
    "gm|ubuf|local_mem|cbuf|ca|cb|cc|fbuf"
)
_WORDS_WITH_ARGUMENTS = "mix|schedmode|launch_bounds"
QUALIFIERS = [f"__{word}__" for word in f"{_WORDS}|{_WORDS_WITH_ARGUMENTS}".split("|")]
_EXTENSIONS = re.compile(
    rf"\b__(?:(?:{_WORDS})__\b|(?:{_WORDS_WITH_ARGUMENTS})__\s*\([^()\n]*\)|VEC_SCOPE__\b)|<<<[^;]*?>>>"
    f"|{quotes.LITERAL}".encode()
)
_BRACKETED = r"\[ *(?:host *, *aicore|aicore(?: *, *host)?) *\]".replace(" ", r"[ \t]")
_RESPELLINGS = [
    # The grammar cannot take the word `template` in `a.template f(b)`, and wants it in `a.f<1>(b)`.
    (quotes.in_code(r"(\.|->)(\s*)template\b(?=\s*\w+\s*\()"), r"\1\2"),
    (quotes.in_code(r"(\.|->)(?=[A-Za-z_]\w*<[\w: ]+>\()"), r"\1template "),
    # It reads the body in `void f() {};` as an initialiser.
    (quotes.in_code(r"(\)\s*(?:const\s*)?\{)(?=\s*\}\s*;)"), r"\1;"),
    # What follows tells `[aicore]` and `[host, aicore]` from an index or a lambda's captures. A lambda needs no mark.
    (quotes.in_code(rf"{_BRACKETED}(?=\s*(?!(?:and|or|xor|bitand|bitor|not_eq)\b)(?:[\w~]|::|\[\[))"), " __aicore__ "),
    (quotes.in_code(rf"(\)\s*(?:mutable\s*)?){_BRACKETED}(?=\s*(?:\{{|->))"), r"\1"),
]
_NO_OPERAND = re.compile(r"(?<![-+])[-+/%|^=!~?]\s*;")
_PAIRS = {")": "(", "]": "[", "}": "{"}


class Unit:
    """Preprocessed text as a tree.

    The grammar knows nothing of Ascend C's qualifiers, so each is parsed as `volatile` and remembered by position.
    """

    def __init__(
        self, lines: Sequence[str], places: Sequence[Place], packings: Sequence[tuple[Place, int]] = ()
    ) -> None:
        self._places, self._packings = places, packings
        self.is_library = bool(places) and places[0] == LIBRARY
        self._words: dict[int, str] = {}
        self._qualifiers: dict[int, frozenset[str]] = {}
        self._growth = 0
        plain = "\n".join(lines)
        for pattern, respelt in _RESPELLINGS:
            plain = quotes.replace(pattern, respelt, plain)
        text = _EXTENSIONS.sub(self._standard, plain.encode(errors="replace"))
        self.source = text
        self.root = tree_sitter.Parser(_LANGUAGE).parse(text).root_node

    def _standard(self, match: re.Match[bytes]) -> bytes:
        if match["literal"]:
            return match[0]
        if match[0] == b"__VEC_SCOPE__":
            replacement = b"if (__VEC_SCOPE__)"
            self._words[match.start() + self._growth + len("if (")] = "__VEC_SCOPE__"
        elif match[0].startswith(b"<<<"):
            replacement = b"\n" * match[0].count(b"\n")
        else:
            replacement = b"volatile"
            self._words[match.start() + self._growth] = (
                match[0].decode().replace("local_mem", "ubuf").partition("(")[0].strip()
            )
        self._growth += len(replacement) - len(match[0])
        return replacement

    def place(self, node: Node) -> Place:
        return self._places[min(node.start_point[0], len(self._places) - 1)]

    def used_at(self, place: Place) -> Unit:
        """For the library's own C++, which has no lines to show: the same text, placed where it is used."""
        if not self.is_library:
            return self
        placed = copy.copy(self)
        placed._places = [place]
        return placed

    def qualifiers(self, node: Node) -> frozenset[str]:
        """Words such as `const`, `static` and `__gm__` that stand directly in a declaration."""
        if node.id not in self._qualifiers:
            self._qualifiers[node.id] = frozenset(
                self._words.get(child.start_byte) or text(child)
                for child in node.named_children
                if child.type in ("type_qualifier", "storage_class_specifier")
            )
        return self._qualifiers[node.id]

    def marked(self, *words: str) -> list[Node]:
        """Each place where one of these qualifiers, or `__VEC_SCOPE__`, stands."""
        starts = [start for start, word in self._words.items() if word in words]
        return list(filter(None, (self.root.descendant_for_byte_range(at, at + 1) for at in starts)))

    def packing(self, node: Node) -> int:
        """What `#pragma pack` has set where a node stands, or 0."""
        file, line = self.place(node)
        return next((size for at, size in reversed(self._packings) if at.file == file and at.line < line), 0)

    def require_valid(self, node: Node) -> None:
        """The grammar fails on some valid C++, so a failure is the user's only where no C++ could read so."""
        if node.has_error:
            error = first_error(node)
            # An extension that we lack breaks the parse of code that Huawei's compiler accepts.
            for word in re.findall(r"\b__\w+__\b", quotes.without_literals(text(node))):
                if word not in ("__VEC_SCOPE__", "__attribute__", "__restrict__"):
                    raise self.place(error).refuse(f"the extension '{word}'")
            what = f"expected '{error.type}'" if error.is_missing else f"cannot parse '{text(error)[:60].strip()}'"
            if _is_never_valid(text(node), self.source.decode()):
                raise self.place(error).reject(f"syntax error: {what}")
            first = node.start_point[0]
            if (row := _row_without_semicolon(node.text or b"", error.start_point[0] - first)) is not None:
                raise self._places[first + row].doubt("a ';' may be missing at the end of this line", "this syntax")
            raise self.place(error).refuse("this syntax", f", if it is valid C++: {what}")


@lru_cache(maxsize=64)
def _row_without_semicolon(source: bytes, error_row: int) -> int | None:
    """The row, at an error or next to it, after which a `;` lets more of the text parse."""
    rows, parser = source.split(b"\n"), tree_sitter.Parser(_LANGUAGE)
    before = [row for row in range(error_row) if rows[row].strip()][-1:]
    errors: dict[int | None, int] = {None: _error_count(parser.parse(source).root_node)}
    for row in (*before, *range(error_row, min(error_row + 2, len(rows)))):
        if rows[row].strip() and not rows[row].rstrip().endswith((b";", b"{", b",")):
            mended = b"\n".join([*rows[:row], rows[row] + b";", *rows[row + 1 :]])
            errors[row] = _error_count(parser.parse(mended).root_node)
    return min(errors, key=errors.__getitem__)


def _error_count(node: Node) -> int:
    inner = sum(_error_count(child) for child in node.children if child.has_error)
    return max(inner + node.is_error, node.has_error)


def _is_never_valid(declaration: str, whole: str) -> bool:
    lacks_operand = "operator" not in declaration and _NO_OPERAND.search(quotes.without_literals(declaration))
    return bool(lacks_operand or _is_unbalanced(whole))


@lru_cache(maxsize=1)
def _is_unbalanced(whole: str) -> bool:
    opened = []
    for bracket in re.findall(r"[][(){}]", quotes.without_literals(whole)):
        if bracket not in _PAIRS:
            opened.append(bracket)
        elif not opened or opened.pop() != _PAIRS[bracket]:
            return True
    return bool(opened)


def first_error(node: Node) -> Node:
    return next((first_error(child) for child in node.children if child.has_error), node)


def text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def part(node: Node, field: str) -> Node:
    """A child that the grammar requires."""
    child = node.child_by_field_id(_FIELDS[field])
    assert child is not None, f"{node.type} has no {field}"
    return child


def inner_declarator(node: Node) -> Node | None:
    if node.type.endswith(("reference_declarator", "parenthesized_declarator")):
        return node.named_children[-1] if node.named_children else None
    return node.child_by_field_name("declarator")


def declared_name(node: Node | None) -> Node | None:
    """The name inside a declarator such as `*x[3] = ...`."""
    while node is not None and node.type.endswith("_declarator"):
        node = inner_declarator(node)
    return node


def function_declarator(node: Node) -> Node | None:
    declarator = node.child_by_field_name("declarator")
    while declarator is not None and declarator.type != "function_declarator":
        declarator = inner_declarator(declarator)
    is_pointer = declarator and text(declarator).replace(" ", "").startswith("(*")
    return None if is_pointer else declarator


def template_heads(node: Node) -> list[list[Node]]:
    """The parameters of each `template <...>` before a declaration, outermost first."""
    heads: list[list[Node]] = []
    parent = node.parent
    while parent and parent.type == "template_declaration":
        heads.insert(0, part(parent, "parameters").named_children)
        parent = parent.parent
    return heads


def split_name(name: Node) -> tuple[list[Node], Node]:
    """`A::B<T>::f` as its qualifiers and its last part."""
    qualifiers: list[Node] = []
    while name.type in ("qualified_identifier", "dependent_name"):
        qualifiers += filter(None, [name.child_by_field_name("scope")])
        name = name.child_by_field_name("name") or name.named_children[-1]
    return qualifiers, name


def bare(name: Node) -> str:
    """A name without its template arguments."""
    return text(part(name, "name") if name.type.startswith("template_") else name).replace(" ", "")
