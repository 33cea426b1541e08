"""Calls that compute and then change the element type in one instruction."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from npurig.device.dtypes import Array, is_float
from npurig_emulator.ascendc.hardware import conversion
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Pointer
from npurig_emulator.ascendc.hardware.operands import Operand, Values, all_known, load, load_defined, store
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.memory import forms as api
from npurig_emulator.ascendc.library.memory.casts import scaled_to_half
from npurig_emulator.ascendc.library.memory.lanewise import Lanewise, operation, scalar_operand, scalar_position
from npurig_emulator.ascendc.library.memory.reserve import spoil_reserve

LIBRARY = Library(
    "AscendC",
    """
    struct VdeqInfo {
        float vdeqScale[16] = {}; int16_t vdeqOffset[16] = {}; bool vdeqSignMode[16] = {};
        VdeqInfo() {}
        VdeqInfo(const float* scales, const int16_t* offsets, const bool* signs) {
            for (int i = 0; i < 16; i++)
                vdeqScale[i] = scales[i], vdeqOffset[i] = offsets[i], vdeqSignMode[i] = signs[i];
        }
    };
    """,
    helpers="""
    inline uint64_t _quantisation_word(float scale, int16_t offset, bool isSigned) {
        return uint64_t(isSigned) << 46 | uint64_t(offset & 511) << 37 | reinterpret_cast<uint32_t&>(scale);
    }
    inline void SetDeqScale(float scale, int16_t offset, bool isSigned) {
        _quantise_by(_quantisation_word(scale, offset, isSigned));
    }
    template <class T> void SetDeqScale(const LocalTensor<T>& table, const VdeqInfo& info) {
        for (int i = 0; i < 16; i++)
            table.SetValue(i, _quantisation_word(info.vdeqScale[i], info.vdeqOffset[i], info.vdeqSignMode[i]));
        _quantise_by_table(table);
    }
    """,
)
_T, _U = "const LocalTensor<T>&", "const LocalTensor<U>&"
_FLOAT, _HALF, _BYTE, _WORD = map(np.dtype, (np.float32, np.float16, np.uint8, np.uint64))
_PER_BLOCK = 16


class _Quantisation:
    """One word of settings for every lane, or where a table of one for each lane of a block lies."""

    word: int | None = None
    table: Pointer | None = None


def _pair(site: Site, everywhere: str, on_950: str = "") -> tuple[np.dtype[Any], np.dtype[Any]]:
    """The destination's type and the sources'. The lists have pairs such as `f32:f16`, source first."""
    pairs = f"{everywhere} {on_950 if api.is_950(site) else ''}".split()
    if f"{site.element('U')} {site.element()}" not in (api.spelled(each.replace(":", " ")) for each in pairs):
        raise site.place.compile_error(
            f"{site.chip.name} has no {site.name} from {site.element('U')} to {site.element()}"
        )
    return site.element().dtype, site.element("U").dtype


def _converted(core: Core, values: Array, to: np.dtype[Any], rounding: str = "CAST_RINT") -> Array:
    return conversion.convert(values, to, rounding, core.control.saturates(is_float(to), True))


def _then_cast(site: Site) -> Run:
    if site.name == "MulCast":
        to, origin = _pair(site, "f16:i8 f16:u8", "i64:f32 i64:i32")
    else:
        to, origin = _pair(site, "f16:i8 f32:f16" + ("" if site.chip.arch == 3002 else " i16:i8"), "i64:f32 i64:i32")

    def compute(core: Core, left: Array, right: Array) -> Array:
        result = operation(core, site.name[:3].lower(), left, right)
        return _converted(core, operation(core, "relu", result) if "Relu" in site.name else result, to)

    lanes = Lanewise(site, [to, origin, origin], compute)
    return lambda core, target, left, right, *tail: lanes.run(core, (target, left, right), tail)


def _add_scale_relu(site: Site) -> Run:
    api.element_type(site, "f16", "")
    origin = api.element_type(site, "i32", "", "U")

    def compute(core: Core, left: Array, right: Array) -> Array:
        return operation(core, "relu", scaled_to_half(core, site, operation(core, "add", left, right)))

    lanes = Lanewise(site, [_HALF, origin, origin], compute)

    def run(core: Core, target: Tensor, left: Tensor, right: Tensor, *tail: Any) -> None:
        spoil_reserve(core, site)
        lanes.run(core, (target, left, right), tail)

    return run


@LIBRARY.call("void _quantise_by(uint64_t word)")
@LIBRARY.call(f"template <class T> void _quantise_by_table({_T} table)")
def _set_quantisation(site: Site) -> Run:
    def run(core: Core, given: int | Tensor) -> None:
        settings = core.state(_Quantisation)
        settings.word, settings.table = (None, given.start(site.place)) if isinstance(given, Tensor) else (given, None)

    return run


def _quantised(values: Array, words: Array) -> Array:
    """The scale keeps ten bits of its mantissa, and the product nine bits in all."""
    scales = (words.astype(np.uint32) & np.uint32(0xFFFFE000)).view(_FLOAT)
    offsets = ((words >> np.uint64(37) & np.uint64(511)).astype(np.int32) ^ 256) - 256
    total = conversion.to_integer(values.astype(_FLOAT) * scales, (-256, 255), "CAST_RINT", True) + offsets
    is_signed = words >> np.uint64(46) & np.uint64(1)
    return np.asarray(np.where(is_signed, np.clip(total, -128, 127), np.clip(total, 0, 255)).astype(_BYTE))


def _dequantise(site: Site) -> Run:
    origin, place = api.element_type(site, "i16" if site.chip.arch == 2002 else "i16 i32", "", "U"), site.place
    if _pair(site, "i16:i8 i16:u8 i32:f16")[0] == _HALF:
        lanes = Lanewise(site, [_HALF, origin], lambda core, values: scaled_to_half(core, site, values))
        return lambda core, target, source, *tail: lanes.run(core, (target, source), tail)

    def run(core: Core, target: Tensor, source: Tensor, *tail: Any) -> None:
        settings, extent = core.state(_Quantisation), api.extent_of(core, site, origin.itemsize, tail)
        lane = extent.positions[1] % _PER_BLOCK
        if site.value("byTable") and settings.table:
            words = load_defined(core, Operand(settings.table, _WORD, _PER_BLOCK), "a scale", place)[lane]
        elif not site.value("byTable") and settings.word is not None:
            words = np.full(lane.size, settings.word, _WORD)
        else:
            wanted = "a tensor and a VdeqInfo" if site.value("byTable") else "a scale, an offset and a sign"
            raise place.finding("uninitialized", f"this {site.name} needs SetDeqScale with {wanted} first")
        data, known = load(core, api.operand(site, source, origin, extent, tail, 1), place)
        # Each block of the source fills half a block of the destination.
        blocks = api.operand(site, target, origin, extent, tail, 0)
        where = 2 * (blocks.indices - lane) + _PER_BLOCK * site.value("upperHalf") + lane
        store(core, Operand(blocks.pointer, _BYTE, where), Values(_quantised(data, words), known), place)

    return run


@LIBRARY.call(f"template <class T, class U> void ExpSub({_T}, {_U}, {_U}, uint32_t count)")
@LIBRARY.call(f"template <class T, class U> void FusedExpSub({_T}, {_U}, {_U}, uint32_t count)")
def _exp_of_difference(site: Site) -> Run:
    api.require_950(site)
    to, origin = _pair(site, "f16:f16 f16:f32 f32:f32")

    def compute(core: Core, left: Array, right: Array) -> Array:
        return operation(core, "exp", operation(core, "sub", left.astype(to), right.astype(to)))

    lanes = Lanewise(site, [to, origin, origin], compute)
    return lambda core, target, left, right, *tail: lanes.run(core, (target, left, right), tail)


def _scale_to_half(site: Site) -> Run:
    api.require_950(site)
    position = scalar_position(site, _FLOAT)
    lanes = Lanewise(
        site, [_HALF, _FLOAT], lambda core, *pair: _converted(core, operation(core, "mul", *pair), _HALF, "CAST_ROUND")
    )

    def run(core: Core, target: Tensor, left: Any, right: Any, count: int) -> None:
        source, factor = (left, right) if position else (right, left)
        lanes.run(core, (target, source), (count,), (scalar_operand(core, site, factor, _FLOAT),))

    return run


@LIBRARY.call(f"template <class T, RoundMode mode> void Truncate({_T}, {_T}, uint32_t count)")
def _truncate(site: Site) -> Run:
    dtype, mode = api.element_type(site, "", "f16 bf16 f32"), site.value("mode")
    if mode not in ("CAST_RINT", "CAST_FLOOR", "CAST_CEIL", "CAST_ROUND", "CAST_TRUNC"):
        raise site.place.compile_error(f"Truncate does not take {mode}")
    lanes = Lanewise(site, [dtype, dtype], lambda core, values: conversion.round_to_whole(values, mode))
    return lambda core, target, source, count: lanes.run(core, (target, source), (count,))


@LIBRARY.call(f"template <class T> void Mull({_T} low, {_T} high, {_T}, {_T}, uint32_t count)")
def _multiply_long(site: Site) -> Run:
    dtype, place = api.element_type(site, "", "i32 u32"), site.place

    def run(core: Core, low: Tensor, high: Tensor, left: Tensor, right: Tensor, count: int) -> None:
        api.start_counted(core, site, count)
        first, second = (load(core, Operand(each.start(place), dtype, count), place) for each in (left, right))
        product, known = first.data.astype(f"{dtype.kind}8") * second.data, all_known(first.known, second.known)
        for target, shift in ((low, 0), (high, 32)):
            store(
                core, Operand(target.start(place), dtype, count), Values((product >> shift).astype(dtype), known), place
            )

    return run


_add = partial(api.add_forms, LIBRARY)
_STRIDES, _TYPES = "const BinaryRepeatParams& strides", "template <class T, class U, bool setsMask = true>"
for _name in ("AddReluCast", "SubReluCast", "MulCast"):
    _add(f"{_TYPES} void {_name}({_T}, {_U}, {_U}", _STRIDES, _then_cast)
_add(f"{_TYPES} void AddDeqRelu({_T}, {_U}, {_U}", _STRIDES, _add_scale_relu)
_add(f"template <bool setsMask, class T, class U> void AddDeqRelu({_T}, {_U}, {_U}", _STRIDES, _add_scale_relu)
for _name in ("CastDequant", "CastDeq"):
    _rest = f"bool byTable = true, bool upperHalf = true> void {_name}({_T}, {_U}"
    _head = f"template <class T, class U, bool setsMask = true, {_rest}"
    _add(_head, "const UnaryRepeatParams& strides", _dequantise, count=False)
    LIBRARY.call(f"template <class T, class U, {_rest}, uint32_t count)")(_dequantise)
for _name in ("MulsCast", "FusedMulsCast"):
    LIBRARY.call(
        "template <class D = BinaryDefaultType, class E = BinaryDefaultType, const BinaryConfig& config ="
        f" DEFAULT_BINARY_CONFIG, class A, class B> void {_name}(const LocalTensor<half>&, A, B, uint32_t count)"
    )(_scale_to_half)
