"""The state that the emulator's parts share for the length of one test."""

from __future__ import annotations

from dataclasses import dataclass, field

from npurig.device.chips import Chip
from npurig_emulator.memory import Memory
from npurig_emulator.options import EmulatorOptions
from npurig_emulator.streams import Streams


@dataclass(frozen=True)
class Machine:
    options: EmulatorOptions
    chip: Chip
    seed: int
    """The test's seed."""
    memory: Memory
    streams: Streams
    labels: set[str] = field(default_factory=set)
    """What a reader of this test's result must know. They become the `Outcome`'s labels."""
    accepted: dict[tuple[str, str], None] = field(default_factory=dict)
    """The `Outcome`'s accepted findings, in order."""
