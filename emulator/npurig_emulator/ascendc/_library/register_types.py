"""Registers, and making masks."""

from __future__ import annotations

from functools import cache

import numpy as np

from npurig_emulator.ascendc._library._register_api import lane_type, register_library
from npurig_emulator.ascendc._library._table import Run, Site
from npurig_emulator.ascendc._machine.core import Core
from npurig_emulator.ascendc._machine.registers import VECTOR_BYTES, Mask, Register
from npurig_emulator.ascendc._typed.values import Slot

LIBRARY = register_library(
    """
    struct DefaultType {};
    enum class MaskMergeMode { UNKNOWN, MERGING, ZEROING };
    enum class MaskPattern { ALL, VL1, VL2, VL3, VL4, VL8, VL16, VL32, VL64, VL128, M3, M4, H, Q, ALLF = 15 };
    struct RegTrait { int REG_NUM = 1; };
    constexpr RegTrait RegTraitNumOne = {1};
    """
)
LIBRARY.native(
    "template <class T, const RegTrait& trait = RegTraitNumOne> struct RegTensor { using ActualT = T; };", Register
)
LIBRARY.native("struct MaskReg {};", Mask)


@cache
def _low_lanes(count: int, width: int) -> Mask:
    return Mask.of(np.arange(VECTOR_BYTES // width) < count, width)


@LIBRARY.call("template <class E, const RegTrait& trait = RegTraitNumOne> MaskReg UpdateMask(uint32_t& remaining)")
def _update_mask(site: Site) -> Run:
    width = lane_type(site).size

    def run(core: Core, remaining: Slot) -> Mask:
        count = remaining.get(site.place)
        enabled = min(count, VECTOR_BYTES // width)
        remaining.set(count - enabled)
        return _low_lanes(enabled, width).clone()

    return run


@LIBRARY.call(
    "template <class E, MaskPattern pattern = MaskPattern::ALL, const RegTrait& trait = RegTraitNumOne>"
    " MaskReg CreateMask()",
    batchable=True,
)
def _create_mask(site: Site) -> Run:
    width, pattern = lane_type(site).size, site.value("pattern")
    lanes = VECTOR_BYTES // width
    counts = {"ALL": lanes, "ALLF": 0, "H": lanes // 2, "Q": lanes // 4}
    if pattern in ("M3", "M4"):
        mask = Mask.of(np.arange(lanes) % int(pattern[1]) == 0, width)
    else:
        mask = _low_lanes(counts[pattern] if pattern in counts else int(pattern.removeprefix("VL")), width)
    return lambda core: mask.clone()
