"""Starting ACL, the device, its contexts, and the latest error."""

from __future__ import annotations

from collections.abc import Callable

from npurig.device.errors import AclError, NotModelledError
from npurig.projects.programs.session import INVALID_HANDLE, Session, refusal

_DEFAULT_CONTEXT = 0x100
_ON_HOST = 1


class Devices:
    """A program has one device, whichever number it gives it. `release` drops all that lies on it."""

    def __init__(self, session: Session, release: Callable[[], None]) -> None:
        self._session, self._release = session, release
        self._is_initialised = False
        self._number: int | None = None
        self._holds = 0
        self._contexts: set[int] = set()
        self._current = _DEFAULT_CONTEXT
        self._status, self._message = 0, ""

    def failed(self, error: AclError) -> None:
        self._status, self._message = error.code, str(error)

    def aclrtGetLastError(self) -> int:
        status, self._status = self._status, 0
        return status

    def aclGetRecentErrMsg(self, text: int, room: int) -> bool:
        message, self._message = self._message, ""
        self._session.process.write(text, message.encode()[: room - 1] + b"\0")
        return bool(message)

    def aclInit(self, configuration: int) -> None:
        if self._is_initialised:
            raise refusal(100002, "it has been called before")
        if configuration and (path := self._session.process.text(configuration)):
            self._session.note(f"aclInit does not read {path}")
        self._is_initialised = True

    def aclFinalize(self) -> None:
        self._is_initialised = False

    def aclrtGetSocName(self, text: int, room: int) -> None:
        self._session.process.write(text, self._session.device.chip.name.encode()[: room - 1] + b"\0")

    def aclrtGetDeviceCount(self, count: int) -> None:
        self._session.give(count, "I", 1)

    def aclrtGetRunMode(self, mode: int) -> None:
        self._session.give(mode, "i", _ON_HOST)

    def aclrtGetDeviceInfo(self, device: int, attribute: int, value: int) -> None:
        chip = self._session.device.chip
        counts = {101: chip.ai_cores, 102: chip.ai_cores, 201: chip.vector_cores}
        if attribute not in counts:
            raise NotModelledError(f"npurig does not model the attribute {attribute} of aclrtGetDeviceInfo")
        self._session.give(value, "q", counts[attribute])

    def aclrtSetDevice(self, device: int) -> None:
        self._choose(device)
        self._holds, self._current = self._holds + 1, _DEFAULT_CONTEXT

    def aclrtGetDevice(self, device: int) -> None:
        self._session.require_context()
        self._session.give(device, "i", self._number or 0)

    def aclrtResetDevice(self, device: int) -> None:
        if device != self._number:
            raise refusal(107001, "that device was never set")
        self._holds = max(self._holds - 1, 0)
        self._release_if_unheld()

    def aclrtResetDeviceForce(self, device: int) -> None:
        self._holds = min(self._holds, 1)
        self.aclrtResetDevice(device)

    def aclrtCreateContext(self, context: int, device: int) -> None:
        self._choose(device)
        self._current = self._session.new_handle(context)
        self._contexts.add(self._current)

    def aclrtDestroyContext(self, context: int) -> None:
        if context not in self._contexts:
            raise refusal(INVALID_HANDLE, "that is not a context from aclrtCreateContext")
        self._contexts.remove(context)
        self._release_if_unheld()

    def aclrtGetCurrentContext(self, context: int) -> None:
        self._session.require_context()
        self._session.give(context, "Q", self._current)

    def aclrtSetCurrentContext(self, context: int) -> None:
        if context not in self._contexts and not (context == _DEFAULT_CONTEXT and self._holds):
            raise refusal(INVALID_HANDLE, "that is not a context")
        self._current = context

    def _choose(self, device: int) -> None:
        if device >= 2**31:
            raise refusal(107001, "the number of the device is negative")
        if self._session.has_context and device != self._number:
            raise NotModelledError(f"npurig does not model a program with two devices ({self._number} and {device})")
        self._number, self._session.has_context = device, True

    def _release_if_unheld(self) -> None:
        if not self._holds and not self._contexts:
            self._release()
            self._session.has_context = False
