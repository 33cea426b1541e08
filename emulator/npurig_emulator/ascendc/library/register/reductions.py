"""Reductions and histograms of a register. Results fill the lowest lanes, and the rest become zero."""

from __future__ import annotations

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware import arithmetic, reduction
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES
from npurig_emulator.ascendc.hardware.registers import VECTOR_BYTES, Mask, Register
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Run, Site
from npurig_emulator.ascendc.library.register.elements import register_library
from npurig_emulator.ascendc.library.register.forms import (
    FLOATS,
    LONGS,
    WORDS,
    ZEROING,
    as_register,
    declare,
    element_of,
    merges,
    paired,
    spread,
    used_flaws,
    with_pairs,
)

LIBRARY = register_library(
    """
    using ReduceType = AscendC::ReduceType;
    enum class PairReduce { SUM };
    enum class HistogramsBinType { BIN0, BIN1, BIN2, BIN3, BIN4, BIN5, BIN6, BIN7 };
    enum class HistogramsType { FREQUENCY, ACCUMULATE };
    """
)
_REDUCED = f"int16_t uint16_t {WORDS} {FLOATS}"
_KIND = "ReduceType kind = ReduceType::SUM"


def _kind(site: Site) -> str:
    if "kind" not in site.template:
        return next(kind for kind in ("SUM", "MAX", "MIN") if kind.title() in site.name)
    if (kind := str(site.value("kind"))) not in ("SUM", "MAX", "MIN"):
        raise site.place.compile_error(f"{site.name} does not take ReduceType::{kind}")
    return kind


def _types(site: Site, allowed: str) -> tuple[types.Scalar, types.Scalar]:
    """Of the source and the result. 16-bit integers are summed in 32 bits."""
    origin = element_of(site, allowed, "B", "U")
    widens = _kind(site) == "SUM" and origin.kind == "int" and origin.size == 2
    if widens and "Block" in site.name and site.template["A0"] is origin:
        raise site.place.not_modelled(f"{site.name} of {origin} into {origin}, whose layout Huawei does not describe")
    if paired(site) != paired(site, "B"):
        raise site.place.compile_error(f"{site.name} is given only one register of RegTraitNumTwo")
    merges(site)
    return origin, element_of(site, origin.name.replace("16", "32") if widens else origin.name)


def _counted(source: Register, mask: Mask, width: int, site: Site) -> tuple[Array | None, Array | None]:
    """The enabled lanes, and their flaws."""
    enabled = mask.defined_lanes(width, f"the mask of {site.name}", site.place)
    return enabled, used_flaws((source,), mask, enabled, width)


@declare(LIBRARY, "Reduce", f"{_KIND}, T, U, {ZEROING}, V, W", "A b m")
@declare(LIBRARY, "ReduceSum", f"T, U, {ZEROING}, V, W", "A b m")
@declare(LIBRARY, "ReduceMax ReduceMin", f"T, {ZEROING}, V", "A b m")
def _reduce(site: Site) -> Run:
    """An undefined lane spoils the result. A running total's last one may be left unused."""
    (origin, to), kind = _types(site, f"{_REDUCED} {LONGS}"), _kind(site)
    count, unit = VECTOR_BYTES // to.size * (1 + paired(site)), f"u{to.size}"

    def run(core: Core, target: Register, source: Register, mask: Mask) -> None:
        (enabled, flaws), values = _counted(source, mask, origin.size, site), source.lanes(origin.dtype)
        if kind == "SUM":
            found = [reduction.tree_sum(core.control, values.astype(to.dtype, copy=False), enabled).view(unit)]
        else:
            value, index = reduction.extreme(kind, values, enabled)
            value = arithmetic.finish(core.control, value) if to.kind == "float" else value
            found = [value.view(unit), index.astype(unit)]
        filled = np.s_[: len(found)]
        if flaws is not None:
            flaws = spread(np.bitwise_or.reduce(flaws, axis=-1, keepdims=True), count, filled).repeat(to.size, axis=-1)
        target.derive(as_register(spread(np.stack(found, axis=-1), count, filled)), flaws, (source, mask))

    return with_pairs(site, run)


@declare(LIBRARY, "ReduceDataBlock", f"{_KIND}, T, U, {ZEROING}, V, W", "A b m")
@declare(LIBRARY, "ReduceDataBlock", "ReduceType kind, T, MaskMergeMode mode, V", "A b m")
@declare(LIBRARY, "ReduceSumWithDataBlock ReduceMaxWithDataBlock ReduceMinWithDataBlock", f"T, {ZEROING}, V", "A b m")
@declare(LIBRARY, "PairReduceElem", f"PairReduce kind = PairReduce::SUM, T, {ZEROING}, V", "A b m")
@declare(LIBRARY, "PairReduceSum", f"T, {ZEROING}, V", "A b m")
def _reduce_groups(site: Site) -> Run:
    """An undefined lane spoils only its own group's result, which correct code may leave unused."""
    pairs = site.name.startswith("Pair")
    (origin, to), kind = _types(site, FLOATS if pairs else _REDUCED), _kind(site)
    size = 2 if pairs else BLOCK_BYTES // origin.size
    count, filled = VECTOR_BYTES // to.size, np.s_[: VECTOR_BYTES // origin.size // size]

    def grouped(lanes: Array) -> Array:
        return lanes.reshape(*lanes.shape[:-1], -1, size)

    def run(core: Core, target: Register, source: Register, mask: Mask) -> None:
        enabled, values = mask.lanes(origin.size, site.place), grouped(source.lanes(origin.dtype))
        flaws = used_flaws((source,), mask, enabled, origin.size)
        if flaws is not None:
            flaws = spread(np.bitwise_or.reduce(grouped(flaws), axis=-1), count, filled).repeat(to.size, axis=-1)
        enabled = None if enabled is None else grouped(enabled)
        if kind == "SUM":
            found = reduction.tree_sum(core.control, values.astype(to.dtype, copy=False), enabled)
        else:
            found = reduction.extreme(kind, values, enabled)[0]
            found = arithmetic.finish(core.control, found) if to.kind == "float" else found
        target.derive(as_register(spread(found, count, filled)), flaws, (source, mask))

    return run


@declare(LIBRARY, "Histograms", "T, U, HistogramsBinType bins, HistogramsType kind, V, W", "A B M")
def _histograms(site: Site) -> Run:
    element_of(site, "uint8_t", "B", "T")
    dtype, bins = element_of(site, "uint16_t", "A", "U").dtype, site.value("bins")
    if bins not in ("BIN0", "BIN1"):
        raise site.place.compile_error(f"Histograms takes BIN0 or BIN1, and is given {bins}")
    half, cumulative = np.s_[:128] if bins == "BIN0" else np.s_[128:256], site.value("kind") == "ACCUMULATE"
    ignored = 256

    def run(core: Core, target: Register, source: Register, mask: Mask) -> None:
        (enabled, doubts), values = _counted(source, mask, 1, site), source.data.astype(np.intp)
        if doubts is not None:
            source.require_defined(doubts, "what Histograms counts", site.place)
        values = values if enabled is None else np.where(enabled, values, ignored)
        # Each iteration of a batch counts in bins of its own.
        starts = np.arange(values.size // VECTOR_BYTES).reshape(*values.shape[:-1], 1) * (ignored + 1)
        counts = np.bincount((values + starts).ravel(), minlength=starts.size * (ignored + 1))
        counts = counts.reshape(*values.shape[:-1], -1)
        counts = counts.cumsum(axis=-1) if cumulative else counts
        flaws = target.lane_flaws(2)
        total = as_register(target.lanes(dtype) + counts[..., half].astype(dtype))
        target.derive(total, None if flaws is None else flaws.repeat(2, axis=-1), (target, source, mask))

    return run
