"""Vector and mask registers.

A register's arrays have the shape (..., 256). The leading axes are for an executor that runs many iterations at once.
They are replaced and never changed in place, so registers may share them.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from npurig.device.dtypes import POISON_BYTE, Array, Bytes
from npurig_emulator.ascendc._machine.memory import Flags, Pointer
from npurig_emulator.ascendc._place import Place
from npurig_emulator.ascendc._typed.values import Native

VECTOR_BYTES = 256
UNWRITTEN, OUTSIDE = 1, 2
"""The bits of `Register.flaws`: nothing wrote this byte; it was loaded from beyond the end of its buffer."""


class Register(Native):
    """Raw bytes, whatever the element type."""

    data: Bytes = np.full(VECTOR_BYTES, POISON_BYTE, np.uint8)
    flaws: Bytes | None = np.full(VECTOR_BYTES, UNWRITTEN, np.uint8)
    """Why each byte is undefined, or None if all are defined."""
    origin: tuple[Pointer, Place] | None = None
    """The load that brought the flaws in."""

    def __init__(self) -> None:
        self.set(self.data, self.flaws)

    def set(self, data: Bytes, flaws: Bytes | None = None, origin: tuple[Pointer, Place] | None = None) -> None:
        self.data, self.flaws, self.origin = data, flaws, origin

    def lanes(self, dtype: np.dtype[Any]) -> Array:
        return self.data.view(dtype)

    def lane_flaws(self, width: int) -> Bytes | None:
        if self.flaws is None:
            return None
        merged: Bytes = np.bitwise_or.reduce(self.flaws.reshape(*self.flaws.shape[:-1], -1, width), axis=-1)
        return merged

    def set_lanes(self, lanes: Array, sources: Sequence[Register], enabled: Flags | None, merging: bool) -> None:
        """Take a lane-by-lane result. A lane is undefined if it is so in any source."""
        data, width = lanes.view(np.uint8), lanes.dtype.itemsize
        suspects = [(source, enabled) for source in sources]
        if enabled is not None:
            data = np.where(enabled.repeat(width, axis=-1), data, self.data if merging else np.uint8(0))
            suspects += [(self, ~enabled)] if merging else []
        flaws, origin, lowest = None, None, VECTOR_BYTES
        for source, used in suspects:
            found = source.lane_flaws(width)
            if found is not None and (found := found if used is None else found * used).any():
                flaws = found if flaws is None else flaws | found
                # A finding names the lowest undefined lane, so that is the one to explain.
                if (first := int(np.nonzero(found)[-1].min())) < lowest:
                    origin, lowest = source.origin, first
        self.set(data, None if flaws is None else flaws.repeat(width, axis=-1), origin)

    def require_defined(self, flaws: Bytes, use: str, place: Place) -> None:
        """`flaws` are those of the bytes that are about to matter."""
        if not flaws.any():
            return
        first = int(np.flatnonzero(flaws)[0])
        outside = flaws.flat[first] & OUTSIDE
        cause = "a register that was never set"
        if self.origin:
            what = "passes the end of the buffer" if outside else "reads bytes that were never written"
            cause = f"the load at {self.origin[1]}, from {self.origin[0]}, which {what}"
        detail = f"byte {first % flaws.shape[-1]} of {use} is undefined. It comes from {cause}"
        raise place.finding("out-of-bounds" if outside else "uninitialized", detail)


class Mask(Native):
    """One bit for each byte of a register."""

    def __init__(self, bits: Flags | None = None) -> None:
        self.bits = bits
        self._lanes: dict[int, Flags | None] = {}

    def lanes(self, width: int, place: Place) -> Flags | None:
        """Which lanes of this width are enabled, or None if all are."""
        if width not in self._lanes:
            if self.bits is None:
                raise place.finding("uninitialized", "the mask is used before it is set")
            enabled = self.bits[..., ::width]
            self._lanes[width] = None if enabled.all() else enabled
        return self._lanes[width]

    @classmethod
    def of(cls, enabled: Flags, width: int) -> Mask:
        bits = np.zeros((*enabled.shape[:-1], VECTOR_BYTES), np.bool_)
        bits[..., ::width] = enabled
        return cls(bits)
