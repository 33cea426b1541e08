"""The card as a backend. It lives in a worker process, whose environment is CANN's."""

from __future__ import annotations

import threading
from typing import Any

from npurig.cann.acl import Acl
from npurig.cann.cleanup import Cleanup
from npurig.cann.host import Settings
from npurig.cann.memory import Memory
from npurig.cann.models import Models
from npurig.cann.operators import Operators
from npurig.cann.profiling import Profiler
from npurig.cann.programs import Programs
from npurig.cann.session import Session
from npurig.cann.streams import Streams
from npurig.device import commands
from npurig.device.backend import Handlers
from npurig.device.errors import InputError, NotModelledError, StaleHandleError
from npurig.runtime.worker import Card, command_timeout

_PARTS = (Operators, Programs, Models, Profiler)

# Shares of the worker's deadline. CANN's own timeouts come first, so that the error names the task.
_KERNEL_SHARE, _WAIT_SHARE = 0.5, 0.8
_LONGEST_SECONDS = 1_000_000


class CannBackend:
    def __init__(self, card: Card, settings: Settings) -> None:
        self.info = settings.info
        self._acl = acl = Acl(settings.installation)
        self._device_id = card.logical_id
        self._session: Session | None = None
        self._handlers: Handlers = {}
        self._test = Cleanup()
        deadline = min(command_timeout(), _LONGEST_SECONDS)
        self._wait_ms = max(1, int(deadline * _WAIT_SHARE * 1000))
        with Cleanup() as undo:
            acl.aclInit(None)
            undo.later(acl.release, "aclFinalize")
            acl.aclrtSetDevice(self._device_id)
            undo.later(acl.release, "aclrtResetDevice", self._device_id)
            self._context, self._thread = acl.aclrtGetCurrentContext(), threading.current_thread()
            acl.where_supported("aclrtSetOpExecuteTimeOut", max(1, int(deadline * _KERNEL_SHARE)))
            self._opened = undo.pop_all()

    def execute(self, command: commands.Command) -> Any:
        self._enter_context()
        if isinstance(command, commands.Begin):
            return self._begin()
        if self._session is None:
            raise StaleHandleError(f"{command} came outside a test: send Begin first")
        if isinstance(command, commands.End):
            outcome = commands.Outcome(leaks=self._session.memory.leaks(), labels=tuple(self._session.labels))
            self._end()
            return outcome
        handler = self._handlers.get(type(command))
        if handler is None:
            raise NotModelledError(f"the CANN backend has no command {type(command).__name__}")
        return handler(command)

    def close(self) -> None:
        with self._opened:
            self._enter_context()
            self._end()

    def _enter_context(self) -> None:
        """A context belongs to a thread."""
        if threading.current_thread() is not self._thread:
            self._acl.aclrtSetCurrentContext(self._context)
            self._thread = threading.current_thread()

    def _begin(self) -> None:
        if self._session is not None:
            raise InputError("this backend is in use by another Device: close that one first")
        with Cleanup() as undo:
            streams = Streams(self._acl, self._wait_ms)
            undo.later(streams.close)
            streams.create(0)
            memory = Memory(self._acl, streams)
            undo.later(memory.close)
            at_end = undo.enter_context(Cleanup())
            undo.later(streams.drain)
            session = Session(self._acl, self._device_id, self.info.chip, memory, streams, at_end)
            self._handlers = streams.handlers() | memory.handlers()
            for part in _PARTS:
                self._handlers |= part(session).handlers()
            self._session, self._test = session, undo.pop_all()

    def _end(self) -> None:
        self._session, self._handlers = None, {}
        self._test.close()
