"""What is wrong with a capture that can still be read."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

ProblemKind = Literal[
    "missing-file",
    "truncated",
    "bad-record",
    "unknown-record",
    "unfinished",
    "unmatched",
    "impossible-counter",
    "empty",
]


@dataclass(frozen=True)
class Problem:
    """One fault in a capture. `file` is relative to the `PROF_*` folder, and `offset` counts bytes into it."""

    kind: ProblemKind
    detail: str
    file: str | None = None
    offset: int | None = None

    @property
    def hides_ops(self) -> bool:
        """Whether the tables may lack something because of it."""
        return self.kind not in ("impossible-counter", "empty")

    def __str__(self) -> str:
        place = self.file if self.offset is None else f"{self.file} at byte {self.offset}"
        return f"{self.kind}: {place}: {self.detail}" if self.file else f"{self.kind}: {self.detail}"
