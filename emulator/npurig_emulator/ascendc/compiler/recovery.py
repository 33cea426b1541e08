"""Leaving out what does not compile, so that host code, or one kernel that we do not model, stops no other kernel.

A block with an error is replaced by a marker, which refuses any kernel that reaches it. clang drops one that is in a
branch of another tiling key. A declaration with an error is removed, and then its uses fail in the next round.
"""

from __future__ import annotations

import itertools
import re
from functools import cached_property

from npurig.device.errors import CompileError, RigError
from npurig.toolchain import clang
from npurig.toolchain.messages import Message, read_messages
from npurig.toolchain.outline import Region, outline
from npurig_emulator.ascendc.compiler import diagnostics, headers, missing_headers, rivals
from npurig_emulator.ascendc.compiler.preprocessed import Preprocessed
from npurig_emulator.ascendc.place import Place

FILE = "/npurig/preprocessed.cpp"
MAX_ROUNDS = 50
_HOLDS_NO_DATA = re.compile(r"\s*(?:using|typedef|static|static_assert|friend|enum)\b")
_BRANCH = re.compile(r"\s*(?:(?P<condition>(?:else\s+)?if\s*(?:constexpr\s*)?\()|else\b)")
_REST_OF_STATEMENT = re.compile(r"[^;{}]*;")
_BETWEEN_SHORT_FLOATS = re.compile(
    r"assigning to '(half|bfloat16_t)' from incompatible type '(const )?(half|bfloat16_t)'"
)
_GENERATED = (
    ", and the source does not define it. If the build generates it from BEGIN_TILING_DATA_DEF, that was not found in "
    "op_host, so define the struct and name it in REGISTER_TILING_DEFAULT"
)


class Recovery:
    """`extra` is text of our own that follows the user's.

    Without `keeps_layout`, a class may lose any member. That is only for code that will not be run.
    """

    def __init__(self, text: Preprocessed, extra: str, *, keeps_layout: bool = True) -> None:
        self._text, self._unit, self._keeps_layout = text, text.unit, keeps_layout
        self._lines = [*text.own_text.split("\n"), *extra.split("\n")]
        self.refusals: list[RigError] = []
        """Why each block was left out, by the number in its marker."""
        self.removed: dict[str, RigError] = {}
        """Why each declaration was, by its name."""
        self.rejection: RigError | None = None
        """The first error in device code that Huawei's compiler would report too, even if no kernel reaches it."""
        self._lacks: RigError | None = None
        self._first_round: set[tuple[int, str]] = set()
        self._was_cut_short = False
        if text.missing:
            missing_headers.require_harmless(text, outline(text.own_text))

    def place(self, file: str, line: int) -> Place | None:
        places = self._text.places
        return places[line - 1] if FILE.endswith(file) and 0 < line <= len(places) else None

    @property
    def texts(self) -> dict[str, str]:
        return {FILE: "\n".join(self._lines)}

    def replace_extra(self, extra: str) -> None:
        """What has been left out of the user's text stays out."""
        self._lines[len(self._text.lines) :] = extra.split("\n")
        self._first_round = set()

    def compile(self) -> str:
        unit, text = self._unit, self._text
        system = ["" if place else line for line, place in zip(text.lines, text.places, strict=True)]
        words = [*headers.arguments(unit.chip.arch, unit.side), "-emit-llvm", FILE]
        for _ in range(MAX_ROUNDS):
            whole = "\n".join(map("".join, itertools.zip_longest(self._lines, system, fillvalue="")))
            result = clang.run(
                unit.name, words, {FILE: whole}, headers.precompiled(unit.chip.arch, unit.side, unit.has_threads)
            )
            if result.succeeded:
                return result.output.decode(errors="replace")
            errors = diagnostics.without_echoes(read_messages(result.messages))
            if not (self._convert_short_floats(errors) or self._leave_out(errors)):
                break
        raise self.rejection or next(iter([*self.removed.values(), *self.refusals]), None) or self._explained(errors[0])

    def _convert_short_floats(self, errors: list[Message]) -> bool:
        """Huawei's compiler assigns one 16-bit float to the other, and clang does not. True if a line changed."""
        changed = set()
        for error in errors:
            if error.file == FILE and error.line not in changed and _BETWEEN_SHORT_FLOATS.match(error.text):
                line = self._lines[error.line - 1]
                before = line.encode()[: error.column - 1].decode(errors="ignore")
                value, end, after = line[len(before) :].partition(";")
                if end and before.rstrip().endswith("=") and not value.startswith("__npurig_widened"):
                    self._lines[error.line - 1] = f"{before}__npurig_widened({value});{after}"
                    changed.add(error.line)
        return bool(changed)

    def _explained(self, error: Message) -> RigError:
        places = filter(None, (self.place(each.file, each.line) for each in error.chain))
        place = next(places, Place(self._unit.name, 1))
        if line := self._class_without_semicolon(error):
            return (self.place(FILE, line) or place).compile_error("expected ';' after class")
        found = diagnostics.explained(error, place, self._words)
        if (isinstance(found, CompileError) or error.unknown_name) and self._uses_tensor_api:
            return place.not_modelled("the tensor API (AscendC::Te, in tensor_api/)")
        if isinstance(found, CompileError) and error.unknown_name and self._text.missing:
            return missing_headers.error(
                self._text, self._text.missing[0], f", so '{error.unknown_name}' is unknown at {place}"
            )
        if isinstance(found, CompileError) and error.text.startswith("unknown type name") and self._lacks_tiling:
            return place.not_modelled(f"'{error.unknown_name}'", _GENERATED)
        return found

    @cached_property
    def _uses_tensor_api(self) -> bool:
        """None of it is declared, so any error may follow from that."""
        return "Te" in self._words and any("tensor_api/" in text for text in self._unit.texts.values())

    @cached_property
    def _lacks_tiling(self) -> bool:
        """Whether `GET_TILING_DATA` reads a struct that an operator's build would generate, and that was not found."""
        return "RegisteredTilingData" in self._words and "using RegisteredTilingData" not in self._text.own_text

    @cached_property
    def _words(self) -> set[str]:
        return set(re.findall(r"\b[A-Za-z]\w*", self._text.own_text))

    def _class_without_semicolon(self, error: Message) -> int | None:
        """The line where it ends. Before `extern "C"`, clang blames what follows."""
        if error.text != "expected unqualified-id" or error.file != FILE:
            return None
        before = "\n".join(self._lines[: error.line - 1]).rstrip()
        closes_class = before.endswith("}") and outline(before).at(len(before) - 1).kind == "class"
        return before.count("\n") + 1 if closes_class else None

    def _leave_out(self, errors: list[Message]) -> bool:
        """Whether anything changed."""
        text = "\n".join(self._lines)
        whole, starts = outline(text), [0, *itertools.accumulate(len(line) + 1 for line in self._lines)]
        if not self._first_round or self._was_cut_short:
            self._first_round |= {(each.line, each.text) for each in errors}
        self._was_cut_short = any(each.text.startswith("too many errors") for each in errors)
        blamed: dict[Region, RigError] = {}
        askers: dict[Region | None, list[Message]] = {}

        def offset(at: Message) -> int:
            return starts[at.line - 1] + len(self._lines[at.line - 1].encode()[: at.column - 1].decode(errors="ignore"))

        for error in errors:
            chain = [each for each in error.chain if each.file == FILE and self._lines[each.line - 1]]
            if not chain:
                continue
            # clang says who asked for an instance only with the first of its errors in a row.
            if len(error.chain) == 1:
                chain += askers.get(_definition(whole, offset(error)), [])
            askers = {_definition(whole, offset(each)): chain[after:] for after, each in enumerate(chain, 1)}
            at = chain[0 if error.holds_for_every_instance else -1]
            if region := self._culprit(whole, offset(at)):
                self._blame(whole, region, self._reason(error, region), blamed)
                if region.kind == "declaration" and text[region.end - 1] != ";":
                    break  # clang has skipped to the next semicolon, so its later errors may be false
        edited = _without(text, {region: self._number(reason) for region, reason in blamed.items()})
        self._lines = edited.split("\n")
        return edited != text

    def _reason(self, error: Message, region: Region) -> RigError:
        """An error that may only follow from an earlier one takes that one's reason."""
        text, own = region.text[region.start : region.end], self._explained(error)
        if error.unknown_name in self.removed:
            return self.removed[error.unknown_name]
        if isinstance(own, CompileError) or not error.unknown_name:
            if earlier := next((self.removed[name] for name in re.findall(r"\w+", text) if name in self.removed), None):
                return earlier
            if self._lacks and (error.line, error.text) not in self._first_round:
                return self._lacks
        if not isinstance(own, CompileError):
            self._lacks = self._lacks or own
        elif _is_device_code(region, error) and not self._lacks:
            self.rejection = self.rejection or own
        return own

    def _blame(self, whole: Region, region: Region, reason: RigError, blamed: dict[Region, RigError]) -> None:
        if region in blamed:
            return
        blamed[region] = reason
        if region.kind == "block":
            return
        if name := region.name:
            self.removed.setdefault(name.rpartition("::")[2], reason)
        for use in rivals.doubtful_uses(whole, region):
            if (user := self._culprit(whole, use)) and not (name and user.name == name):
                self._blame(whole, user, reason, blamed)

    def _number(self, reason: RigError) -> int:
        if reason not in self.refusals:
            self.refusals.append(reason)
        return self.refusals.index(reason)

    def _culprit(self, whole: Region, offset: int) -> Region | None:
        """The least that can be left out."""
        region = whole.at(offset)
        while self._keeps_layout and (owner := region.parent) and owner.kind == "class":
            if _may_leave_its_class(region, owner):
                break
            region = owner
        if region.kind == "block":
            return _branch_without_braces(region, offset) or region
        return None if region.kind == "namespace" else region


def _definition(whole: Region, offset: int) -> Region | None:
    return next((each for each in whole.at(offset).around() if each.kind in ("function", "class")), None)


def _branch_without_braces(block: Region, offset: int) -> Region | None:
    """The one statement after `if (...)` or `else`, which may be another tiling key's."""
    text = block.text
    start = max(text.rfind(mark, block.start, offset) for mark in ";{}") + 1
    head, statement = _BRANCH.match(text, start, offset), _REST_OF_STATEMENT.match(text, offset)
    if not head or not statement:
        return None
    start = head.end()
    if head["condition"]:
        depths = itertools.accumulate((each == "(") - (each == ")") for each in text[start:offset])
        if (length := next((at for at, depth in enumerate(depths, 1) if depth < 0), None)) is None:
            return None
        start += length
    # A statement of control might own an `else`, or have a `;` in its head.
    if re.search(r"""\b(?:if|for|while|do|switch)\b|["']""", text[start : statement.end()]):
        return None
    return Region("block", text, start, start, statement.end(), block)


def _may_leave_its_class(member: Region, owner: Region) -> bool:
    """Data would change the layout, and what C++ calls unasked has no uses that would fail."""
    if member.declares_function:
        return member.name not in (owner.name, f"~{owner.name}") and "operator" not in member.bare_head
    return bool(_HOLDS_NO_DATA.match(member.bare_head)) or (member.kind == "class" and bool(member.name))


def _is_device_code(region: Region, error: Message) -> bool:
    """A declaration that names something unknown may be the host's, and so may a class with no device method."""
    function = next((each for each in region.around() if each.declares_function), None)
    if function:
        return bool(function.marks - {"host"})
    methods = [each for each in region.children if each.declares_function and "constexpr" not in each.head]
    if methods and not any(each.marks - {"host"} for each in methods):
        return False
    return not error.unknown_name and error.text != "expected class name"


def _without(text: str, regions: dict[Region, int]) -> str:
    """Every line stays where it is, and so does a `#pragma pack`, which holds for what follows."""
    parts, done = [], 0
    for region in sorted(regions, key=lambda each: (each.start, -each.end)):
        if region.start >= done:
            marker = f"{{ __npurig_left_out({regions[region]}); }}" if region.kind == "block" else ""
            kept = re.findall(r"\n(?:#pragma pack.*)?", text[region.start : region.end])
            parts += [text[done : region.start], marker, *kept]
            done = region.end
    return "".join(parts) + text[done:]
