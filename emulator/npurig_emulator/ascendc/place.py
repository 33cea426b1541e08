"""A line of kernel source, and the errors that point at one."""

from __future__ import annotations

import warnings
from typing import NamedTuple

from npurig.device.errors import CompileError, DeviceFaultError, Finding, FindingKind, NotModelledError

AICORE_TIMEOUT = 507014
AICORE_EXCEPTION = 507015


class Place(NamedTuple):
    file: str
    line: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}"

    def reject(self, reason: str) -> CompileError:
        """For code that Huawei's compiler would reject too."""
        return CompileError(f"{self}: {reason}")

    def refuse(self, what: str, hint: str = "") -> NotModelledError:
        """For code that may be right, and that the emulator cannot run."""
        return NotModelledError(f"{self}: the emulator does not model {what}{hint}")

    def doubt(self, slip: str, what: str) -> NotModelledError:
        """For code that is probably wrong, though only a full compiler could be sure."""
        return NotModelledError(f"{self}: {slip}. If the code is right, the emulator does not model {what}")

    def warn(self, reason: str) -> None:
        """For code that runs here, and that Huawei's guide forbids."""
        warnings.warn_explicit(reason, UserWarning, self.file, self.line)

    def finding(self, kind: FindingKind, detail: str) -> Finding:
        return Finding(kind, detail, file=self.file, line=self.line)

    def fault(self, detail: str, code: int = AICORE_EXCEPTION) -> DeviceFaultError:
        """For a run that cannot go on, such as a division by zero."""
        return DeviceFaultError(code, "kernel", f"{self}: {detail}")
