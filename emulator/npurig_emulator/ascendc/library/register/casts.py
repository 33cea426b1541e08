"""`Cast`, and the fused operations that change the type of a lane."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from npurig.device.dtypes import DTYPES, Array
from npurig_emulator.ascendc.hardware import arithmetic, conversion
from npurig_emulator.ascendc.hardware.arithmetic import Control
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.registers import VECTOR_BYTES, Mask, Register
from npurig_emulator.ascendc.hardware.small_formats import SMALL_FLOATS, join_nibbles, split_nibbles
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Run, Site
from npurig_emulator.ascendc.library.register.elements import register_library
from npurig_emulator.ascendc.library.register.forms import (
    FLOATS,
    ZEROING,
    as_register,
    declare,
    element_of,
    merges,
    paired,
    spread,
    take,
    used_flaws,
)

LIBRARY = register_library(
    """
    enum class RegLayout { UNKNOWN = -1, ZERO, ONE, TWO, THREE };
    enum class SatMode { UNKNOWN = -1, NO_SAT, SAT };
    struct CastTrait {
        RegLayout layoutMode = RegLayout::UNKNOWN; SatMode satMode = SatMode::UNKNOWN;
        MaskMergeMode mrgMode = MaskMergeMode::UNKNOWN; RoundMode roundMode = RoundMode::UNKNOWN; };
    constexpr CastTrait castTrait = {};
    """
)

# From each type: the types that it converts to with a rounding mode, and those that need none.
_PAIRS = {
    "float": ("half bfloat16_t int16_t int32_t int64_t hifloat8_t fp8_e4m3fn_t fp8_e5m2_t", ""),
    "half": ("bfloat16_t int4x2_t int8_t uint8_t int16_t int32_t hifloat8_t", "float"),
    "bfloat16_t": ("half int32_t fp4x2_e2m1_t fp4x2_e1m2_t", "float fp8_e8m0_t"),
    "int8_t": ("", "half int16_t int32_t"),
    "uint8_t": ("", "half uint16_t uint32_t"),
    "int16_t": ("half", "float int4x2_t uint8_t int32_t uint32_t"),
    "uint16_t": ("", "uint8_t uint32_t"),
    "int32_t": ("float", "uint8_t int16_t uint16_t int64_t"),
    "uint32_t": ("", "uint8_t int16_t uint16_t"),
    "int64_t": ("float", "int32_t"),
    "int4x2_t": ("", "half bfloat16_t int16_t"),
    "hifloat8_t": ("", "half float"),
    **dict.fromkeys(("fp8_e4m3fn_t", "fp8_e5m2_t"), ("", "float")),
    **dict.fromkeys(("fp8_e8m0_t", "fp4x2_e2m1_t", "fp4x2_e1m2_t"), ("", "bfloat16_t")),
}
_LAYOUTS = ("ZERO", "ONE", "TWO", "THREE")
_USUAL_ROUNDINGS = "CAST_NONE CAST_RINT CAST_ROUND CAST_FLOOR CAST_CEIL CAST_TRUNC"
_FROM_FLOAT = {
    "half": f"{_USUAL_ROUNDINGS} CAST_ODD",
    "bfloat16_t": _USUAL_ROUNDINGS.removeprefix("CAST_NONE "),
    **dict.fromkeys(("fp8_e4m3fn_t", "fp8_e5m2_t"), "CAST_RINT"),
}
_FLOAT, _BYTE = DTYPES["float32"], DTYPES["uint8"]

_Convert = Callable[[Control, Array], Array]


def _rounding(site: Site, origin: types.Scalar, to: types.Scalar, asked: str) -> str:
    what = f"Cast from {origin} to {to}"
    if to.name in _PAIRS[origin.name][1].split():
        return "CAST_RINT"
    allowed = _FROM_FLOAT.get(to.name, _USUAL_ROUNDINGS) if origin.name == "float" else _USUAL_ROUNDINGS
    if to.name == "hifloat8_t":
        # The header takes any mode that it does not list as CAST_HYBRID.
        if asked in ("CAST_HYBRID", "CAST_NONE", "CAST_EVEN", "CAST_ZERO", "UNKNOWN"):
            raise site.place.not_modelled(f"{what} with RoundMode::{asked}, which rounds at random")
        allowed = "CAST_ROUND"
    if asked not in allowed.split():
        raise site.place.compile_error(
            f"{what} does not take RoundMode::{asked}; it takes {', '.join(allowed.split())}"
        )
    return "CAST_RINT" if asked == "CAST_NONE" else asked


def _decoder(origin: types.Scalar) -> Callable[[Array], Array]:
    """From the bits of a source's lanes to numbers."""
    if origin.name == "int4x2_t":
        return lambda bits: (split_nibbles(bits) ^ np.uint8(8)).view(np.int8) - np.int8(8)
    if small := SMALL_FLOATS.get(origin.name):
        return lambda bits: small.decode(split_nibbles(bits) if small.bits == 4 else bits)
    if origin.name == "fp8_e8m0_t":
        return lambda bits: np.where(bits == 255, np.uint16(0x7FFF), bits.astype(np.uint16) << np.uint16(7))
    return lambda bits: bits.view(origin.dtype)


def _converter(origin: types.Scalar, to: types.Scalar, rounding: str, asked: bool) -> _Convert:
    decode, small = _decoder(origin), SMALL_FLOATS.get(to.name)

    def convert(control: Control, bits: Array) -> Array:
        values = decode(bits)
        if origin.name == "fp8_e8m0_t":
            return values
        if to.name == "fp8_e8m0_t":
            return (bits >> np.uint16(7)).astype(_BYTE)
        if to.name == "int4x2_t":
            return join_nibbles(
                conversion.to_integer(values, (-8, 7), rounding, control.saturates(False, asked)).astype(_BYTE)
            )
        if small:
            keep_nan = control.bit(50) and to.name != "hifloat8_t"
            codes = small.encode(values, rounding, control.saturates(True, asked), keep_nan)
            return join_nibbles(codes) if small.bits == 4 else codes
        saturate = origin.size > 1 and control.saturates(to.kind == "float", asked)
        return conversion.convert(values, to.dtype, rounding, saturate)

    return convert


class _Lanes:
    """Which lanes of the sources meet which of the target. The wider type has one lane for several of the narrower."""

    def __init__(self, site: Site, origin: types.Scalar, to: types.Scalar, layout: str) -> None:
        # A byte of two 4-bit elements meets two 16-bit lanes, which count as one.
        self.origin_width = origin.size * (2 if "4x2" in to.name else 1)
        self.width = to.size * (2 if "4x2" in origin.name else 1)
        self.from_pair, self.to_pair, self.place = paired(site, "B"), paired(site), site.place
        self.count = VECTOR_BYTES // self.width * (1 + self.to_pair)
        ratio = max(self.width, self.origin_width) // min(self.width, self.origin_width)
        ratio = 1 if self.from_pair or self.to_pair else ratio
        if ratio > 1 and layout not in _LAYOUTS[:ratio]:
            raise site.place.compile_error(f"{site.name} from {origin} to {to} does not take RegLayout::{layout}")
        self.narrow = slice(_LAYOUTS.index(layout) if ratio > 1 else 0, None, ratio)
        self.read = self.narrow if self.width > self.origin_width else slice(None)
        self.spreads = ratio > 1 and self.width < self.origin_width
        self.unit = np.dtype(f"u{origin.size}")

    def _placed(self, lanes: Array) -> Array:
        return spread(lanes, self.count, self.narrow) if self.spreads else lanes

    def result(self, compute: Callable[..., Array], sources: Sequence[Register], mask: Mask) -> Register:
        """`compute` takes the bits of each source. The mask is read at the source's lanes."""
        if self.from_pair:
            sources, mask = [source.joined(8) for source in sources], mask.doubled(self.place)
        enabled = mask.lanes(self.origin_width, self.place)
        lanes = compute(*(source.lanes(self.unit)[..., self.read] for source in sources))
        lanes = np.ascontiguousarray(lanes).view(f"u{self.width}")
        lanes = lanes if enabled is None else lanes * enabled[..., self.read]
        flaws = used_flaws(sources, mask, enabled, self.origin_width)
        flaws = None if flaws is None else self._placed(flaws[..., self.read]).repeat(self.width, axis=-1)
        result = Register()
        result.derive(as_register(self._placed(lanes)), flaws, (*sources, mask))
        return result


def _results_of(origin: types.Scalar) -> list[str]:
    return " ".join(_PAIRS.get(origin.name, ())).split()


def _no_instruction(site: Site, origin: types.Scalar, to: types.Scalar) -> Run:
    """The header's assertion against such a pair always holds, so the call compiles to nothing."""
    known = f"; {origin} converts to {', '.join(_results_of(origin))}" if _results_of(origin) else ""

    def run(core: Core, target: Register, source: Register, mask: Mask) -> None:
        if origin is not to or target is not source:
            raise site.unsupported(f"Cast from {origin} to {to} has no instruction, so a card skips it{known}")

    return run


@declare(LIBRARY, "Cast", "T, U, const CastTrait& trait = castTrait, V, W", "A B M")
def _cast(site: Site) -> Run:
    to, origin, trait, place = element_of(site), element_of(site, "", "B", "U"), site.value("trait"), site.place
    if to.name not in _results_of(origin):
        return _no_instruction(site, origin, to)
    convert = _converter(origin, to, _rounding(site, origin, to, trait["roundMode"]), trait["satMode"] == "SAT")
    lanes, merging = _Lanes(site, origin, to, trait["layoutMode"]), trait["mrgMode"] == "MERGING"
    can_merge = trait["layoutMode"] in ("UNKNOWN", "ZERO") and "4x2" not in to.name + origin.name
    if trait["mrgMode"] != "ZEROING" and not (merging and can_merge):
        raise place.compile_error(f"Cast from {origin} to {to} does not take MaskMergeMode::{trait['mrgMode']} here")

    def run(core: Core, target: Register, source: Register, mask: Mask) -> None:
        result = lanes.result(lambda bits: convert(core.control, bits), (source,), mask)
        if to.name == "fp8_e8m0_t":
            # Huawei's header shifts the exponent down in the source itself.
            exponents = source.lanes(lanes.unit) >> np.uint16(7) & np.uint16(255)
            source.set_lanes(exponents, (source, mask), mask.lanes(2, place), merging=False)
        if merging:
            old, mask = (target.joined(8), mask.doubled(place)) if lanes.to_pair else (target.clone(), mask)
            old.set_lanes(result.data.view(f"u{to.size}"), (result, mask), mask.lanes(to.size, place), merging=True)
            result = old
        if lanes.to_pair:
            target.split(result, 8)
        else:
            take(target, result)

    return run


_LAYOUT = "RegLayout layout = RegLayout::ZERO"


@declare(LIBRARY, "ExpSub FusedExpSub", f"T, U, {_LAYOUT}, {ZEROING}, V, W", "A B B M")
def _exp_sub(site: Site) -> Run:
    origin = element_of(site, FLOATS, "B", "U")
    lanes = _Lanes(site, origin, element_of(site, "float"), site.value("layout"))
    merges(site)

    def run(core: Core, target: Register, left: Register, right: Register, mask: Mask) -> None:
        def compute(*bits: Array) -> Array:
            first, second = (each.view(origin.dtype).astype(_FLOAT, copy=False) for each in bits)
            return arithmetic.OPERATIONS["exp"](core.control, first - second)

        take(target, lanes.result(compute, (left, right), mask))

    return run


@declare(LIBRARY, "MulsCast FusedMulsCast", f"T, U, class S, {_LAYOUT}, V, W", "A B S M")
def _muls_cast(site: Site) -> Run:
    to = element_of(site, "half")
    lanes = _Lanes(site, element_of(site, "float", "B", "U"), to, site.value("layout"))
    site.element("S", "float")

    def run(core: Core, target: Register, source: Register, factor: float, mask: Mask) -> None:
        def compute(bits: Array) -> Array:
            product = bits.view(_FLOAT) * arithmetic.scalar(factor, _FLOAT)
            return conversion.convert(product, to.dtype, "CAST_ROUND", core.control.saturates_floats)

        take(target, lanes.result(compute, (source,), mask))

    return run
