"""Where the elements of a Matmul's operands and results lie."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npurig.device.dtypes import POISON_BYTE, Array
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.cube import fractals
from npurig_emulator.ascendc.hardware.cube.fractals import ROWS, Held, Pieces, as_matrix, whole
from npurig_emulator.ascendc.hardware.cube.memories import on_partner
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Buffer, Flags, Pointer, advance, all_set
from npurig_emulator.ascendc.library.cube import products
from npurig_emulator.ascendc.library.matmul.tilings import Kind
from npurig_emulator.ascendc.library.memory.copies import first_outside_padding, store_out
from npurig_emulator.ascendc.place import Place


class Staged(Buffer):
    """A tensor of the UB on its way through the system's workspace, where nothing else touches it."""

    @classmethod
    def blank(cls, name: str, size: int) -> Staged:
        return cls(name, 0, np.full(size, POISON_BYTE, np.uint8), np.zeros(size, np.bool_), space="ub")

    def views(self, pieces: Pieces, place: Place) -> Held:
        last = sum((count - 1) * step for count, step in zip(pieces.counts, pieces.steps, strict=True))
        if (end := pieces.start.offset + last + pieces.size) > self.data.size:
            raise place.finding("out-of-bounds", f"the Matmul needs {end} bytes of the tensor in {self}")
        return pieces.views()


class Stored(NamedTuple):
    """A matrix in memory. `height` matters only for Nz, and `pitch`, in elements, only for rows."""

    start: Pointer
    height: int
    pitch: int


def rounded_up(count: int, unit: int) -> int:
    return whole(count, unit) * unit


def operand_at(start: Pointer, kind: Kind, across: int, along: int, *, run_along_k: bool) -> Stored:
    """Of `across` rows of A or columns of B, each `along` long."""
    height, pitch = (across, along) if run_along_k else (along, across)
    if kind.is_in_l1 and kind.bits <= 8 and not run_along_k:
        height = rounded_up(height, 8 * BLOCK_BYTES // kind.bits)
    return Stored(start, height, pitch)


def fetch(core: Core, pieces: Pieces, place: Place) -> Held:
    buffer = pieces.start and pieces.start.buffer
    if isinstance(buffer, Staged):
        return buffer.views(pieces, place)
    return fractals.read(core, pieces, "MTE1" if buffer and buffer.space == "l1" else "MTE2", place)


def _part(core: Core, kind: Kind, stored: Stored, rows: range, columns: range, place: Place) -> Held:
    skipped, size = columns.start * kind.bits // 8, whole(len(columns) * kind.bits, 8)
    if kind.format != "NZ":
        if stored.pitch * kind.bits % 8:
            raise place.not_modelled("rows of int4b_t that have an odd length")
        pitch = stored.pitch * kind.bits // 8
        return fetch(
            core, Pieces(advance(stored.start, rows.start * pitch + skipped), (len(rows),), (pitch,), size), place
        )
    (block, inside), step = divmod(skipped, BLOCK_BYTES), rounded_up(stored.height, ROWS) * BLOCK_BYTES
    first, blocks = advance(stored.start, block * step + rows.start * BLOCK_BYTES), whole(inside + size, BLOCK_BYTES)
    held = fetch(core, Pieces(first, (blocks,), (step,), len(rows) * BLOCK_BYTES), place)
    return held.shaped(blocks, -1, BLOCK_BYTES).moved(lambda each: as_matrix(each)[:, inside : inside + size])


def lines(
    core: Core, kind: Kind, stored: Stored, wanted: range, depth: range, place: Place, *, run_along_k: bool
) -> tuple[Array, Flags]:
    """Rows of A or columns of B, each as a row of numbers, and whether all of each is defined."""
    rows, columns = (wanted, depth) if run_along_k else (depth, wanted)
    held = _part(core, kind, stored, rows, columns, place)
    values, known = products.operand(core, held, kind.element, len(rows), len(columns))
    if run_along_k:
        return values, known
    if all_set(known):
        return values.T, np.ones(len(wanted), np.bool_)
    bits = held.defined.all(0).repeat(8)[: len(wanted) * kind.bits]
    return values.T, np.asarray(bits.reshape(len(wanted), -1).all(1))


def vector(core: Core, start: Pointer, dtype: np.dtype[np.generic], wanted: range, place: Place) -> tuple[Array, Flags]:
    """Some of a row of biases or scales."""
    size = dtype.itemsize
    data, defined = fetch(core, Pieces(advance(start, wanted.start * size), (), (), len(wanted) * size), place)
    return data.view(dtype), np.asarray(defined.reshape(-1, size).all(1))


def _runs(
    kind: Kind, block_width: int, stored: Stored, corner: tuple[int, int], values: Array, known: Flags
) -> Iterator[tuple[int, Array, Flags]]:
    """Each run of elements to write, after how many elements into the matrix it starts."""
    row, column = corner
    if kind.format == "NZ":
        padding = (0, 0), (0, -values.shape[1] % block_width)
        values, known = np.pad(values, padding), np.pad(known, padding)
        for first in range(0, values.shape[1], block_width):
            cut = np.s_[:, first : first + block_width]
            yield (column + first) * stored.height + row * block_width, values[cut].ravel(), known[cut].ravel()
        return
    pitch = stored.pitch
    if kind.format == "COLUMN_MAJOR":
        row, column, values, known, pitch = column, row, np.ascontiguousarray(values.T), known.T, stored.height
    if values.shape[1] == pitch:
        values, known = values.reshape(1, -1), known.reshape(1, -1)
    for number, line in enumerate(zip(values, known, strict=True)):
        yield (row + number) * pitch + column, *line


def halves(
    core: Core, target: Pointer, values: Array, known: Flags, place: Place
) -> Iterator[tuple[Pointer, Array, Flags]]:
    """For the UBs of a block's two vector cores. An odd count of rows gets one more, which is undefined."""
    home = target.buffer.home
    assert isinstance(home, Core)
    if len(vector_cores := (core.partners or home.partners)[1:]) < 2:
        raise place.fault("this Matmul writes to the UBs of two vector cores, and the kernel starts one")
    padding = (0, len(values) % 2), (0, 0)
    parts = zip(vector_cores, np.split(np.pad(values, padding), 2), np.split(np.pad(known, padding), 2), strict=True)
    return ((on_partner(each, target, place), part, flags) for each, part, flags in parts)


def store(
    core: Core,
    kind: Kind,
    block_width: int,
    stored: Stored,
    corner: tuple[int, int],
    values: Array,
    known: Flags,
    place: Place,
) -> None:
    """`block_width` is the number of columns in a block of Nz."""
    buffer, size, is_known = stored.start.buffer, values.itemsize, all_set(known)
    for offset, line, flags in _runs(kind, block_width, stored, corner, values, known):
        there, data, defined = advance(stored.start, offset * size), line.view(np.uint8), flags.repeat(size)
        if buffer.space == "gm" and not is_known and (gap := first_outside_padding(there, defined)) is not None:
            detail = f"the result at {advance(there, gap)} comes from bytes of A, B, a bias or a scale"
            place.report("uninitialized", f"{detail} that were never written")
        if kind.format == "ND_ALIGN" and stored.pitch * size % BLOCK_BYTES == 0:  # a row ends in invalid data
            data, defined = Held(data, defined).padded(0, BLOCK_BYTES)
        if isinstance(buffer, Staged):
            target = buffer.views(Pieces(there, (), (), data.size), place)
            target.data[:], target.defined[:] = data, defined
        elif buffer.space != "gm":
            core.write(there, data, "FIX", place, alignment=BLOCK_BYTES, defined=defined)
        else:
            store_out(core, there, data, defined, "FIX", place)
