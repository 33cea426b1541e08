"""The worker process."""

from __future__ import annotations

import faulthandler
import os
import pkgutil
import signal
import sys
import threading
import traceback
from collections.abc import Callable
from multiprocessing.connection import Connection
from typing import Any

from npurig.device.backend import Backend
from npurig.device.errors import BackendUnavailableError, RigError
from npurig.runtime.worker.channel import Channel


def serve() -> None:
    """Call the function that the first message names. If that gives a backend, run commands on it until None comes."""
    socket, window, lifeline = map(int, sys.argv[1:4])
    for descriptor in (socket, window, lifeline):
        os.set_inheritable(descriptor, False)
    faulthandler.enable()
    threading.Thread(target=_die_with_parent, args=(lifeline,), daemon=True).start()
    channel = Channel(Connection(socket), window)
    function, arguments, is_backend = channel.receive()
    result, error = _attempt(lambda: pkgutil.resolve_name(function)(*arguments))
    channel.send((None if is_backend else result, error))
    if error is None and is_backend:
        backend: Backend = result
        while (command := channel.receive()) is not None:
            channel.send(_attempt(backend.execute, command))
            del command  # it may hold a large buffer
        channel.send(_attempt(backend.close))


def _attempt(function: Callable[..., Any], *arguments: Any) -> tuple[Any, RigError | None]:
    try:
        return function(*arguments), None
    except RigError as error:
        return None, error
    except Exception:
        return None, BackendUnavailableError(f"the worker process failed:\n{traceback.format_exc()}")


def _die_with_parent(lifeline: int) -> None:
    """The pipe closes however the parent ends. A thread notices it even while the main one hangs in CANN."""
    os.read(lifeline, 1)
    os.killpg(0, signal.SIGKILL)
