"""What clang says, as data: its messages, and the line markers in what it has preprocessed."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from functools import cache
from importlib import resources

_MESSAGE = re.compile(r"^(?:(.*?):(\d+):(\d+): )?(?:fatal )?(error|warning|note): (.*)$", re.MULTILINE)
UNKNOWN_NAME = re.compile(
    r"(?:use of undeclared identifier|unknown (?:type|template) name|no (?:member|type|template) named) '(\w+)'"
    r"(?: in (namespace |the global namespace)?(?:'(.*?)')?)?"
)
_MARKER = re.compile(r'# (\d+) "(.*)"[ \d]*$')
_SPELLINGS = {
    r" \(aka '.*?'\)": "",
    r"\b_Float16\b": "half",
    r"\b__bf16\b": "bfloat16_t",
    r"__attribute__\(\(address_space\(1\)\)\)": "__gm__",
    r"__attribute__\(\(address_space\(3\)\)\)": "__ubuf__",
    r" \[-W[\w+-]+\]$": "",
}


@dataclass
class Message:
    file: str
    line: int
    column: int
    """In bytes, from 1."""
    text: str
    notes: list[Message] = field(default_factory=list)

    @property
    def chain(self) -> list[Message]:
        """Where it arose, and then each place that asked for the template around that."""
        return [
            self,
            *(each for each in self.notes if re.match(r"in (instantiation|implicit|evaluation)|while ", each.text)),
        ]

    @property
    def unknown_name(self) -> str | None:
        found = UNKNOWN_NAME.match(self.text)
        return found[1] if found else None

    @property
    def holds_for_every_instance(self) -> bool:
        """Whether a template is wrong here whatever its arguments are."""
        found = UNKNOWN_NAME.match(self.text)
        if found:
            return bool(found[2] or not found[3] or found[3].startswith("AscendC::"))
        return self.text.startswith("expected ")


def read_messages(messages: str, kind: str = "error") -> list[Message]:
    found: list[tuple[str, Message]] = []
    for file, line, column, level, text in _MESSAGE.findall(messages):
        for pattern, spelling in _SPELLINGS.items():
            text = re.sub(pattern, spelling, text)
        message = Message(file, int(line or 0), int(column or 0), text)
        if level != "note":
            found.append((level, message))
        elif found:
            found[-1][1].notes.append(message)
    return [message for level, message in found if level == kind]


@cache
def ascend_c_names() -> frozenset[str]:
    lines = resources.files(__package__).joinpath("ascend_c_names.txt").read_text("utf-8").split("\n")
    return frozenset(name for line in lines if not line.startswith("#") for name in line.split())


def line_marker(line: str) -> tuple[str, int] | None:
    """The file and the number of the line that follows."""
    found = _MARKER.match(line)
    return (_unescaped(found[2]), int(found[1])) if found else None


def _unescaped(name: str) -> str:
    return name.encode().decode("unicode_escape").encode("latin-1").decode(errors="replace") if "\\" in name else name
