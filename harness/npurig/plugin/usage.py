"""What one case does with the run's devices."""

from __future__ import annotations

from dataclasses import dataclass, field

from npurig.compare import count
from npurig.device import commands
from npurig.device.errors import Divergence
from npurig.device.lockstep.allowances import Allowance


@dataclass
class Usage:
    allowances: tuple[Allowance, ...] = ()
    stale: str = ""
    """Why the case runs on the emulator alone, if it does."""
    changed: str = ""
    """How it has left its recording, if it has."""
    used: bool = False
    called: bool = False
    """Whether its body ran, and did not skip."""
    settled: bool = False
    """It has failed, so the recording cannot know what it issues from here on."""
    errors: list[str] = field(default_factory=list)
    """The text of each error that ended one of its phases."""
    agreed: int = 0
    """Reads and refusals on which lockstep found both sides to agree."""
    tolerated: list[list[Divergence]] = field(default_factory=list)
    outcomes: list[commands.Outcome] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    """Kernel text, which may exist in no file."""
    _assertions_before: int = field(default_factory=lambda: count.assertions)

    @property
    def known_divergences(self) -> list[Divergence]:
        return [divergence for of_one_device in self.tolerated for divergence in of_one_device]

    @property
    def compared_anything(self) -> bool:
        """Of the backend. An `assert_close` in a case that has no device says nothing about it."""
        in_lockstep = self.agreed or self.known_divergences or any(each.compared for each in self.outcomes)
        return self.used and not self.stale and bool(in_lockstep or count.assertions > self._assertions_before)
