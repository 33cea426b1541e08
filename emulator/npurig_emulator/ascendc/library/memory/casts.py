"""`Cast` on a `LocalTensor`, with each chip's pairs of types and their roundings."""

from __future__ import annotations

from typing import Any

import numpy as np

from npurig.device.dtypes import Array, is_float
from npurig_emulator.ascendc.hardware import conversion
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.operands import Extent, Values, load, store
from npurig_emulator.ascendc.hardware.small_formats import join_nibbles, split_nibbles
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.memory import forms as api
from npurig_emulator.ascendc.library.memory.lanewise import Lanewise

LIBRARY = Library("AscendC", "using ::int4b_t;")
_MODES = ("CAST_NONE", "CAST_RINT", "CAST_FLOOR", "CAST_CEIL", "CAST_ROUND", "CAST_TRUNC", "CAST_ODD")
_EXACT, _ROUNDS = _MODES[:1], _MODES[1:6]
_ON_910B = {
    "i8:f16 u8:f16 i16:f32 f16:f32 bf16:f32 i32:i16 i32:i64 i64:i32": _EXACT,
    "i16:f16 f16:i8 f16:u8 i32:f32": _EXACT + _ROUNDS,
    "f16:i16 f16:i32 bf16:i32 f32:i16 f32:bf16 f32:i32 f32:f32 f32:i64 i64:f32": _ROUNDS,
    "f32:f16 i32:f16": _MODES,
}
_ON_950 = {
    **_ON_910B,
    "i8:i16 i8:i32 u8:u16 u8:u32 i16:u8 i16:i32 i16:u32 u16:u8 u16:u32 i32:u8 i32:u16 u32:u8 u32:i16 u32:u16": _EXACT,
    "f16:bf16 bf16:f16": _ROUNDS,
}
_ON_310P = {
    "i8:f16 u8:f16 i16:f16 f16:f32 i32:i16 i32:f32": _EXACT,
    "f16:i8 f16:u8": _EXACT + _ROUNDS[1:],
    "f16:i16": _ROUNDS[:1],
    "f16:i32 f32:i32": _ROUNDS,
    "f32:f16": ("CAST_NONE", "CAST_ODD"),
    "i32:f16": _MODES,
}
_PAIRS = {2002: _ON_310P, 2201: _ON_910B, 3002: _ON_910B, 3510: _ON_950}
_DO_NOTHING = {
    2002: "i16:i8 i16:u8 i16:f32 i32:i64 i64:i32 i64:f32 f32:i16 f32:i64 f32:f32",
    2201: "i16:i8 i16:u8",
}
"""The pairs that a chip lacks, and that Huawei still has an overload for. No other compiles.

A 950 compiles every pair, and a 310B's are unknown.
"""
_WITH_NIBBLES = {"half int4b_t": _EXACT + _ROUNDS, "int4b_t half": _EXACT}
_BYTE, _HALF = np.dtype(np.uint8), np.dtype(np.float16)


class DeqScale:
    """What a Cast from int32_t to half multiplies by."""

    value: float | None = None


@LIBRARY.call("void SetDeqScale(half scale)")
def _set_scale(site: Site) -> Run:
    if site.chip.arch == 3002:
        raise site.unsupported(f"{site.chip.name} has no SetDeqScale")

    def run(core: Core, scale: float) -> None:
        core.state(DeqScale).value = scale

    return run


def _is_among(pair: str, pairs: str) -> bool:
    return pair in (api.spelled(each.replace(":", " ")) for each in pairs.split())


def _modes(site: Site, pair: str) -> tuple[str, ...]:
    for pairs, modes in _PAIRS[site.chip.arch].items():
        if _is_among(pair, pairs):
            return modes
    if pair in _WITH_NIBBLES and site.chip.arch in (2201, 3510):
        return _WITH_NIBBLES[pair]
    if pair == "half int4b_t" and site.chip.arch == 2002:
        return _EXACT
    what = f"Cast from {site.element('U')} to {site.element('T')}"
    if api.is_950(site) and not set(pair.split()) <= set(api.spelled(api.EVERY_TYPE).split()):
        raise site.place.not_modelled(what)
    if site.chip.arch not in _DO_NOTHING or _is_among(pair, _DO_NOTHING[site.chip.arch]):
        raise site.unsupported(f"{site.chip.name} has no {what}")
    raise site.place.compile_error(f"{site.chip.name} has no {what}")


def _cast_nibbles(core: Core, site: Site, target: Tensor, source: Tensor, mode: str, tail: Any) -> None:
    extent, place, packs = api.extent_of(core, site, _HALF.itemsize, tail), site.place, site.element("U").name == "half"
    lanes = extent.positions[1]
    if extent.count % 2 or (lanes[::2] ^ lanes[1::2] != 1).any():
        raise place.finding("misaligned", "two int4b_t share a byte, so a Cast takes both or neither")
    first = lanes[: extent.count // max(extent.repeats, 1)]
    whole = len(tail) == 1 or core.state(api.MaskMode).counts
    pairs = Extent(extent.per_repeat // 2, extent.count // 2, None if whole else first[::2] // 2)
    packed, halves = (target, source) if packs else (source, target)
    narrow = api.operand(site, packed, _BYTE, pairs, tail, int(not packs))
    wide = api.operand(site, halves, _HALF, extent, tail, int(packs))
    data, known = load(core, wide if packs else narrow, place)
    if packs:
        whole_numbers = conversion.to_integer(data, (-8, 7), mode, core.control.saturates(False, True))
        data = join_nibbles(whole_numbers.astype(_BYTE))
        known = None if known is None else known[::2] & known[1::2]
    else:
        data = ((split_nibbles(data) ^ np.uint8(8)).view(np.int8) - np.int8(8)).astype(_HALF)
        known = None if known is None else known.repeat(2)
    store(core, narrow if packs else wide, Values(data, known), place)


def scaled_to_half(core: Core, site: Site, values: Array) -> Array:
    if (scale := core.state(DeqScale).value) is None:
        if site.chip.arch != 3002:
            raise site.place.finding("uninitialized", f"a {site.name} from int32_t to half needs SetDeqScale first")
        scale = 1.0  # the 310B has no such register
    saturate = core.control.saturates(True, True) or core.chip.overflow == "saturate"
    return conversion.convert(values.astype(np.float32) * np.float32(scale), _HALF, "CAST_RINT", saturate)


def _cast(site: Site) -> Run:
    pair, to, origin = f"{site.element('U')} {site.element('T')}", site.element("T").dtype, site.element("U").dtype
    modes = _modes(site, pair)

    def compute(core: Core, mode: str, values: Array) -> Array:
        saturate = core.control.saturates(is_float(to), True) or core.chip.overflow == "saturate"
        if pair == "int32_t half":
            return scaled_to_half(core, site, values)
        if to == origin:
            return conversion.round_to_whole(values, mode)
        return conversion.convert(values, to, mode, saturate)

    lanes = Lanewise(site, [to, origin], compute)

    def run(core: Core, target: Tensor, source: Tensor, number: int, *tail: Any) -> None:
        mode = _MODES[number] if number < len(_MODES) else "this mode"
        if mode not in modes:
            raise site.unsupported(f"Cast from {pair.replace(' ', ' to ')} takes {', '.join(modes)}, not {mode}")
        if pair in _WITH_NIBBLES:
            _cast_nibbles(core, site, target, source, mode, tail)
        else:
            lanes.run(core, (target, source), tail, (mode,))

    return run


_HEAD = "template <class T, class U, bool setsMask = true> void Cast(const LocalTensor<T>&, const LocalTensor<U>&"
api.add_forms(LIBRARY, f"{_HEAD}, RoundMode", "const UnaryRepeatParams& strides", _cast)
