"""What the backend's parts share for the length of one test."""

from __future__ import annotations

from dataclasses import dataclass, field

from npurig.cann.acl import Acl
from npurig.cann.cleanup import Cleanup
from npurig.cann.memory import Memory
from npurig.cann.streams import Streams
from npurig.device.chips import Chip


@dataclass(frozen=True)
class Session:
    acl: Acl
    device_id: int
    chip: Chip
    memory: Memory
    streams: Streams
    at_end: Cleanup
    """Unwound when the test ends, after its work has finished and before its memory is freed."""
    labels: dict[str, None] = field(default_factory=dict)
    """For the test's `Outcome`."""
