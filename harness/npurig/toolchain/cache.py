"""A user's cache of compiler output. Any number of processes may share it, and a damaged entry is made again."""

from __future__ import annotations

import atexit
import hashlib
import os
import shutil
import tempfile
import zlib
from contextlib import suppress
from functools import cache
from pathlib import Path

MAX_BYTES = 512 << 20
_BYTES_BETWEEN_TRIMS = MAX_BYTES // 16


def key_of(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode(errors="backslashreplace")).hexdigest()[:40]


def folder(name: str = "clang") -> Path:
    """`npurig/NAME` in the user's cache. One that is read-only, or another user's, gives way to a temporary folder."""
    return _usable(Path(os.environ.get("XDG_CACHE_HOME") or "~/.cache", "npurig", name))


@cache
def _usable(wanted: Path) -> Path:
    with suppress(OSError, RuntimeError):  # the second is for a user who has no home
        wanted = wanted.expanduser().absolute()
        wanted.mkdir(mode=0o700, parents=True, exist_ok=True)
        if wanted.stat().st_uid == os.geteuid():  # what is kept here is run
            tempfile.TemporaryFile(dir=wanted).close()
            return wanted
    temporary = Path(tempfile.mkdtemp(prefix="npurig-cache-"))
    atexit.register(shutil.rmtree, temporary, ignore_errors=True)
    return temporary


def read(key: str) -> bytes | None:
    path = folder() / key
    try:
        os.utime(path)
        return zlib.decompress(path.read_bytes())  # which checks a checksum
    except (OSError, zlib.error):
        return None


def write(key: str, data: bytes) -> None:
    """A cache that is full or gone costs only time, so a failure is no error."""
    stored = zlib.compress(data, 1)
    with suppress(OSError):
        with tempfile.NamedTemporaryFile(dir=folder(), delete=False) as draft:  # one left behind is trimmed in time
            draft.write(stored)
        Path(draft.name).replace(folder() / key)
        # The key stands for a random number, so that no process has to count what the others wrote.
        if int(key, 16) % _BYTES_BETWEEN_TRIMS < len(stored):
            trim(MAX_BYTES - 2 * _BYTES_BETWEEN_TRIMS)


def trim(limit: int) -> None:
    """Remove what was used longest ago, until `limit` bytes are left."""
    entries = []
    for path in folder().iterdir():
        with suppress(OSError):  # another process may be trimming too
            found = path.stat()
            entries.append((found.st_mtime, found.st_size, path))
    total = 0
    for _, size, path in sorted(entries, reverse=True):
        total += size
        if total > limit:
            with suppress(OSError):
                path.unlink()
