"""Every error that npurig raises, apart from `assert_close`'s `AssertionError`."""

from __future__ import annotations

import difflib
from collections.abc import Iterable
from typing import Any, Literal

from npurig.device.acl_codes import explain

__all__ = [
    "AclError",
    "BackendUnavailableError",
    "CompileError",
    "DeviceFaultError",
    "DeviceLostError",
    "Divergence",
    "Finding",
    "InputError",
    "NotModelledError",
    "NotSimulatedError",
    "RigError",
    "StaleHandleError",
    "StaleRecordingError",
    "UnsupportedError",
]

FindingKind = Literal[
    "out-of-bounds",
    "misaligned",
    "uninitialized",
    "missing-barrier",
    "missing-sync",
    "ub-overflow",
    "use-after-free",
    "double-free",
    "invalid-free",
    "leak",
    "read-only",
    "overlap",
    "race",
    "stale-cache",
    "deadlock",
    "queue-misuse",
    "matmul-misuse",
    "bad-tiling",
    "unsupported",
    "table-full",
    "duplicate-key",
    "table-mismatch",
    "device-pointer",
    "crash",
    "hang",
    "stale-acceptance",
]


class RigError(Exception):
    """The base of all npurig errors. `exit_code` is what a command exits with when it meets one."""

    exit_code = 2

    def __reduce__(self) -> tuple[Any, ...]:
        # Subclasses build their message from fields, so the constructor cannot be called again with `args`.
        return type(self).__new__, (type(self), *self.args), self.__dict__


class InputError(RigError):
    """A file or an argument cannot be used. The message names the cause and the place."""


class CompileError(InputError):
    """Kernel source that the compiler, or the emulator in its place, rejects."""


class NotModelledError(RigError):
    """Something that a card could run and the emulator does not model."""


class UnsupportedError(RigError):
    """Something that the chosen chip lacks."""


class NotSimulatedError(UnsupportedError):
    """Something that the chip has, and that npurig does not run on Huawei's simulator. A test that meets it skips."""


class BackendUnavailableError(RigError):
    """The backend that was asked for cannot run on this host."""


class StaleHandleError(RigError):
    """A device, or something on it, was used after the test that it belongs to."""


class StaleRecordingError(RigError):
    """A test no longer issues the commands that were recorded, so the recording says nothing about it."""


class AclError(RigError):
    """A status other than success from CANN, or the one that the emulator returns in its place.

    If `own` is true, npurig chose the status by a check of its own, and it shows nothing about CANN.
    """

    own = False  # older recordings do not say

    def __init__(self, code: int, call: str, detail: str = "", *, own: bool = False) -> None:
        self.code = code
        self.call = call
        self.detail = detail
        self.own = own
        meaning = "npurig's own status, not CANN's" if own else explain(code)
        summary = f"{call} failed with {code} ({meaning})"
        super().__init__(f"{summary}: {detail}" if detail else summary)


class DeviceFaultError(AclError):
    """The device faulted or timed out. On a card, the process that held it is unusable afterwards."""

    exit_code = 1


class DeviceLostError(DeviceFaultError):
    """The process that held the device hung or crashed. CANN returned nothing, so `code` is 0."""

    def __init__(self, call: str, detail: str) -> None:
        super().__init__(0, call, detail)
        self.args = (f"the device's process was lost during {call}: {detail}",)


class Finding(RigError):
    """A bug that one of the emulator's checks caught, and that a card might hide.

    `file` and `line` give the place in kernel source, where there is one.
    """

    exit_code = 1

    def __init__(self, kind: FindingKind, detail: str, *, file: str | None = None, line: int | None = None) -> None:
        self.kind = kind
        self.detail = detail
        self.file = file
        self.line = line
        place = f"{file}:{line}: " if file else ""
        super().__init__(f"{place}{kind}: {detail}")


class Divergence(RigError):
    """In lockstep, the subject and the emulator disagreed about one command."""

    exit_code = 1

    def __init__(
        self, step: int, command: str, detail: str, *, output: str | None = None, mismatch: Any = None
    ) -> None:
        self.step = step
        self.command = command
        self.detail = detail
        self.output = output
        self.mismatch = mismatch
        """An `npurig.compare.Mismatch` if arrays differ, or else None."""
        subject = f"output '{output}' diverges" if output else "the two sides diverge"
        super().__init__(f"step {step}, {command}: {subject}\n{detail}")


def unknown_name(what: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a failed look-up: it offers the nearest names, or all of them if none is near."""
    names = {candidate.lower(): candidate for candidate in known}
    near = [names[match] for match in difflib.get_close_matches(name.lower(), names)]
    hint = f"did you mean {' or '.join(near)}?" if near else f"known: {', '.join(names.values()) or 'none'}"
    return InputError(f"unknown {what} {name!r}; {hint}")
