"""A thread's conversions between numbers, and its short vectors."""

from __future__ import annotations

import itertools
from functools import partial
from typing import Any

import numpy as np

from npurig.device.dtypes import DTYPES, Array, is_float
from npurig_emulator.ascendc.hardware.conversion import convert, round_to_whole
from npurig_emulator.ascendc.hardware.threads.calls import Lanewise
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.simt.operands import add_lanewise, dtype_named

_FLOATS = {"float": "float", "half": "half", "bfloat16": "bfloat16_t"}
_TYPES = {**_FLOATS, "int": "int", "uint": "uint32_t", "ll": "long long", "ull": "unsigned long long"}
_ROUNDINGS = {"rn": "CAST_RINT", "rz": "CAST_TRUNC", "rd": "CAST_FLOOR", "ru": "CAST_CEIL", "rna": "CAST_ROUND"}
_ELEMENTS = {
    **{"char": "signed char", "uchar": "unsigned char", "short": "short", "ushort": "unsigned short"},
    **{"int": "int", "uint": "unsigned", "long": "long", "ulong": "unsigned long", "float": "float"},
    **{"longlong": "long long", "ulonglong": "unsigned long long"},
}


def _vector(name: str, element: str, count: int, maker: str) -> str:
    fields, alignment = "xyzw"[:count], f"sizeof({element}) * {1 if count == 3 else count}"
    parameters = ", ".join(f"{element} {each}" for each in fields)
    return (
        f"struct alignas({alignment}) {name} {{ {element} {', '.join(fields)}; }};\n"
        f"template <> struct __npurig_vector<{element}, {count}> {{ using type = {name}; }};\n"
        f"inline {name} {maker}({parameters}) {{ return {{{', '.join(fields)}}}; }}\n"
    )


def _pair(name: str, element: str, maker: str) -> str:
    operators = (
        f"inline {name} operator{sign}({name} a, {name} b) {{ return {{a.x {sign} b.x, a.y {sign} b.y}}; }}\n"
        for sign in "+-*/"
    )
    return _vector(name, element, 2, maker) + "".join(operators)


LIBRARY = Library(
    "",
    "".join(
        _vector(f"{name}{count}", element, count, f"make_{name}{count}")
        for name, element in _ELEMENTS.items()
        for count in (2, 3, 4)
    )
    + _pair("half2", "half", "make_half2")
    + _pair("bfloat16x2_t", "bfloat16_t", "make_bfloat162"),
    helpers="""
    inline half __float2half(float x) { return __float2half_rn(x); }
    inline bfloat16_t __float2bfloat16(float x) { return __float2bfloat16_rn(x); }
    inline float __half2float(half x) { return x; }
    inline float __bfloat162float(bfloat16_t x) { return x; }
    """,
)
SIMT = Library("AscendC::Simt", "enum class SatMode { NO_SAT, SAT };")


def _converted(to: np.dtype[Any], rounding: str, saturates: bool, values: Array) -> Array:
    """To its own type, a float is rounded to a whole number. To an integer, it always saturates."""
    if values.dtype == to:
        return round_to_whole(values, rounding)
    if not is_float(values.dtype) and to.itemsize == 2:
        values = convert(values, DTYPES["float32"], "CAST_ODD", saturate=False)  # which rounds as the integer would
    if to == DTYPES["uint64"]:
        whole = np.nan_to_num(round_to_whole(values, rounding).astype(np.float64)).clip(0, 2.0**64)
        return np.where(whole == 2.0**64, ~np.uint64(0), whole.astype(np.uint64))
    return convert(values, to, rounding, saturates or not is_float(to))


def _to_even(to: np.dtype[Any], values: Array) -> Array:
    """`CAST_EVEN` is done in software, which drops the sign of -0 and loses a carry out of half's subnormals."""
    result = _converted(to, "CAST_RINT", False, np.where(values == 0, np.float32(0), values))
    if to == DTYPES["float16"]:
        lost = (np.abs(values) < 2.0**-14) & (np.abs(result) == 2.0**-14)
        return np.where(lost, np.copysign(np.float16(0), result), result)
    return result


@SIMT.call("template <class T, class U, RoundMode rounding, SatMode saturation = SatMode::NO_SAT> T Cast(U x)")
def _cast(site: Site) -> Run:
    to, origin, rounding = site.element("T"), site.element("U"), site.value("rounding")
    if rounding == "CAST_EVEN" and origin.name == "float" and to.name in ("half", "bfloat16_t", "int32_t", "int64_t"):
        return Lanewise(site.name, site.place, partial(_to_even, to.dtype), (origin.dtype,), to.dtype, exact=True)
    is_other_mode = rounding in ("CAST_HYBRID", "CAST_EVEN", "CAST_ZERO")
    if "float" not in (to.kind, origin.kind) or min(to.size, origin.size) < 2 or is_other_mode:
        raise site.place.not_modelled(f"Simt::Cast from {origin} to {to} with {rounding}")
    function = partial(_converted, to.dtype, rounding, site.value("saturation") == "SAT")
    return Lanewise(site.name, site.place, function, (origin.dtype,), to.dtype, exact=True)


def _add(origin: str, to: str, suffix: str, rounding: str) -> None:
    name, types = f"__{origin}2{to}_{suffix}", (_TYPES[to], _TYPES[origin])
    function = partial(_converted, dtype_named(types[0]), rounding)
    add_lanewise(LIBRARY, types[0], name, types[1], partial(function, False))
    if (origin, to) == ("float", "bfloat16") or (to == "half" and origin in ("float", "bfloat16", "int", "uint")):
        add_lanewise(LIBRARY, types[0], f"{name}_sat", types[1], partial(function, True))


for _origin, _to in itertools.product(_TYPES, repeat=2):
    if (_origin in _FLOATS or _to in _FLOATS) and not (_to == "float" and _origin in ("half", "bfloat16")):
        for _suffix, _rounding in _ROUNDINGS.items():
            _add(_origin, _to, _suffix, _rounding)
_add("float", "half", "ro", "CAST_ODD")
for _origin, _to in [
    *[("int", "float"), ("uint", "float"), ("float", "int"), ("float", "uint")],
    *[("ushort", "half"), ("ushort", "bfloat16")],
]:
    _view = partial(np.ndarray.view, dtype=dtype_named(_TYPES[_to]))
    add_lanewise(LIBRARY, _TYPES[_to], f"__{_origin}_as_{_to}", _TYPES.get(_origin, "uint16_t"), _view)
