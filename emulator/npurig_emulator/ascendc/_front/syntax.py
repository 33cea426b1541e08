"""Parsing. A syntax error counts only when the declaration that holds it is used."""

from __future__ import annotations

import re
from collections.abc import Sequence

import tree_sitter
import tree_sitter_cpp
from tree_sitter import Node

from npurig_emulator.ascendc._place import Place

_LANGUAGE = tree_sitter.Language(tree_sitter_cpp.language())
_QUALIFIERS = (
    b"global aicore vector cube host simd_vf simd_callee simt_vf simt_callee gm ubuf cbuf ca cb cc fbuf"
).split()
_EXTENSIONS = re.compile(rb"\b__(?:%b)__\b|\b__VEC_SCOPE__\b|<<<[^;]*?>>>" % b"|".join(_QUALIFIERS))


class Unit:
    """Preprocessed text as a tree.

    The grammar knows nothing of Ascend C's qualifiers, so each is parsed as `volatile` and remembered by position.
    """

    def __init__(self, lines: Sequence[str], places: Sequence[Place]) -> None:
        self._places = places
        self._words: dict[int, str] = {}
        self._growth = 0
        text = _EXTENSIONS.sub(self._standard, "\n".join(lines).encode(errors="replace"))
        self.root = tree_sitter.Parser(_LANGUAGE).parse(text).root_node

    def _standard(self, match: re.Match[bytes]) -> bytes:
        if match[0] == b"__VEC_SCOPE__":
            replacement = b"if (__VEC_SCOPE__)"
        elif match[0].startswith(b"<<<"):
            replacement = b"\n" * match[0].count(b"\n")
        else:
            replacement = b"volatile"
            self._words[match.start() + self._growth] = match[0].decode()
        self._growth += len(replacement) - len(match[0])
        return replacement

    def place(self, node: Node) -> Place:
        return self._places[min(node.start_point[0], len(self._places) - 1)]

    def qualifiers(self, node: Node) -> frozenset[str]:
        """Words such as `const`, `static` and `__gm__` that stand directly in a declaration."""
        return frozenset(
            self._words.get(child.start_byte) or text(child)
            for child in node.named_children
            if child.type in ("type_qualifier", "storage_class_specifier")
        )

    def require_valid(self, node: Node) -> None:
        if node.has_error:
            error = first_error(node)
            # An extension that we lack breaks the parse of code that Huawei's compiler accepts.
            for word in re.findall(r"\b__\w+__\b", text(node)):
                if word not in ("__VEC_SCOPE__", "__attribute__", "__restrict__"):
                    raise self.place(error).refuse(f"the extension '{word}'")
            what = f"expected '{error.type}'" if error.is_missing else f"cannot parse '{text(error)[:60].strip()}'"
            raise self.place(error).reject(f"syntax error: {what}")


def first_error(node: Node) -> Node:
    return next((first_error(child) for child in node.children if child.has_error), node)


def text(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def part(node: Node, field: str) -> Node:
    """A child that the grammar requires."""
    child = node.child_by_field_name(field)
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
    return declarator
