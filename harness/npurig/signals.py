"""Ending a run in order when it is told to stop."""

from __future__ import annotations

import os
import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

_DEFAULTS = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL, signal.SIGHUP: signal.SIG_DFL}
_ECHO_SECONDS = 5


class Interruption:
    """The handler. It raises `KeyboardInterrupt`, so that all three signals unwind a run as Ctrl-C does."""

    def __init__(self) -> None:
        self.reason = ""
        """Empty until a signal has come."""
        self._owner = os.getpid()
        self._time = 0.0

    def __call__(self, number: int, frame: object) -> None:
        if os.getpid() != self._owner and number != signal.SIGINT:  # a test's forked child, which must just end
            signal.signal(number, signal.SIG_DFL)
            signal.raise_signal(number)
        # One request often arrives twice, through the process group and from the parent. Let the report be written.
        if self.reason and number != signal.SIGINT and time.monotonic() - self._time < _ECHO_SECONDS:
            return
        self.reason = self.reason or f"it was interrupted by {signal.Signals(number).name}"
        self._time = time.monotonic()
        raise KeyboardInterrupt(self.reason)


@contextmanager
def interruptible() -> Iterator[Interruption]:
    """Blocks may nest. A signal that the caller ignores, as nohup does, or handles is left alone."""
    installed = (each for each in map(signal.getsignal, _DEFAULTS) if isinstance(each, Interruption))
    handler = next(installed, Interruption())
    with ExitStack() as undo:
        for number, default in _DEFAULTS.items():
            if signal.getsignal(number) == default and threading.current_thread() is threading.main_thread():
                undo.callback(signal.signal, number, signal.signal(number, handler))
        yield handler
