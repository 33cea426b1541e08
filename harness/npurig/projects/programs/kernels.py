"""Kernels as the host sees them: a stub for each, its launches, and the name by which a device knows an instance."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import NamedTuple

from npurig.device.errors import NotModelledError
from npurig.projects.programs.expanded import Edit
from npurig.toolchain.outline import Region
from npurig.toolchain.respelling import LAUNCH
from npurig.toolchain.text import LITERAL

_TOKEN = re.compile(rf"{LITERAL}|->|<<|<=|>=|[()\[\]{{}}<>,]")
_LAUNCH = re.compile(rf"{LITERAL}|{LAUNCH}\s*(?=\()")
_NAME_AT_END = re.compile(r"(?:(?:\b(?!return\b|else\b|do\b)\w+\s*)?(?:::|\.|->)\s*(?:template\s+)?)*\w+\s*$")
_QUALIFIERS = r"const|volatile|struct|class|enum|typename|__restrict\w*"
_NUMBER = r"(?:std::)?u?int\d+_t|(?:std::)?size_t|bool|char|short|int|long|signed|unsigned|float|double|_Float16|__bf16"
_FLOATS = {"half": "_Float16", "bfloat16_t": "__bf16"}
_ESCAPES = {"a": 7, "b": 8, "t": 9, "n": 10, "v": 11, "f": 12, "r": 13}


def _pieces(text: str, start: int) -> tuple[list[str], int]:
    """What commas separate inside the bracket that opens at `start`, and where that ends."""
    pieces, done, opened = [], start + 1, []
    for token in _TOKEN.finditer(text, start):
        mark = token[0]
        if mark in ("(", "[", "{", "<"):
            opened.append(mark)
        elif mark == ">" and opened[-1] == "<":
            opened.pop()
        elif mark in (")", "]", "}"):
            while opened.pop() == "<" and opened:  # it was a comparison
                pass
        if not opened or (mark == "," and len(opened) == 1):
            pieces.append(text[done : token.start()].strip())
            done = token.end()
        if not opened:
            break
    return [each for each in pieces if each], done


class Parameter(NamedTuple):
    declaration: str
    type: str
    value: str
    """The expression that passes it on."""

    @property
    def type_by_name(self) -> str:
        """Its type in `aclrtlaunch_NAME`, where none of the source's own types is known."""
        words = [_FLOATS.get(each, each) for each in re.sub(rf"\b(?:{_QUALIFIERS})\b", " ", self.type).split()]
        return " ".join(words) if all(re.fullmatch(_NUMBER, each) for each in words) else "const void*"


def _parameter(number: int, written: str) -> Parameter:
    declared, equals, default = written.partition("=")
    found = re.fullmatch(r"(?s)(.*[\s*&>.])(\w+)\s*((?:\[.*\])?)\s*", declared)
    is_named = found and re.sub(rf"\b(?:{_QUALIFIERS})\b", "", found[1]).strip()
    if found and is_named and not re.fullmatch(f"{_NUMBER}|{_QUALIFIERS}", found[2]):
        type_, name = found[1] + "*" * bool(found[3]), found[2]
    else:
        type_, name = declared, f"npurig_{number}"
        written = f"{declared} {name}{equals}{default}"
    return Parameter(written, type_, f"{name}..." if "..." in type_ else name)


class Kernel:
    """A `__global__` function with a body."""

    def __init__(self, region: Region) -> None:
        self._region, self.name = region, region.name.rpartition("::")[2]
        scopes = [each.name for each in reversed([*region.around()]) if each.name]
        self._qualified_name = "::".join(scopes)
        self.is_template = bool(re.search(r"\btemplate\b", region.head))
        opening = re.search(rf"(?s)\b{re.escape(self.name)}\s*(?:<.*?>\s*)?\(", region.head)
        if not self.name or opening is None:
            raise NotModelledError(f"npurig cannot find the parameters of the kernel '{' '.join(region.head.split())}'")
        self._opening = region.start + opening.end() - 1
        written, self._closing = _pieces(region.text, self._opening)
        self._parameters = [_parameter(*each) for each in enumerate(written) if each[1] != "void"]

    def stub(self, source: int, *, by_name: bool) -> Iterator[Edit]:
        """Its body becomes a launch. With `by_name`, the function behind `ACLRT_LAUNCH_KERNEL` follows it."""
        values = "".join(f", {each.value}" for each in self._parameters)
        body = f'{{ ::npurig::launch({source}, "{self._qualified_name}", __PRETTY_FUNCTION__{values}); }}'
        if by_name:
            # The label keeps it from clashing with a declaration of the user's.
            head = self._launcher(f"npurig_launch_{self.name}")
            body += f' {head} asm("aclrtlaunch_{self.name}"); __attribute__((nodebug)) {head} '
            body += f"{{ return ::npurig::launch_by_name({self.name}, npurig_blocks, npurig_stream{values}); }}"
        yield Edit(self._opening, self._closing, f"({', '.join(each.declaration for each in self._parameters)})")
        yield Edit(self._region.brace, self._region.end, body)

    def instances(self, compiled: bytes) -> Iterator[str]:
        """Each instance of its stub has left a signature among the strings of the host's object."""
        signature = rb"void (?:[\w:]|\(anonymous namespace\))*\b%b[<(][^\0]*\](?=\0)" % re.escape(self.name.encode())
        for found in re.findall(signature, compiled) if self.is_template else ():
            yield entry_of(self._qualified_name, found.decode(errors="replace"))

    @property
    def launcher_declaration(self) -> str:
        return self._launcher(f"aclrtlaunch_{self.name}") + ";"

    def _launcher(self, name: str) -> str:
        parameters = "".join(f", {each.type_by_name} {each.value}" for each in self._parameters)
        return f'extern "C" uint32_t {name}(uint32_t npurig_blocks, void* npurig_stream{parameters})'


def launches(text: str) -> Iterator[Edit]:
    """`kernel<<<parts>>>(arguments)` becomes `(configure(parts), kernel(arguments))`."""
    for found in _LAUNCH.finditer(text) if "<<<" in text else ():
        if found["launch"]:
            start, (_, end) = _start_of_callee(text, found.start()), _pieces(text, found.end())
            yield Edit(start, start, f"(::npurig::configure({found['launch'][3:-3]}), ")
            yield Edit(found.start(), found.end())
            yield Edit(end, end, ")")


def _start_of_callee(text: str, end: int) -> int:
    """A name with any template arguments or index, or an expression in parentheses."""
    at = len(text[:end].rstrip())
    while text[at - 1] in ")]>":
        closer, depth = text[at - 1], 0
        opener, parentheses = {")": "(", "]": "[", ">": "<"}[closer], 0
        while at:
            at -= 1
            if closer == ">":
                parentheses += (text[at] == ")") - (text[at] == "(")
            if not parentheses and text[at - 1 : at + 1] != "->":
                depth += (text[at] == closer) - (text[at] == opener)
                if not depth:
                    break
        if closer == ")" or not at:
            return at
    name = _NAME_AT_END.search(text, max(at - 300, 0), at)
    return name.start() if name else at


def entry_of(name: str, signature: str) -> str:
    """From clang's `__PRETTY_FUNCTION__`, which for an instance ends as in `[T = float, N = 8]`."""
    signature = re.sub(r"'(\\.[^']*|[^'])'", _character_code, signature.replace("(anonymous namespace)::", ""))
    if not signature.endswith("]") or ") [" not in signature:
        return name
    values = []
    for each in _pieces(signature, signature.index(") [") + 2)[0]:
        value = each.partition(" = ")[2]
        values += _pieces(value, 0)[0] if value.startswith("<") else [value]
    entry = f"{name}<{', '.join(values)}>"
    for ascend_cs, clangs in _FLOATS.items():
        entry = re.sub(rf"\b{clangs}\b", ascend_cs, entry)
    return entry


def _character_code(found: re.Match[str]) -> str:
    """clang writes an 8-bit number as a character."""
    written = found[1]
    if written.startswith("\\x"):
        return str(int(written[2:], 16))
    return str(_ESCAPES.get(written[1:], ord(written[-1])))
