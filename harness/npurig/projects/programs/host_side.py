"""Compiling a source for the host, with its device code left out.

Kernels use far more of Ascend C than any header of ours declares, so none of it is declared. Device functions go by
their qualifiers, and then what only they used. If a type or a constant still fails for want of a name, it goes too.
A host function is never left out: its errors are the program's.
"""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Collection, Iterable

from npurig.device.errors import CompileError, RigError
from npurig.projects.host_unit import ACL_NAME, HostUnit, explained
from npurig.projects.programs.expanded import Edit, Expanded, edited
from npurig.projects.programs.kernels import Kernel, launches
from npurig.toolchain.host import compiling
from npurig.toolchain.host.lines import Line
from npurig.toolchain.messages import Message, read_messages
from npurig.toolchain.outline import Region, outline

MAX_ROUNDS = 30
_FILE = "/npurig/host_side.cpp"
_WANTS_A_NAME = re.compile(
    r"expected (?:namespace|class) name|explicit (?:specialization|instantiation) of (?:undec|non-)"
)
_RUNS_NOTHING = re.compile(r"\b(?:constexpr|using|typedef|static_assert|namespace)\b")


class HostSide:
    def __init__(self, number: int, unit: HostUnit) -> None:
        self._number, self.unit = number, unit
        self.expanded = Expanded(unit)
        self.outline = outline(self.expanded.own_text if unit.is_ascend_c else "")
        self.kernels = [
            Kernel(each) for each in self.outline.walk() if each.kind == "function" and "global" in each.marks
        ]
        self.instances: list[str] = []
        """Those of its template kernels that the host code names. `compile` finds them."""
        self._removed: dict[str, list[tuple[Line, Message]]] = {}

    def compile(self, launched_by_name: Collection[str], declared: Iterable[Kernel]) -> bytes:
        """`declared` are the kernels whose `aclrtlaunch_NAME.h` it includes."""
        text = self._without_device_code(launched_by_name)
        first_line = " ".join(each.launcher_declaration for each in declared) + "\n"
        for _ in range(MAX_ROUNDS):
            result = compiling.compile_preprocessed(self.unit.name, _FILE, first_line + self.expanded.whole(text))
            if result.succeeded:
                self.instances = sorted({name for each in self.kernels for name in each.instances(result.output)})
                return result.output
            errors = read_messages(result.messages)
            if not errors:
                raise CompileError(f"{self.unit.name}: {result.messages}")
            if (shorter := self._leave_out(text, errors)) == text:
                break
            text = shorter
        raise self._explained(errors)

    def _without_device_code(self, launched_by_name: Collection[str]) -> str:
        edits, device_classes = list[Edit](), set[str]()
        for kernel in self.kernels:
            edits += kernel.stub(self._number, by_name=kernel.name in launched_by_name and not kernel.is_template)
        for region in self.outline.walk():
            if region.kind in ("function", "declaration") and region.marks and not region.marks & {"host", "global"}:
                device_classes |= {each.name for each in region.around() if each.kind == "class"}
                if "constexpr" not in region.head:  # which the host's constants may need
                    edits.append(Edit(region.start, region.end))
        text = edited(self.expanded.own_text, edits)
        text = edited(text, launches(text))
        return _without_unused(text, device_classes) if self.unit.is_ascend_c else text

    def _leave_out(self, text: str, errors: list[Message]) -> str:
        """Unchanged if host code is at fault."""
        whole, lines, edits = outline(text), text.split("\n"), []
        for error in errors if self.unit.is_ascend_c else ():
            wants_a_name = error.unknown_name or _WANTS_A_NAME.match(error.text)
            if not wants_a_name or error.file != _FILE or not self._place(error):
                continue
            before = lines[error.line - 2].encode()[: error.column - 1].decode(errors="ignore")
            region = _dispensable(whole.at(sum(len(each) + 1 for each in lines[: error.line - 2]) + len(before)))
            if region is None or ACL_NAME.match(error.unknown_name or ""):
                return text
            self._removed.setdefault(region.name.rpartition("::")[2], []).extend(self._causes(error))
            # Were an overload or a specialisation left, a use would mean that one, and no error would say so.
            siblings = region.parent.children if region.parent and region.name else [region]
            rivals = [each for each in siblings if each.name == region.name and each.kind != "namespace"]
            if not all(map(_dispensable, rivals)):
                return text
            edits += [Edit(each.start, each.end) for each in rivals]
        return edited(text, edits)

    def _place(self, message: Message) -> Line | None:
        places, index = self.expanded.places, message.line - 2  # the text is compiled with one line before it
        return places[index] if message.file == _FILE and 0 <= index < len(places) else None

    def _causes(self, error: Message) -> list[tuple[Line, Message]]:
        """Itself, or else the errors for which what it misses was left out."""
        place = next(filter(None, map(self._place, error.chain)), Line(self.unit.name, 1))
        return list(self._removed.get(error.unknown_name or " ") or [(place, error)])

    def _explained(self, errors: list[Message]) -> RigError:
        return explained([cause for error in errors for cause in self._causes(error)])


def _dispensable(region: Region) -> Region | None:
    """The least around an error that can go without changing what the host does, provided that nothing uses it."""
    while region.parent and region.kind != "namespace":
        if region.kind == "function" and not region.marks and "constexpr" not in region.head:
            return None
        if region.parent.kind == "namespace":
            is_plain_variable = (
                region.kind == "declaration" and not region.marks and not _RUNS_NOTHING.search(region.head)
            )
            return None if is_plain_variable and "=" in region.bare_head and "(" in region.bare_head else region
        if region.parent.kind == "class" and re.match(r"\s*(?:using|typedef|static)\b", region.bare_head):
            return region
        region = region.parent
    return None


def _without_unused(text: str, device_classes: set[str]) -> str:
    """Without the device classes, constants and aliases that nothing names, which saves rounds of compiling."""

    def is_inert(region: Region) -> bool:
        if region.kind == "class":
            return region.name in device_classes and bool(re.search(r"\}\s*;$", text[region.start : region.end]))
        declares_one = "," not in re.sub(r"(?s)\{.*\}", "", region.bare_head) and "operator" not in region.bare_head
        return declares_one and bool(re.search(r"\bconstexpr\b|\busing\s+\w+\s*=", region.bare_head))

    outer = (each for each in outline(text).walk() if each.parent and each.parent.kind == "namespace")
    candidates = {
        each: Counter(re.findall(r"\w+", text[each.start : each.end]))
        for each in outer
        if each.kind != "namespace" and each.name.isidentifier() and is_inert(each)
    }
    words, edits = Counter(re.findall(r"\w+", text)), []
    while unused := [each for each, own in candidates.items() if words[each.name] == own[each.name]]:
        for region in unused:
            words.subtract(candidates.pop(region))
            edits.append(Edit(region.start, region.end))
    return edited(text, edits)
