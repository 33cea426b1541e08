"""Aligned loads and stores of registers and masks, and the barrier between them."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Pointer, advance
from npurig_emulator.ascendc.hardware.ordering import BARRIERS
from npurig_emulator.ascendc.hardware.registers import VECTOR_BYTES, Mask, Register, interleave
from npurig_emulator.ascendc.hardware.tape import moved
from npurig_emulator.ascendc.hardware.vector_unit import vector_unit
from npurig_emulator.ascendc.library.binding import Run, Site
from npurig_emulator.ascendc.library.register import distributions, transfers
from npurig_emulator.ascendc.library.register.elements import lane_type, pair_width, register_library, require_single
from npurig_emulator.ascendc.library.register.transfers import REGISTER, TYPES, loading, storing

LIBRARY = register_library(
    distributions.ENUMS
    + """
    enum class PostLiteral { POST_MODE_NORMAL, POST_MODE_UPDATE };
    enum class DataCopyMode { DATA_BLOCK_COPY };
    enum class MemType { VEC_STORE, VEC_LOAD, SCALAR_STORE, SCALAR_LOAD, VEC_ALL, SCALAR_ALL };
    """
)
_BLOCK_STARTS = np.arange(0, VECTOR_BYTES, BLOCK_BYTES)


@LIBRARY.call("template <MemType first, MemType second> void LocalMemBar()", batchable=True, replayable=True)
def _barrier(site: Site) -> Run:
    first, second = site.value("first"), site.value("second")
    legal = [later for earlier, later in BARRIERS.values() if earlier == first]
    if second not in legal:
        raise site.place.compile_error(f"LocalMemBar from {first} takes {' or '.join(legal)}, not {second}")
    return lambda core: vector_unit(core).ordering.barrier(first, second)


def _wrong_distribution(site: Site) -> Exception:
    return site.place.compile_error(f"this form of {site.name} does not take {site.value('dist')}")


def _load(site: Site, registers: int = 1) -> Run:
    lane_type(site)
    load, place, pair = distributions.LOADS.get(site.value("dist")), site.place, pair_width(site)
    if not load or len(load.spreads) != registers:
        raise _wrong_distribution(site)
    if registers == 2:
        require_single(site)
    size, spreads = distributions.LOADS[f"DIST_DINTLV_B{4 * pair}"] if pair else load
    alignment = min(size, BLOCK_BYTES)

    def run(core: Core, *arguments: Any) -> None:
        first = arguments[0]
        loaded = vector_unit(core).read(arguments[-1], size, alignment, loading(place, first))
        for target, spread in zip((first, first.upper) if pair else arguments, spreads, strict=False):
            flaws = None if loaded.flaws is None else spread(loaded.flaws)
            target.set(moved(core, spread, loaded.data), flaws, loaded.origin, loaded.after)

    return run


def _store(site: Site) -> Run:
    element, place, dist, pair = lane_type(site), site.place, site.value("dist"), pair_width(site)
    if dist in distributions.FIRST_ELEMENTS and not pair:
        return _store_first(distributions.FIRST_ELEMENTS[dist], site)
    if dist != "DIST_NORM" and dist not in distributions.STORES:
        raise _wrong_distribution(site)
    if pair and dist != "DIST_NORM":
        raise place.not_modelled(f"{site.name} of RegTraitNumTwo with {dist}")
    width, kept = distributions.STORES.get(dist, (element.size, element.size))
    if element.size == 8 and width == kept == 4:  # the header widens the mask for both halves
        width = kept = 8
    pack = distributions.recast(width, kept)

    def run(core: Core, pointer: Pointer, source: Register, mask: Mask) -> None:
        event = storing(place, source)
        if pair:
            source, mask = source.joined(pair), mask.doubled(place)
        lanes = mask.defined_lanes(width, "the mask", place)
        enabled = None if lanes is None else lanes.repeat(kept, axis=-1)
        defined, after = None, source.after | mask.after
        if source.flaws is not None:
            defined = transfers.defined_in_store(core, source, pack(source.flaws), enabled, pointer, place)
        vector_unit(core).write(pointer, moved(core, pack, source.data), BLOCK_BYTES, event, after, enabled, defined)

    return run


def _store_first(size: int, site: Site) -> Run:
    def run(core: Core, pointer: Pointer, source: Register, mask: Mask) -> None:
        defined, event = None, storing(site.place, source)
        if source.flaws is not None:
            defined = transfers.defined_in_store(core, source, source.flaws[..., :size], None, pointer, site.place)
        first = moved(core, lambda data: data[..., :size], source.data)
        vector_unit(core).write(pointer, first, size, event, source.after, defined=defined)

    return run


def _store_two(site: Site) -> Run:
    lane_type(site)
    require_single(site)
    width, place = distributions.INTERLEAVED.get(site.value("dist")), site.place
    if not width:
        raise _wrong_distribution(site)

    def run(core: Core, pointer: Pointer, even: Register, odd: Register, mask: Mask) -> None:
        # The card ignores the mask here, so a tail cannot help storing undefined lanes. Those it masks stay undefined.
        defined = None
        if even.flaws is not None or odd.flaws is not None:
            lanes = None if mask.bits is None else mask.lanes(width, place)
            flaws = [np.zeros(VECTOR_BYTES, np.uint8) if each.flaws is None else each.flaws for each in (even, odd)]
            for source, own in zip((even, odd), flaws, strict=True):
                transfers.defined_in_store(
                    core, source, own, None if lanes is None else lanes.repeat(width, -1), pointer, place
                )
            defined = interleave(flaws[0], flaws[1], width) == 0
        data, after = interleave(even.data, odd.data, width), even.after | odd.after
        vector_unit(core).write(pointer, data, BLOCK_BYTES, storing(place, even), after, defined=defined)

    return run


def _block_lane_width(site: Site) -> int:
    require_single(site)
    if (element := lane_type(site)).size == 8:
        raise site.place.compile_error(f"DATA_BLOCK_COPY does not take {element}")
    return element.size


def _load_blocks(site: Site) -> Run:
    width, place = _block_lane_width(site), site.place

    def run(core: Core, target: Register, pointer: Pointer, stride: int, mask: Mask) -> None:
        lanes = mask.defined_lanes(width, "the mask", place)
        blocks = transfers.enabled_blocks(lanes)
        offsets, event = _BLOCK_STARTS * (stride & 0xFFFF), loading(place, target)
        transfers.fill(target, vector_unit(core).gather(pointer, offsets, BLOCK_BYTES, blocks, event, mask.after))

    return run


def _store_blocks(site: Site) -> Run:
    width, place = _block_lane_width(site), site.place

    def run(core: Core, pointer: Pointer, source: Register, stride: int, mask: Mask) -> None:
        lanes = mask.defined_lanes(width, "the mask", place)
        enabled = None if lanes is None else lanes.repeat(width, axis=-1)
        defined = transfers.defined_in_store(core, source, source.flaws, enabled, pointer, place)
        offsets, event = _BLOCK_STARTS * (stride & 0xFFFF), storing(place, source)
        vector_unit(core).scatter(pointer, offsets, source.data, enabled, event, source.after | mask.after, defined)

    return run


def _mask_distribution(site: Site) -> int:
    """By number, because DIST_US and DIST_PACK are one enumerator."""
    return {"DIST_NORM": 0, "DIST_US": 1, "DIST_PACK": 1, "DIST_DS": 2}[site.value("dist")]


def _load_mask(site: Site) -> Run:
    size, place = (32, 16, 64)[_mask_distribution(site)], site.place

    def resampled(bits: Any) -> Any:
        return bits.repeat(2, axis=-1) if size == 16 else bits[..., :: size // 32]

    def run(core: Core, mask: Mask, pointer: Pointer) -> None:
        data, flaws, origin, after = vector_unit(core).read(pointer, size, min(size, 32), loading(place, mask))
        mask.derive(resampled(np.unpackbits(data, axis=-1, bitorder="little").view(np.bool_)), None, ())
        mask.flaws = None if flaws is None else resampled(flaws.repeat(8, axis=-1))
        mask.origin, mask.after = origin, after

    return run


def _store_mask(site: Site) -> Run:
    every, place = _mask_distribution(site) + 1, site.place
    if every > 2:
        raise _wrong_distribution(site)

    def run(core: Core, pointer: Pointer, mask: Mask) -> None:
        data, defined = transfers.packed_mask(mask, every, place)
        vector_unit(core).write(pointer, data, 32 // every, storing(place, mask), mask.after, defined=defined)

    return run


def _by_stride(bind: Callable[[Site], Run], pointer_at: int, stride_at: int, unit: int, site: Site) -> Run:
    """The form with a pointer by reference and a stride, in `unit` bytes or else in elements."""
    access, unit, updates = bind(site), unit or site.element().size, site.value("post") == "POST_MODE_UPDATE"
    limit = 0xFFFF if unit == BLOCK_BYTES else 0

    def run(core: Core, *given: Any) -> None:
        arguments = list(given)
        stride, slot = arguments.pop(stride_at), arguments[pointer_at]
        start = slot.get()
        later = advance(start, unit * (stride & limit if limit and updates else stride))
        arguments[pointer_at] = start if updates else later
        access(core, *arguments)
        if updates:
            slot.set(later)

    return run


def _by_register(bind: Callable[[Site], Run], pointer_at: int, offset_at: int, site: Site) -> Run:
    access = bind(site)
    require_single(site)

    def run(core: Core, *given: Any) -> None:
        arguments = list(given)
        distance = arguments.pop(offset_at).offset(site.place)
        arguments[pointer_at] = advance(arguments[pointer_at], distance)
        access(core, *arguments)

    return run


def _declare(name: str, bind: Callable[[Site], Run], template: str, parameters: str, forms: str, unit: int = 0) -> None:
    """`template` has `@` where the post-update mode goes, and `parameters` where the stride or AddrReg does."""
    words = parameters.split("; ")
    pointer_at, extra_at = words.index("__ubuf__ T*"), words.index("@")

    def add(post: str, pointer: str, extra: list[str], binder: Callable[[Site], Run]) -> None:
        listed = [*words[:pointer_at], pointer, *words[pointer_at + 1 : extra_at], *extra, *words[extra_at + 1 :]]
        for spelling in (name, "DataCopy"):
            signature = f"template <class T, {template.replace('@', post)}> void {spelling}({', '.join(listed)})"
            LIBRARY.call(signature, batchable=True, replayable=bind in _REPLAYABLE)(binder)

    add("", "__ubuf__ T*", [], bind)
    if "stride" in forms:
        stride = "uint32_t" if unit == BLOCK_BYTES else "int32_t"
        add("PostLiteral post, ", "__ubuf__ T*&", [stride], partial(_by_stride, bind, pointer_at, extra_at, unit))
    if "register" in forms:
        add("", "__ubuf__ T*", ["AddrReg"], partial(_by_register, bind, pointer_at, extra_at))


_load_two = partial(_load, registers=2)
_REPLAYABLE = (_load, _load_two, _store)
_BOTH, _R, _P = "stride register", REGISTER, "__ubuf__ T*"
_BLOCKS, _MASKS = f"DataCopyMode mode, @{TYPES}", "@MaskDist dist = MaskDist::DIST_NORM"
_declare("LoadAlign", _load, f"@LoadDist dist = LoadDist::DIST_NORM, {TYPES}", f"{_R}; {_P}; @", _BOTH)
_declare("LoadAlign", _load_two, f"@LoadDist dist, {TYPES}", f"{_R}; {_R}; {_P}; @", _BOTH)
_declare("LoadAlign", _load_blocks, _BLOCKS, f"{_R}; {_P}; uint32_t; @; MaskReg&", "stride", BLOCK_BYTES)
_declare("LoadAlign", _load_mask, _MASKS, f"MaskReg&; {_P}; @", _BOTH, unit=1)
_declare("StoreAlign", _store, f"@StoreDist dist = StoreDist::DIST_NORM, {TYPES}", f"{_P}; {_R}; @; MaskReg&", _BOTH)
_declare("StoreAlign", _store_two, f"@StoreDist dist, {TYPES}", f"{_P}; {_R}; {_R}; @; MaskReg&", "register")
_declare("StoreAlign", _store_blocks, _BLOCKS, f"{_P}; {_R}; uint32_t; @; MaskReg&", "stride", BLOCK_BYTES)
_declare("StoreAlign", _store_mask, _MASKS, f"{_P}; MaskReg&; @", _BOTH, unit=1)
