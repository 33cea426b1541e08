"""A linked library, run in a child process whose calls of `npurig::ask` are answered here."""

from __future__ import annotations

import os
import re
import signal
import socket
import struct
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from enum import IntEnum
from pathlib import Path
from typing import IO, Any, NamedTuple, TypeAlias, TypeVar, cast

from npurig.device.errors import Finding, FindingKind, NotModelledError, RigError
from npurig.toolchain import cache
from npurig.toolchain.host.lines import LineTable
from npurig.toolchain.host.linking import ENTRY

Handlers: TypeAlias = Mapping[str, Callable[..., int | None]]
"""Each is given a call's arguments as unsigned numbers, and returns its result. None stands for 0."""

_Result = TypeVar("_Result")
_LOADER = f"""
import ctypes, os, sys
words = [os.fsencode(each) for each in sys.argv[2:]]
ctypes.CDLL(sys.argv[1]).{ENTRY}(len(words), (ctypes.c_char_p * (len(words) + 1))(*words))
"""
_FAILED = 2**64 - 1
_POLL_SECONDS = 0.1
_HAS_PLACE = re.compile(r"[^:\n]+:\d+: ")
_SIGNALS = {
    signal.SIGSEGV: "touches memory that is not its own, or overflows its stack",
    signal.SIGFPE: "divides an integer by zero, or overflows a division",
    signal.SIGABRT: "aborts",
}


class _Order(IntEnum):
    """As in channel.cpp."""

    RETURN, READ, WRITE, MEASURE, RESERVE, OPEN, CLOSE, DISCARD = range(8)


class _Message(NamedTuple):
    name: str
    words: tuple[int, ...]
    frames: tuple[int, ...]


class _EndedError(Exception):
    pass


class HostProcess:
    """`seconds` limits the time that it takes itself, which leaves out the time that its calls take here."""

    def __init__(self, child: subprocess.Popen[bytes], channel: socket.socket, library: bytes, seconds: float) -> None:
        self._child, self._channel = child, channel
        self._seconds = self._seconds_left = seconds
        self.lines = LineTable(library)
        self.frames: tuple[int, ...] = ()
        """The stack of the latest call, for `lines`."""
        self.explain_fault: Callable[[int], Finding | None] = lambda address: None
        """Asked about an address that the code could not touch."""
        channel.settimeout(_POLL_SECONDS)

    def serve(self, handlers: Handlers) -> int:
        """Answer calls until it exits, and return its status. An error is raised with the line of the call."""
        self.serve_until(None, handlers)
        return self._status() or 0

    def serve_until(self, name: str | None, handlers: Handlers) -> tuple[int, ...] | None:
        """Answer calls up to one of this name, whose arguments are returned. None if it exits first."""
        known: Handlers = {"refuse": self._refuse, "report": self._report, **handlers}
        with suppress(_EndedError):
            while True:
                self.frames = ()
                try:
                    call = self._message()
                    self.frames = call.frames
                    if call.name == name:
                        return call.words
                    if call.name not in known:
                        raise NotModelledError(f"npurig does not model '{call.name}' here")
                    self._order(_Order.RETURN, (known[call.name](*call.words) or 0) % 2**64)
                except RigError as error:
                    self._put_at_the_callers_line(error)
                    raise
        while (status := self._status()) is None:  # it may close the socket and go on
            self._in_its_time(time.sleep, 0.002)
        if status < 0:
            raise Finding("crash", f"the program was ended by signal {-status} ({signal.strsignal(-status)})")
        return None

    def resume(self, result: int) -> None:
        """Answer the call that `serve_until` stopped at. It has its whole time again."""
        self._seconds_left = self._seconds
        with suppress(_EndedError):
            self._order(_Order.RETURN, result)

    def is_running(self) -> bool:
        return self._status() is None

    # Its memory, while it waits in a call

    def read(self, address: int, nbytes: int) -> bytearray:
        self._ask(_Order.READ, address, nbytes)
        return self._receive(nbytes)

    def write(self, address: int, data: bytes | memoryview) -> None:
        self._ask(_Order.WRITE, address, len(data))
        self._send(data)

    def store(self, address: int, layout: str, *values: float) -> None:
        """`layout` is one of the `struct` module's."""
        self.write(address, struct.pack(layout, *values))

    def text(self, address: int) -> str:
        return self.read(address, self._ask(_Order.MEASURE, address, 0)).decode(errors="replace")

    def reserve(self, near: int, nbytes: int) -> int | None:
        """Addresses that nothing else will use. Touching one is a fault until it is opened."""
        address = self._ask(_Order.RESERVE, near, nbytes)
        return None if address == _FAILED else address

    def set_access(self, address: int, nbytes: int, *, allowed: bool) -> bool:
        return self._ask(_Order.OPEN if allowed else _Order.CLOSE, address, nbytes) != _FAILED

    def discard(self, address: int, nbytes: int) -> None:
        self._ask(_Order.DISCARD, address, nbytes)

    # Errors

    def _put_at_the_callers_line(self, error: RigError) -> None:
        if not _HAS_PLACE.match(str(error)) and self.frames and (line := self.lines.find(self.frames)):
            error.args = (f"{line}: {error}",)
            if isinstance(error, Finding):
                error.file, error.line = line

    def _refuse(self, what: int) -> None:
        raise NotModelledError(f"npurig does not model {self.text(what)}")

    def _report(self, kind: int, detail: int) -> None:
        raise Finding(cast(FindingKind, self.text(kind)), self.text(detail))

    def _crash(self, number: int, address: int) -> Finding:
        name = signal.Signals(number)
        if name == signal.SIGSEGV and (explained := self.explain_fault(address)):
            return explained
        where = f" at address {address:#x}" if name == signal.SIGSEGV else ""
        return Finding("crash", f"the program {_SIGNALS.get(name, 'crashes')} ({name.name}{where})")

    # The socket

    def _ask(self, order: _Order, address: int, nbytes: int) -> int:
        self._order(order, address, nbytes)
        return self._message().words[0]

    def _order(self, order: _Order, address: int, nbytes: int = 0) -> None:
        self._send(struct.pack("3Q", order, address, nbytes))

    def _message(self) -> _Message:
        length, count, depth = struct.unpack("3I", self._receive(12))
        name, *numbers = struct.unpack(f"={length}s{count + depth}Q", self._receive(length + 8 * (count + depth)))
        message = _Message(name.decode(), tuple(numbers[:count]), tuple(numbers[count:]))
        if message.name == "crash":
            self.frames = message.frames
            raise self._crash(*message.words)
        return message

    def _receive(self, nbytes: int) -> bytearray:
        data = bytearray(nbytes)
        self._transfer(self._channel.recv_into, memoryview(data))
        return data

    def _send(self, data: bytes | memoryview) -> None:
        self._transfer(self._channel.send, memoryview(data))

    def _transfer(self, move: Callable[[memoryview], int], rest: memoryview) -> None:
        while rest:
            try:
                done = self._in_its_time(move, rest)
            except TimeoutError:
                if self._status() is None:  # a process that it has forked may hold the socket open
                    continue
                done = 0
            except ConnectionError:
                done = 0
            if not done:
                raise _EndedError
            rest = rest[done:]

    def _in_its_time(self, wait: Callable[[Any], _Result], argument: object) -> _Result:
        if self._seconds_left < 0:
            raise Finding("hang", f"the program was stopped after {self._seconds:g} seconds of its own, its timeout")
        start = time.monotonic()
        try:
            return wait(argument)
        finally:
            self._seconds_left -= time.monotonic() - start

    def _status(self) -> int | None:
        """Negative for a signal. It is not reaped, so that its id names its group until that is killed."""
        found = os.waitid(os.P_PID, self._child.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if found is None:
            return None
        return found.si_status if found.si_code == os.CLD_EXITED else -found.si_status


@contextmanager
def started(
    library: bytes,
    argv: Sequence[str],
    seconds: float,
    *,
    cwd: Path | None = None,
    stdin: IO[Any] | None = None,
    output: IO[Any] | None = None,
) -> Iterator[HostProcess]:
    """A stream that is not given is ours. At the end of the block it is killed, with all that it has started."""
    ours, theirs = socket.socketpair()
    # In the cache, since /tmp may forbid running what lies in it.
    with ours, theirs, tempfile.NamedTemporaryFile(dir=cache.folder("running"), suffix=".so") as file:
        file.write(library)
        file.flush()
        child = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _LOADER, file.name, *argv],
            cwd=cwd,
            stdin=stdin,
            stdout=output,
            stderr=output,
            env=os.environ | {"_NPURIG_CHANNEL": str(theirs.fileno())},
            pass_fds=[theirs.fileno()],
            start_new_session=True,
        )
        try:
            theirs.close()
            yield HostProcess(child, ours, library, seconds)
        finally:
            with suppress(ProcessLookupError):
                os.killpg(child.pid, signal.SIGKILL)
            child.wait()
