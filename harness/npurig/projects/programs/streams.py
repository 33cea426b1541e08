"""Streams and events. They also track which copies of pinned memory a wait of the host has seen to their end."""

from __future__ import annotations

import time
from collections.abc import Callable, Hashable
from typing import Any, NamedTuple

from npurig.device import commands
from npurig.device.errors import NotModelledError
from npurig.projects.programs.session import INVALID_HANDLE, Session, refusal


class _Record(NamedTuple):
    event: int
    behind: frozenset[Hashable]
    time: float


class Streams:
    def __init__(self, session: Session) -> None:
        self._session, self._execute = session, session.device.execute
        self._ids = {0: 0}
        self._events: dict[int, _Record | None] = {}
        self._behind: dict[int, set[Hashable]] = {0: set()}
        self.on_wait: Callable[[set[Any]], None] = lambda finished: None
        """Is given the marks that a wait of the host has passed."""

    def id_of(self, handle: int) -> int:
        self._session.require_context()
        if handle not in self._ids:
            raise refusal(107003, "the stream was destroyed or never created")
        return self._ids[handle]

    def mark(self, stream: int, mark: Hashable) -> None:
        """It stands for the stream's latest work."""
        self._behind[stream].add(mark)

    def wait(self, stream: int | None) -> None:
        self._execute(commands.Synchronize(stream))
        self._waited(set().union(*self._behind.values()) if stream is None else set(self._behind[stream]))

    def _waited(self, finished: set[Hashable]) -> None:
        for marks in self._behind.values():
            marks -= finished
        self.on_wait(finished)

    def release(self) -> None:
        self.wait(None)
        for handle in [each for each in self._ids if each]:
            self._execute(commands.DestroyStream(self._ids.pop(handle)))
        self._events.clear()

    def aclrtCreateStream(self, result: int) -> None:
        self._session.require_context()
        handle, stream = self._session.new_handle(result), self._session.next_id("stream")
        self._execute(commands.CreateStream(stream))
        self._ids[handle], self._behind[stream] = stream, set()

    def aclrtDestroyStream(self, handle: int) -> None:
        stream = self.id_of(handle)
        self._execute(commands.DestroyStream(stream))
        del self._ids[handle]
        self._waited(self._behind.pop(stream))

    def aclrtSetStreamFailureMode(self, handle: int) -> None:
        self.id_of(handle)  # the first fault ends the run in either mode

    def aclrtSynchronizeStream(self, handle: int) -> None:
        self.wait(self.id_of(handle))

    def aclrtSynchronizeDevice(self) -> None:
        self._session.require_context()
        self.wait(None)

    def aclrtCreateEvent(self, result: int) -> None:
        self._session.require_context()
        self._events[self._session.new_handle(result)] = None

    def aclrtDestroyEvent(self, handle: int) -> None:
        self._record(handle)
        del self._events[handle]

    def aclrtResetEvent(self, handle: int) -> None:
        self._record(handle)
        self._events[handle] = None

    def aclrtRecordEvent(self, handle: int, stream_handle: int) -> None:
        self._record(handle)
        stream, event = self.id_of(stream_handle), self._session.next_id("event")
        self._execute(commands.RecordEvent(event, stream))
        self._events[handle] = _Record(event, frozenset(self._behind[stream]), time.monotonic())

    def aclrtStreamWaitEvent(self, stream_handle: int, handle: int) -> None:
        stream = self.id_of(stream_handle)
        if (record := self._record(handle)) is None:
            raise NotModelledError("npurig does not model aclrtStreamWaitEvent on an event that is not recorded yet")
        self._execute(commands.WaitEvent(stream, record.event))
        self._behind[stream] |= record.behind

    def aclrtSynchronizeEvent(self, handle: int) -> None:
        if record := self._record(handle):
            self._execute(commands.SynchronizeEvent(record.event))
            self._waited(set(record.behind))

    def aclrtEventElapsedTime(self, result: int, start: int, end: int) -> None:
        first, last = self._record(start), self._record(end)
        if first is None or last is None:
            raise refusal(INVALID_HANDLE, "an event has not been recorded")
        self._session.note("aclrtEventElapsedTime gives npurig's time between the two calls, and not a card's")
        self._session.give(result, "f", (last.time - first.time) * 1e3)

    def _record(self, handle: int) -> _Record | None:
        if handle not in self._events:
            raise refusal(INVALID_HANDLE, "the event was destroyed or never created")
        return self._events[handle]
