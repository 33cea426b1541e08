"""Strided pieces of memory, and the fractal layouts of the matrices in them.

A row of a fractal is 32 bytes. In the layout Nz a matrix has the axes (block of columns, row, byte).
"""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from npurig.device.dtypes import POISON_BYTE, Array, Bytes
from npurig_emulator.ascendc.hardware.core import Access, Core, Pipe
from npurig_emulator.ascendc.hardware.cube.memories import with_room_behind
from npurig_emulator.ascendc.hardware.memory import (
    BLOCK_BYTES,
    Flags,
    Pointer,
    Space,
    advance,
    all_set,
    misaligned,
    require_reachable,
)
from npurig_emulator.ascendc.hardware.small_formats import join_nibbles, split_nibbles
from npurig_emulator.ascendc.place import Place

ROWS, FRACTAL_BYTES = 16, 512
_ALIGNMENTS: dict[Space, int] = {"gm": 1, "ub": 32, "l1": 32, "l0a": 512, "l0b": 512, "l0c": 64, "bt": 64, "fb": 64}
_MOST_BYTES = 1 << 28


def whole(count: int, unit: int) -> int:
    """How many units hold it."""
    return -(-count // unit)


class Held(NamedTuple):
    """Bytes, and whether each is defined."""

    data: Bytes
    defined: Flags

    def moved(self, move: Callable[[Array], Array]) -> Held:
        return Held(move(self.data), move(self.defined))

    def shaped(self, *shape: int) -> Held:
        return Held(self.data.reshape(shape), self.defined.reshape(shape))

    def padded(self, axis: int, unit: int, *, with_zeros: bool = False) -> Held:
        """Up to a multiple of `unit` along an axis. The padding is otherwise undefined."""
        shape = [*self.data.shape]
        if not shape[axis] % unit:
            return self
        shape[axis] = -shape[axis] % unit
        filler = np.full(shape, 0 if with_zeros else POISON_BYTE, np.uint8)
        return Held(np.concatenate([self.data, filler], axis), np.concatenate([self.defined, filler == 0], axis))


class Pieces(NamedTuple):
    """A grid of pieces of `size` bytes. `steps` has the bytes from one to the next along each axis."""

    start: Pointer
    counts: tuple[int, ...]
    steps: tuple[int, ...]
    size: int

    def views(self) -> Held:
        """Of pieces that are known to lie in their buffer."""
        (buffer, offset), shape, strides = self.start, (*self.counts, self.size), (*self.steps, 1)
        data = np.ndarray(shape, np.uint8, buffer.data, offset, strides)
        if buffer.defined.strides == (0,):
            return Held(data, np.broadcast_to(buffer.defined[0], shape))
        return Held(data, np.ndarray(shape, np.bool_, buffer.defined, offset, strides))


@lru_cache(maxsize=256)
def _runs(counts: tuple[int, ...], steps: tuple[int, ...], size: int) -> tuple[list[int], int]:
    """The offsets, in order, of the longest runs of equal size that the pieces make up, and that size."""
    offsets = [0]
    for step, count in sorted(zip(steps, counts, strict=True), key=lambda axis: abs(axis[0])):
        if step == size:
            size *= count
        elif step:
            offsets = [offset + index * step for index in range(count) for offset in offsets]
    return sorted(offsets), size


def require_aligned(start: Pointer, writes: bool, place: Place, alignment: int = 0) -> None:
    require_reachable(start, writes, place)
    if start.address % (alignment := alignment or _ALIGNMENTS[start.buffer.space]):
        raise misaligned(start, "write" if writes else "read", alignment, place)


def require_in(space: Space, start: Pointer, what: str, place: Place) -> None:
    require_reachable(start, False, place)
    if start.buffer.space != space:
        raise place.fault(f"{what} must lie in {space.upper()}, and is {start.buffer}")


def touch(core: Core, pieces: Pieces, writes: bool, pipe: Pipe, place: Place, alignment: int = 0) -> Held:
    """Check an access and tell the observers. The result has views of the pieces."""
    require_aligned(pieces.start, writes, place, alignment)
    if math.prod(pieces.counts) * pieces.size > _MOST_BYTES:
        raise place.not_modelled(f"one transfer of more than {_MOST_BYTES >> 20} MiB")
    (buffer, first), (offsets, size) = pieces.start, _runs(*pieces[1:])
    if first + offsets[-1] + size > buffer.data.size:
        pieces = pieces._replace(start=with_room_behind(core, pieces.start, place))
        buffer = pieces.start.buffer
    is_inside = first + offsets[0] >= 0 and first + offsets[-1] + size <= buffer.data.size
    if writes or not (is_inside and buffer in core.constants):
        for offset in offsets:
            core.touch(Access(Pointer(buffer, first + offset), size, writes, pipe, place, None))
    return pieces.views()


def read(core: Core, pieces: Pieces, pipe: Pipe, place: Place) -> Held:
    return touch(core, pieces, False, pipe, place)


def write(core: Core, pieces: Pieces, held: Held, pipe: Pipe, place: Place) -> None:
    if pieces.start and pieces.start.buffer.home:  # two cores may write the same values there, so observers need them
        require_aligned(pieces.start, True, place)
        offsets = np.asarray(pieces.steps) @ np.indices(pieces.counts).reshape(len(pieces.counts), -1)
        for offset, piece, known in zip(offsets.tolist(), *held.shaped(-1, pieces.size), strict=True):
            core.write(advance(pieces.start, offset), piece, pipe, place, defined=known)
        return
    data, defined = touch(core, pieces, True, pipe, place)
    data[...], defined[...] = held.shaped(*data.shape)


def as_matrix(blocks: Array) -> Array:
    """From Nz, to rows and columns."""
    return blocks.swapaxes(-3, -2).reshape(*blocks.shape[:-3], blocks.shape[-2], -1)


def as_blocks(matrix: Array, columns: int) -> Array:
    """To Nz, with so many columns in each block."""
    return matrix.reshape(*matrix.shape[:-1], -1, columns).swapaxes(-3, -2)


def transposed(held: Held, bits: int) -> Held:
    """From Nz to Nz. Both are padded to whole fractals."""
    columns = 8 * BLOCK_BYTES // bits

    def flip(blocks: Array) -> Array:
        return np.ascontiguousarray(as_blocks(as_matrix(blocks).swapaxes(-2, -1), columns))

    data, defined = held.padded(-2, columns).moved(np.ascontiguousarray)
    if bits == 4:
        halves = flip(defined.repeat(2, -1))
        return Held(join_nibbles(flip(split_nibbles(data))), halves[..., ::2] & halves[..., 1::2])
    element = np.dtype(f"u{bits // 8}")
    flipped = flip(data.view(element)).view(np.uint8)
    known = np.ones(flipped.shape, np.bool_) if all_set(defined) else flip(defined.view(element)).view(np.bool_)
    return Held(flipped, known).padded(-2, ROWS)
