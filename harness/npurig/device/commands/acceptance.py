"""A finding that the user knows of, and wants the emulator to go on past."""

from __future__ import annotations

import re
from typing import get_args

import msgspec

from npurig.device.errors import FindingKind, InputError, unknown_name

_COLONS = ":\N{FULLWIDTH COLON}"
_PLACE = rf"(?P<file>.+?)\s*[{_COLONS}]\s*(?P<line>[0-9]{{1,9}})"


class Acceptance(msgspec.Struct, frozen=True):
    kind: str
    file: str
    line: int
    reason: str

    @classmethod
    def of(cls, kind: str, place: str, reason: str) -> Acceptance:
        kinds, spelled = get_args(FindingKind), re.sub(r"[\s_]", "-", str(kind).strip().lower())
        if spelled not in kinds:
            raise unknown_name("kind of finding", str(kind), kinds)
        if not (found := re.fullmatch(_PLACE, str(place).strip())):
            raise InputError(f"a finding's place is FILE:LINE, such as add.asc:12, not {place!r}")
        if not isinstance(reason, str) or not reason.strip():
            raise InputError(f"accepting the {spelled} finding at {place} needs a reason")
        return cls(spelled, found["file"], int(found["line"]), " ".join(reason.split()))

    @classmethod
    def parse(cls, written: str) -> Acceptance:
        """As a finding starts, with the reason in place of its detail."""
        form = rf"(?s)(?P<place>{_PLACE})\s*[{_COLONS}](?P<kind>[^{_COLONS}]+)(?:[{_COLONS}](?P<reason>.*))?"
        if not (found := re.fullmatch(form, written)):
            raise InputError(f"write a finding to accept as 'FILE:LINE: KIND: REASON', not {written!r}")
        return cls.of(found["kind"], found["place"], found["reason"])

    def covers(self, kind: str, file: str, line: int) -> bool:
        """Either name of the file may leave out leading folders."""
        ours, theirs = ([word for word in re.split(r"[/\\]", each) if word.strip(".")] for each in (self.file, file))
        shared = min(len(ours), len(theirs))
        return (kind, line) == (self.kind, self.line) and ours[-shared:] == theirs[-shared:]

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {self.kind}: {self.reason}"
