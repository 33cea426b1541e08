"""Archives as folders. A path may lead into one, as `night.zip/rank0` does."""

from __future__ import annotations

import lzma
import re
import shutil
import stat
import tarfile
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import lru_cache, partial
from pathlib import Path, PurePosixPath
from typing import IO, NamedTuple

from npurig.device.errors import InputError

MAX_BYTES = 32 * 2**30
MAX_ENTRIES = 500_000
MAX_DEPTH = 64

_SUFFIXES = (".zip", ".tar", ".tar.gz", ".tgz", ".tar.bz2", ".tar.xz")
# Traces and databases are most of an archive, and are never read. Of the other files only the names matter.
_READ = re.compile(r"(^|/)(host|device_[0-9]+)/(data/)?[^/]+$|\.csv$", re.IGNORECASE)
_DAMAGE = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError, ValueError)


class _Entry(NamedTuple):
    name: str
    size: int
    is_folder: bool
    open: Callable[[], IO[bytes] | None] | None
    """None for a symbolic link or a device."""


def is_archive(path: Path) -> bool:
    return path.name.lower().endswith(_SUFFIXES) and path.is_file()


@contextmanager
def on_disk(path: Path) -> Iterator[Path]:
    """Yield `path`, or its place in a scratch folder if it is or leads into an archive. Errors name the archive."""
    archive = next(filter(is_archive, (path, *path.parents)), None)
    if archive is None:
        yield path
        return
    status = archive.stat()
    scratch = _unpacked(archive, (status.st_dev, status.st_ino, status.st_mtime_ns, status.st_size))
    try:
        yield scratch.folder / path.relative_to(archive)
    except InputError as error:
        raise InputError(str(error).replace(str(scratch.folder), str(archive))) from None


class _Scratch:
    """A folder that is removed with this object, or when the process ends."""

    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="npurig-capture-"))
        self.remove = weakref.finalize(self, shutil.rmtree, self.folder, ignore_errors=True)


@lru_cache(maxsize=2)  # the two sides of a comparison, each of which is read rank by rank
def _unpacked(archive: Path, version: object) -> _Scratch:
    scratch = _Scratch()
    try:
        _unpack(archive, scratch.folder)
    except (InputError, OSError, *_DAMAGE) as error:
        scratch.remove()
        raise InputError(f"{archive}: cannot unpack it: {' '.join(str(error).split())}") from None
    return scratch


def _unpack(archive: Path, folder: Path) -> None:
    total = 0
    for count, entry in enumerate(_entries(archive), 1):
        total += entry.size
        if count > MAX_ENTRIES or total > MAX_BYTES:
            raise InputError(f"it holds over {MAX_ENTRIES:,} entries or {MAX_BYTES >> 30} GiB; unpack it yourself")
        name = PurePosixPath(entry.name.replace("\\", "/").lstrip("/"))
        if ".." in name.parts or len(name.parts) > MAX_DEPTH:
            raise InputError(f"{entry.name!r} leads out of the archive, or is over {MAX_DEPTH} folders deep")
        if "__MACOSX" in name.parts or name.name.startswith("._"):
            continue
        target = folder / name
        (target if entry.is_folder else target.parent).mkdir(parents=True, exist_ok=True)
        if entry.is_folder:
            continue
        if not _READ.search(str(name)):
            target.touch()
        elif source := entry.open and entry.open():
            with source, target.open("wb") as copy:
                shutil.copyfileobj(source, copy)
        else:
            raise InputError(f"{entry.name!r} is a link or a device; pack the file itself")


def _entries(archive: Path) -> Iterator[_Entry]:
    if archive.suffix.lower() == ".zip":
        with zipfile.ZipFile(archive) as zipped:
            for info in zipped.infolist():
                opener = None if stat.S_ISLNK(info.external_attr >> 16) else partial(zipped.open, info.filename)
                yield _Entry(info.filename, info.file_size, info.filename.endswith(("/", "\\")), opener)
        return
    with tarfile.open(archive) as tar:
        for member in tar:
            extract = partial(tar.extractfile, member) if member.isfile() else None
            yield _Entry(member.name, member.size, member.isdir(), extract)
        # tarfile takes a cut or damaged header for the end, and stops before the checksum of a compressed stream.
        tar.fileobj.seek(tar.offset)
        if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            raise InputError("it is cut short or damaged")
        tar.fileobj.read(2**24)
