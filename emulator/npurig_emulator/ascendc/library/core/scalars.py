"""Ascend C's functions on one number."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial

import numpy as np

from npurig_emulator.ascendc.library.binding import Library, Run, Site

LIBRARY = Library(
    "",
    helpers="""
    __npurig_fallback T sqrt(T value, None...) { return _sqrt(value); }
    __npurig_fallback T abs(T value, None...) { return _abs(value); }
    namespace AscendC {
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
    template <class From, class To> To GetScalarBitcodeValue(From value) { return reinterpret_cast<To&>(value); }
    template <class T> void GetUintDivMagicAndShift(T& magic, T& shift, T divisor) {
        static_assert(SupportType<T, uint32_t, uint64_t>(), "GetUintDivMagicAndShift takes uint32_t or uint64_t");
        shift = 64 - clz(divisor - 1);
        magic = _reciprocal<T>(divisor, shift);
    }
    }
    """,
)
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


@LIBRARY.call("template <class T> T _reciprocal(T divisor, T shift)")
def _reciprocal(site: Site) -> Run:
    """The multiplier by which `(mulhi(n, magic) + n) >> shift` divides."""
    span = site.element().limits[1] + 1

    def run(core: object, divisor: int, shift: int) -> int:
        if not 0 < divisor < span // 2:
            raise site.place.fault(f"GetUintDivMagicAndShift takes a divisor from 1 to {span // 2 - 1}, not {divisor}")
        return span * ((1 << shift) - divisor) // divisor + 1

    return run
