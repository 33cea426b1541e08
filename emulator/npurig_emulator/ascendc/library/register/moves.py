"""Filling registers, and moving lanes within and between them."""

from __future__ import annotations

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware import arithmetic
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.registers import VECTOR_BYTES, Mask, Register
from npurig_emulator.ascendc.hardware.small_formats import SMALL_FLOATS
from npurig_emulator.ascendc.library.binding import Run, Site
from npurig_emulator.ascendc.library.register.elements import register_library
from npurig_emulator.ascendc.library.register.forms import (
    COMPLEX,
    FLOATS,
    REALS,
    WORDS,
    ZEROING,
    declare,
    element_of,
    half_of,
    merges,
    paired,
    rearranged,
    scalar_as,
    shuffled,
    spread,
    take,
    with_pairs,
)

LIBRARY = register_library(
    """
    enum class HighLowPart { LOWEST, HIGHEST };
    enum class IndexOrder { INCREASE_ORDER, DECREASE_ORDER };
    enum class GatherMaskMode { NO_STORE_REG, STORE_REG };
    using AscendC::ClearSpr; using AscendC::GetSpr;
    """
)
_CODES = f"{' '.join(SMALL_FLOATS)} fp8_e8m0_t"
_DUPLICATED = f"bool {REALS} {_CODES} {COMPLEX}"
_SHORT_INTEGERS = f"int8_t uint8_t int16_t uint16_t {WORDS}"
_PART = "HighLowPart part = HighLowPart::LOWEST"


def _filled(values: Array, count: int) -> Array:
    return values.reshape(*values.shape[:-1], 1).repeat(count, axis=-1)


@declare(LIBRARY, "Duplicate", "T, class S, U", "A S")
@declare(LIBRARY, "Duplicate", f"T, {ZEROING}, class S, U", "A S M")
def _duplicate(site: Site) -> Run:
    element, given, merging = element_of(site, _DUPLICATED), site.element("S"), merges(site, may=True)
    width, count = element.size, VECTOR_BYTES // element.size * (1 + paired(site))
    # The header passes on the scalar's first byte for these, without converting it.
    raw = element.name in _CODES.split() or element.kind == "bool"
    scalar = scalar_as(site, given if raw else element)

    def run(core: Core, target: Register, value: float, mask: Mask | None = None) -> None:
        one = scalar(value)
        lanes = _filled(one.view(f"u{one.itemsize}").astype(np.uint8) if raw else one, count)
        target.set_lanes(lanes, (mask,) if mask else (), mask.lanes(width, site.place) if mask else None, merging)

    return with_pairs(site, run)


@declare(LIBRARY, "Duplicate", f"T, {_PART}, {ZEROING}, U", "A A M")
def _duplicate_lane(site: Site) -> Run:
    width, merging = element_of(site, _DUPLICATED).size, merges(site, may=True)
    if site.value("part") != "LOWEST":
        raise site.place.not_modelled("Duplicate of the highest lane, which Huawei's manual says is not supported")

    def run(core: Core, target: Register, source: Register, mask: Mask) -> None:
        first = rearranged(lambda lanes: lanes[..., :1].repeat(lanes.shape[-1], axis=-1), (source,), width)
        target.set_lanes(first.data.view(f"u{width}"), (first, mask), mask.lanes(width, site.place), merging)

    return with_pairs(site, run)


@declare(LIBRARY, "Arange", "T, IndexOrder order = IndexOrder::INCREASE_ORDER, class S, U", "A S")
def _arange(site: Site) -> Run:
    element = element_of(site, f"int8_t int16_t int32_t int64_t {FLOATS}")
    site.element("S")
    # The header counts 64-bit lanes in a pair of registers, and drops the half that one register cannot hold.
    steps = np.arange(VECTOR_BYTES // min(element.size, 4)).astype(element.dtype)
    steps = steps[:: 1 if site.value("order") == "INCREASE_ORDER" else -1]
    steps = np.ascontiguousarray(steps if paired(site) else steps[: VECTOR_BYTES // element.size])

    def run(core: Core, target: Register, start: float) -> None:
        lanes = steps + arithmetic.scalar(start, element.dtype)
        target.set_lanes(arithmetic.finish(core.control, lanes) if element.kind == "float" else lanes, (), None, False)

    return with_pairs(site, run)


@declare(LIBRARY, "Move Copy", "T, U", "A A")
@declare(LIBRARY, "Move Copy", "T, MaskMergeMode mode = MaskMergeMode::MERGING, U", "A A m")
def _move(site: Site) -> Run:
    width = element_of(site, f"bool {REALS}").size
    if "mode" in site.template and not merges(site, may=True):
        raise site.place.compile_error(f"{site.name} takes only MaskMergeMode::MERGING")

    def run(core: Core, target: Register, source: Register, mask: Mask | None = None) -> None:
        if mask is None:
            take(target, source)
        else:
            take(target, _selected(site, width, source, target, mask))

    return with_pairs(site, run)


def _selected(site: Site, width: int, chosen: Register, other: Register, mask: Mask) -> Register:
    enabled = mask.lanes(width, site.place)

    def pick(first: Array, second: Array) -> Array:
        return first if enabled is None else np.where(enabled, first, second)

    return rearranged(pick, (chosen, other), width, (mask,))


@declare(LIBRARY, "Select", "T, U", "A A A M")
def _select(site: Site) -> Run:
    width = element_of(site).size

    def run(core: Core, target: Register, chosen: Register, other: Register, mask: Mask) -> None:
        take(target, _selected(site, width, chosen, other, mask))

    return with_pairs(site, run)


@declare(LIBRARY, "Interleave DeInterleave", "T, U", "A A A A")
def _interleave(site: Site) -> Run:
    width, apart = element_of(site).size, site.name == "DeInterleave"
    if width == 8 and not paired(site):
        raise site.place.compile_error(f"{site.name} takes 64-bit elements only with RegTraitNumTwo")

    def run(core: Core, first: Register, second: Register, *sources: Register) -> None:
        low = rearranged(lambda left, right: shuffled(left, right, 0, apart=apart), sources, width)
        take(second, rearranged(lambda left, right: shuffled(left, right, 1, apart=apart), sources, width))
        take(first, low)

    return with_pairs(site, run, results=2)


@declare(LIBRARY, "Pack", f"T, U, {_PART}, V, W", "A B")
def _pack(site: Site) -> Run:
    origin = element_of(site, f"int16_t uint16_t {WORDS} int64_t uint64_t", "B", "U")
    to, from_pair = element_of(site, f"uint{4 * origin.size}_t"), paired(site, "B")
    count = VECTOR_BYTES // to.size
    half = half_of(site, count)

    def run(core: Core, target: Register, source: Register) -> None:
        packed = rearranged(lambda lanes: spread(lanes.astype(to.dtype), count, half), (source,), origin.size)
        take(target, source if from_pair else packed)

    return run


@declare(LIBRARY, "UnPack", f"T, U, {_PART}, V, W", "A B")
def _unpack(site: Site) -> Run:
    origin, to_pair = element_of(site, _SHORT_INTEGERS, "B", "U"), paired(site)
    to = element_of(site, f"{'' if origin.signed else 'u'}int{16 * origin.size}_t")
    half = np.s_[:] if to_pair else half_of(site, VECTOR_BYTES // origin.size)

    def run(core: Core, target: Register, source: Register) -> None:
        flaws, result = source.lane_flaws(origin.size), Register()
        flaws = None if flaws is None else flaws[..., half].repeat(to.size, axis=-1)
        result.derive(source.lanes(origin.dtype)[..., half].astype(to.dtype).view(np.uint8), flaws, (source,))
        if to_pair:
            target.split(result, 8)
        else:
            take(target, result)

    return run


def _picked(lanes: Array, index: Array) -> Array:
    if lanes.ndim == 1 or index.ndim == 1:
        return lanes[..., index]
    return np.take_along_axis(lanes, index, axis=-1)


@declare(LIBRARY, "Gather", "T, U, V, W", "A A B", replayable=False)  # the indices decide which lanes are undefined
def _gather(site: Site) -> Run:
    width = element_of(site).size
    if width == 8:
        raise site.place.compile_error("Gather between registers takes elements of at most 32 bits")
    dtype = element_of(site, f"uint{8 * width}_t", "B", "U").dtype

    def run(core: Core, target: Register, source: Register, indices: Register) -> None:
        index = indices.lanes(dtype) & dtype.type(VECTOR_BYTES // width - 1)
        take(target, rearranged(lambda lanes: _picked(lanes, index), (source,), width, (indices,)))

    return run


# A Squeeze that counts its bytes cannot be batched, because the next store needs the count.
@declare(LIBRARY, "Squeeze GatherMask", "T, GatherMaskMode store, U", "A A M", batchable=False)
@declare(LIBRARY, "Squeeze GatherMask", "T", "A A M")
def _squeeze(site: Site) -> Run:
    width = element_of(site, f"{_SHORT_INTEGERS} {FLOATS}").size
    counts = "store" in site.template and site.value("store") == "STORE_REG"

    def run(core: Core, target: Register, source: Register, mask: Mask) -> None:
        mask.defined_lanes(width, f"the mask of {site.name}", site.place)
        enabled = mask.all_bits(site.place)[..., ::width]
        order = np.argsort(~enabled, axis=-1, kind="stable")
        kept = _picked(enabled, order)
        take(target, rearranged(lambda lanes: _picked(lanes, order) * kept, (source,), width, (mask,)))
        if counts:
            if core.control.squeezed is not None:
                raise site.place.fault(f"{site.name} with STORE_REG must alternate with StoreUnAlign")
            core.control.squeezed = int(kept.sum()) * width

    return run


@declare(LIBRARY, "Unsqueeze PrefixSum", "T, U", "A M")
def _unsqueeze(site: Site) -> Run:
    element = element_of(site, _SHORT_INTEGERS)

    def run(core: Core, target: Register, mask: Mask) -> None:
        enabled, flaws = mask.all_bits(site.place)[..., :: element.size], mask.lane_flaws(element.size)
        if flaws is not None:
            later = spread(np.bitwise_or.accumulate(flaws[..., :-1], axis=-1), flaws.shape[-1], np.s_[1:])
            flaws = later.repeat(element.size, axis=-1)
        target.derive((enabled.cumsum(axis=-1) - enabled).astype(element.dtype).view(np.uint8), flaws, (mask,))

    return run
