"""Loads and stores whose addresses come from a register."""

from __future__ import annotations

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Flags, Pointer
from npurig_emulator.ascendc.hardware.registers import VECTOR_BYTES, Mask, Register
from npurig_emulator.ascendc.hardware.vector_unit import vector_unit
from npurig_emulator.ascendc.library.binding import Run, Site
from npurig_emulator.ascendc.library.register import transfers
from npurig_emulator.ascendc.library.register.distributions import recast
from npurig_emulator.ascendc.library.register.elements import (
    is_pair,
    lane_type,
    pair_width,
    register_library,
    require_single,
)
from npurig_emulator.ascendc.library.register.transfers import REGISTER, TYPES, loading, storing
from npurig_emulator.ascendc.place import Place

LIBRARY = register_library()
_INDEX_TYPES = {1: "uint16_t", 2: "uint16_t", 4: "uint32_t", 8: "uint32_t uint64_t"}


def _indices(index: Register, width: int, count: int, enabled: Flags | None, base: Pointer, place: Place) -> Array:
    """The first `count` lanes. Of 64-bit ones the card takes the low words."""
    if index.flaws is not None:
        flaws = index.flaws[..., : count * width]
        flaws = flaws if enabled is None else flaws * enabled.repeat(width, axis=-1)
        index.require_defined(flaws, f"the index into {base}", place)
    return index.data.view(f"u{width}")[..., :count].astype(np.uint32).astype(np.int64)


def _shape(site: Site, size: int) -> tuple[int, int, int]:
    """The pair width of the data, the width of its lanes in the mask, and that of the index's lanes."""
    index = lane_type(site, _INDEX_TYPES[size], register="I", spelled="U")
    pair, index_pair = pair_width(site), index.size == 8 and is_pair(site, "index_trait")
    if pair and index.size == 8 and not index_pair:
        raise site.place.compile_error(f"{site.name} of RegTraitNumTwo needs 64 indices, and is given 32")
    if pair not in (0, 8):
        raise site.place.not_modelled(f"{site.name} of complex32 in RegTraitNumTwo")
    return pair, 4 if pair else max(size, 2), 4 if index_pair else index.size


def _gather(site: Site) -> Run:
    size, element, place = site.element("S").size, lane_type(site), site.place
    if element.size != max(size, 2):
        raise place.compile_error(f"{site.name} cannot fill a register of {element} from {site.element('S')}")
    (pair, width, index_width), widen = _shape(site, size), recast(size, element.size)

    def run(core: Core, target: Register, base: Pointer, index: Register, mask: Mask) -> None:
        enabled = mask.defined_lanes(width, "the mask", place)
        offsets = size * _indices(index, index_width, VECTOR_BYTES // width, enabled, base, place)
        loaded = vector_unit(core).gather(
            base, offsets, size, enabled, loading(place, target), index.after | mask.after
        )
        flaws = None if loaded.flaws is None else widen(loaded.flaws)
        transfers.fill_whole(target, loaded._replace(data=widen(loaded.data), flaws=flaws), pair)

    return run


def _gather_blocks(site: Site) -> Run:
    require_single(site)
    site.element("I", "uint32_t")
    width, place = lane_type(site).size, site.place

    def run(core: Core, target: Register, base: Pointer, index: Register, mask: Mask) -> None:
        lanes = mask.defined_lanes(width, "the mask", place)
        blocks = transfers.enabled_blocks(lanes)
        offsets = _indices(index, 4, transfers.BLOCKS, blocks, base, place) * (1 if blocks is None else blocks)
        if (odd := offsets[offsets % BLOCK_BYTES != 0]).size:
            raise place.finding("misaligned", f"the index {odd[0]} into {base} must be a multiple of {BLOCK_BYTES}")
        event, after = loading(place, target), index.after | mask.after
        loaded = vector_unit(core).gather(base, offsets, BLOCK_BYTES, blocks, event, after)
        transfers.fill(target, loaded, None if lanes is None else lambda data: data * lanes.repeat(width, axis=-1))

    return run


def _scatter(site: Site) -> Run:
    size, place = lane_type(site).size, site.place
    (pair, width, index_width), narrow = _shape(site, size), recast(max(size, 2), size)

    def run(core: Core, base: Pointer, source: Register, index: Register, mask: Mask) -> None:
        lanes, whole = mask.defined_lanes(width, "the mask", place), source.joined(pair) if pair else source
        offsets = size * _indices(index, index_width, VECTOR_BYTES // width, lanes, base, place)
        enabled = None if lanes is None else lanes.repeat(size, axis=-1)
        defined = None
        if whole.flaws is not None:
            defined = transfers.defined_in_store(core, whole, narrow(whole.flaws), enabled, base, place)
        after = whole.after | index.after | mask.after
        vector_unit(core).scatter(base, offsets, narrow(whole.data), enabled, storing(place, source), after, defined)

    return run


_DEDUCED, _REST = f"{TYPES}, class I, const RegTrait& index_trait", "RegTensor<I, index_trait>&, MaskReg&"
for _prefix in ("", "DataCopy"):
    LIBRARY.call(
        f"template <class T = DefaultType, class S, class U = DefaultType, {_DEDUCED}>"
        f" void {_prefix}Gather({REGISTER}, __ubuf__ S*, {_REST})",
        batchable=True,
    )(_gather)
    LIBRARY.call(
        f"template <class T, {_DEDUCED}> void {_prefix}GatherB({REGISTER}, __ubuf__ T*, {_REST})", batchable=True
    )(_gather_blocks)
    LIBRARY.call(
        f"template <class T, class U = DefaultType, {_DEDUCED}>"
        f" void {_prefix}Scatter(__ubuf__ T*, {REGISTER}, {_REST})",
        batchable=True,
    )(_scatter)
