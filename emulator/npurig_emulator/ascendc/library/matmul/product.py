"""What a `MatmulImpl` does on a cube core. A tile is summed over all of K in float64, and rounded once."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npurig.device.dtypes import Array, is_float
from npurig_emulator.ascendc.hardware import leeway
from npurig_emulator.ascendc.hardware.clocks import FIX, MATRIX, MTE1, MTE2
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.cube.fractals import ROWS
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Flags, Pointer, require_reachable
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Site
from npurig_emulator.ascendc.library.cube import products, quantisation
from npurig_emulator.ascendc.library.matmul import callbacks, matrices, tilings
from npurig_emulator.ascendc.library.matmul.matrices import Stored, rounded_up
from npurig_emulator.ascendc.library.matmul.tilings import Form, Kind
from npurig_emulator.ascendc.library.memory.copies import CopySettings

_LONGEST_ROW = 65_535
"""In elements, that one copy into a 910B's L1 can step over."""
_ATOMICS = {1: "add", 2: "max", 3: "min"}
_PLAIN_RESULTS = {"float": ("float", "half", "bfloat16_t"), "int32_t": ("int32_t",)}
_SCALED_RESULTS = {"float": ("int8_t", "uint8_t"), "int32_t": ("half", "int8_t", "uint8_t")}


class Operand(NamedTuple):
    """`pitch` is given where a batch's layout decides it."""

    start: Pointer
    is_transposed: bool
    pitch: int | None = None


class Shape(NamedTuple):
    """Of the whole matrices. `c_width` is 0 where C is as wide as B."""

    m: int
    n: int
    ka: int
    kb: int
    c_width: int = 0


class Tile(NamedTuple):
    rows: range
    columns: range
    depth: range


class Sums(NamedTuple):
    """What L0C holds."""

    tile: Tile
    values: Array
    known: Flags


def _pieces(size: int, base: int) -> list[range]:
    return [range(start, min(start + base, size)) for start in range(0, size, base)]


def _groups(size: int, base: int, step: int) -> list[list[range]]:
    pieces = _pieces(size, base)
    return [pieces[first : first + step] for first in range(0, len(pieces), step)]


class Product:
    def __init__(self) -> None:
        self._form: Form | None = None
        self._is_checked = False
        self.shape, self.extent = Shape(0, 0, 0, 0), (0, 0, 0)
        self.a: Operand | None = None
        self.b: Operand | None = None
        self.bias: Pointer | None = None
        self.scales: Pointer | int | None = None
        self.remaining: list[Tile] | None = None
        """The tiles still to come, last first. None until the first `Iterate` after an operand is set."""
        self.sums: Sums | None = None
        self.is_taken = True
        self.loads = callbacks.Loads()

    def start(self, form: Form) -> None:
        tiling = form.tiling
        self._form, self._is_checked, self.remaining = form, False, None
        self.shape = Shape(tiling["M"], tiling["N"], tiling["Ka"], tiling["Kb"])
        self.extent = tiling["singleCoreM"], tiling["singleCoreN"], tiling["singleCoreK"]

    @property
    def has_started(self) -> bool:
        return self._form is not None

    def form(self, site: Site) -> Form:
        """The tiling is judged when it is first needed, since kernels register objects that they never use."""
        if self._form is None:
            raise site.place.finding(
                "matmul-misuse", f"{site.name} comes before Init or REGIST_MATMUL_OBJ gives a tiling"
            )
        if not self._is_checked:
            tilings.require_fits(self._form)
            self._is_checked = True
        return self._form

    def set_tail(self, *sizes: int) -> None:
        m, n, k = (old if new == -1 else new for old, new in zip(self.extent, sizes, strict=True))
        self.extent = m, n, k

    def tiles(self, site: Site) -> Iterator[Tile]:
        """Groups of stepM x stepN tiles move first along the axis that the order names. Inside one, the other does."""
        form, (m, n, k) = self.form(site), self.extent
        tiling, order = form.tiling, form.config["iterateOrder"]
        if not form.has_single_tiles:
            raise site.place.not_modelled("single tiles under ScheduleType::OUTER_PRODUCT or a SpecialMDL config")
        down, across = _groups(m, tiling["baseM"], tiling["stepM"]), _groups(n, tiling["baseN"], tiling["stepN"])
        depths = _pieces(k, tiling["baseK"]) if form.config["isPartialOutput"] else [range(k)]
        if order == "ORDER_M" or (order == "UNDEF" and tiling["iterateOrder"] == 0):
            pairs = [(row, column) for columns in across for rows in down for row in rows for column in columns]
        else:
            pairs = [(row, column) for rows in down for columns in across for column in columns for row in rows]
        return (Tile(*pair, depth) for pair, depth in itertools.product(pairs, depths))

    def _tiles_to_come(self, site: Site) -> list[Tile]:
        if self.remaining is None:
            self.require_sound(site)
            self.remaining, self.loads.done = [*self.tiles(site)][::-1], {}
        return self.remaining

    def next_tile(self, site: Site) -> Tile | None:
        return remaining.pop() if (remaining := self._tiles_to_come(site)) else None

    def _is_left_out(self, site: Site, tile: Tile) -> bool:
        """A triangular policy visits every tile, and neither computes nor writes those of the other triangle."""
        form = self.form(site)
        row, column = tile.rows.start // form.tiling["baseM"], tile.columns.start // form.tiling["baseN"]
        return row > column if form.policy == "UPPER" else form.policy == "LOWER" and row < column

    def next_load(self, site: Site) -> callbacks.Part | None:
        """A part of an operand that the next tile needs, and that its callback has not yet copied."""
        form, remaining = self.form(site), self._tiles_to_come(site)
        if not remaining or self._is_left_out(site, tile := remaining[-1]):
            return None
        lines = {"A": tile.rows, "B": tile.columns}
        needed = (callbacks.parts(form, self.extent, name, lines[name], tile.depth) for name in form.called_back)
        return next((part for part in itertools.chain(*needed) if part not in self.loads.done), None)

    def require_sound(self, site: Site) -> None:
        form = self.form(site)
        tilings.require_covers(form, self.extent, site, adds_bias=self._adds_bias(form))

    def _adds_bias(self, form: Form) -> bool:
        return self.bias is not None and form.config["enableSetBias"]

    def iterate(self, core: Core, site: Site, *, adds: bool) -> bool:
        """With `adds`, the tile is added to the one before, and the bias is switched off."""
        if adds:
            self.bias = None
        if (tile := self.next_tile(site)) is None:
            return False
        if self._is_left_out(site, tile):
            self.sums, self.is_taken = Sums(tile, np.empty((0, 0)), np.empty((0, 0), np.bool_)), False
            return True
        before = self.sums if adds else None
        if adds and (before is None or before.values.shape != (len(tile.rows), len(tile.columns))):
            raise site.place.finding("matmul-misuse", "enPartialSum adds to the tile before, and none has this shape")
        if not (adds or self.is_taken):
            raise site.place.not_modelled("a second Iterate before GetTensorC has taken the first one's tile")
        self.sums, self.is_taken = self.multiply(core, site, tile, before), False
        return True

    def take(self, core: Core, site: Site, target: Pointer, atomic: int, *, is_dense: bool) -> Tile:
        if self.sums is None or self.is_taken:
            raise site.place.finding("matmul-misuse", "GetTensorC has no tile to take; each needs an Iterate before it")
        self.is_taken = True
        if not self._is_left_out(site, self.sums.tile):
            self.write(core, site, self.sums, target, atomic, is_dense=is_dense)
        return self.sums.tile

    def iterate_all(self, core: Core, site: Site, target: Pointer, atomic: int) -> None:
        if self.remaining == []:
            raise site.place.finding(
                "matmul-misuse", "IterateAll has no tile left to make; call SetTensorA or SetTensorB"
            )
        form = self.form(site)
        is_partial = form.config["isPartialOutput"] or form.policy in ("UPPER", "LOWER") or form.halves_rows
        if self.remaining or is_partial or self._may_overwrite_an_operand(form, target):
            while self.iterate(core, site, adds=False):
                self.take(core, site, target, atomic, is_dense=False)
            return
        self.require_sound(site)
        self.remaining, self.sums = [], self.multiply(core, site, Tile(*map(range, self.extent)))
        self.write(core, site, self.sums, target, atomic)

    def _may_overwrite_an_operand(self, form: Form, target: Pointer) -> bool:
        """Then the order of the tiles matters. Each matrix is taken to be whole, which errs towards yes."""
        if not form.has_single_tiles:
            return False
        m, n, ka, kb, c_width = self.shape
        size = m * (c_width or n) * form.c.element.size
        return bool(target) and any(
            operand
            and operand.start
            and operand.start.buffer is target.buffer
            and -size < target.offset - operand.start.offset < count * form.a.bits // 8
            for operand, count in ((self.a, m * ka), (self.b, n * kb))
        )

    def operand(self, site: Site, name: str) -> tuple[Kind, Operand]:
        form, place = self.form(site), site.place
        kind, operand = (form.a, self.a) if name == "A" else (form.b, self.b)
        if operand is None:
            raise place.finding("matmul-misuse", f"{site.name} comes before SetTensor{name}")
        if operand.is_transposed and not kind.may_transpose:
            place.report("matmul-misuse", f"SetTensor{name} transposes, and the isTrans of its MatmulType is false")
        _require_at_its_position(kind, operand.start, name, site)
        return kind, operand

    def _lines(self, core: Core, site: Site, name: str, wanted: range, depth: range) -> tuple[Array, Flags]:
        form, place, (m, n, k), (kind, operand) = self.form(site), site.place, self.extent, self.operand(site, name)
        if name in form.called_back:
            return self.loads.lines([*callbacks.parts(form, self.extent, name, wanted, depth)], wanted, depth)
        require_reachable(operand.start, False, place)
        # What lies in L1 is only this core's share, as is each matrix of a batch.
        is_share = operand.pitch is not None or (
            kind.is_in_l1 and not (site.chip.arch == 3510 and form.config["doMultiDataLoad"])
        )
        shape = Shape(m, n, k, k) if is_share else self.shape
        across, along = (shape.m, shape.ka) if name == "A" else (shape.n, shape.kb)
        run_along_k = (name == "A") ^ operand.is_transposed ^ (kind.format == "COLUMN_MAJOR")
        stored = matrices.operand_at(operand.start, kind, across, along, run_along_k=run_along_k)
        stored = stored._replace(pitch=operand.pitch or stored.pitch)
        has_long_rows = (
            stored.pitch * min(kind.bits, 8) // 8 > _LONGEST_ROW and len(wanted if run_along_k else depth) > 1
        )
        if has_long_rows and kind.format == "ND" and site.chip.arch == 2201 and not form.config["intrinsicsCheck"]:
            detail = f"the rows of {name} lie {stored.pitch} elements apart, and one copy steps over {_LONGEST_ROW}"
            place.report("matmul-misuse", f"{detail} at most. Set intrinsicsCheck in the config")
        return matrices.lines(core, kind, stored, wanted, depth, place, run_along_k=run_along_k)

    def multiply(self, core: Core, site: Site, tile: Tile, before: Sums | None = None) -> Sums:
        form = self.form(site)
        rows = self._lines(core, site, "A", tile.rows, tile.depth)
        columns = self._lines(core, site, "B", tile.columns, tile.depth)
        sums, known = rows[0] @ columns[0].T, np.logical_and.outer(rows[1], columns[1])
        if before:
            sums, known = sums + before.values, known & before.known
        elif self.bias is not None and self._adds_bias(form) and not tile.depth.start:
            if is_float(form.bias.element.dtype) != (form.sums is types.FLOAT):
                raise site.place.not_modelled(f"a bias of {form.bias.element} on sums of {form.sums}")
            _require_at_its_position(form.bias, self.bias, "the bias", site)
            biases, biases_known = matrices.vector(core, self.bias, form.bias.element.dtype, tile.columns, site.place)
            sums, known = sums + biases.astype(np.float64), known & biases_known
        if form.sums is types.FLOAT:
            products.allow_any_order(core, site, form.a.element, rows, columns, (sums, known))
        core.clocks.order(MTE2, MTE1)
        core.clocks.order(MTE1, MATRIX)
        return Sums(tile, products.narrowed(core, sums, form.sums), known)

    def _scales(self, core: Core, site: Site, columns: range) -> tuple[Array | None, Flags | bool]:
        form, is_950 = self.form(site), site.chip.arch == 3510
        sums, result = form.sums.name, form.c.element.name
        if result in _PLAIN_RESULTS[sums]:
            if self.scales is None or not form.a.element.name.startswith("fp8"):
                return None, True
        elif result not in _SCALED_RESULTS[sums] and not (is_950 and result == "bfloat16_t"):
            raise site.place.not_modelled(f"a Matmul that turns sums of {sums} into {result} on the {site.chip.family}")
        if self.scales is None:
            detail = f"turning {sums} into {result} needs SetQuantScalar or SetQuantVector before {site.name}"
            raise site.place.finding("matmul-misuse", detail)
        if isinstance(self.scales, int):
            return np.array([self.scales], np.uint64), True
        words, known = matrices.vector(core, self.scales, np.dtype(np.uint64), columns, site.place)
        core.clocks.order(MTE1, FIX)
        core.clocks.order(MTE2, FIX)
        return np.where(known, words, np.uint64(0)), known

    def block_width(self, form: Form) -> int:
        """Of C as Nz."""
        return ROWS // 2 if form.config["isEnableChannelSplit"] else 2 * ROWS if form.c.bits == 8 else ROWS

    def dense_size(self, form: Form, tile: Tile) -> int:
        """In bytes, of a tile that is written by itself."""
        m, n = len(tile.rows), len(tile.columns)
        count = rounded_up(m, ROWS) * rounded_up(n, self.block_width(form)) if form.c.format == "NZ" else m * n
        return count * form.c.element.size

    def write(
        self,
        core: Core,
        site: Site,
        sums: Sums,
        target: Pointer,
        atomic: int,
        *,
        is_dense: bool = False,
        pitch: int = 0,
    ) -> None:
        """With `is_dense` the tile lies by itself at the target, and otherwise at its place in C."""
        form, place, (rows, columns, _) = self.form(site), site.place, sums.tile
        require_reachable(target, True, place)
        if form.c.position == "CO1":
            raise place.not_modelled(f"{site.name} with C at TPosition::CO1", "; Iterate into a tensor is modelled")
        words, words_known = self._scales(core, site, columns)
        dtype, relu = form.c.element.dtype, bool(form.config["enableRelu"]) and site.chip.arch == 3510
        if form.sums is types.FLOAT and is_float(dtype):
            leeway.approximate(core, "Matmul", place, dtype)
        values = quantisation.finished(core, site, sums.values, dtype, relu, words)
        if is_dense:
            height = rounded_up(len(rows), ROWS) if form.c.format == "NZ" else len(rows)
            pitch = padded_width(form.c, len(columns)) if target.buffer.home else len(columns)
            stored, corner = Stored(target, height, pitch), (0, 0)
        else:
            height = rounded_up(self.shape.m, ROWS) if form.config["isEnableChannelSplit"] else self.shape.m
            pitch = pitch or padded_width(form.c, self.shape.c_width or self.shape.n)
            stored, corner = Stored(target, height, pitch), (rows.start, columns.start)
        settings = core.state(CopySettings)
        if atomic in _ATOMICS:
            settings.atomic, settings.atomic_type = _ATOMICS[atomic], dtype
        core.clocks.order(MATRIX, FIX)
        core.clocks.order(FIX, FIX)
        parts = [(target, values, sums.known & words_known)]
        if form.halves_rows and target.buffer.home:
            parts, corner = [*matrices.halves(core, *parts[0], place)], (corner[0] // 2, corner[1])
        for start, part, known in parts:
            there = stored._replace(start=start)
            matrices.store(core, form.c, self.block_width(form), there, corner, part, known, place)
        if atomic:
            settings.atomic = ""


def _require_at_its_position(kind: Kind, start: Pointer, name: str, site: Site) -> None:
    if start and kind.is_in_l1 != (start.buffer.space == "l1"):
        detail = f"the MatmulType of {name} says TPosition::{kind.position}, and it is given {start.buffer}"
        raise site.place.finding("matmul-misuse", detail)


def padded_width(kind: Kind, count: int) -> int:
    return rounded_up(count, BLOCK_BYTES // kind.element.size) if kind.format == "ND_ALIGN" else count
