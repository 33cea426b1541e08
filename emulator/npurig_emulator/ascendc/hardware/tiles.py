"""Shortcuts past `operands.apply` and `Core.touch`, which define the results, for contiguous bytes that are defined.

A kernel runs each call on the same few tiles again and again. So what depends only on where they lie is worked out
once, and kept in `Core.tiles`: the views, the bounds, the alignment and the overlaps. A shortcut that meets anything
unusual has done nothing yet, and leaves the call to the plain path.
"""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import msgspec
import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.core import Access, Core, Pipe
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Pointer
from npurig_emulator.ascendc.place import Place

_MOST_KEPT = 4096
_WORTH_A_FILL = 1 << 15
"""Filling flags costs more to start than copying them, and reads nothing into the cache."""
_SET = memoryview(bytes([True]) * (1 << 18))


class Tile(msgspec.Struct, frozen=True):
    """One access to on-chip memory that is known to be aligned and in bounds."""

    data: memoryview
    defined: memoryview
    all_defined: memoryview
    """What a write copies to `defined`."""
    flag_bytes: bytearray
    start: int
    stop: int
    """Where its flags lie in `flag_bytes`."""
    reports: list[Callable[[], None]]
    """Each tells an observer of the access."""


class Operands(msgspec.Struct, frozen=True):
    """Those of one vector call."""

    target: Tile
    sources: list[Tile]
    reads: list[Callable[[], None]]
    """The reports of all the sources."""
    output: Array
    inputs: tuple[Array, ...]


def _locate(core: Core, pointer: Pointer | None, size: int, writes: bool, pipe: Pipe, place: Place) -> Tile | None:
    if not (core.shortcuts and pointer and 0 < size <= len(_SET)):
        return None
    buffer, offset, start = pointer.buffer, pointer.offset, pointer.address
    if buffer.flag_bytes is None or start % BLOCK_BYTES or not 0 <= offset <= buffer.data.size - size:
        return None
    access, span = Access(pointer, size, writes, pipe, place, None), slice(offset, offset + size)
    reports = [each.prepared(core, access) for each in core.watchers]
    defined = buffer.defined[span].view(np.uint8).data
    return Tile(buffer.data[span].data, defined, _SET[:size], buffer.flag_bytes, start, start + size, reports)


def _keep(core: Core, key: Hashable, found: Tile | Operands) -> None:
    if len(core.tiles) >= _MOST_KEPT:
        core.tiles.clear()
    core.tiles[key] = found


def operands(
    core: Core,
    key: Hashable,
    pointers: Sequence[Pointer | None],
    dtypes: Sequence[np.dtype[Any]],
    count: int,
    place: Place,
) -> Operands | None:
    """The destination comes first. A source may be the same bytes, but may not overlap it otherwise."""
    located: list[Tile] = []
    arrays: list[Array] = []
    for pointer, dtype in zip(pointers, dtypes, strict=True):
        if not (tile := _locate(core, pointer, count * dtype.itemsize, not arrays, "V", place)):
            return None
        located.append(tile)
        arrays.append(np.frombuffer(tile.data, dtype))
    target, *sources = located
    for each in sources:
        if (
            each.start < target.stop
            and target.start < each.stop
            and (each.start, each.stop) != (target.start, target.stop)
        ):
            return None
    reads = [report for each in sources for report in each.reports]
    _keep(core, key, found := Operands(target, sources, reads, arrays[0], tuple(arrays[1:])))
    return found


def reduced(
    core: Core,
    key: Hashable,
    to: Pointer | None,
    source: Pointer | None,
    dtype: np.dtype[Any],
    count: int,
    place: Place,
) -> Operands | None:
    """For a call that reads `count` elements, and then writes one."""
    read = _locate(core, source, count * dtype.itemsize, False, "V", place)
    target = _locate(core, to, dtype.itemsize, True, "V", place)
    if not (read and target):
        return None
    output, values = np.frombuffer(target.data, dtype), np.frombuffer(read.data, dtype)
    found = Operands(target, [read], read.reports, output, (values,))
    _keep(core, key, found)
    return found


class Copier:
    """One place where a kernel copies between global memory and a tile, on one pipe. Each method says if it did."""

    def __init__(self, pipe: Pipe, place: Place) -> None:
        self._pipe, self._place = pipe, place

    def _tile(self, core: Core, pointer: Pointer | None, size: int, writes: bool) -> Tile | None:
        if tile := _locate(core, pointer, size, writes, self._pipe, self._place):
            _keep(core, (self, pointer, size), tile)
        return tile

    def inwards(self, core: Core, to: Pointer | None, source: Pointer | None, size: int) -> bool:
        tile = core.tiles.get((self, to, size)) or self._tile(core, to, size, True)
        if not (tile and source) or core.vector_scopes:
            return False
        buffer, offset = source.buffer, source.offset
        if (constant := core.constants.get(buffer)) and 0 <= offset <= len(constant) - size:
            data, defined = constant[offset : offset + size], tile.all_defined
        else:
            read, known = core.read(source, size, self._pipe, self._place)
            data, defined = read.data, known.view(np.uint8).data
        for report in tile.reports:
            report()
        tile.data[:], tile.defined[:] = data, defined
        return True

    def outwards(self, core: Core, to: Pointer | None, source: Pointer | None, size: int) -> bool:
        tile = core.tiles.get((self, source, size)) or self._tile(core, source, size, False)
        if not (tile and to) or core.vector_scopes or tile.flag_bytes.find(False, tile.start, tile.stop) >= 0:
            return False
        buffer, start, stop = to.buffer, to.offset, to.offset + size
        if not buffer.writable or start < 0 or stop > buffer.data.size:
            return False
        for report in tile.reports:
            report()
        access = Access(to, size, True, self._pipe, self._place, None, "", tile.data)
        for observer in core.watchers:
            observer.access(core, access)
        buffer.data_view[start:stop] = tile.data
        if size < _WORTH_A_FILL:
            buffer.defined_view[start:stop] = tile.all_defined
        else:
            buffer.defined[start:stop].fill(True)
        return True
