"""A thread's arithmetic. What no document fixes to the bit is computed in float64 and rounded once."""

from __future__ import annotations

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.arithmetic import fused_multiply_add
from npurig_emulator.ascendc.hardware.conversion import round_to_float, round_to_whole, settle_nans
from npurig_emulator.ascendc.library.binding import Library
from npurig_emulator.ascendc.library.simt.operands import add_lanewise

_Function = Callable[..., Array]


def _each(function: Callable[[float], float]) -> _Function:
    return np.vectorize(function, otypes=[np.float64])


_erfc = _each(math.erfc)
_OF_ONE: dict[str, _Function] = {
    **{name: getattr(np, name) for name in "sqrt cbrt exp exp2 expm1 log log2 log10 log1p".split()},  # noqa: SIM905
    **{name: getattr(np, name) for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    **{f"a{name}": getattr(np, f"arc{name}") for name in ("sin", "cos", "tan", "sinh", "cosh", "tanh")},
    "rsqrt": lambda x: 1 / np.sqrt(x),
    "rcbrt": lambda x: 1 / np.cbrt(x),
    "exp10": lambda x: 10.0**x,
    "erf": _each(math.erf),
    "erfc": _erfc,
    "normcdf": lambda x: _erfc(-x / math.sqrt(2)) / 2,
}
_OF_TWO: dict[str, _Function] = {
    "pow": np.power,
    "atan2": np.arctan2,
    "hypot": np.hypot,
    "rhypot": lambda x, y: 1 / np.hypot(x, y),
}
_EXACT_OF_TWO: dict[str, _Function] = {
    "fmax": np.fmax,
    "fmin": np.fmin,
    "fmod": lambda x, y: settle_nans(np.fmod(x, y)),
    "copysign": np.copysign,
    "nextafter": np.nextafter,
    "fdim": lambda x, y: settle_nans(np.where(x <= y, np.zeros_like(x), x - y)),
}
_ROUNDINGS = {"floor": "FLOOR", "ceil": "CEIL", "trunc": "TRUNC", "rint": "RINT", "round": "ROUND", "nearbyint": "RINT"}
_OF_HALVES = ("sin", "cos", "tanh", "exp", "exp2", "exp10", "log", "log2", "log10", "sqrt", "rsqrt")
_HALVES = ("half", "bfloat16_t")
_SIMT_OF_TWO = {"Mod": "fmod", "CopySign": "copysign", "NextAfter": "nextafter", "Fdim": "fdim"}


def _through_float(name: str, function: str, operands: str) -> str:
    parameters = ", ".join(f"T {each}" for each in operands.split(", "))
    return f"template <class T> T {name}({parameters}) {{ return (T){function}f({operands}); }}"


LIBRARY = Library(
    "",
    """
    #define ASCRT_INF_F __builtin_inff()
    #define ASCRT_NAN_F __builtin_nanf("0x3fffff")
    #define ASCRT_MAX_NORMAL_F FLT_MAX
    #define ASCRT_ZERO_F 0.0f
    #define ASCRT_ONE_F 1.0f
    #define ASCRT_PI_F 0x1.921fb6p1f
    """,
    helpers="""
    __npurig_fallback bool isnan(T x, None...) { return x != x; }
    __npurig_fallback bool isinf(T x, None...) { return fabsf(x) == INFINITY; }
    __npurig_fallback bool isfinite(T x, None...) { return fabsf(x) < INFINITY; }
    template <class T> bool __hisnan(T x) { return x != x; }
    template <class T> bool __hisinf(T x) { return fabsf(x) == INFINITY; }
    template <class S, class C> void sincosf(float x, S* sine, C* cosine) __npurig_preferred {
        *sine = sinf(x);
        *cosine = cosf(x);
    }
    inline void sincosf(float x, float* sine, float* cosine) __npurig_preferred { sincosf<>(x, sine, cosine); }
    inline float __expf(float x) { return expf(x); }
    inline float __logf(float x) { return logf(x); }
    inline float __sqrtf(float x) { return sqrtf(x); }
    inline float __floorf(float x) { return floorf(x); }
    inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }
    inline uint32_t __umulhi(uint32_t x, uint32_t y) { return (uint64_t)x * y >> 32; }
    inline int32_t __mulhi(int32_t x, int32_t y) { return (int64_t)x * y >> 32; }
    inline int64_t __mul64hi(int64_t x, int64_t y) { return __umul64hi(x, y) - (x < 0 ? y : 0) - (y < 0 ? x : 0); }
    inline uint32_t umax(uint32_t x, uint32_t y) { return max(x, y); }
    inline uint32_t umin(uint32_t x, uint32_t y) { return min(x, y); }
    inline long long llmax(long long x, long long y) { return max(x, y); }
    inline long long llmin(long long x, long long y) { return min(x, y); }
    inline unsigned long long ullmax(unsigned long long x, unsigned long long y) { return max(x, y); }
    inline unsigned long long ullmin(unsigned long long x, unsigned long long y) { return min(x, y); }
    template <class T> int32_t __popc(T x) { return _count_ones((std::make_unsigned_t<T>)x); }
    template <class T> int32_t __clz(T x) { return 8 * sizeof(T) - _bit_length((std::make_unsigned_t<T>)x); }
    template <class T> int32_t __ffs(T x) { return _bit_length((uint64_t)x & -(uint64_t)x); }
    namespace AscendC { namespace Simt {
    template <class T> bool IsNan(T x) { return x != x; }
    template <class T> bool IsInf(T x) { return fabsf(x) == INFINITY; }
    template <class T> bool IsFinite(T x) { return fabsf(x) < INFINITY; }
    template <class T> T Abs(T x) { if constexpr (std::is_integral_v<T>) return x < 0 ? -x : x; else return fabsf(x); }
    template <class T> T Max(T x, T y) {
        if constexpr (std::is_integral_v<T>) return max(x, y); else return fmaxf(x, y);
    }
    template <class T> T Min(T x, T y) {
        if constexpr (std::is_integral_v<T>) return min(x, y); else return fminf(x, y);
    }
    template <class T> T Fma(T x, T y, T z) {
        if constexpr (sizeof(T) == 2) return __hfma(x, y, z); else return fmaf(x, y, z);
    }
    template <class T> int32_t Popc(T x) { return __popc(x); }
    template <class T> int32_t Clz(T x) { return __clz(x); }
    template <class T> int32_t Ffs(T x) { return __ffs(x); }
    template <class T> void Sincos(T x, T& sine, T& cosine) { sine = sinf(x); cosine = cosf(x); }
    template <class T> T MulHi(T x, T y) {
        if constexpr (sizeof(T) == 8) return std::is_signed_v<T> ? __mul64hi(x, y) : __umul64hi(x, y);
        else if constexpr (std::is_signed_v<T>) return __mulhi(x, y); else return __umulhi(x, y);
    }
    template <class T> T UintDiv(T dividend, T magic, T shift) {
        static_assert(SupportType<T, uint32_t, uint64_t>(), "UintDiv takes uint32_t or uint64_t");
        if constexpr (sizeof(T) == 8) return (__umul64hi(dividend, magic) + dividend) >> shift;
        else return (__umulhi(dividend, magic) + dividend) >> shift;
    }
    """
    + "\n".join(
        [
            *(
                _through_float(name.capitalize().replace("byint", "byInt"), name, "x")
                for name in (*_OF_ONE, *_ROUNDINGS)
            ),
            *(_through_float(name.capitalize(), name, "x, y") for name in _OF_TWO),
            *(_through_float(name, function, "x, y") for name, function in _SIMT_OF_TWO.items()),
            "} }",
        ]
    ),
)


def _rounded_once(function: _Function, *operands: Array) -> Array:
    return settle_nans(round_to_float(function(*(each.astype(np.float64) for each in operands)), operands[0].dtype))


def _fused(left: Array, right: Array, addend: Array) -> Array:
    return settle_nans(fused_multiply_add(*np.broadcast_arrays(left, right, addend)))


def _high_half(left: Array, right: Array) -> Array:
    half, low = np.uint64(32), np.uint64(0xFFFFFFFF)
    middle = (left >> half) * (right & low) + ((left & low) * (right & low) >> half)
    carried = (left & low) * (right >> half) + (middle & low)
    return np.asarray((left >> half) * (right >> half) + (middle >> half) + (carried >> half))


def _bits(values: Array) -> Array:
    """A row for each value, from its highest bit."""
    return np.unpackbits(values.astype(">u8").view(np.uint8).reshape(-1, 8), axis=1)


_add = partial(add_lanewise, LIBRARY)
for _name, _function in _OF_ONE.items():
    _add("float", f"{_name}f", "float", partial(_rounded_once, _function), exact=False)
for _name, _function in _OF_TWO.items():
    _add("float", f"{_name}f", "float, float", partial(_rounded_once, _function), exact=False)
for _name, _function in _EXACT_OF_TWO.items():
    _add("float", f"{_name}f", "float, float", _function)
for _name, _rounding in _ROUNDINGS.items():
    _add("float", f"{_name}f", "float", partial(round_to_whole, rounding=f"CAST_{_rounding}"))
_add("float", "fabsf", "float", np.abs)
_add("float", "fmaf", "float, float, float", _fused)
_add("float", "fdividef", "float, float", partial(_rounded_once, np.divide), exact=False)
for _type in _HALVES:
    for _name in _OF_HALVES:
        _add(_type, f"h{_name}", _type, partial(_rounded_once, _OF_ONE[_name]), exact=False)
    for _name in ("floor", "ceil", "trunc", "rint"):
        _add(_type, f"h{_name}", _type, partial(round_to_whole, rounding=f"CAST_{_ROUNDINGS[_name]}"))
    for _name, _function in {
        "add": np.add,
        "sub": np.subtract,
        "mul": np.multiply,
        "max": np.fmax,
        "min": np.fmin,
    }.items():
        _add(_type, f"__h{_name}", f"{_type}, {_type}", partial(_rounded_once, _function))
    _add(_type, "__hdiv", f"{_type}, {_type}", partial(_rounded_once, np.divide), exact=False)
    _add(_type, "hrcp", _type, partial(_rounded_once, np.reciprocal), exact=False)
    _add(_type, "__habs", _type, np.abs)
    _add(_type, "__hneg", _type, np.negative)
    _add(_type, "__hfma", f"{_type}, {_type}, {_type}", _fused)
_add("uint64_t", "__umul64hi", "uint64_t, uint64_t", _high_half)
_add("int", "_count_ones", "uint64_t", lambda values: _bits(values).sum(axis=1))
_add("int", "_bit_length", "uint64_t", lambda values: np.maximum.accumulate(_bits(values), axis=1).sum(axis=1))
