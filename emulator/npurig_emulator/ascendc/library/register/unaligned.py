"""Loads and stores at any address, through the unaligned registers.

The card keeps part of a block in such a register between calls. Here the bytes move at once, and the register only
remembers where its stream has got to, so that a stream that is not begun or ended properly is caught.
"""

from __future__ import annotations

import numpy as np

from npurig.device.dtypes import POISON_BYTE, Bytes
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.iterations import Unbatchable
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Flags, Pointer, advance
from npurig_emulator.ascendc.hardware.ordering import Event
from npurig_emulator.ascendc.hardware.progress import Progress
from npurig_emulator.ascendc.hardware.registers import (
    UNPRIMED,
    VECTOR_BYTES,
    AddressRegister,
    Carry,
    Mask,
    Origin,
    Register,
)
from npurig_emulator.ascendc.hardware.vector_unit import Loaded, require_flushed, vector_unit
from npurig_emulator.ascendc.library.binding import Binder, Run, Site, Slot
from npurig_emulator.ascendc.library.register import transfers
from npurig_emulator.ascendc.library.register.elements import lane_type, pair_width, register_library, require_single
from npurig_emulator.ascendc.library.register.transfers import REGISTER, TYPES, loading, storing

LIBRARY = register_library()


def _read(core: Core, pointer: Pointer, size: int, primed: Pointer | None, event: Event) -> Loaded:
    """The bytes up to the first block boundary come from the register, which holds the block at `primed`."""
    unit = vector_unit(core)
    loaded = unit.read(pointer, size, 1, event)
    if primed and primed.address == pointer.address:
        return loaded
    head = -pointer.address % BLOCK_BYTES
    if not head or (primed and primed.address // BLOCK_BYTES == pointer.address // BLOCK_BYTES):
        return loaded
    if unit.batch:
        raise Unbatchable
    flaws = np.zeros(size, np.uint8) if loaded.flaws is None else loaded.flaws
    loaded.data[:head], flaws[:head] = POISON_BYTE, UNPRIMED
    return loaded._replace(flaws=flaws, origin=loaded.origin or Origin(pointer, event.place))


def _require_update(site: Site) -> None:
    if site.value("post") != "POST_MODE_UPDATE":
        raise site.place.not_modelled(f"{site.name} with POST_MODE_NORMAL")


def _prime(site: Site) -> Run:
    def run(core: Core, carry: Carry, pointer: Pointer, offset: AddressRegister | None = None) -> None:
        carry.loaded = advance(pointer, offset.offset(site.place)) if offset else pointer

    return run


def _load(site: Site) -> Run:
    lane_type(site)
    require_single(site)

    def run(core: Core, target: Register, carry: Carry, pointer: Pointer) -> None:
        transfers.fill(target, _read(core, pointer, VECTOR_BYTES, carry.loaded, loading(site.place, target)))
        carry.loaded = advance(pointer, VECTOR_BYTES)

    return run


def _load_by_register(site: Site) -> Run:
    load, place = _load(site), site.place

    def run(core: Core, target: Register, carry: Carry, pointer: Slot, offset: AddressRegister, _: int) -> None:
        load(core, target, carry, advance(pointer.get(), offset.offset(place)))

    return run


def _load_and_advance(site: Site) -> Run:
    _require_update(site)
    width, pair, place = lane_type(site).size, pair_width(site), site.place
    size = 2 * VECTOR_BYTES if pair else VECTOR_BYTES

    def run(core: Core, target: Register, carry: Carry, pointer: Slot, stride: int) -> None:
        start = pointer.get()
        transfers.fill_whole(target, _read(core, start, size, carry.loaded, loading(place, target)), pair)
        carry.loaded = advance(start, min(stride * width, size))
        pointer.set(advance(start, stride * width))

    return run


def _load_alone(site: Site) -> Run:
    lane_type(site)
    require_single(site)

    def run(core: Core, target: Register, pointer: Pointer) -> None:
        transfers.fill(target, vector_unit(core).read(pointer, VECTOR_BYTES, 1, loading(site.place, target)))

    return run


def _append(
    core: Core, carry: Carry, pointer: Pointer, data: Bytes, event: Event, after: Progress, defined: Flags | None = None
) -> Pointer:
    """Go on with a stream of stores, and return its new end."""
    unit = vector_unit(core)
    unit.write(pointer, data, 1, event, after, defined=defined)
    if carry.stored and carry.stored.address != pointer.address:
        require_flushed(carry)
    carry.stored, carry.place = advance(pointer, data.shape[-1]), event.place
    unit.carries[carry] = None
    return carry.stored


def _close(core: Core, carry: Carry, end: Pointer | None) -> None:
    if carry.stored and end and carry.stored.address != end.address:
        require_flushed(carry)
    carry.stored = None
    vector_unit(core).carries.pop(carry, None)


def _low_bytes(site: Site) -> Run:
    """Gives `run(core, carry, pointer, source, size)`, which adds that many of a register's bytes to a stream."""
    lane_type(site)
    pair, place = pair_width(site), site.place

    def run(core: Core, carry: Carry, pointer: Pointer, source: Register, size: int) -> Pointer:
        whole = source.joined(pair) if pair else source
        if size > whole.data.shape[-1]:
            detail = f"{size} bytes are to be stored at {pointer} from a register of {whole.data.shape[-1]}"
            raise place.finding("out-of-bounds", detail)
        defined = None
        if whole.flaws is not None:
            defined = transfers.defined_in_store(core, whole, whole.flaws[..., :size], None, pointer, place)
        return _append(core, carry, pointer, whole.data[..., :size], storing(place, source), whole.after, defined)

    return run


def _store_and_advance(site: Site) -> Run:
    _require_update(site)
    store, width = _low_bytes(site), site.element().size

    def run(core: Core, pointer: Slot, source: Register, carry: Carry, count: int) -> None:
        pointer.set(store(core, carry, pointer.get(), source, count * width))

    return run


def _store_by_register(site: Site) -> Run:
    require_single(site)
    store, place = _low_bytes(site), site.place

    def run(core: Core, pointer: Slot, source: Register, carry: Carry, offset: AddressRegister) -> None:
        store(core, carry, advance(pointer.get(), offset.offset(place)), source, VECTOR_BYTES)

    return run


def _store_squeezed(site: Site) -> Run:
    require_single(site)
    store, updates = _low_bytes(site), site.value("post") == "POST_MODE_UPDATE"

    def run(core: Core, pointer: Pointer, source: Register, carry: Carry) -> None:
        control = core.control
        if control.squeezed is None:
            detail = f"the store at {pointer} has no count: a Squeeze with STORE_REG must come before each such store"
            raise site.place.finding("uninitialized", detail)
        store(core, carry, advance(pointer, control.ar), source, control.squeezed)
        control.ar, control.squeezed = control.ar + updates * control.squeezed, None

    return run


def _store_mask(site: Site) -> Run:
    width, place = site.element().size, site.place
    if width not in (2, 4):
        raise place.compile_error(f"{site.name} of a mask takes elements of 16 or 32 bits, not {site.element()}")

    def run(core: Core, pointer: Slot, mask: Mask, carry: Carry) -> None:
        start, (data, defined) = pointer.get(), transfers.packed_mask(mask, width, place)
        vector_unit(core).require_aligned(start, data.shape[-1], "write", place)
        pointer.set(_append(core, carry, start, data, storing(place, mask), mask.after, defined))

    return run


def _store_alone(site: Site) -> Run:
    store, width = _low_bytes(site), site.element().size

    def run(core: Core, pointer: Pointer, source: Register, count: int = VECTOR_BYTES // width) -> None:
        store(core, carry := Carry(), pointer, source, count * width)
        _close(core, carry, None)

    return run


def _flush(site: Site) -> Run:
    width, updates = site.element().size, site.value("post") == "POST_MODE_UPDATE"

    def run(core: Core, pointer: Slot, carry: Carry, stride: int) -> None:
        start = pointer.get()
        moved = advance(start, stride * width)
        _close(core, carry, start if updates else moved)
        if updates:
            pointer.set(moved)

    return run


def _flush_in_place(site: Site) -> Run:
    return lambda core, pointer, carry, offset=None: _close(core, carry, None)


_PLAIN, _TYPED = "class T", f"class T, {TYPES}"
_POST = "class T, PostLiteral post = PostLiteral::POST_MODE_UPDATE"
_MOVING, _R, _U, _P = f"{_POST}, {TYPES}", REGISTER, "UnalignReg&", "__ubuf__ T*"
_CALLS: dict[str, list[tuple[str, str, Binder]]] = {
    "LoadUnAlignPre DataCopyUnAlignPre": [(_PLAIN, f"{_U}, {_P}", _prime), (_PLAIN, f"{_U}, {_P}, AddrReg&", _prime)],
    "LoadUnAlign DataCopyUnAlign": [
        (_TYPED, f"{_R}, {_U}, {_P}", _load),
        (_MOVING, f"{_R}, {_U}, {_P}&, uint32_t", _load_and_advance),
        (_TYPED, f"{_R}, {_U}, {_P}&, AddrReg&, uint32_t", _load_by_register),
    ],
    "StoreUnAlign DataCopyUnAlign": [
        (_MOVING, f"{_P}&, {_R}, {_U}, uint32_t", _store_and_advance),
        (_MOVING, f"{_P}&, {_R}, {_U}, AddrReg&", _store_by_register),
        (_MOVING, f"{_P}, {_R}, {_U}", _store_squeezed),
        (_PLAIN, f"{_P}&, MaskReg&, {_U}", _store_mask),
    ],
    "StoreUnAlignPost DataCopyUnAlignPost": [
        (_POST, f"{_P}&, {_U}, int32_t", _flush),
        (_PLAIN, f"{_P}&, {_U}, AddrReg&", _flush_in_place),
        (_PLAIN, f"{_P}, {_U}", _flush_in_place),
    ],
    "Load": [(_TYPED, f"{_R}, {_P}", _load_alone)],
    "Store": [(_TYPED, f"{_P}, {_R}", _store_alone), (_TYPED, f"{_P}, {_R}, uint32_t", _store_alone)],
}
for _names, _forms in _CALLS.items():
    for _name in _names.split():
        for _template, _parameters, _binder in _forms:
            _signature = f"template <{_template}> void {_name}({_parameters})"
            LIBRARY.call(_signature, batchable=_binder is not _store_squeezed)(_binder)
