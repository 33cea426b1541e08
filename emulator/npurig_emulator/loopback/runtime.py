"""Memory, streams and events."""

from __future__ import annotations

import msgspec

from npurig.cann.declarations import CONSTANTS
from npurig.device import commands
from npurig.device.errors import AclError, RigError
from npurig_emulator.loopback.state import State, host_bytes, refusal, store
from npurig_emulator.programs import fault_status


class Runtime:
    """Buffers and streams take the ids of the commands that ask for them, so findings and profiles read the same."""

    def __init__(self, state: State) -> None:
        self._state = state

    def aclrtSetOpExecuteTimeOut(self, seconds: int) -> None:
        if not seconds:
            raise refusal("0 means the longest timeout, of over 18 minutes")

    def aclrtMalloc(self, result: int, size: int, policy: int) -> None:
        asked = self._state.command
        request = asked if isinstance(asked, commands.Allocate) else commands.Allocate(next(self._state.ids), 0)
        store(result, self._state.allocate(msgspec.structs.replace(request, nbytes=size, must_free=True, known_as=0)))

    def aclrtFree(self, address: int) -> None:
        self._state.free(address)

    def aclrtMemcpy(self, target: int, room: int, source: int, count: int, kind: int) -> None:
        _check_count(count, room)
        state = self._state
        if kind == CONSTANTS["ACL_MEMCPY_HOST_TO_DEVICE"] and isinstance(state.command, commands.WritePointer):
            pointee = state.tensor_at(int.from_bytes(host_bytes(source, count), "little"), (0,))
            state.emulator.execute(commands.WritePointer(state.tensor_at(target, (count,)), pointee))
        elif kind == CONSTANTS["ACL_MEMCPY_HOST_TO_DEVICE"]:
            state.emulator.execute(commands.Write(state.tensor_at(target, (count,)), host_bytes(source, count)))
        elif kind == CONSTANTS["ACL_MEMCPY_DEVICE_TO_HOST"]:
            host_bytes(target, count)[:] = state.emulator.execute(commands.Read(state.tensor_at(source, (count,)))).data
        else:
            raise refusal(f"loopback has no synchronous copy of kind {kind}", 207000)

    def aclrtMemcpyAsync(self, target: int, room: int, source: int, count: int, kind: int, stream: int) -> None:
        _check_count(count, room)
        if kind != CONSTANTS["ACL_MEMCPY_DEVICE_TO_DEVICE"]:
            raise refusal(f"loopback has no asynchronous copy of kind {kind}", 207000)
        ends = self._state.tensor_at(source, (count,)), self._state.tensor_at(target, (count,))
        self._state.submit(commands.Copy(*ends, stream=self._state.get("stream", stream)))

    def aclrtMemsetAsync(self, target: int, room: int, value: int, count: int, stream: int) -> None:
        _check_count(count, room)
        tensor = self._state.tensor_at(target, (count,))
        self._state.submit(commands.Fill(tensor, value & 0xFF, stream=self._state.get("stream", stream)))

    def aclrtCreateStream(self, result: int) -> None:
        asked, stream = self._state.command, 0
        if not isinstance(asked, commands.Begin):
            stream = asked.stream if isinstance(asked, commands.CreateStream) else next(self._state.ids)
            self._state.emulator.execute(commands.CreateStream(stream))
        store(result, self._state.create("stream", stream))

    def aclrtSetStreamFailureMode(self, stream: int, mode: int) -> None:
        self._state.get("stream", stream)

    def aclrtSynchronizeStreamWithTimeout(self, stream: int, milliseconds: int) -> None:
        self._wait(commands.Synchronize(self._state.get("stream", stream)), milliseconds)
        self._state.waited_for(self._state.get("stream", stream))

    def aclrtDestroyStream(self, handle: int) -> None:
        if stream := self._state.destroy("stream", handle):
            self._state.emulator.execute(commands.DestroyStream(stream))

    def aclrtCreateEventExWithFlag(self, result: int, flag: int) -> None:
        store(result, self._state.create("event", next(self._state.ids)))

    def aclrtRecordEvent(self, event: int, stream: int) -> None:
        state = self._state
        state.emulator.execute(commands.RecordEvent(state.get("event", event), state.get("stream", stream)))

    def aclrtStreamWaitEvent(self, stream: int, event: int) -> None:
        state = self._state
        state.emulator.execute(commands.WaitEvent(state.get("stream", stream), state.get("event", event)))

    def aclrtSynchronizeEventWithTimeout(self, event: int, milliseconds: int) -> None:
        self._wait(commands.SynchronizeEvent(self._state.get("event", event)), milliseconds)

    def aclrtDestroyEvent(self, event: int) -> None:
        self._state.destroy("event", event)

    def _wait(self, command: commands.Command, milliseconds: int) -> None:
        if milliseconds <= 0:
            raise refusal(f"a wait of {milliseconds} ms has no limit")
        try:
            self._state.emulator.execute(command)
        except AclError:
            raise
        except RigError as error:  # all that a card can say of a kernel that goes wrong
            raise refusal(str(error), fault_status(self._state.emulator.info.chip)) from None


def _check_count(count: int, room: int) -> None:
    if not 0 < count <= room:
        raise refusal(f"the count is {count}, and must be from 1 to the target's size, {room}")
