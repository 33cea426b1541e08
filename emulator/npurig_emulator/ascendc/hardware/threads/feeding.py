"""Threads that spin for ever are a deadlock, unless the code after their call would have fed them.

On a card that code runs beside the threads. Here it runs after them, and only to tell the two cases apart.
"""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

from npurig.device.errors import Finding, RigError
from npurig_emulator.ascendc.hardware.clocks import PIPES, VECTOR
from npurig_emulator.ascendc.hardware.core import Access, Core, Observer
from npurig_emulator.ascendc.place import running_block


class SpinningError(Finding):
    """No thread that can run changes what the others read."""

    polled: set[tuple[int, int]]
    """The address and size of each thing that they read."""


class Stuck(Observer):
    """A core's state."""

    spinning: SpinningError | None = None
    _since = 0

    def look_ahead(self, core: Core, spinning: SpinningError) -> None:
        core.clocks.now += 1
        self.spinning, self._since = spinning, core.clocks.now
        core.watchers = [self, *core.watchers]
        running_block.goes_on_after = None  # later findings may only follow from the threads' missing work

    def access(self, core: Core, access: Access) -> None:
        if not (self.spinning and access.writes) or access.pipe == "V":
            return
        if core.clocks.own[PIPES.index(access.pipe)][VECTOR] >= self._since:
            raise self.spinning  # this pipe has waited for the threads
        start = access.pointer.address
        if any(start < address + size and address < start + access.size for address, size in self.spinning.polled):
            where, self.spinning = f"{self.spinning.file}:{self.spinning.line}", None
            raise access.place.not_modelled(
                "a kernel that feeds its running threads", f": they wait at {where} for this write"
            )


@contextmanager
def reporting_stuck_threads(core: Core) -> Iterator[None]:
    """However the block ends, unless it is by feeding them."""
    stuck = core.state(Stuck)
    try:
        yield
    except RigError:
        if not stuck.spinning:
            raise
    if stuck.spinning:
        raise stuck.spinning
