"""Ascend C's functions on one number."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from npurig_emulator.ascendc.hardware.conversion import convert
from npurig_emulator.ascendc.hardware.scalar_unit import number
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.types import BFLOAT16

LIBRARY = Library(
    "",
    helpers="""
    __npurig_fallback T sqrt(T value, None...) { return _sqrt(value); }
    __npurig_fallback T abs(T value, None...) { return _abs(value); }
    inline int32_t conv_f322s32r(float value) { return _rounded<int32_t, AscendC::RoundMode::CAST_RINT>(value); }
    inline int32_t conv_f322s32a(float value) { return _rounded<int32_t, AscendC::RoundMode::CAST_ROUND>(value); }
    inline int32_t conv_f322s32f(float value) { return _rounded<int32_t, AscendC::RoundMode::CAST_FLOOR>(value); }
    inline int32_t conv_f322s32c(float value) { return _rounded<int32_t, AscendC::RoundMode::CAST_CEIL>(value); }
    namespace AscendC {
    inline bfloat16_t ToBfloat16(const float& value) { return _to_bfloat16(value); }
    inline int64_t CountLeadingZero(uint64_t value) { return clz(value); }
    inline int64_t ScalarCountLeadingZero(uint64_t value) { return clz(value); }
    inline int64_t CountBitsCntSameAsSignBit(int64_t value) { return sflbits(value); }
    template <int bit> int64_t GetBitCount(uint64_t value) { return bit ? bcnt1(value) : bcnt0(value); }
    template <int bit> int64_t ScalarGetCountOfValue(uint64_t value) { return GetBitCount<bit>(value); }
    template <int bit> int64_t GetSFFValue(uint64_t value) { return bit ? sff1(value) : sff0(value); }
    template <int bit> int64_t ScalarGetSFFValue(uint64_t value) { return GetSFFValue<bit>(value); }
    template <class T> constexpr float ToFloat(const T& value) {
        static_assert(!SupportType<T, float, half>() && !std::is_integral_v<T>, "ToFloat takes bfloat16_t or narrower");
        if constexpr (std::is_class_v<T>) return _widened(value); else return value;
    }
    #if __NPU_ARCH__ != 2002
    inline bfloat16_t Cast(const float& value) { return ToBfloat16(value); }
    inline float Cast(const bfloat16_t& value) { return value; }
    template <class T, class U = float, std::enable_if_t<std::is_class_v<T>, int> = 0> U Cast(T value) {
        return ToFloat(value);
    }
    #endif
    template <class T, class U, RoundMode mode> U ScalarCast(T value) { return _rounded<U, mode>(value); }
    template <class T, class U, RoundMode mode> U Cast(T value) { return _rounded<U, mode>(value); }
    template <class From, class To> To GetScalarBitcodeValue(From value) { return reinterpret_cast<To&>(value); }
    template <class T> void GetUintDivMagicAndShift(T& magic, T& shift, T divisor) {
        static_assert(SupportType<T, uint32_t, uint64_t>(), "GetUintDivMagicAndShift takes uint32_t or uint64_t");
        shift = 64 - clz(divisor - 1);
        magic = _reciprocal<T>(divisor, shift);
    }
    }
    """,
)
_ROUNDINGS = {"half": ("CAST_ODD",), "int32_t": ("CAST_RINT", "CAST_ROUND", "CAST_FLOOR", "CAST_CEIL")}
_ONES = 2**64 - 1
_BITS: dict[str, Callable[[int], int]] = {
    "clz": lambda value: 64 - value.bit_length(),
    "bcnt1": lambda value: value.bit_count(),
    "bcnt0": lambda value: 64 - value.bit_count(),
    "sff1": lambda value: (value & -value).bit_length() - 1,
    "sff0": lambda value: (~value & (value + 1) & _ONES).bit_length() - 1,
    "sflbits": lambda value: -1 if value in (0, _ONES) else 63 - min(value, _ONES - value).bit_length(),
}


def _count(count: Callable[[int], int], site: Site) -> Run:
    return lambda core, value: count(value)


for _name, _counter in _BITS.items():
    LIBRARY.call(f"int64_t {_name}(uint64_t value)")(partial(_count, _counter))


@LIBRARY.call("template <class T> T _sqrt(T value)")
@LIBRARY.call("template <class T> T _abs(T value)")
def _math(site: Site) -> Run:
    element, name = site.element(), site.name.removeprefix("_")
    function = np.sqrt if name == "sqrt" else np.abs
    if element.name not in (("float",) if name == "sqrt" else ("float", "int32_t", "int64_t")):
        raise site.place.not_modelled(f"{name} on {element}")
    return lambda core, value: function(element.dtype.type(value)).item()


@LIBRARY.call("template <class T> float _widened(T value)")
def _widen(site: Site) -> Run:
    if site.element().kind != "float":
        raise site.place.not_modelled(f"ToFloat on {site.element()}")
    return lambda core, value: value


@LIBRARY.call("bfloat16_t _to_bfloat16(float value)")
def _to_bfloat16(site: Site) -> Run:
    return lambda core, value: convert(np.array([value], np.float32), BFLOAT16.dtype, "CAST_RINT", False)[0]


@LIBRARY.call("template <class T, AscendC::RoundMode mode> T _rounded(float value)")
def _round(site: Site) -> Run:
    element, mode = site.element(), site.value("mode")
    if element.name not in _ROUNDINGS:
        raise site.place.compile_error(f"ScalarCast gives half or int32_t, not {element}")
    if site.chip.arch == 3002 or mode not in _ROUNDINGS[element.name]:
        raise site.unsupported(f"{site.chip.name} has no ScalarCast to {element} with {mode}, and would give 0")
    saturate = element.kind == "int"
    return lambda core, value: number(convert(np.array([value], np.float32), element.dtype, mode, saturate)[0])


@LIBRARY.call("template <class T> T _reciprocal(T divisor, T shift)")
def _reciprocal(site: Site) -> Run:
    """The multiplier by which `(mulhi(n, magic) + n) >> shift` divides."""
    span = site.element().limits[1] + 1

    def run(core: object, divisor: int, shift: int) -> int:
        if not 0 < divisor < span // 2:
            raise site.place.fault(f"GetUintDivMagicAndShift takes a divisor from 1 to {span // 2 - 1}, not {divisor}")
        return span * ((1 << shift) - divisor) // divisor + 1

    return run
