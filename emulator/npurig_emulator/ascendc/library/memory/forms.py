"""What the memory-based vector calls share: their three forms, the mask register, and each chip's element types."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.leftovers import Inherited
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES
from npurig_emulator.ascendc.hardware.operands import REPEAT_BYTES, Extent, Operand
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Binder, Library, Site, Slot
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.memory import older_chips

FULL_MASK = (1 << 128) - 1
_SHORT_NAMES = {
    **{f"{sign[0]}{bits}": f"{sign}{bits}_t" for sign in ("int", "uint") for bits in (8, 16, 32, 64)},
    **{"f16": "half", "bf16": "bfloat16_t", "f32": "float"},
}
EVERY_TYPE = " ".join(_SHORT_NAMES)
WIDE_TYPES = "i16 u16 f16 bf16 i32 u32 f32"
MASKS = ("uint64_t mask", "const uint64_t* mask")


class MaskMode:
    """In counter mode the mask register holds a number of elements."""

    counts = False


def spelled(short_names: str) -> str:
    return " ".join(_SHORT_NAMES[name] for name in short_names.split())


def is_950(site: Site) -> bool:
    if site.chip.arch not in (2201, 3510) and site.name not in older_chips.CALLS:
        raise site.place.not_modelled(f"{site.name} on {site.chip.name}")
    return site.chip.arch == 3510


def require_950(site: Site, what: str = "") -> None:
    if site.chip.arch != 3510:
        raise site.place.compile_error(f"{site.chip.name} has no {what or site.name}; it came with the 950")


def element_type(site: Site, on_910b: str, on_950: str, name: str = "T") -> np.dtype[Any]:
    """A type argument, which must be among the chip's. The 950 has the 910B's and more."""
    if site.chip.arch not in (2201, 3510) and site.name in older_chips.CALLS:
        return _older_element_type(site, older_chips.element_types(site.chip.arch, site.name, on_910b), name)
    if not on_910b:
        require_950(site)
    if is_950(site) and site.element(name).name not in _SHORT_NAMES.values():
        raise site.place.not_modelled(f"{site.name} on {site.element(name)}")
    allowed = dict.fromkeys(f"{on_910b} {on_950 if is_950(site) else ''}".split())
    return site.element(name, spelled(" ".join(allowed))).dtype


def _older_element_type(site: Site, listed: str, name: str) -> np.dtype[Any]:
    if not listed:
        raise site.unsupported(f"{site.chip.name} has no {site.name}")
    if site.chip.arch == 3002 and site.element(name).name not in spelled(listed).split():
        raise site.unsupported(f"{site.chip.name} has no {site.name} on {site.element(name)}")
    return site.element(name, spelled(listed)).dtype


def element_of(site: Site, name: str) -> types.Type | None:
    """What a type argument holds, if it is a `LocalTensor`."""
    found = site.template[name]
    return found.arguments[0] if isinstance(found, types.Record) and found.name == "LocalTensor" else None


def is_tensor(site: Site, name: str, dtype: np.dtype[Any]) -> bool:
    """For an operand that is either a number or a tensor of this type."""
    found, element = site.template[name], element_of(site, name)
    if isinstance(types.stored_as(found), types.Scalar):
        return False
    if not isinstance(element, types.Scalar) or element.dtype != dtype:
        raise site.place.compile_error(f"{site.name} needs a number or a LocalTensor of {dtype.name} here, not {found}")
    return True


def add_forms(library: Library, head: str, strides: str, binder: Binder, *, count: bool = True) -> None:
    """Completes `head` in the count form, and in the forms with a length or with bits for a mask."""
    tails = [f"{mask}, uint8_t repeats, {strides}" for mask in MASKS]
    for tail in ["int32_t count", *tails] if count else tails:
        library.call(f"{head}, {tail})")(binder)


def start_counted(core: Core, site: Site, count: int) -> None:
    if count < 0 or count > site.chip.ub_bytes:
        raise site.place.finding("out-of-bounds", f"{site.name} is asked for {count} elements")
    if site.chip.arch in (2201, 2002):  # there the count form goes through the mask register, and resets it
        core.state(MaskMode).counts, core.control.vector_mask = False, FULL_MASK


def counted(core: Core, site: Site, width: int, count: int) -> Extent:
    start_counted(core, site, count)
    return Extent(REPEAT_BYTES // width, count)


def set_mask(core: Core, site: Site, width: int, mask: int | Slot) -> None:
    if isinstance(mask, Slot):
        low, high = mask.get(0), mask.get(1)
        core.control.vector_mask = high << 64 | low
    elif core.state(MaskMode).counts:
        core.control.vector_mask = mask
    elif mask > REPEAT_BYTES // width:
        detail = f"the mask asks for {mask} elements, and a repeat of {site.name} has {REPEAT_BYTES // width}"
        raise site.place.finding("out-of-bounds", detail)
    else:
        core.control.vector_mask = (1 << mask) - 1


def masked(core: Core, site: Site, width: int, mask: int | Slot | None, repeats: int) -> Extent:
    """`width` is that of the widest operand."""
    if mask is not None and ("setsMask" not in site.template or site.value("setsMask")):
        set_mask(core, site, width, mask)
    bits, lanes = core.control.vector_mask, REPEAT_BYTES // width
    if isinstance(bits, Inherited):
        bits.report(f"{site.name} runs with the mask {bits:#x}", site.place)
    if counts := core.state(MaskMode).counts:
        if isinstance(counts, Inherited):
            counts.report(f"{site.name} finds the mask in counter mode", site.place)
        count = bits & (1 << 64) - 1
        if count > site.chip.ub_bytes * 8:
            raise site.place.finding("out-of-bounds", f"the mask is in counter mode, and counts {count} elements")
        return Extent(lanes, count)
    if width == 1:
        raise site.place.not_modelled(f"{site.name} on bytes with a mask")
    if not 0 <= repeats <= site.chip.ub_bytes // BLOCK_BYTES:
        raise site.place.finding("out-of-bounds", f"{site.name} is asked for {repeats} repeats")
    if not ~bits & (1 << lanes) - 1:
        return Extent(lanes, lanes * repeats)
    enabled = np.flatnonzero(
        np.unpackbits(np.frombuffer(bits.to_bytes(32, "little"), np.uint8), bitorder="little")[:lanes]
    )
    extent = Extent(lanes, enabled.size * repeats, enabled)
    extent.is_idle = repeats > 0 and not enabled.size
    return extent


def require_addressable(site: Site, extent: Extent, *tensors: Tensor) -> None:
    """An instruction whose mask is empty touches nothing, and still faults at an address outside the UB."""
    for pointer in (each.start(site.place) for each in tensors if extent.is_idle and site.chip.arch != 3510):
        if not 0 <= pointer.address < site.chip.ub_bytes:
            detail = f"{pointer} lies outside the UB. A card checks the address even though the mask is empty"
            raise site.place.finding("out-of-bounds", detail)


def extent_of(core: Core, site: Site, width: int, tail: Sequence[Any]) -> Extent:
    """From the arguments that `add_forms` appends."""
    return counted(core, site, width, tail[0]) if len(tail) == 1 else masked(core, site, width, tail[0], tail[1])


def operand(site: Site, tensor: Tensor, dtype: np.dtype[Any], extent: Extent, tail: Sequence[Any], at: int) -> Operand:
    """The destination is operand 0. A struct of strides lists those of blocks, then those of repeats."""
    if extent.is_idle:
        require_addressable(site, extent, tensor)
    listed = tail[2] if tail[2:] and isinstance(tail[2], list) else tail[2:]
    strides = (listed[at], listed[len(listed) // 2 + at]) if listed else None
    return Operand(tensor.start(site.place), dtype, extent.where(dtype.itemsize, strides))
