"""The settings that outlive a kernel, and `InitSocState`, which resets them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.library.memory.casts import DeqScale
from npurig_emulator.ascendc.library.memory.copies import CopySettings
from npurig_emulator.ascendc.library.memory.forms import FULL_MASK, MaskMode

DEFAULT_CONTROL = 1 << 60 | 1 << 3
_KEPT_CONTROL = 1 << 48


def reset(core: Core) -> None:
    core.state(CopySettings).atomic = ""
    if core.chip.arch in (2201, 3510):
        core.state(MaskMode).counts, core.control.vector_mask = False, FULL_MASK
    if core.chip.arch == 3510:
        core.control.bits = core.control.bits & _KEPT_CONTROL | DEFAULT_CONTROL
        core.state(DeqScale).value = 1.0
        core.state(CopySettings).loops.clear()


def left_by(core: Core) -> dict[str, Any]:
    """The settings that a reset would change."""
    copies, left = core.state(CopySettings), dict[str, Any]()
    if copies.atomic:
        left |= {"atomic": copies.atomic, "atomic_type": copies.atomic_type}
    if core.seat.is_cube:
        return {f"cube {name}": value for name, value in left.items()}
    if core.chip.arch in (2201, 3510):
        if core.state(MaskMode).counts:
            left["counts"] = core.state(MaskMode).counts
        if core.control.vector_mask != FULL_MASK:
            left["mask"] = core.control.vector_mask
    return left


def inherit(core: Core, left: Mapping[str, Any]) -> None:
    if core.seat.is_cube:
        left = {name.removeprefix("cube "): value for name, value in left.items() if name.startswith("cube ")}
    if "atomic" in left:
        copies = core.state(CopySettings)
        copies.atomic, copies.atomic_type = left["atomic"], left["atomic_type"]
    core.state(MaskMode).counts = left.get("counts", False)
    core.control.vector_mask = left.get("mask", FULL_MASK)
