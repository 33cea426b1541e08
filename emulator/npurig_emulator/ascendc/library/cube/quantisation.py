"""What the FIX pipe does to a result on its way out of L0C: ReLU, a scale, and a narrower type."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array, is_float
from npurig_emulator.ascendc.hardware.conversion import convert
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.library.binding import Library, Site


class Mode(NamedTuple):
    sources: str
    targets: str
    scaled: bool = True
    is_950_only: bool = False


_BYTES = "int8_t uint8_t"
_MODES = {
    "NoQuant": Mode("float int32_t", "float int32_t", scaled=False),
    "F322F16": Mode("float", "half", scaled=False),
    "F322BF16": Mode("float", "bfloat16_t", scaled=False),
    "DEQF16": Mode("int32_t", "half"),
    "QF322B8_PRE": Mode("float", _BYTES),
    "REQ8": Mode("int32_t", _BYTES),
    "QS322BF16_PRE": Mode("int32_t", "bfloat16_t", is_950_only=True),
    "QF322F16_PRE": Mode("float", "half", is_950_only=True),
    "QF322BF16_PRE": Mode("float", "bfloat16_t", is_950_only=True),
    "QF322F32_PRE": Mode("float", "float", is_950_only=True),
}
_TO_SMALL_FLOATS = ("QF322FP8_PRE", "QF322HIF8_PRE", "QF322HIF8_PRE_HYBRID")
_SCALED = [*(name for name, mode in _MODES.items() if mode.scaled), *_TO_SMALL_FLOATS]
NAMES = (*_MODES, *_TO_SMALL_FLOATS, *(f"V{name}" for name in _SCALED))
"""One that starts with V has a scale for each column."""

LIBRARY = Library("", f"enum QuantMode_t {{ {', '.join(NAMES)} }};")
_SCALE_BITS, _SHIFTS_BIT, _OFFSET_BIT, _SIGNED_BIT = 0xFFFFE000, 36, 37, 46
_SATURATION_OFF_BIT = 48


def mode_of(site: Site, number: int) -> Mode:
    """It is never inferred, so it must suit the tensors' types."""
    name = NAMES[number] if number < len(NAMES) else str(number)
    source, target = str(site.template["U"]), str(site.template["T"])
    mode = _MODES.get(name.removeprefix("V"))
    if mode is None or (mode.is_950_only and site.chip.arch != 3510):
        raise site.place.not_modelled(f"quantPre {name} on the {site.chip.family}")
    suits = source in mode.sources.split() and target in mode.targets.split()
    if not suits or (name == "NoQuant" and source != target):
        raise site.place.fault(f"quantPre is {name}, which does not turn {source} into {target}")
    return mode


def finished(core: Core, site: Site, values: Array, to: np.dtype[Any], relu: bool, words: Array | None) -> Array:
    """`words` has a 64-bit parameter for all columns, or one for each."""
    if relu:
        values = np.maximum(values, values.dtype.type(0))
    if words is not None:
        fields = words.astype(np.int64)
        if site.chip.arch == 2201 and values.dtype.kind == "i" and (fields >> _SHIFTS_BIT & 1).any():
            raise site.place.not_modelled("the shift in bits 32 to 36 of a scale", ", on which Huawei's sources differ")
        values = values.astype(np.float32) * (fields & _SCALE_BITS).astype(np.uint32).view(np.float32)
        if not is_float(to):
            offsets = (fields >> _OFFSET_BIT & 511 ^ 256) - 256
            lowest = -128 * (fields >> _SIGNED_BIT & 1)
            nearest = np.rint(np.nan_to_num(values)).clip(-256, 255).astype(np.int64)
            return np.asarray(np.clip(nearest + offsets, lowest, lowest + 255).astype(to))
    return values if values.dtype == to else convert(values, to, "CAST_RINT", saturates(core))


def saturates(core: Core) -> bool:
    return not core.control.bit(_SATURATION_OFF_BIT)
