"""Running clang's front end on files that exist only for it, and recalling what it gave."""

from __future__ import annotations

import json
import os
import re
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import msgspec

from npurig.device.errors import BackendUnavailableError
from npurig.toolchain import cache as store
from npurig.toolchain.child import ZIGLANG, run_tool, wheel

LIBRARIES = "/clang"
"""Where the child sees the wheel's `lib` folder, with libc++ and musl's headers."""
_LIBCXX = (
    "ABI_VERSION=1 ABI_NAMESPACE=__1 HAS_THREADS=0 HAS_MONOTONIC_CLOCK=0 HAS_LOCALIZATION=1 HAS_WIDE_CHARACTERS=1 "
    "HAS_UNICODE=1 HAS_FILESYSTEM=0 HARDENING_MODE=_LIBCPP_HARDENING_MODE_NONE PSTL_BACKEND_SERIAL"
)
LIBCXX_MACROS = tuple(f"_LIBCPP_{each}" for each in _LIBCXX.split())
"""The wheel's libc++ comes with no settings of its own."""
_ERROR_IN_SOURCE = re.compile(r":\d+: (fatal )?error: ")


class Result(NamedTuple):
    succeeded: bool
    output: bytes
    messages: str


def has(header: str) -> bool:
    """Whether there is such a file in `LIBRARIES`."""
    return ".." not in header and os.path.isfile(f"{wheel()}/lib/{header}")  # noqa: PTH113 - any name is safe with it


def run(
    subject: str,
    arguments: Sequence[str],
    files: Mapping[str, str],
    precompiled: Precompiled | None = None,
    seconds: int | None = None,
) -> Result:
    """Run clang's front end, or recall what it gave.

    `files` has the text of each file by its absolute path. The child sees those and `LIBRARIES`, and nothing of
    the disk. `subject` names the source in errors.
    """
    key = store.key_of(ZIGLANG, arguments, files, precompiled and precompiled.key)
    if (stored := store.read(key)) is not None:
        return msgspec.msgpack.decode(stored, type=Result)
    result = _run(subject, arguments, files, precompiled, seconds)
    if result.succeeded or _ERROR_IN_SOURCE.search(result.messages):  # a full disk, say, must not be remembered
        store.write(key, msgspec.msgpack.encode(result))
    return result


class Precompiled:
    """A header that is compiled once, for all the runs that start with it."""

    def __init__(self, arguments: Sequence[str], files: Mapping[str, str], seconds: int | None = None) -> None:
        self._arguments = [*arguments, "-emit-pch", "-fmodules-embed-all-files", "-fno-pch-timestamp"]
        self._files, self._seconds = files, seconds
        self._data = b""
        self.key = store.key_of(ZIGLANG, self._arguments, files)

    def data(self) -> bytes:
        if not self._data:
            self._data = store.read(self.key) or self._build()
        return self._data

    def _build(self) -> bytes:
        result = _run("npurig's own headers", self._arguments, self._files, None, self._seconds)
        if not result.succeeded:
            raise BackendUnavailableError(f"clang cannot compile npurig's own headers:\n{result.messages}")
        store.write(self.key, result.output)
        return result.output


def _run(
    subject: str,
    arguments: Sequence[str],
    files: Mapping[str, str],
    precompiled: Precompiled | None,
    seconds: int | None,
) -> Result:
    with tempfile.TemporaryDirectory(prefix="npurig-") as folder:
        scratch = Path(folder)
        contents = {name: text.encode(errors="replace") for name, text in files.items()}
        if precompiled is not None:
            contents["/header.pch"] = precompiled.data()
            arguments = [*arguments, "-include-pch", "/header.pch", "-fno-validate-pch"]
        output = scratch / "output"
        words = ["-cc1", "-ivfsoverlay", str(_overlay(scratch, contents)), *arguments, "-o", str(output)]
        succeeded, messages = run_tool(subject, "clang", words, seconds)
        return Result(succeeded, output.read_bytes() if output.exists() else b"", messages)


def _overlay(scratch: Path, contents: Mapping[str, bytes]) -> Path:
    roots = [{"type": "directory-remap", "name": LIBRARIES, "external-contents": str(wheel() / "lib")}]
    for number, (name, data) in enumerate(contents.items()):
        path = scratch / str(number)
        path.write_bytes(data)
        roots.append({"type": "file", "name": name, "external-contents": str(path)})
    settings = {"version": 0, "case-sensitive": True, "use-external-names": False, "redirecting-with": "redirect-only"}
    overlay = scratch / "overlay.json"
    overlay.write_text(json.dumps(settings | {"roots": roots}, ensure_ascii=False), "utf-8", "replace")
    return overlay
