"""Registers, and making masks and address registers."""

from __future__ import annotations

from functools import cache

import numpy as np

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.registers import VECTOR_BYTES, AddressRegister, Carry, Mask, Register
from npurig_emulator.ascendc.library.binding import Run, Site, Slot
from npurig_emulator.ascendc.library.register.elements import lane_type, pair_width, register_library

LIBRARY = register_library(
    """
    struct DefaultType {};
    enum class MaskMergeMode { UNKNOWN, MERGING, ZEROING };
    enum class MaskPattern { ALL, VL1, VL2, VL3, VL4, VL8, VL16, VL32, VL64, VL128, M3, M4, H, Q, ALLF = 15 };
    struct RegTrait { int REG_NUM = 1; };
    constexpr RegTrait RegTraitNumOne = {1};
    constexpr RegTrait RegTraitNumTwo = {2};
    """,
    helpers="using UnalignRegForLoad = UnalignReg; using UnalignRegForStore = UnalignReg;",
)
LIBRARY.native("struct RawRegister { __npurig_room room[32]; };", Register)
_REGISTERS = LIBRARY.native("template <int count> struct RawRegisters { __npurig_room room[32 * count]; };", Register)
LIBRARY.native(
    """template <class T, const RegTrait& regTrait = RegTraitNumOne> struct RegTensor {
        using ActualT = T; using RegType = RawRegister;
        static constexpr RegTrait trait = regTrait; static constexpr int REG_NUM = regTrait.REG_NUM;
        RawRegisters<REG_NUM> reg; /* __npurig_room */ };""",
    Register,
)
LIBRARY.native("struct MaskReg {};", Mask)
LIBRARY.native("struct AddrReg {};", AddressRegister)
LIBRARY.native("struct UnalignReg {};", Carry)


@LIBRARY.call("RawRegister& operator[](int index)", of=_REGISTERS, batchable=True)
def _one_of_a_pair(site: Site) -> Run:
    count = site.value("count")

    def run(core: Core, pair: Register, index: int) -> Register:
        if not 0 <= index < count:
            raise site.place.finding("out-of-bounds", f"index {index} is outside an array of {count}")
        return pair.upper if index else pair

    return run


@cache
def _low_lanes(count: int, width: int) -> Mask:
    return Mask.of(np.arange(VECTOR_BYTES // width) < count, width)


def _lane_width(site: Site) -> int:
    """A pair holds each element's halves in the same lane of two registers."""
    return pair_width(site) // 2 or lane_type(site).size


@LIBRARY.call(
    "template <class E, const RegTrait& trait = RegTraitNumOne> MaskReg UpdateMask(uint32_t& remaining)",
    batchable=True,
    replayable=True,
)
def _update_mask(site: Site) -> Run:
    width = _lane_width(site)
    lanes = VECTOR_BYTES // width

    def run(core: Core, remaining: Slot) -> Mask:
        count = remaining.get()
        enabled = lanes if count >= lanes else count
        remaining.set(count - enabled)
        return _low_lanes(enabled, width).clone()

    return run


@LIBRARY.call(
    "template <class E, MaskPattern pattern = MaskPattern::ALL, const RegTrait& trait = RegTraitNumOne>"
    " MaskReg CreateMask()",
    batchable=True,
    replayable=True,
)
def _create_mask(site: Site) -> Run:
    width, pattern = _lane_width(site), site.value("pattern")
    lanes = VECTOR_BYTES // width
    counts = {"ALL": lanes, "ALLF": 0, "H": lanes // 2, "Q": lanes // 4}
    if pattern in ("M3", "M4"):
        mask = Mask.of(np.arange(lanes) % int(pattern[1]) == 0, width)
    else:
        mask = _low_lanes(counts[pattern] if pattern in counts else int(pattern.removeprefix("VL")), width)
    return lambda core: mask.clone()


def _create_address(site: Site) -> Run:
    width = site.element().size

    def run(core: Core, *axes: int) -> AddressRegister:
        distance = width * sum(index * stride for index, stride in zip(axes[::2], axes[1::2], strict=True))
        return AddressRegister((distance + (1 << 31) & 0xFFFFFFFF) - (1 << 31))  # so that a stride may be negative

    return run


for _loops in range(1, 5):
    _axes = ", ".join(["uint16_t, uint32_t"] * _loops)
    LIBRARY.call(f"template <class T> AddrReg CreateAddrReg({_axes})", batchable=True, replayable=True)(_create_address)
