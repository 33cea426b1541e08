"""`IterateBatch` and `IterateNBatch`: where each matrix of a batch lies, in each layout."""

from __future__ import annotations

import copy
import math
from typing import NamedTuple

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.cube.fractals import ROWS
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Pointer, advance
from npurig_emulator.ascendc.library.binding import Site
from npurig_emulator.ascendc.library.matmul.matrices import rounded_up
from npurig_emulator.ascendc.library.matmul.product import Operand, Product, Tile, padded_width
from npurig_emulator.ascendc.library.matmul.tilings import Form, Kind, Tiling

_SIDE_BY_SIDE = ("BSNGD", "SBNGD")
"""In these, each row of memory has a row of several matrices."""


class Batch(NamedTuple):
    """The strides, in elements, are 0 where the layout decides them."""

    count_a: int
    count_b: int
    is_dense: bool
    stride_a: int
    stride_b: int
    adds: bool
    atomic: int


class _Axes(NamedTuple):
    b: int
    s: int
    n: int
    g: int
    d: int

    @classmethod
    def of(cls, tiling: Tiling, matrix: str) -> _Axes:
        names = ("B", "S1", "N", "G", "S2") if matrix == "C" else "BSNGD"
        return cls(*(tiling[f"{matrix}LayoutInfo{each}"] for each in names))

    def pitch(self, kind: Kind) -> int:
        return padded_width(kind, self.d) * self.n * self.g * (self.b if kind.layout == "SBNGD" else 1)

    def start_of(self, kind: Kind, index: int) -> int:
        """In bytes."""
        width = padded_width(kind, self.d) * kind.element.size
        if kind.layout == "BSNGD":
            row, column = divmod(index, self.n * self.g)
            return (row * self.s * self.n * self.g + column) * width
        return index * width * (1 if kind.layout == "SBNGD" else self.s)


def _repeated(index: int, own: _Axes, other: _Axes) -> int:
    """The matrix that an operand gives to a product, where its innermost axis of length 1 is broadcast."""
    inner = 1
    for mine, theirs in ((own.g, other.g), (own.n, other.n), (own.b, other.b)):
        if mine == 1 and theirs != 1:
            return index % inner + index // (inner * theirs)
        inner *= theirs
    return index


def _matrix(product: Product, form: Form, name: str, batch: Batch, index: int) -> Operand | None:
    (m, n, k), is_a = product.extent, name == "A"
    kind, operand, count, stride = (
        (form.a, product.a, batch.count_a, batch.stride_a)
        if is_a
        else (form.b, product.b, batch.count_b, batch.stride_b)
    )
    if operand is None:
        return None
    own, across = _Axes.of(form.tiling, name), m if is_a else n
    height, width = (across, k) if is_a != operand.is_transposed else (k, across)
    if kind.layout == "NORMAL":
        index //= max(batch.count_a, batch.count_b) // count
    else:
        index = _repeated(index, own, _Axes.of(form.tiling, "B" if is_a else "A"))
    if kind.layout in _SIDE_BY_SIDE:
        pitch, stride = own.pitch(kind), stride or width
    elif kind.format == "NZ":
        pitch, stride = width, rounded_up(height, ROWS) * rounded_up(width, BLOCK_BYTES // kind.element.size)
    else:
        pitch, stride = width, stride or height * width
    return Operand(advance(operand.start, index * stride * kind.element.size), operand.is_transposed, pitch)


def _require_modelled(product: Product, site: Site, batch: Batch) -> None:
    form, place, (m, n, _) = product.form(site), site.place, product.extent
    a, b, c = (_Axes.of(form.tiling, each) for each in "ABC")
    fewer, more = sorted(batch[:2])
    if form.a.layout == "NONE":
        raise place.finding("matmul-misuse", f"{site.name} needs MatmulTypes with a LayoutMode")
    if fewer <= 0 or more % fewer:
        raise place.finding(
            "matmul-misuse", f"of the batch sizes {fewer} and {more}, one must be a multiple of the other"
        )
    if form.a.layout != "NORMAL" and min(*a, *b, *c) <= 0:
        raise place.finding("bad-tiling", "the tiling has no layouts; call SetALayout, SetBLayout and SetCLayout")
    refused = {
        "batches that are summed into fewer matrices": any(c[i] == 1 < max(a[i], b[i]) for i in (0, 2, 3)),
        "a BSNGD batch of more than N x G matrices": form.a.layout == "BSNGD" and more > max(a.n * a.g, b.n * b.g),
        "enPartialSum in a batch": batch.adds,
        "enSequentialWrite in a batch of several tiles each": batch.is_dense
        and (m > form.tiling["baseM"] or n > form.tiling["baseN"]),
        "batches of int4b_t or in COLUMN_MAJOR": form.a.bits == 4
        or "COLUMN_MAJOR" in (form.a.format, form.b.format, form.c.format),
        "batches whose operands lie in the UB": form.a.is_in_ub or form.b.is_in_ub,
    }
    for what in (what for what, applies in refused.items() if applies):
        raise place.not_modelled(what)


def iterate(product: Product, core: Core, site: Site, target: Pointer, batch: Batch) -> None:
    product.require_sound(site)
    _require_modelled(product, site, batch)
    form, one = product.form(site), copy.copy(product)
    height, width, size = form.tiling["singleCoreM"], form.tiling["singleCoreN"], form.c.element.size
    if form.c.layout in _SIDE_BY_SIDE:
        pitch, stride = _Axes.of(form.tiling, "C").pitch(form.c), padded_width(form.c, width)
    else:
        unit = ROWS if form.c.format == "NZ" and size == 4 else BLOCK_BYTES // size if form.c.is_in_ub else 1
        pitch, stride = 0, height * rounded_up(width, unit)
    for index in range(max(batch[:2])):
        one.a, one.b = (_matrix(product, form, name, batch, index) for name in "AB")
        if product.bias and form.config["isBiasBatch"]:
            one.bias = advance(product.bias, index * product.extent[1] * form.bias.element.size)
        sums = one.multiply(core, site, Tile(*map(range, product.extent)))
        there = advance(target, index * stride * size)
        one.write(core, site, sums, there, batch.atomic, is_dense=batch.is_dense, pitch=pitch)


def iterate_nth(product: Product, core: Core, site: Site, target: Pointer, batch: Batch, turn: int) -> None:
    """One turn of `IterateNBatch`."""
    _require_modelled(product, site, batch)
    form, moved, count = product.form(site), copy.copy(product), max(batch[:2])
    a, b, c = (_Axes.of(form.tiling, each) for each in "ABC")
    if product.a and product.b:
        moved.a = product.a._replace(start=advance(product.a.start, a.start_of(form.a, turn * batch.count_a)))
        moved.b = product.b._replace(start=advance(product.b.start, b.start_of(form.b, turn * batch.count_b)))
    if product.bias:
        moved.bias = advance(product.bias, math.prod((turn, count, c.d, form.bias.element.size)))
    iterate(moved, core, site, advance(target, c.start_of(form.c, turn * count)), batch)
