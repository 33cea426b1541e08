"""Ranges of a file that are read only when asked for, so that weights cost nothing until they are used."""

from __future__ import annotations

import hashlib
import io
import threading
import weakref
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from npurig.kernels.problems import BAD_PATH, OVERRUN, ModelError

_CHUNK = 1 << 20


class _Source:
    """An open file, closed with its last blob. It is not mapped: a mapped file that shrinks kills the process."""

    def __init__(self, stream: BinaryIO, origin: str) -> None:
        self.origin = origin
        self._stream = stream
        self._lock = threading.Lock()
        weakref.finalize(self, stream.close)

    def read(self, offset: int, size: int) -> bytes:
        with self._lock:
            self._stream.seek(offset)
            data = self._stream.read(size)
        if len(data) != size:
            raise ModelError(self.origin, f"it was cut short of byte {offset + size} after it was opened", OVERRUN)
        return data


@dataclass(frozen=True)
class _Window:
    whole: Blob
    origin: str

    def read(self, offset: int, size: int) -> bytes:
        return self.whole.part(offset, size).read()


@dataclass(frozen=True)
class Blob:
    """`size` bytes at `offset` of a model."""

    _source: _Source | _Window = field(repr=False)
    offset: int
    size: int

    @property
    def origin(self) -> str:
        """What messages call the file."""
        return self._source.origin

    def read(self) -> bytes:
        return self._source.read(self.offset, self.size)

    def chunks(self) -> Iterator[bytes]:
        """The bytes, a little at a time."""
        for start in range(0, self.size, _CHUNK):
            yield self.part(start, min(_CHUNK, self.size - start)).read()

    def sha256(self) -> str:
        digest = hashlib.sha256()
        for chunk in self.chunks():
            digest.update(chunk)
        return digest.hexdigest()

    def as_file(self, origin: str) -> Blob:
        """The same bytes as a file of their own, with offsets from 0."""
        return Blob(_Window(self, origin), 0, self.size)

    def part(self, start: int, size: int) -> Blob:
        """The `size` bytes that begin `start` bytes into this blob."""
        if start < 0 or size < 0 or start + size > self.size:
            detail = f"{size} bytes at {start} do not lie within the {self.size} bytes at {self.offset}"
            raise ModelError(self.origin, detail, OVERRUN)
        return Blob(self._source, self.offset + start, size)


def memory_blob(data: bytes, origin: str) -> Blob:
    return Blob(_Source(io.BytesIO(data), origin), 0, len(data))


def file_blob(path: Path) -> Blob:
    try:
        if not path.is_file():
            raise ModelError(str(path), "it is not a regular file" if path.exists() else "no such file", BAD_PATH)
        stream = path.open("rb")
    except OSError as error:
        raise ModelError(str(path), error.strerror or str(error), BAD_PATH) from None
    return Blob(_Source(stream, str(path)), 0, stream.seek(0, io.SEEK_END))


def to_text(raw: bytes) -> str:
    """GE compares names as bytes, so bytes that are not UTF-8 must survive."""
    return raw.decode(errors="surrogateescape")


def to_bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
