"""`Broadcast`, with a fixed rank on every chip and with a `BroadcastTiling` on the 950."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES
from npurig_emulator.ascendc.library.binding import Library, Run, Site, Slot
from npurig_emulator.ascendc.library.core.tensors import Tensor, element_bytes
from npurig_emulator.ascendc.library.highlevel.matrices import each_part, on_950, require_fit, round_up
from npurig_emulator.ascendc.library.highlevel.work import SCRATCH, TENSOR, Work, add_overloads

_FIXED = "class T, int rank = -1, uint32_t* fixedTo = nullptr, uint32_t* fixedFrom = nullptr"
LIBRARY = Library(
    "AscendC",
    """
    struct BroadcastTiling {
        uint32_t oriRank, rank, dstSize, srcSize, loopNum = 0;
        uint32_t oriSrcShape[9], oriDstShape[9], dstShape[9], dstStride[9], srcStride[10];
    };
    struct __npurig_rank { uint32_t value; };
    """,
    helpers=f"""
    template <{_FIXED}>
    void GetBroadcastTilingInfo(uint32_t n, const uint32_t* to, const uint32_t* from, bool, BroadcastTiling& plan) {{
        plan.oriRank = n;
        for (uint32_t i = 0; i < n; i++) plan.oriDstShape[i] = to[i], plan.oriSrcShape[i] = from[i];
    }}
    template <{_FIXED}, bool padded = false>
    void Broadcast({TENSOR} to, {TENSOR} from, const uint32_t*, const uint32_t*, BroadcastTiling* plan) {{
        Broadcast(to, from, plan->oriDstShape, plan->oriSrcShape, __npurig_rank{{plan->oriRank}});
    }}
    """,
)
_SHAPES = ["const uint32_t* to", "const uint32_t* from"]


def _shapes(site: Site, rank: int, wide: Slot, narrow: Slot) -> tuple[list[int], list[int]]:
    target, origin = list(map(wide.get, range(rank))), list(map(narrow.get, range(rank)))
    if any(size not in (1, wanted) for size, wanted in zip(origin, target, strict=True)):
        shapes = ("x".join(map(str, shape)) for shape in (origin, target))
        raise site.place.finding("out-of-bounds", "the shape {} cannot be broadcast to {}".format(*shapes))
    require_fit(site, *target)
    return target, origin


def _spread(work: Work, dtype: np.dtype[Any], to: Tensor, source: Tensor, target: list[int], origin: list[int]) -> None:
    if prod(target):
        values = work.read(source, dtype, prod(origin))
        spread = each_part(lambda part: np.broadcast_to(part.reshape(origin), target).ravel(), values)
        work.write(to, dtype, prod(target), spread)


def _scratch_on_910b(site: Site, width: int, target: list[int], origin: list[int]) -> tuple[int, int]:
    """The least and the most that it uses. Bytes are broadcast as halves."""
    casts = 2 * (round_up(prod(origin), 16) + round_up(prod(target), 16)) if width == 1 else 0
    if prod(origin) in (1, prod(target)) or not prod(target):
        return casts, casts
    axis, width = site.value("axis"), max(width, 2)
    if len(target) != 2 or axis != origin.index(1):
        detail = f"on {site.chip.name}, {site.name} stretches one axis of two, and axis {axis} of {origin} is not that"
        raise site.place.finding("out-of-bounds", detail)
    (rows, columns), lanes = target, BLOCK_BYTES // width
    if axis == 0:
        if columns % lanes:
            raise site.place.finding("misaligned", f"{site.name} repeats only whole blocks, not rows of {columns}")
        return casts + BLOCK_BYTES, casts + BLOCK_BYTES
    padded = round_up(columns, lanes) * width if columns % lanes else 0
    least = casts + lanes * (BLOCK_BYTES + padded)
    return least, max(least, casts + round_up(rows, 8) * BLOCK_BYTES + rows * padded)


def _fixed_rank(site: Site) -> Run:
    width, is_950 = element_bytes(site), on_950(site)
    if width == 8:
        raise site.place.compile_error(f"{site.name} takes {site.element()} only with a BroadcastTiling, on the 950")

    def run(core: Core, to: Tensor, source: Tensor, wide: Slot, narrow: Slot, shared: Tensor | None) -> None:
        target, origin = _shapes(site, site.value("rank"), wide, narrow)
        least, most = (0, 0) if is_950 else _scratch_on_910b(site, width, target, origin)
        in_place = prod(origin) in (1, prod(target)) or origin[1:] == target[1:] or (width == 1 and not is_950)
        with Work(core, site, shared, scratch=least, touches=most, in_place=in_place) as work:
            _spread(work, site.element().dtype, to, source, target, origin)

    return run


for _name in ("Broadcast", "BroadCast"):
    _head = f"template <class T, int32_t rank, int32_t axis, bool reuses = false> void {_name}"
    add_overloads(LIBRARY, _head, [TENSOR, TENSOR, *_SHAPES, f"?{SCRATCH}"], _fixed_rank)


@LIBRARY.call(f"template <class T> void Broadcast({TENSOR}, {TENSOR}, {', '.join(_SHAPES)}, const __npurig_rank&)")
def _any_rank(site: Site) -> Run:
    if not on_950(site):
        raise site.place.not_modelled(
            f"Broadcast with a BroadcastTiling on {site.chip.name}", ", where it does nothing"
        )
    element_bytes(site)

    def run(core: Core, to: Tensor, source: Tensor, wide: Slot, narrow: Slot, rank: list[int]) -> None:
        target, origin = _shapes(site, rank[0], wide, narrow)
        with Work(core, site, in_place=prod(origin) in (1, prod(target)) or origin[1:] == target[1:]) as work:
            _spread(work, site.element().dtype, to, source, target, origin)

    return run
