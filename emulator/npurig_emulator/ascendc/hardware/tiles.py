"""A shortcut past `operands.apply`, which defines the result, for operands that are contiguous and wholly defined.

A kernel runs each call on the same few tiles again and again. So what depends only on where they lie is worked out
once: the views, the bounds, the alignment and the overlaps. Anything unusual is left to the plain path.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.core import Access, Core
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Flags, Pointer
from npurig_emulator.ascendc.place import Place

_MOST_KEPT = 1024


class Tiles(NamedTuple):
    """The operands of one call."""

    inputs: list[Array]
    inputs_defined: list[Flags]
    reads: list[Access]
    output: Array
    output_defined: Flags
    write: Access


class _Kept(dict[Any, Tiles]):
    """What a core has worked out so far."""


class Instruction:
    """One place of call. `dtypes` and `pointers` both start with the destination's."""

    def __init__(self, place: Place, dtypes: Sequence[np.dtype[Any]]) -> None:
        self._place, self._dtypes = place, dtypes

    def read(self, core: Core, count: int, pointers: tuple[Pointer | None, ...]) -> Tiles | None:
        """Tell the observers of the reads. With None, nothing has happened and the shortcut does not apply."""
        kept, key = core.state(_Kept), (self, count, pointers)
        if (tiles := kept.get(key)) is None:
            if len(kept) >= _MOST_KEPT:
                kept.clear()
            if (tiles := self._locate(count, pointers)) is None:
                return None
            kept[key] = tiles
        for defined in tiles.inputs_defined:
            if not defined[defined.argmin()]:
                return None
        for access in tiles.reads:
            for watch in core.watchers:
                watch(core, access)
        return tiles

    def _locate(self, count: int, pointers: tuple[Pointer | None, ...]) -> Tiles | None:
        values, flags, accesses = [], [], []
        for pointer, dtype in zip(pointers, self._dtypes, strict=True):
            if not pointer:
                return None
            (buffer, offset), size = pointer, count * dtype.itemsize
            if size <= 0 or (buffer.address + offset) % BLOCK_BYTES or not 0 <= offset <= buffer.data.size - size:
                return None
            values.append(buffer.data[offset : offset + size].view(dtype))
            flags.append(buffer.defined[offset : offset + size])
            accesses.append(Access(pointer, size, not accesses, "V", self._place, None))
        write, *reads = accesses
        for read in reads:
            shift = read.pointer.address - write.pointer.address
            if -read.size < shift < write.size and (shift or read.size != write.size):
                return None
        return Tiles(values[1:], flags[1:], reads, values[0], flags[0], write)


def write(core: Core, tiles: Tiles) -> Array:
    """Tell the observers of the write. The caller must fill the result."""
    for watch in core.watchers:
        watch(core, tiles.write)
    tiles.output_defined.fill(True)
    return tiles.output
