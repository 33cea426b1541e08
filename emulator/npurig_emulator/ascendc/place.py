"""A line of kernel source, and the errors that point at one."""

from __future__ import annotations

import sys
import threading
import warnings
from collections.abc import Callable
from types import FrameType
from typing import NamedTuple

from npurig.device.errors import CompileError, DeviceFaultError, Finding, FindingKind, NotModelledError

PLACES = "_places"
"""The global of translated code that has, for each of its files, the place of each line."""
AICORE_TIMEOUT = 507014
AICORE_EXCEPTION = 507015


class _RunningBlock(threading.local):
    """A block keeps its thread until it ends."""

    goes_on_after: Callable[[Finding, Place | None], bool] | None = None


running_block = _RunningBlock()


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def compile_error(self, reason: str) -> CompileError:
        """For code that Huawei's compiler would reject too."""
        return CompileError(f"{self}: {reason}")

    def not_modelled(self, what: str, hint: str = "") -> NotModelledError:
        """For code that may be right, and that the emulator cannot run."""
        return NotModelledError(f"{self}: the emulator does not model {what}{hint}")

    def likely_mistake(self, slip: str, what: str) -> NotModelledError:
        """For code that is probably wrong, though only a full compiler could be sure."""
        return NotModelledError(f"{self}: {slip}. If the code is right, the emulator does not model {what}")

    def warn(self, reason: str) -> None:
        """For code that runs here, and that Huawei's guide forbids."""
        warnings.warn_explicit(reason, UserWarning, self.file, self.line)

    def finding(self, kind: FindingKind, detail: str) -> Finding:
        return Finding(kind, detail, file=self.file, line=self.line)

    def report(self, kind: FindingKind, detail: str, other: Place | None = None) -> None:
        """For a finding that the kernel can run past. It is raised, unless it is accepted or all are to be listed.

        `other` is the earlier place, if it is about two.
        """
        go_past(self.finding(kind, detail), other)

    def fault(self, detail: str, code: int = AICORE_EXCEPTION) -> DeviceFaultError:
        """For a run that cannot go on, such as a division by zero."""
        return DeviceFaultError(code, "kernel", f"{self}: {detail}")


def go_past(found: Finding, other: Place | None = None) -> None:
    if not (running_block.goes_on_after and running_block.goes_on_after(found, other)):
        raise found


def here() -> Place:
    """The line of the kernel that this thread is running."""
    frame: FrameType | None = sys._getframe()
    while frame and PLACES not in frame.f_globals:
        frame = frame.f_back
    if frame is None:
        return Place("a constant", 0)
    place: Place = frame.f_globals[PLACES][frame.f_code.co_filename][frame.f_lineno - 1]
    return place
