"""Operands that a `MatmulCallBackFunc` copies into L1, one part at a time."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from npurig.device.dtypes import POISON_BYTE, Array
from npurig_emulator.ascendc.hardware.clocks import MTE1, MTE2
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Buffer, Flags, Pointer
from npurig_emulator.ascendc.library.binding import Site
from npurig_emulator.ascendc.library.matmul import matrices
from npurig_emulator.ascendc.library.matmul.tilings import Form

_PAST_L1 = 1 << 20
"""Where a callback's tensor lies, since a Matmul takes no addresses in L1 here."""


class Part(NamedTuple):
    """What one call copies: rows of A or columns of B, over some of K."""

    name: str
    wanted: range
    depth: range

    def figures(self, form: Form) -> tuple[int, int, int, int]:
        """The callback's `row` and `col`, which count tiles, and its two sizes."""
        along, deep = self.depth.start // form.tiling["baseK"], len(self.depth)
        if self.name == "A":
            return self.wanted.start // form.tiling["baseM"], along, len(self.wanted), deep
        return along, self.wanted.start // form.tiling["baseN"], deep, len(self.wanted)


def _part_size(form: Form, name: str) -> tuple[int, int]:
    """A base tile, or with an MDL config a whole step of them."""
    tiling, (axis, along) = form.tiling, ("M", "Ka") if name == "A" else ("N", "Kb")
    if not form.config["doMultiDataLoad"]:
        return tiling[f"base{axis}"], tiling["baseK"]
    return tiling[f"base{axis}"] * tiling[f"step{axis}"], tiling["baseK"] * tiling[f"step{along}"]


def parts(form: Form, extent: tuple[int, int, int], name: str, wanted: range, depth: range) -> Iterator[Part]:
    """Those that hold these lines of one tile."""
    (across, deep), size = _part_size(form, name), extent["AB".index(name)]
    first = wanted.start // across * across
    for start in range(depth.start // deep * deep, depth.stop, deep):
        yield Part(name, range(first, min(first + across, size)), range(start, min(start + deep, extent[2])))


class Loads:
    """A part is copied once for each product. A card copies it again whenever it has left L1."""

    def __init__(self) -> None:
        self.done: dict[Part, tuple[Array, Flags]] = {}
        self._rooms: dict[str, Buffer] = {}

    def room(self, form: Form, name: str) -> Buffer:
        """Operators count on a single buffer keeping its bytes, so that their callback need copy only once."""
        across, deep = _part_size(form, name)
        size, room = across * deep * form.a.bits // 8, self._rooms.get(name)
        tile = form.tiling["baseM" if name == "A" else "baseN"] * form.tiling["baseK"]
        is_single = form.tiling[f"depth{name}1"] * tile == across * deep
        if room is None or room.data.size != size or not is_single:
            data, defined = np.full(size, POISON_BYTE, np.uint8), np.zeros(size, np.bool_)
            room = self._rooms[name] = Buffer(f"the callback's tensor for {name}", _PAST_L1, data, defined, space="l1")
        return room

    def accept(self, core: Core, site: Site, form: Form, part: Part, *, is_transposed: bool) -> None:
        """The callback has returned, and its tensor holds the part as Nz."""
        room, run_along_k = self._rooms[part.name], (part.name == "A") != is_transposed
        if not room.defined.any():
            raise site.place.not_modelled(f"a callback that copies nothing of {part.name} into a fresh buffer")
        kind = (form.a if part.name == "A" else form.b)._replace(position="TSCM", format="NZ")
        wanted, depth = range(len(part.wanted)), range(len(part.depth))
        stored = matrices.operand_at(Pointer(room, 0), kind, len(wanted), len(depth), run_along_k=run_along_k)
        core.clocks.order(MTE2, MTE1)
        self.done[part] = matrices.lines(core, kind, stored, wanted, depth, site.place, run_along_k=run_along_k)
        core.clocks.order(MTE1, MTE2)

    def lines(self, needed: list[Part], wanted: range, depth: range) -> tuple[Array, Flags]:
        first = needed[0]
        rows = slice(wanted.start - first.wanted.start, wanted.stop - first.wanted.start)
        values, known = zip(*(self.done[each] for each in needed), strict=True)
        joined = np.hstack([each[rows] for each in values])
        return joined[:, depth.start - first.depth.start :][:, : len(depth)], np.all(known, 0)[rows]
