"""Running a tool of the `ziglang` wheel as a child process, under limits."""

from __future__ import annotations

import importlib.util
import os
import resource
import signal
import subprocess
import sys
import tempfile
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from npurig.device.errors import BackendUnavailableError, NotModelledError

ZIGLANG = "0.15.2"
"""The release that pyproject.toml pins. The IR's text belongs to one LLVM, and later ones reject real kernels."""
MAX_SECONDS = 30
"""Of CPU time, so a busy machine refuses no more than an idle one. Only Linux has that, and the other two limits."""
MAX_MEMORY = 2 << 30
MAX_OUTPUT = 128 << 20


@cache
def wheel() -> Path:
    found = importlib.util.find_spec("ziglang")
    if found is None or found.origin is None:
        raise BackendUnavailableError(f"compiling needs clang: pip install ziglang=={ZIGLANG}")
    return Path(found.origin).parent


def run_tool(
    subject: str, tool: str, arguments: Sequence[str | os.PathLike[str]], seconds: int | None = None
) -> tuple[bool, str]:
    """Whether `clang` or `ld.lld` succeeded, and what it said. `subject` names its input in errors."""
    seconds = seconds or MAX_SECONDS
    with tempfile.TemporaryFile() as messages:
        try:
            status = _wait([wheel() / "zig", tool, *arguments], messages.fileno(), seconds)
        except OSError as error:
            raise BackendUnavailableError(f"cannot start {tool} from {wheel()}: {error.strerror}") from None
        messages.seek(0)
        text = messages.read().decode(errors="replace")
    if status not in (0, 1):
        raise NotModelledError(
            f"{subject}: {tool} {_cause(status, text, seconds)} on this. "
            "Does a macro, a template or an expression expand without end?"
        )
    return status == 0, text


def _wait(command: Sequence[str | os.PathLike[str]], messages: int, seconds: int) -> int:
    with subprocess.Popen(command, stdin=subprocess.DEVNULL, stdout=messages, stderr=messages, env={}) as child:
        try:
            if sys.platform == "linux":
                limits = {resource.RLIMIT_CPU: seconds, resource.RLIMIT_DATA: MAX_MEMORY}
                for kind, limit in (limits | {resource.RLIMIT_FSIZE: MAX_OUTPUT, resource.RLIMIT_CORE: 0}).items():
                    with suppress(OSError):  # it has ended, or a lower limit holds already
                        resource.prlimit(child.pid, kind, (limit, limit))
                return child.wait()
            return child.wait(seconds)
        except subprocess.TimeoutExpired:
            return -signal.SIGXCPU
        finally:
            child.kill()


def _cause(status: int, messages: str, seconds: int) -> str:
    if status in (-signal.SIGXCPU, -signal.SIGKILL):
        return f"needs more than {seconds} seconds, or was killed"
    if status == -signal.SIGXFSZ:
        return f"makes more than {MAX_OUTPUT >> 20} MiB of code"
    if "out of memory" in messages or "bad_alloc" in messages or "Allocation failed" in messages:
        return f"needs more than {MAX_MEMORY >> 20} MiB of memory"
    return f"crashes (status {status})"
