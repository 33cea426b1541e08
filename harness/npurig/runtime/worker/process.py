"""A worker process, from its parent's side."""

from __future__ import annotations

import os
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Mapping
from contextlib import ExitStack, suppress
from multiprocessing import Pipe
from typing import Any

from npurig.device.errors import DeviceLostError
from npurig.runtime.worker.channel import Channel, new_window

# A new interpreter and not a fork: CANN cannot be used after one, and the loader reads its path only at start.
_BOOT = "import sys; sys.path[:0] = sys.argv[4:]; from npurig.runtime.worker.serve import serve; serve()"
_LOG_TAIL_BYTES = 2000
_EXIT_SECONDS = 10


class Process:
    def __init__(self, environment: Mapping[str, str]) -> None:
        self._resources = ExitStack()
        self._log = self._resources.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
        ours, theirs = Pipe()
        window = new_window()
        lifeline, held_end = os.pipe()
        self._resources.callback(os.close, held_end)
        self._channel = Channel(ours, window)
        self._resources.callback(self._channel.close)
        descriptors = (theirs.fileno(), window, lifeline)
        try:
            self._child = subprocess.Popen(
                [sys.executable, "-c", _BOOT, *map(str, descriptors), *map(str, sys.path)],
                env=environment,
                pass_fds=descriptors,
                stdin=subprocess.DEVNULL,
                stdout=self._log,
                stderr=self._log,
                start_new_session=True,  # so that Ctrl-C reaches the parent alone, and one signal ends its helpers too
            )
        finally:
            theirs.close()
            os.close(window)
            os.close(lifeline)
        self.alive = True

    def ask(self, message: Any, *, doing: object, timeout: float) -> Any:
        """Send a message and return the answer. If none comes, the process is killed and `DeviceLostError` says why."""
        self._channel.deadline = time.monotonic() + timeout
        try:
            self._channel.send(message)
            result, error = self._channel.receive()
        except TimeoutError:
            raise self._lost(doing, f"it hung: no answer came within {timeout:g} s (NPURIG_TIMEOUT)") from None
        except (EOFError, ConnectionError):
            raise self._lost(doing, self._cause_of_death()) from None
        except BaseException:
            self.kill()  # half a message may be under way
            raise
        if error is not None:
            raise error
        return result

    def stop(self) -> None:
        """Let the backend release its card in order, if it still can."""
        try:
            if self.alive:
                with suppress(DeviceLostError):
                    self.ask(None, doing="closing", timeout=_EXIT_SECONDS)
                    self.wait()
        finally:
            self.kill()

    def has_ended(self) -> bool:
        return self._child.poll() is not None

    def wait(self) -> None:
        with suppress(subprocess.TimeoutExpired):
            self._child.wait(_EXIT_SECONDS)

    def kill(self) -> None:
        if not self.alive:
            return
        self.alive = False
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)
        self.wait()  # with a limit, because a process stuck in a driver outlives SIGKILL
        self._resources.close()

    def _cause_of_death(self) -> str:
        self.wait()
        status = self._child.returncode
        if status is not None and status < 0:
            return f"it crashed with {signal.Signals(-status).name}"
        return f"it exited with status {status}"

    def _lost(self, doing: object, cause: str) -> DeviceLostError:
        size = os.fstat(self._log.fileno()).st_size
        tail = os.pread(self._log.fileno(), _LOG_TAIL_BYTES, max(size - _LOG_TAIL_BYTES, 0)).decode(errors="replace")
        self.kill()
        return DeviceLostError(str(doing), f"{cause}. Its last output:\n{tail.strip()}" if tail.strip() else cause)


def call_isolated(function: str, *arguments: Any, environment: Mapping[str, str], timeout: float) -> Any:
    """Call `module:function` in a new process with this environment, and return its result."""
    process = Process(environment)
    try:
        result = process.ask((function, arguments, False), doing=function, timeout=timeout)
        process.wait()
        return result
    finally:
        process.kill()
