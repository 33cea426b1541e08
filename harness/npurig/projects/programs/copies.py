"""Copies and fills.

No command copies between the host and a stream. So pinned memory has a twin on the device, and an asynchronous copy
is a `Copy` to or from that twin, which the device orders and checks like any other work. The twin is filled when an
upload is queued, and read when the host has waited for a download. Until then the host's pages are closed.
"""

from __future__ import annotations

import mmap
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field

import numpy as np

from npurig.device import commands
from npurig.device.errors import Finding, NotModelledError
from npurig.projects.programs.memory import Allocation, Memory, rounded_up
from npurig.projects.programs.session import INVALID_ARGUMENT, Session, refusal
from npurig.projects.programs.streams import Streams

_KINDS = ("HOST_TO_HOST", "HOST_TO_DEVICE", "DEVICE_TO_HOST", "DEVICE_TO_DEVICE")


@dataclass(eq=False)
class _Transfer:
    """An asynchronous copy of pinned memory that the host has not waited for."""

    pinned: Allocation
    addresses: range
    is_download: bool
    frames: tuple[int, ...]
    sent: dict[range, bytearray] = field(default_factory=dict)


def _gaps(whole: range, taken: Iterable[range]) -> Iterator[range]:
    start = whole.start
    for each in sorted(taken, key=lambda each: each.start):
        if gap := range(start, min(each.start, whole.stop)):
            yield gap
        start = max(start, each.stop)
    if rest := range(start, whole.stop):
        yield rest


def _on_device(allocation: Allocation | None) -> Allocation | None:
    return None if allocation is None or allocation.is_pinned else allocation


class Copies:
    def __init__(self, session: Session, memory: Memory, streams: Streams) -> None:
        self._session, self._process, self._execute = session, session.process, session.device.execute
        self._memory, self._streams = memory, streams
        self._pending: list[_Transfer] = []
        self._own_stream: int | None = None
        streams.on_wait, memory.before_free = self._finish, self._require_idle

    def abandon(self) -> None:
        """The program has ended, so there is nowhere to deliver to."""
        self._pending.clear()

    def aclrtMemcpy(self, to: int, room: int, from_: int, count: int) -> None:
        """CANN goes by the addresses, and ignores the kind."""
        if not count:
            return
        target = _on_device(self._target("aclrtMemcpy", to, room, count))
        source = _on_device(self._end("the source of aclrtMemcpy", from_, count))
        if target and source:
            if self._own_stream is None:
                self._own_stream = self._session.next_id("stream")
                self._execute(commands.CreateStream(self._own_stream))
            self._execute(commands.Copy(source.tensor(from_, count), target.tensor(to, count), stream=self._own_stream))
            self._execute(commands.Synchronize(self._own_stream))
        elif target:
            self._write(target, to, self._process.read(from_, count))
        else:
            self._process.write(
                to,
                self._read(source, from_, count, self._process.frames)
                if source
                else memoryview(self._process.read(from_, count)),
            )

    def aclrtMemcpyAsync(self, to: int, room: int, from_: int, count: int, kind: int, stream_handle: int) -> None:
        if not count:
            return
        stream = self._streams.id_of(stream_handle)
        target = self._target("aclrtMemcpyAsync", to, room, count)
        source = self._end("the source of aclrtMemcpyAsync", from_, count)
        actual = _KINDS[2 * bool(_on_device(source)) + bool(_on_device(target))]
        if actual == "HOST_TO_HOST" or (kind < len(_KINDS) and _KINDS[kind] != actual):
            raise NotModelledError(
                f"npurig does not model this aclrtMemcpyAsync: by its addresses it is {actual}, and its kind is {kind}"
            )
        if target is None or source is None:  # with memory that is not pinned, CANN returns when the copy is done
            self._streams.wait(stream)
            self.aclrtMemcpy(to, room, from_, count)
            return
        transfer = None
        if source.is_pinned:
            self._memory.on_device(source)
            transfer = _Transfer(source, range(from_, from_ + count), False, self._process.frames)
            for gap in _gaps(transfer.addresses, (each.addresses for each in self._pending)):
                transfer.sent[gap] = self._process.read(gap.start, len(gap))
                self._write(source, gap.start, transfer.sent[gap])
        elif target.is_pinned:
            self._memory.on_device(target)
            transfer = _Transfer(target, range(to, to + count), True, self._process.frames)
        self._execute(commands.Copy(source.tensor(from_, count), target.tensor(to, count), stream=stream))
        if transfer:
            self._pending.append(transfer)
            self._streams.mark(stream, transfer)
            self._set_access([transfer], allowed=False)

    def aclrtMemset(self, to: int, room: int, value: int, count: int) -> None:
        if not count:
            return
        target, data = _on_device(self._target("aclrtMemset", to, room, count)), bytes([value & 0xFF]) * count
        if target:
            self._execute(commands.Write(target.tensor(to, count), memoryview(data)))
        else:
            self._process.write(to, data)

    def aclrtMemsetAsync(self, to: int, room: int, value: int, count: int, stream_handle: int) -> None:
        if not count:
            return
        stream = self._streams.id_of(stream_handle)
        if (target := _on_device(self._target("aclrtMemsetAsync", to, room, count))) is None:
            raise NotModelledError("npurig does not model aclrtMemsetAsync on the host's memory")
        self._execute(commands.Fill(target.tensor(to, count), value & 0xFF, stream=stream))

    def _target(self, call: str, to: int, room: int, count: int) -> Allocation | None:
        if count > room:
            raise Finding("out-of-bounds", f"{call} writes {count} bytes, and is told that its target holds {room}")
        return self._end(f"the target of {call}", to, count)

    def _end(self, what: str, address: int, count: int) -> Allocation | None:
        if not address:
            raise refusal(INVALID_ARGUMENT, f"{what} is null")
        self._session.require_context()
        return self._memory.checked(address, count, what)

    def _write(self, target: Allocation, to: int, data: bytearray) -> None:
        """A device pointer among the data becomes the device's own address."""
        self._execute(commands.Write(target.tensor(to, len(data)), memoryview(data)))
        words, addresses = np.frombuffer(data, "<u8", len(data) // 8), self._memory.addresses
        for index in np.flatnonzero((words >= np.uint64(addresses.start)) & (words < np.uint64(addresses.stop))):
            pointer = int(words[index])
            if pointee := self._memory.pointee(pointer):
                self._execute(commands.WritePointer(target.tensor(to + 8 * int(index), 8), pointee.tensor(pointer, 0)))

    def _read(self, source: Allocation, from_: int, count: int, frames: tuple[int, ...]) -> memoryview:
        contents: commands.Contents = self._execute(commands.Read(source.tensor(from_, count)))
        # What the host does with a byte cannot be seen, so this is the last place to say that it has no value.
        if contents.written is not None and not (written := np.frombuffer(contents.written, np.bool_)).all():
            detail = (
                f"nothing has written {count - np.count_nonzero(written)} of the {count} bytes that the host gets "
                f"here, from byte {from_ - source.address + written.argmin()} of {self._memory.describe(source)}. "
                "If they are padding, clear them with aclrtMemset, or accept this finding"
            )
            file, line = self._process.lines.find(frames) or (None, None)
            self._session.device.context.report(Finding("uninitialized", detail, file=file, line=line))
        return contents.data.cast("B")

    def _finish(self, marks: set[_Transfer]) -> None:
        finished = [each for each in self._pending if each in marks]
        if not finished:
            return
        self._set_access(self._pending, allowed=True)
        self._pending = [each for each in self._pending if each not in marks]
        for transfer in finished:
            if any(self._process.read(gap.start, len(gap)) != data for gap, data in transfer.sent.items()):
                raise Finding("missing-sync", f"the host has written {self._in_flight(transfer)}")
        for transfer in (each for each in finished if each.is_download):
            for gap in _gaps(transfer.addresses, (each.addresses for each in self._pending if each.is_download)):
                self._process.write(gap.start, self._read(transfer.pinned, gap.start, len(gap), transfer.frames))
        self._set_access(self._pending, allowed=False)

    def _require_idle(self, allocation: Allocation) -> None:
        for transfer in (each for each in self._pending if each.pinned is allocation):
            raise Finding("missing-sync", f"the host frees {self._in_flight(transfer)}")

    def _in_flight(self, transfer: _Transfer) -> str:
        memory, copy = self._memory.describe(transfer.pinned), self._session.where(transfer.frames)
        return f"{memory} while the copy at {copy} may still be using them; synchronize that stream first"

    def _set_access(self, transfers: Iterable[_Transfer], *, allowed: bool) -> None:
        """Of the pages that hold nothing but what a download writes."""
        for transfer in (each for each in transfers if each.is_download):
            pinned, start, stop = (
                transfer.pinned,
                rounded_up(transfer.addresses.start, mmap.PAGESIZE),
                transfer.addresses.stop,
            )
            stop = (
                pinned.address + pinned.padded_bytes
                if stop == pinned.address + pinned.nbytes
                else stop - stop % mmap.PAGESIZE
            )
            if start < stop:
                self._process.set_access(start, stop - start, allowed=allowed)
