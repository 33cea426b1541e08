"""The state of an open device, which its handles and the packages above it share. Tests do not need it."""

from __future__ import annotations

import itertools
import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, nullcontext, suppress
from typing import Any, TypeVar, cast

import msgspec

from npurig.device import commands
from npurig.device.backend import Backend
from npurig.device.errors import Finding, RigError, StaleHandleError
from npurig.runtime.accepting import with_acceptances

_T = TypeVar("_T")


class Context:
    """One test's hold on a backend, from `Begin` to `End`."""

    def __init__(self, backend: Backend, case: str, *, keep_backend: bool) -> None:
        self.backend = backend
        self.lock = threading.RLock()
        """Hold it across commands that another thread must not come between."""
        self.closed = False
        self.outcome = commands.Outcome()
        self.programs_by_binary: dict[bytes, int] = {}
        """The id of each program whose binary has been read."""
        self.accepted: list[commands.Acceptance] = []
        self.keep_going = False
        self._accepted_here: dict[tuple[str, str], None] = {}
        self._case = case
        self._keep_backend = keep_backend
        self._ids: defaultdict[str, Iterator[int]] = defaultdict(lambda: itertools.count(1))
        self._attachments: dict[Callable[[], object], object] = {}

    def execute(self, command: commands.Command) -> Any:
        with self.lock:
            self.check_open()
            return self.backend.execute(with_acceptances(command, self.accepted, self.keep_going))

    def report(self, found: Finding) -> None:
        """Raise a finding that is not a backend's, unless it is accepted."""
        place = found.file or "", found.line or 0
        if not (covering := [each for each in self.accepted if found.file and each.covers(found.kind, *place)]):
            raise found
        self._accepted_here.update({(str(each), str(found)): None for each in covering})

    def check_open(self) -> None:
        if self.closed:
            owner = f"the test {self._case}" if self._case else "a device that has been closed"
            raise StaleHandleError(f"this belongs to {owner}. Device state lasts one test: make it again in this one")

    def next_id(self, kind: str) -> int:
        with self.lock:
            return next(self._ids[kind])

    def attachment(self, make: Callable[[], _T]) -> _T:
        """State that a higher layer keeps for each device, made on first use. The function `make` is also its key."""
        if make not in self._attachments:
            self._attachments.setdefault(make, make())  # of two threads that race, both get the first one's
        return cast(_T, self._attachments[make])

    def end(self) -> None:
        self.closed = True
        try:
            outcome = self.backend.execute(commands.End())
            self.outcome = msgspec.structs.replace(outcome, accepted=(*outcome.accepted, *self._accepted_here))
        finally:
            if not self._keep_backend:
                self.backend.close()

    def abandon(self) -> None:
        """Close after a failure, which explains whatever is left queued or allocated."""
        with self.lock, suppress(RigError):
            if not self.closed:
                self.end()


def cleaning_up(*, after: BaseException | None) -> AbstractContextManager[None]:
    """While cleaning up after an error, a second one must not take its place."""
    return nullcontext() if after is None else suppress(RigError)
