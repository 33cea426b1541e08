"""Aligned loads and stores of registers."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from npurig.device.dtypes import POISON_BYTE, Bytes
from npurig_emulator.ascendc._library._register_api import lane_type, register_library
from npurig_emulator.ascendc._library._table import Run, Site
from npurig_emulator.ascendc._machine.core import Core
from npurig_emulator.ascendc._machine.memory import BLOCK_BYTES, Pointer, advance
from npurig_emulator.ascendc._machine.registers import OUTSIDE, UNWRITTEN, VECTOR_BYTES, Mask, Register
from npurig_emulator.ascendc._typed.values import Slot


class _Load(NamedTuple):
    size: int
    spread: Callable[[Bytes], Bytes]
    """From the bytes read to the register's. It only moves bytes and adds zeros, so it serves for flaws too."""


def _broadcast(size: int) -> _Load:
    return _Load(size, lambda read: np.tile(read, VECTOR_BYTES // size))


def _unpack(width: int, ratio: int) -> _Load:
    def spread(read: Bytes) -> Bytes:
        return read.view(f"u{width}").astype(f"u{width * ratio}").view(np.uint8)

    return _Load(VECTOR_BYTES // ratio, spread)


_LOADS = {
    "DIST_NORM": _Load(VECTOR_BYTES, np.copy),
    "DIST_BLK": _broadcast(BLOCK_BYTES),
    "DIST_UNPACK4_B8": _unpack(1, 4),
    **{f"DIST_BRC_B{8 * width}": _broadcast(width) for width in (1, 2, 4)},
    **{f"DIST_UNPACK_B{8 * width}": _unpack(width, 2) for width in (1, 2, 4)},
}
# The width of a lane, and how many of its low bytes are stored. DIST_NORM takes both from the element type.
_STORES = {
    "DIST_PACK4_B32": (4, 1),
    **{f"DIST_NORM_B{8 * width}": (width, width) for width in (1, 2, 4)},
    **{f"DIST_PACK_B{8 * width}": (width, width // 2) for width in (2, 4, 8)},
}

LIBRARY = register_library(
    f"""
    enum class PostLiteral {{ POST_MODE_NORMAL, POST_MODE_UPDATE }};
    enum class LoadDist {{ {", ".join(_LOADS)} }};
    enum class StoreDist {{ DIST_NORM, {", ".join(_STORES)} }};
    """
)


def _load(site: Site) -> Run:
    lane_type(site, spelled="")
    (size, spread), place = _LOADS[site.value("dist")], site.place
    alignment = min(size, BLOCK_BYTES)

    def run(core: Core, target: Register, pointer: Pointer) -> None:
        # A load has no mask, so a tail reads past its data. That matters only if such a lane is used.
        data, defined = core.read(pointer, size, "V", place, alignment=alignment, overread=True)
        if data.size == size and defined.all():
            target.set(spread(data))
            return
        padded, flaws = np.full(size, POISON_BYTE, np.uint8), np.full(size, OUTSIDE, np.uint8)
        padded[: data.size], flaws[: data.size] = data, ~defined * UNWRITTEN
        target.set(spread(padded), spread(flaws), (pointer, place))

    return run


def _store(site: Site) -> Run:
    element, place = lane_type(site, spelled=""), site.place
    width, kept = _STORES.get(site.value("dist"), (element.size, element.size))

    def gather(register: Bytes) -> Bytes:
        return register if kept == width else register.view(f"u{width}").astype(f"u{kept}").view(np.uint8)

    def run(core: Core, pointer: Pointer, source: Register, mask: Mask) -> None:
        lanes = mask.lanes(width, place)
        enabled = None if lanes is None else lanes.repeat(kept, axis=-1)
        if source.flaws is not None:
            flaws = gather(source.flaws)
            source.require_defined(flaws if enabled is None else flaws * enabled, f"what is stored at {pointer}", place)
        core.write(pointer, gather(source.data), "V", place, alignment=BLOCK_BYTES, enabled=enabled)

    return run


def _stride_bytes(site: Site) -> int:
    if site.value("post") != "POST_MODE_UPDATE":
        raise site.place.refuse(f"{site.name} with {site.value('post')}")
    return site.element().size


def _load_and_advance(site: Site) -> Run:
    load, width = _load(site), _stride_bytes(site)

    def run(core: Core, target: Register, pointer: Slot, stride: int) -> None:
        load(core, target, start := pointer.get(site.place))
        pointer.set(advance(start, stride * width))

    return run


def _store_and_advance(site: Site) -> Run:
    store, width = _store(site), _stride_bytes(site)

    def run(core: Core, pointer: Slot, source: Register, stride: int, mask: Mask) -> None:
        store(core, start := pointer.get(site.place), source, mask)
        pointer.set(advance(start, stride * width))

    return run


_LOAD, _STORE = "LoadDist dist = LoadDist::DIST_NORM, class E>", "StoreDist dist = StoreDist::DIST_NORM, class E>"
_PLAIN, _ADVANCING = "template <class T,", "template <class T, PostLiteral post,"
for _name in ("LoadAlign", "DataCopy"):
    LIBRARY.call(f"{_PLAIN} {_LOAD} void {_name}(RegTensor<E>&, __ubuf__ T*)")(_load)
    LIBRARY.call(f"{_ADVANCING} {_LOAD} void {_name}(RegTensor<E>&, __ubuf__ T*&, int32_t)")(_load_and_advance)
for _name in ("StoreAlign", "DataCopy"):
    LIBRARY.call(f"{_PLAIN} {_STORE} void {_name}(__ubuf__ T*, RegTensor<E>&, MaskReg&)")(_store)
    LIBRARY.call(f"{_ADVANCING} {_STORE} void {_name}(__ubuf__ T*&, RegTensor<E>&, int32_t, MaskReg&)")(
        _store_and_advance
    )
