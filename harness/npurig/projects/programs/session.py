"""What the parts that answer a program's calls share."""

from __future__ import annotations

import itertools
from collections.abc import Sequence

from npurig.device.errors import AclError
from npurig.runtime.device import Device
from npurig.toolchain.host.process import HostProcess

INVALID_ARGUMENT = 100000
INVALID_HANDLE = 107000
NO_CONTEXT = 107002


def refusal(code: int, detail: str) -> AclError:
    """A status that the program gets, as it would from CANN. The name of the call is filled in later."""
    return AclError(code, "", detail)


class Session:
    def __init__(self, device: Device, process: HostProcess) -> None:
        self.device, self.process = device, process
        self.has_context = False
        self.notes: dict[str, None] = {}
        """What the user should know, though it is no finding."""
        self._handles = itertools.count(0x1000, 0x10)

    def require_context(self) -> None:
        if not self.has_context:
            raise refusal(NO_CONTEXT, "call aclrtSetDevice first")

    def next_id(self, kind: str) -> int:
        return self.device.context.next_id(kind)

    def new_handle(self, result: int) -> int:
        """It is stored where `result` points."""
        handle = next(self._handles)
        self.give(result, "Q", handle)
        return handle

    def give(self, result: int, layout: str, value: float) -> None:
        if not result:
            raise refusal(INVALID_ARGUMENT, "the pointer for the result is null")
        self.process.store(result, layout, value)

    def where(self, frames: Sequence[int]) -> str:
        return str(self.process.lines.find(frames) or "an unknown line")

    def note(self, text: str) -> None:
        self.notes[f"{self.where(self.process.frames)}: {text}"] = None
