"""Streams and events. Every wait has a timeout."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable

from npurig.cann.acl import Acl
from npurig.cann.cleanup import Cleanup
from npurig.cann.declarations import CONSTANTS
from npurig.device import commands
from npurig.device.backend import Handlers
from npurig.device.errors import AclError


class Streams:
    """Stream 0 is a stream like the others, since CANN's default one cannot be told to stop at a failure."""

    def __init__(self, acl: Acl, wait_ms: int) -> None:
        self._acl = acl
        self._wait_ms = wait_ms
        self._streams: dict[int, int] = {}
        self._events: dict[int, int] = {}
        self._held: defaultdict[int | None, Cleanup] = defaultdict(Cleanup)

    def handlers(self) -> Handlers:
        return {
            commands.CreateStream: lambda command: self.create(command.stream),
            commands.DestroyStream: self._destroy,
            commands.Synchronize: lambda command: self.synchronize(command.stream),
            commands.RecordEvent: self._record,
            commands.WaitEvent: self._wait,
            commands.SynchronizeEvent: self._synchronize_event,
        }

    def handle(self, stream: int) -> int:
        if stream not in self._streams:
            raise AclError(107003, f"using stream {stream}", "it was destroyed or never created", own=True)
        return self._streams[stream]

    def after_work(self, stream: int, release: Callable[..., object], *arguments: object) -> None:
        """Call `release` once the host has waited for what is now queued on the stream."""
        self._held[stream].later(release, *arguments)

    def after_all_work(self, release: Callable[..., object], *arguments: object) -> None:
        """Like `after_work`, for something that any stream may be using."""
        self._held[None].later(release, *arguments)

    def create(self, stream: int) -> None:
        self._streams[stream] = self._acl.aclrtCreateStream()
        # Otherwise later failures overwrite the first.
        self._acl.where_supported("aclrtSetStreamFailureMode", self._streams[stream], CONSTANTS["ACL_STOP_ON_FAILURE"])

    def synchronize(self, stream: int | None = None) -> None:
        for each in self._streams if stream is None else [stream]:
            self._acl.aclrtSynchronizeStreamWithTimeout(self.handle(each), self._wait_ms)
            self._held[each].close()
        if stream is None or len(self._streams) == 1:
            self._held[None].close()

    def drain(self) -> None:
        """Wait for every stream and let go of what it held, even if another reports an error."""
        with Cleanup() as steps:
            steps.push(self._held[None])
            for stream, handle in self._streams.items():
                steps.push(self._held[stream])
                steps.later(self._acl.release, "aclrtSynchronizeStreamWithTimeout", handle, self._wait_ms)

    def close(self) -> None:
        with Cleanup() as steps:
            for stream in self._streams.values():
                steps.later(self._acl.release, "aclrtDestroyStream", stream)
            for event in self._events.values():
                steps.later(self._acl.release, "aclrtDestroyEvent", event)

    def _destroy(self, command: commands.DestroyStream) -> None:
        if command.stream == 0:
            raise AclError(107000, "destroying stream 0", "the default stream cannot be destroyed", own=True)
        self.synchronize(command.stream)  # aclrtDestroyStream would wait too, but without a timeout
        self._acl.aclrtDestroyStream(self._streams.pop(command.stream))

    def _record(self, command: commands.RecordEvent) -> None:
        stream = self.handle(command.stream)
        self._events[command.event] = self._acl.aclrtCreateEventExWithFlag(CONSTANTS["ACL_EVENT_SYNC"])
        self._acl.aclrtRecordEvent(self._events[command.event], stream)

    def _wait(self, command: commands.WaitEvent) -> None:
        self._acl.aclrtStreamWaitEvent(self.handle(command.stream), self._event(command.event))

    def _synchronize_event(self, command: commands.SynchronizeEvent) -> None:
        self._acl.aclrtSynchronizeEventWithTimeout(self._event(command.event), self._wait_ms)

    def _event(self, event: int) -> int:
        if event not in self._events:
            raise AclError(107000, f"using event {event}", "it was never recorded", own=True)
        return self._events[event]
