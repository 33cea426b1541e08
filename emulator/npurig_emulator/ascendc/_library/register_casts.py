"""`Cast` between registers."""

from __future__ import annotations

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc._library._register_api import lane_type, register_library
from npurig_emulator.ascendc._library._table import Run, Site
from npurig_emulator.ascendc._machine import arithmetic
from npurig_emulator.ascendc._machine.core import Core
from npurig_emulator.ascendc._machine.registers import Mask, Register

LIBRARY = register_library(
    """
    enum class RegLayout { UNKNOWN = -1, ZERO, ONE, TWO, THREE };
    enum class SatMode { UNKNOWN = -1, NO_SAT, SAT };
    struct CastTrait {
        RegLayout layoutMode = RegLayout::UNKNOWN; SatMode satMode = SatMode::UNKNOWN;
        MaskMergeMode mrgMode = MaskMergeMode::UNKNOWN; RoundMode roundMode = RoundMode::UNKNOWN; };
    """
)
_MODELLED = {
    "float": "half bfloat16_t int16_t int32_t",
    "half": "float int16_t int32_t",
    "bfloat16_t": "float int32_t",
    "int16_t": "half float",
    "int32_t": "float",
}
_LAYOUTS = ("ZERO", "ONE", "TWO", "THREE")


@LIBRARY.call(
    "template <class T, class U, const CastTrait& trait, class To, class From>"
    " void Cast(RegTensor<To>&, RegTensor<From>&, MaskReg&)",
    batchable=True,
)
def _cast(site: Site) -> Run:
    to, origin = lane_type(site, register="To"), lane_type(site, register="From", spelled="U")
    trait, place = site.value("trait"), site.place
    rounding, what = trait["roundMode"], f"Cast from {origin} to {to}"
    if to.name not in _MODELLED.get(origin.name, "").split() or trait["mrgMode"] == "MERGING":
        raise place.refuse(what + (" with MERGING" if trait["mrgMode"] == "MERGING" else ""))
    exact = to.kind == "float" and to.size > origin.size
    if not exact and rounding not in (("CAST_RINT",) if to.kind == "float" else arithmetic.ROUNDINGS):
        raise place.refuse(f"{what} with RoundMode::{rounding}")
    ratio = max(to.size, origin.size) // min(to.size, origin.size)
    if ratio > 1 and trait["layoutMode"] not in _LAYOUTS[:ratio]:
        raise place.reject(f"{what} does not take RegLayout::{trait['layoutMode']}")
    narrow = slice(_LAYOUTS.index(trait["layoutMode"]) if ratio > 1 else 0, None, ratio)

    def moved(lanes: Array) -> Array:
        """From the source's lanes to the target's."""
        if to.size >= origin.size:
            return np.ascontiguousarray(lanes[..., narrow])
        spread = np.zeros((*lanes.shape[:-1], lanes.shape[-1] * ratio), lanes.dtype)
        spread[..., narrow] = lanes
        return spread

    def run(core: Core, target: Register, source: Register, mask: Mask) -> None:
        control = core.control
        saturate = not control.bit(48 if to.kind == "float" else 59) if control.bit(60) else trait["satMode"] == "SAT"
        result = arithmetic.convert(source.lanes(origin.dtype), to.dtype, rounding, saturate and to.name != "float")
        carrier, enabled, flaws = source.clone(), mask.lanes(origin.size, place), source.lane_flaws(origin.size)
        carrier.flaws = None if flaws is None else moved(flaws).repeat(to.size, axis=-1)
        target.set_lanes(moved(result), [carrier], None if enabled is None else moved(enabled), merging=False)

    return run
