"""Operands of the memory-based vector instructions: which elements an instruction covers, and where they lie."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import cache, cached_property
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from npurig.device.dtypes import POISON_BYTE, Array
from npurig_emulator.ascendc.hardware.conversion import bits_of
from npurig_emulator.ascendc.hardware.core import Access, Core, OverrunError
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Flags, Pointer, advance, all_set
from npurig_emulator.ascendc.place import Place

REPEAT_BYTES = 256
Where: TypeAlias = int | Array
"""That many elements from the start, or the elements with these indices."""
KeptBytes: TypeAlias = Callable[[Flags], Flags]
"""From the bytes that are defined in every source, with a row for each lane, those that are defined in the result."""


class Values(NamedTuple):
    data: Array
    known: Flags | None = None
    """Which elements are defined, or None if all are."""


def all_known(*parts: Flags | None) -> Flags | None:
    found = None
    for part in parts:
        if part is not None:
            found = part if found is None else found & part
    return found


class Extent:
    """The enabled lanes of every repeat, in order. With no `lanes`, they are simply the first `count`."""

    def __init__(self, per_repeat: int, count: int, lanes: Array | None = None) -> None:
        self.per_repeat, self.count, self._lanes = per_repeat, count, lanes
        self.repeats = -(-count // (per_repeat if lanes is None else max(lanes.size, 1)))

        self.is_idle = False
        """Whether the instruction runs with an empty mask."""

    @cached_property
    def positions(self) -> tuple[Array, Array]:
        """The repeat and the lane of each element."""
        if self._lanes is None:
            return np.divmod(np.arange(self.count), self.per_repeat)
        return np.arange(self.repeats).repeat(self._lanes.size), np.tile(self._lanes, self.repeats)

    def where(self, width: int, strides: tuple[int, int] | None) -> Where:
        """`strides` are those between blocks and between repeats, both in blocks."""
        per_block = BLOCK_BYTES // width
        if self._lanes is None and strides in (None, (1, self.per_repeat // per_block)):
            return self.count
        between_blocks, between_repeats = strides or (1, self.per_repeat // per_block)
        repeat, lane = self.positions
        return np.asarray(
            (repeat * between_repeats + lane // per_block * between_blocks) * per_block + lane % per_block
        )

    def grid(self, flat: Array, filler: Any = 0) -> Array:
        """One row for each repeat."""
        if self._lanes is None and self.count == self.repeats * self.per_repeat:
            return flat.reshape(self.repeats, self.per_repeat).copy()
        rows = np.full((self.repeats, self.per_repeat), filler, flat.dtype)
        if self._lanes is None:
            rows.reshape(-1)[: self.count] = flat
        else:
            rows[self.positions] = flat
        return rows

    def enabled(self) -> Flags:
        return self.grid(np.ones(self.count, np.bool_))


class Operand(NamedTuple):
    pointer: Pointer
    dtype: np.dtype[Any]
    where: Where

    @property
    def indices(self) -> Array:
        return np.arange(self.where) if isinstance(self.where, int) else self.where

    @property
    def size(self) -> int:
        """Bytes from the start to the end of the last element."""
        count = self.where if isinstance(self.where, int) else int(self.where.max(initial=-1)) + 1
        return count * self.dtype.itemsize

    def as_bytes(self) -> Operand:
        where, width = self.where, self.dtype.itemsize
        where = where * width if isinstance(where, int) else (where[:, None] * width + np.arange(width)).ravel()
        return Operand(self.pointer, np.dtype(np.uint8), where)


def _touch(core: Core, operand: Operand, writes: bool, place: Place, alignment: int) -> tuple[Array, Flags]:
    """The elements from the operand's start on, and the flags of their bytes."""
    (pointer, dtype, where), size, enabled = operand, operand.size, None
    if not isinstance(where, int) and size <= pointer.buffer.data.size:
        enabled = np.zeros(size // dtype.itemsize, np.bool_)
        enabled[where] = True
        enabled = enabled.repeat(dtype.itemsize)
    try:
        span = core.touch(Access(pointer, size, writes, "V", place, enabled), alignment)
    except OverrunError as overrun:
        return _touch(
            core, operand._replace(pointer=core.run_over(overrun, pointer, size)[0]), writes, place, alignment
        )
    return pointer.buffer.data[span].view(dtype), pointer.buffer.defined[span]


@cache
def _every_byte(byte: int, dtype: np.dtype[Any]) -> Array:
    return np.full(dtype.itemsize, byte, np.uint8).view(dtype)


def load(core: Core, operand: Operand, place: Place, alignment: int = BLOCK_BYTES) -> Values:
    data, defined = _touch(core, operand, False, place, alignment)
    where = slice(None) if isinstance(operand.where, int) else operand.where
    if all_set(defined):
        return Values(data[where])
    flags = bits_of(defined.view(operand.dtype))[where]
    known = flags == _every_byte(1, flags.dtype)
    return Values(data[where], None if all_set(known.ravel()) else known)


def load_defined(core: Core, operand: Operand, use: str, place: Place, alignment: int = BLOCK_BYTES) -> Array:
    data, known = load(core, operand, place, alignment)
    if known is not None:
        first = advance(operand.pointer, int(operand.indices[known.argmin()]) * operand.dtype.itemsize)
        raise place.finding("uninitialized", f"{first} is undefined, and is used as {use}")
    return data


def store(core: Core, operand: Operand, values: Values, place: Place, alignment: int = BLOCK_BYTES) -> None:
    data, defined = _touch(core, operand, True, place, alignment)
    if values.known is None and isinstance(operand.where, int):
        data[:], defined[:] = values.data, True
        return
    flags = bits_of(defined.view(operand.dtype))
    where = slice(None) if isinstance(operand.where, int) else operand.where
    if values.known is None:
        data[where], flags[where] = values.data, _every_byte(1, flags.dtype)
    else:
        data[where] = np.where(values.known, values.data, _every_byte(POISON_BYTE, operand.dtype))
        flags[where] = values.known * _every_byte(1, flags.dtype)


def apply(
    core: Core,
    extent: Extent,
    target: Operand,
    sources: Sequence[Operand],
    compute: Callable[..., Array],
    place: Place,
    kept: KeptBytes | None = None,
) -> None:
    """Lane by lane. An undefined input makes that lane of the result undefined, but for the bytes that are `kept`."""
    for source in sources:
        require_whole_overlap(extent, target, source, place)
    for rows in _passes(extent, target, sources, place):
        to, *inputs = (each if rows is None else each._replace(where=each.indices[rows]) for each in (target, *sources))
        if kept:
            _apply_to_bytes(core, to, inputs, compute, place, kept)
            continue
        loaded = [load(core, each, place) for each in inputs]
        result = compute(*(each.data for each in loaded))
        store(core, to, Values(result, all_known(*(each.known for each in loaded))), place)


def _apply_to_bytes(
    core: Core, to: Operand, inputs: Sequence[Operand], compute: Callable[..., Array], place: Place, kept: KeptBytes
) -> None:
    """All operands have one type. Kernels combine the bits of comparisons as wider words, which they only half fill."""
    loaded = [load(core, each.as_bytes(), place) for each in inputs]
    result = compute(*(each.data.view(to.dtype) for each in loaded))
    if (known := all_known(*(each.known for each in loaded))) is not None:
        known = kept(known.reshape(-1, to.dtype.itemsize)).ravel()
    store(core, to.as_bytes(), Values(result.view(np.uint8), known), place)


def require_whole_overlap(extent: Extent, target: Operand, source: Operand, place: Place) -> None:
    """Within a repeat, a source of the result's width is the same elements as the result, or none of them."""
    shift, width = source.pointer.address - target.pointer.address, target.dtype.itemsize
    if source.dtype.itemsize != width or shift % BLOCK_BYTES or not -source.size < shift < target.size:
        return
    contiguous = isinstance(target.where, int) and isinstance(source.where, int)
    if contiguous and not 0 < abs(shift) < extent.per_repeat * width:
        return
    repeat, written, read = extent.positions[0], target.indices, source.indices + shift // width
    crossed = np.flatnonzero((read != written) & np.isin((repeat << 32) + read, (repeat << 32) + written))
    if crossed.size:
        spot = advance(target.pointer, int(read[crossed[0]]) * width)
        place.report(
            "overlap",
            f"repeat {repeat[crossed[0]]} reads {spot} in one lane and writes it in another. "
            "Within a repeat, a source and the destination must overlap wholly or not at all",
        )


def _passes(extent: Extent, target: Operand, sources: Sequence[Operand], place: Place) -> Sequence[Flags | None]:
    """One pass, unless the instruction accumulates into a place that it reads again in each repeat."""
    if not any([_feeds_back(extent, target, source, place) for source in sources]):  # noqa: C419
        return (None,)
    return [extent.positions[0] == repeat for repeat in range(extent.repeats)]


def _feeds_back(extent: Extent, target: Operand, source: Operand, place: Place) -> bool:
    shift = source.pointer.address - target.pointer.address
    if extent.repeats < 2 or not -source.size < shift < target.size:
        return False
    width = target.dtype.itemsize
    if (
        isinstance(target.where, int)
        and isinstance(source.where, int)
        and shift >= 0
        and source.dtype.itemsize >= width
    ):
        return False
    if shift % BLOCK_BYTES or target.size > target.pointer.buffer.data.size:
        return False  # the access itself is at fault, and reports it
    repeat = extent.positions[0]
    first_written = np.full(target.size // width, extent.repeats)
    np.minimum.at(first_written, target.indices, repeat)
    read = (source.indices * source.dtype.itemsize + shift) // width
    inside = (read >= 0) & (read < first_written.size)
    stale = np.flatnonzero(inside)[first_written[read[inside]] < repeat[inside]]
    if not stale.size:
        return False
    if any(np.array_equal(each.indices[repeat == 0][:1], each.indices[repeat == 1][:1]) for each in (target, source)):
        return True
    spot = advance(target.pointer, int(read[stale[0]]) * width)
    place.report(
        "overlap", f"repeat {repeat[stale[0]]} reads {spot}, which an earlier repeat of the same call overwrites"
    )
    return False
