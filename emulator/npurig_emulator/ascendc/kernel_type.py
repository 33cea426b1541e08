"""Which cores a kernel starts. Only vector cores are modelled, so a cube or mixed kernel is refused."""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

from tree_sitter import Node

from npurig.device.chips import Chip
from npurig_emulator.ascendc.front.preprocess import Expanded
from npurig_emulator.ascendc.front.syntax import Unit, part, text
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import tree

_VECTOR_ONLY = ("AIV_ONLY", "MIX_AIV_1_0")
_FOR_OTHER_CHIPS = ("AICORE", "VECTORCORE", "MIX_AICORE", "MIX_VECTOR_CORE")
"""Huawei's build ignores these where cube and vector cores are split, and all the rest where they are not."""
_SPLIT_ARCHITECTURES = (2201, 3510)
_STATED = re.compile(rb'"npurig_type ([^"]*?)\s*:(?<!::)(?!:)([^"]*)"')
_TEMPLATE_TYPE = re.compile(r"\bASCENDC_TPL_(?:AI[CV]_ONLY|MIX_\w+|AICORE|VECTORCORE)\b")
_MIX = re.compile(r"__mix__\s*\(([^()]*)\)")
_SIDE = re.compile(r"g_coreType([=!])=(?:\w*::)*AI([CV])\b|\bAI([CV])([=!])=(?:\w*::)*g_coreType")
_NO_WORK = re.compile(r"(?:[\s{};]|\belse\b|\breturn\b)*")


class _Stated(NamedTuple):
    key: str
    """A tiling key, `default`, or `template` for the selections of template arguments."""
    kind: str
    place: Place


class KernelTypes:
    """`cube_side` gives the text as it is compiled for cube cores, if that may differ."""

    def __init__(
        self, unit: Unit, expanded: Expanded, chip: Chip, tiling_key: str, cube_side: Callable[[], Expanded | None]
    ) -> None:
        self._unit, self._expanded, self._cube_side = unit, expanded, cube_side
        self._tiling_key = _number(tiling_key)
        self._is_split = chip.arch in _SPLIT_ARCHITECTURES

    def require_vector_only(self, kernel: tree.Function) -> None:
        reached = _reached(kernel)
        stated = self._stated(reached) if self._is_split else []
        for each in stated:
            if _bare(each.kind) not in _VECTOR_ONLY:
                raise each.place.refuse(f"cube or mixed kernels ('{kernel.name}' is {each.kind})")
        if "__mix__" in kernel.qualifiers and (ratio := self._ratio(kernel)) != "0, 1":
            raise kernel.place.refuse(f"cube or mixed kernels ('{kernel.name}' is __mix__({ratio}))")
        if stated or kernel.qualifiers & {"__vector__", "__mix__"} or not self._is_split:
            return  # no cube core starts, so a branch for one is dead on a card too
        for place in (*self._cube_branches(reached), *self._cube_lines(kernel, reached)):
            raise place.refuse(
                f"cube or mixed kernels ('{kernel.name}' states no type, and this code is for cube cores)",
                ". If it runs on vector cores alone, say so with KERNEL_TASK_TYPE_DEFAULT(KERNEL_TYPE_AIV_ONLY)",
            )

    def _stated(self, reached: set[Place]) -> list[_Stated]:
        """The statements that may apply. Those for template arguments beat a key's, and a key's beats the default."""
        found = []
        for match in _STATED.finditer(self._unit.source):
            node = self._node_at(match.start())
            function, key, kind = _around(node, "function_definition"), match[1].decode(), match[2].decode().strip()
            if function is None or self._unit.place(function) in reached:
                kinds = _TEMPLATE_TYPE.findall(kind) if key == "template" else [kind]
                found += [_Stated(key, each, self._unit.place(node)) for each in kinds]
        found = [each for each in found if _bare(each.kind) not in _FOR_OTHER_CHIPS]
        if selected := [each for each in found if each.key == "template"]:
            return selected
        if self._tiling_key is None:
            return found
        own = [each for each in found if _number(each.key) == self._tiling_key]
        return own or [each for each in found if _number(each.key) is None]

    def _ratio(self, kernel: tree.Function) -> str:
        for mark in self._unit.marked("__mix__"):
            head = _head(mark)
            if re.search(rf"\b{kernel.name}\s*\(", text(head)):
                rows = " ".join(self._expanded.lines[mark.start_point[0] : head.end_point[0] + 1])
                before_name = re.split(rf"\b{kernel.name}\s*\(", rows)[0]
                if ratios := _MIX.findall(before_name):
                    return ", ".join(each.strip() for each in ratios[-1].split(","))
        return "..."

    def _cube_branches(self, reached: set[Place]) -> Iterator[Place]:
        """Branches that only cube cores take, and that do more than return."""
        for match in re.finditer(rb"\bg_coreType\b", self._unit.source):
            branch = _around(self._node_at(match.start()), "if_statement")
            function = branch and _around(branch, "function_definition")
            if not branch or not function or self._unit.place(function) not in reached:
                continue
            condition = "".join(text(part(branch, "condition")).split())
            if side := _SIDE.search(condition):
                holds_on_cube = ((side[1] or side[4]) == "=") == ((side[2] or side[3]) == "C")
                holds_on_cube ^= condition.lstrip("(").startswith("!")
                body = branch.child_by_field_name("consequence" if holds_on_cube else "alternative")
                if body and not _NO_WORK.fullmatch(text(body)):
                    yield self._unit.place(body)

    def _cube_lines(self, kernel: tree.Function, reached: set[Place]) -> Iterator[Place]:
        """Lines that `#if` keeps for cube cores alone, in the kernel or in a function that it calls."""
        if not self._only_for_cube:
            return
        last_lines = {}
        for match in re.finditer(rb"\{", self._unit.source):
            function = _around(self._node_at(match.start()), "function_definition")
            if function and (first := self._unit.place(function)) in reached:
                last_lines[first] = self._expanded.places[function.end_point[0]].line
        names = {kernel.name, *(each.name for each in _called(kernel) if each.place in last_lines)}
        defines_one = re.compile(rf"__(aicore|global)__.*\b({'|'.join(map(re.escape, names))})\s*\(")
        for place, line in self._only_for_cube:
            inside = any(at.file == place.file and at.line <= place.line <= last for at, last in last_lines.items())
            if inside or defines_one.search(line):
                yield place

    @cached_property
    def _only_for_cube(self) -> list[tuple[Place, str]]:
        cube = self._cube_side()
        if cube is None:
            return []
        shared = set(zip(self._expanded.places, self._expanded.lines, strict=True))
        lines = zip(cube.places, cube.lines, strict=True)
        return [each for each in lines if each not in shared and not _NO_WORK.fullmatch(each[1])]

    def _node_at(self, offset: int) -> Node:
        return self._unit.root.descendant_for_byte_range(offset, offset + 1) or self._unit.root


def _around(node: Node, *kinds: str) -> Node | None:
    found = node.parent
    while found and found.type not in kinds:
        found = found.parent
    return found


def _head(mark: Node) -> Node:
    """The name and parameters of the function that a qualifier belongs to."""
    function = _around(mark, "function_definition", "declaration")
    return (function and function.child_by_field_name("declarator")) or mark


def _called(kernel: tree.Function) -> set[tree.Function]:
    found, waiting = {kernel}, [kernel]
    while waiting:
        for node in (node for statement in waiting.pop().body for node in statement.walk()):
            if isinstance(node, tree.Call) and node.function not in found:
                found.add(node.function)
                waiting.append(node.function)
    return found


def _reached(kernel: tree.Function) -> set[Place]:
    return {each.place for each in _called(kernel)}


def _bare(kind: str) -> str:
    return re.sub(r".*(KERNEL_TYPE|ASCENDC_TPL)_", "", kind)


def _number(key: str) -> int | None:
    match = re.fullmatch(r"(?i)[(\s]*(0x[0-9a-f]+|[1-9][0-9]*|0)[ul]*[)\s]*", key)
    return int(match[1], 0) if match else None
