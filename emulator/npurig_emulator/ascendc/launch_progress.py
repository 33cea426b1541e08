"""Showing a terminal how far a long launch has come."""

from __future__ import annotations

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 2.0
_REFRESH_SECONDS = 0.25


@contextmanager
def shown(kernel: str, blocks: int, finished: Callable[[], int]) -> Iterator[None]:
    """`finished` counts the blocks that have ended. The line goes away with the launch."""
    if not (sys.stderr and sys.stderr.isatty()):
        yield
        return
    over = threading.Event()
    painter = threading.Thread(target=_paint, args=(kernel, blocks, finished, over), daemon=True)
    painter.start()
    try:
        yield
    finally:
        over.set()
        painter.join()


def _paint(kernel: str, blocks: int, finished: Callable[[], int], over: threading.Event) -> None:
    start = time.monotonic()
    if over.wait(QUIET_SECONDS):
        return
    from rich.console import Console  # most launches are over too soon to need it
    from rich.progress import BarColumn, Progress, TextColumn

    with Progress(
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn("{task.completed} of {task.total} blocks, {task.fields[seconds]:.0f} s"),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
    ) as line:
        task = line.add_task(kernel, total=blocks, completed=finished(), seconds=QUIET_SECONDS)
        while not over.wait(_REFRESH_SECONDS):
            line.update(task, completed=finished(), seconds=time.monotonic() - start, refresh=True)
