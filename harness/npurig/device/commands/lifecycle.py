"""Device state lasts from one `Begin` to the next `End`, and ids count from 1 again after each."""

from __future__ import annotations

import msgspec

from npurig.device.commands.base import Command


class Begin(Command, frozen=True):
    case: str = ""
    """The test's name, the same on every machine."""
    seed: int = 0


class End(Command, frozen=True):
    """Drop queued work and release everything. Returns an `Outcome`."""


class Outcome(msgspec.Struct, frozen=True, kw_only=True):
    leaks: tuple[str, ...] = ()
    compared: int = 0
    """How many commands had their outputs compared in lockstep."""
    not_compared: tuple[str, ...] = ()
    """The commands whose outputs lockstep could not compare, each with the reason."""
    labels: tuple[str, ...] = ()
    """What a reader of this test's result must know, such as that its timings are synthetic."""
    alarms: tuple[str, ...] = ()
    """What fails the run though it is no fault of this test, such as a retired card."""
    accepted: tuple[tuple[str, str], ...] = ()
    """The text of each `Acceptance` that was needed, with that of a finding that it covered."""
