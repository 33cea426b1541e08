"""Messages between a process and its own worker. Large buffers cross through a small window of shared memory."""

from __future__ import annotations

import io
import math
import mmap
import os
import pickle
import select
import struct
import tempfile
import time
from multiprocessing.connection import Connection
from typing import Any

import numpy as np

_INLINE_BYTES = 1 << 15
_CHUNK_BYTES = 1 << 22
_SLOTS = 2  # so that one side fills a chunk while the other empties the last
_WINDOW_BYTES = _SLOTS * _CHUNK_BYTES
_REDUCERS: dict[type, Any] = {memoryview: lambda view: (memoryview, (pickle.PickleBuffer(view),))}


def new_window() -> int:
    """A descriptor of shared memory that has no name, so that none is left however the processes end."""
    if hasattr(os, "memfd_create"):
        descriptor = os.memfd_create("npurig-window")
    else:
        with tempfile.TemporaryFile() as file:
            descriptor = os.dup(file.fileno())
    os.ftruncate(descriptor, _WINDOW_BYTES)
    return descriptor


class Channel:
    """Raises `TimeoutError` past `deadline`, and `EOFError` or `ConnectionError` if the other side has gone."""

    def __init__(self, connection: Connection, window: int) -> None:
        self.deadline = math.inf
        self._connection = connection
        self._slots = np.frombuffer(mmap.mmap(window, _WINDOW_BYTES), np.uint8).reshape(_SLOTS, _CHUNK_BYTES)
        self._poller = select.poll()
        self._poller.register(connection.fileno(), select.POLLIN)

    def send(self, message: Any) -> None:
        large: list[memoryview] = []

        def stays_inline(buffer: pickle.PickleBuffer) -> bool:
            if buffer.raw().nbytes <= _INLINE_BYTES:
                return True
            large.append(buffer.raw())
            return False

        body = io.BytesIO()
        pickler = pickle.Pickler(body, protocol=5, buffer_callback=stays_inline)
        pickler.dispatch_table = _REDUCERS
        pickler.dump(message)
        body.write(struct.pack(f"<{len(large) + 1}Q", *map(len, large), len(large)))
        self._connection.send_bytes(body.getbuffer())
        for buffer in large:
            self._send_chunks(np.frombuffer(buffer, np.uint8))

    def receive(self) -> Any:
        body = self._next_packet()
        count = int.from_bytes(body[-8:], "little")
        sizes = struct.unpack_from(f"<{count}Q", body, len(body) - 8 * (count + 1))
        return pickle.loads(body, buffers=[self._receive_chunks(size) for size in sizes])

    def close(self) -> None:
        self._connection.close()

    def _send_chunks(self, data: np.ndarray[Any, Any]) -> None:
        starts = range(0, data.size, _CHUNK_BYTES)
        for index, start in enumerate(starts):
            if index >= _SLOTS:
                self._next_packet()  # the slot has been emptied
            chunk = data[start : start + _CHUNK_BYTES]
            self._slots[index % _SLOTS, : chunk.size] = chunk
            self._connection.send_bytes(b"")
        for _ in starts[:_SLOTS]:
            self._next_packet()

    def _receive_chunks(self, size: int) -> memoryview:
        data = np.empty(size, np.uint8)
        for index, start in enumerate(range(0, size, _CHUNK_BYTES)):
            self._next_packet()  # the slot has been filled
            chunk = data[start : start + _CHUNK_BYTES]
            chunk[:] = self._slots[index % _SLOTS, : chunk.size]
            self._connection.send_bytes(b"")
        return data.data

    def _next_packet(self) -> bytes:
        if self.deadline < math.inf and not self._poller.poll(max(self.deadline - time.monotonic(), 0) * 1000):
            raise TimeoutError
        return self._connection.recv_bytes()
