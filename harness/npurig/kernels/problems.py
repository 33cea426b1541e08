"""What can be wrong with a file: errors, which stop GE's loader, and problems, which it passes over."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from npurig.device.errors import InputError

# What ACL's public functions return. GE's inner functions have finer statuses, which their callers replace.
NO_HEADER = 100000
BAD_CONTAINER = 145000
BAD_PATH = 145002
OVERRUN = 145006
GE_FAILURE = 500002

_LONGEST_QUOTE = 200

ProblemKind = Literal[
    "truncated-store",
    "bad-item-magic",
    "duplicate-kernel",
    "missing-kernel",
    "unused-kernel",
    "task-mismatch",
    "weight-out-of-range",
    "duplicate-partition",
    "partition-offset",
    "trailing-bytes",
    "graph-only",
    "damaged-kernel",
    "io-mismatch",
    "checksum",
    "bad-json",
    "bad-metadata",
    "function-mismatch",
    "no-function",
    "unknown-magic",
    "debug-build",
    "wrong-chip",
]


class ModelError(InputError):
    """A file that cannot be read as a model. `acl_code` is what loading it through ACL returns, where that is known."""

    def __init__(self, origin: str, detail: str, acl_code: int | None = None) -> None:
        self.detail = detail
        self.acl_code = acl_code
        super().__init__(f"{origin} is not a readable model: {detail}")


class BinaryError(InputError):
    """A file that cannot be read as a kernel. `changed` is true if it also fails the checksum in its `.json`."""

    def __init__(self, origin: str, detail: str, sha256: str | None = None, *, changed: bool = False) -> None:
        self.detail = detail
        self.sha256 = sha256
        self.changed = changed
        super().__init__(f"{origin} is not a readable kernel: {detail}")


@dataclass(frozen=True)
class Problem:
    """Something wrong in a model or a kernel that can still be read. `op` and `kernel` name what it concerns."""

    kind: ProblemKind
    detail: str
    op: str | None = None
    kernel: str | None = None
    submodel: int = 0

    def __str__(self) -> str:
        place = f"submodel {self.submodel}: " if self.submodel else ""
        return f"{place}{self.kind}: {self.detail}"


def quoted(name: str) -> str:
    """A name from a file, fit for a message. Damage can make it binary data of any length."""
    return repr(name[:_LONGEST_QUOTE]) + ("..." if len(name) > _LONGEST_QUOTE else "")
