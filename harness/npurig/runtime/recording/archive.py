"""The recording file: a header, then checksummed frames that are only ever appended.

The header says how much of the file is complete, and is rewritten after each test. So the half-written tail of a killed
run is ignored, while a file that was cut short afterwards is refused.
"""

from __future__ import annotations

import hashlib
import itertools
import mmap
import os
import re
import struct
import tempfile
import zlib
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, Literal, TypeVar

import msgspec

from npurig.device.errors import InputError
from npurig.files.paths import atomic_path, check_outputs, user_path

VERSION = 2
_MAGIC = b"NPURIGRC"
_HEADER = struct.Struct("<8sIQ")  # magic, version, complete length; then their CRC-32
_HEADER_BYTES = _HEADER.size + 4
_FRAME = struct.Struct("<cQ")  # kind, length; then the body, then the SHA-256 of all three
_DIGEST_BYTES = 32
_ORIGIN, _CASE, _BLOB, _DEFLATED_BLOB = b"O", b"C", b"B", b"Z"
_VERDICT, _ENDING = b"V", b"E"
_SAMPLE_BYTES = 4096
_FURTHER_DEVICE = re.compile(r" \((card|device) \d+\)$")
_T = TypeVar("_T")


class Origin(msgspec.Struct, frozen=True, kw_only=True):
    """What the recording was made on."""

    backend: str
    soc: str
    caveat: str
    versions: dict[str, str]
    cards: int | None
    seed: int
    size: str
    made: str
    hardware: bool = False
    lacks: dict[str, str] = {}


class Step(msgspec.Struct, frozen=True, omit_defaults=True):
    command: Any
    result: Any = None
    error: Any = None
    number: int = 0
    """As lockstep's messages count. Its own read-backs have none."""


class Failure(msgspec.Struct, frozen=True, omit_defaults=True):
    """A command that ended in an error."""

    number: int
    message: str
    command: Any = None
    """Only if the emulator stopped it before the subject, so that it is not among the steps."""
    position: int = 0
    """How many steps came before such a command."""
    expected: list[Any] = []
    """For a divergence, each tensor with the emulator's contents."""


class Case(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    steps: list[Step]
    failures: list[Failure] = []
    modules: dict[str, tuple[str, str]] = {}
    """For each of the user's functions, its module, and the project's folder from which that is imported."""


class RecordedCase(msgspec.Struct, frozen=True):
    """One finished test, with its blobs by SHA-256."""

    case: Case
    blobs: dict[str, bytes]
    spare: dict[str, bytes] = {}
    """What a replay does not need, and extracting a command does."""

    def for_replay_only(self) -> RecordedCase:
        return RecordedCase(Case(self.case.name, self.case.steps), self.blobs)


class Verdict(msgspec.Struct, frozen=True, omit_defaults=True):
    name: str
    target: str
    """The test's file, as `npurig run` took it."""
    status: Literal["passed", "failed", "skipped", "known"]
    message: str = ""
    steadiness: str = ""


class _Ending(msgspec.Struct, frozen=True):
    unfinished: str


class ArchiveWriter:
    """An older recording stays until there is a first case to replace it with."""

    def __init__(self, path: Path, origin: Origin) -> None:
        self._path = path = user_path(path).absolute()
        self._waiting = _frame(_ORIGIN, msgspec.msgpack.encode(origin))
        self._length = 0
        self._stored: set[str] = set()
        with self._naming_errors("write"):  # now, and not once a card has been waited for
            check_outputs([path])
            if path.is_file() and path.stat().st_size:
                with path.open("rb") as existing:
                    if existing.read(len(_MAGIC)) != _MAGIC:
                        raise InputError(f"{path} exists and is not a recording, so it is not overwritten")
            if path.is_file() or not path.exists():
                path.resolve().parent.mkdir(parents=True, exist_ok=True)
                tempfile.TemporaryFile(dir=path.resolve().parent).close()
            self._inode = self._inode_now()

    @property
    def has_written(self) -> bool:
        return self._length > 0

    def add(self, recorded: RecordedCase) -> None:
        blobs = recorded.blobs | recorded.spare
        new = (_blob_frame(digest, data) for digest, data in blobs.items() if digest not in self._stored)
        case = _frame(_CASE, zlib.compress(msgspec.msgpack.encode(recorded.case)))
        frames = itertools.chain(itertools.chain.from_iterable(new), case)
        if self.has_written:
            self._append(frames)
        elif len(recorded.case.steps) == 1 and not recorded.case.failures:  # only its `End`: it did nothing
            self._waiting += frames
        else:
            self._create(frames)
        self._stored.update(blobs)

    def add_verdict(self, verdict: Verdict) -> None:
        self._note(_frame(_VERDICT, msgspec.msgpack.encode(verdict)))

    def finish(self, unfinished: str) -> None:
        """:param unfinished: why the run ended early, if it did."""
        self._note(_frame(_ENDING, msgspec.msgpack.encode(_Ending(unfinished))))

    def _note(self, frame: list[bytes]) -> None:
        if self.has_written:
            self._append(frame)
        else:
            self._waiting += frame

    def _create(self, frames: Iterable[bytes]) -> None:
        with self._naming_errors("write"):
            self._check_is_ours(self._inode_now())
            with atomic_path(self._path) as draft, draft.open("r+b") as file:
                length = _write_frames(file, _HEADER_BYTES, itertools.chain(self._waiting, frames))
            self._length, self._inode = length, self._inode_now()

    def _append(self, frames: Iterable[bytes]) -> None:
        with self._naming_errors("add to"), self._path.open("r+b") as file:
            self._check_is_ours(os.fstat(file.fileno()).st_ino)
            length = _write_frames(file, self._length, frames)
        self._length = length

    def _inode_now(self) -> int | None:
        return self._path.stat().st_ino if self._path.exists() else None

    def _check_is_ours(self, inode: int | None) -> None:
        if inode not in (None, self._inode):
            raise InputError(f"cannot add to the recording {self._path}: another run has replaced it")

    @contextmanager
    def _naming_errors(self, doing: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise InputError(f"cannot {doing} the recording {self._path}: {error.strerror}") from None


def _write_frames(file: BinaryIO, start: int, frames: Iterable[bytes]) -> int:
    """Returns the new length."""
    file.seek(start)
    file.writelines(frames)
    length = file.tell()
    file.seek(0)  # this flushes the frames, so the header never claims more than is there
    file.write(_header(length))
    return length


def _header(length: int) -> bytes:
    fields = _HEADER.pack(_MAGIC, VERSION, length)
    return fields + zlib.crc32(fields).to_bytes(4, "little")


def _frame(kind: bytes, *parts: bytes) -> list[bytes]:
    pieces = [_FRAME.pack(kind, sum(map(len, parts))), *parts]
    checksum = hashlib.sha256()
    for piece in pieces:
        checksum.update(piece)
    return [*pieces, checksum.digest()]


def _blob_frame(digest: str, data: bytes) -> list[bytes]:
    sample = data[:_SAMPLE_BYTES]
    if len(zlib.compress(sample, 1)) < 0.75 * len(sample):  # random floats barely shrink, and slowly
        return _frame(_DEFLATED_BLOB, bytes.fromhex(digest), zlib.compress(data, 1))
    return _frame(_BLOB, bytes.fromhex(digest), data)


class Archive:
    """A recording whose every checksum has been verified. Blobs are read when they are needed."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._cases: dict[str, memoryview] = {}
        self._blobs: dict[str, tuple[bytes, memoryview]] = {}
        self.verdicts: dict[str, Verdict] = {}
        self.version, whole = self._open()
        self.unfinished = "" if self.version == 1 else "it was killed, or is still running"
        """Why the run did not come to its end. Version 1 does not say."""
        frames = self._frames(whole)
        kind, body = next(frames, (b"", memoryview(b"")))
        if kind != _ORIGIN:
            raise self.damaged("it does not say where it was made")
        self.origin = self._decode(body, Origin)
        for kind, body in frames:
            if kind == _CASE:
                self._cases[self._decode(self._inflate(body), _Named).name] = body
            elif kind in (_BLOB, _DEFLATED_BLOB):
                self._blobs[body[:_DIGEST_BYTES].hex()] = kind, body[_DIGEST_BYTES:]
            elif kind == _VERDICT:
                verdict = self._decode(body, Verdict)
                self.verdicts[verdict.name] = verdict
            elif kind == _ENDING:
                self.unfinished = self._decode(body, _Ending).unfinished

    @property
    def tests(self) -> list[str]:
        """The names of the run's tests, each once however many devices it had."""
        return sorted({*self.verdicts, *self.devices})

    @property
    def devices(self) -> dict[str, list[str]]:
        """For each test that had a device, the name of its case on each."""
        found: dict[str, list[str]] = {}
        for name in sorted(self._cases):
            found.setdefault(_FURTHER_DEVICE.sub("", name), []).append(name)
        return found

    def has_blob(self, digest: str) -> bool:
        return digest in self._blobs

    def case(self, name: str) -> Case | None:
        return self._decode(self._inflate(self._cases[name]), Case) if name in self._cases else None

    def blob(self, digest: str) -> memoryview:
        """A copy that belongs to the caller."""
        if digest not in self._blobs:
            raise self.damaged(f"it lacks the data {digest}")
        kind, stored = self._blobs[digest]
        return memoryview(bytearray(stored if kind == _BLOB else self._inflate(stored)))

    def damaged(self, cause: str) -> InputError:
        return InputError(f"the recording {self.path} is damaged: {cause}")

    def _open(self) -> tuple[int, memoryview]:
        try:
            with self.path.open("rb") as file:
                header = file.read(_HEADER_BYTES)
                if not header.startswith(_MAGIC):
                    raise InputError(f"{self.path} is not an npurig recording")
                whole = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
        except OSError as error:
            raise InputError(f"cannot read the recording {self.path}: {error.strerror}") from None
        if len(header) < _HEADER_BYTES or zlib.crc32(header[:-4]) != int.from_bytes(header[-4:], "little"):
            raise self.damaged("its header fails its checksum")
        _, version, length = _HEADER.unpack_from(header)
        if not 1 <= version <= VERSION:
            raise InputError(f"{self.path} is a recording of version {version}; this npurig reads up to {VERSION}")
        if len(whole) < length:
            raise self.damaged(f"it was cut short, to {len(whole):,} of {length:,} bytes")
        return version, whole[:length]

    def _frames(self, whole: memoryview) -> Iterator[tuple[bytes, memoryview]]:
        start = _HEADER_BYTES
        while start < len(whole):
            kind, length = _FRAME.unpack(bytes(whole[start : start + _FRAME.size]).ljust(_FRAME.size, b"\0"))
            stop = start + _FRAME.size + length
            if hashlib.sha256(whole[start:stop]).digest() != whole[stop : stop + _DIGEST_BYTES]:
                raise self.damaged(f"the frame at byte {start:,} fails its checksum")
            yield kind, whole[start + _FRAME.size : stop]
            start = stop + _DIGEST_BYTES

    def _inflate(self, data: memoryview) -> bytes:
        try:
            return zlib.decompress(data)
        except (zlib.error, MemoryError) as error:
            raise self.damaged(f"a frame does not decompress ({error!r})") from None

    def _decode(self, data: memoryview | bytes, kind: type[_T]) -> _T:
        try:
            return msgspec.msgpack.decode(data, type=kind)
        except (msgspec.DecodeError, RecursionError) as error:
            raise self.damaged(str(error)) from None


class _Named(msgspec.Struct):
    name: str
