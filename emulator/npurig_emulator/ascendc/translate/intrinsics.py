"""LLVM's own functions, which clang calls for its built-ins and for simple functions of <cmath>."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

_CLASSES = ("-inf", "-normal", "-subnormal", "-zero", "+zero", "+subnormal", "+normal", "+inf")


def _signed(value: int, bits: int) -> int:
    return value - (value >> bits - 1 << bits)


def _round(value: Any) -> Any:
    """Ties go away from zero."""
    whole = np.trunc(value)
    return whole + np.copysign(type(value)(1), value) if abs(value - whole) >= 0.5 else whole


def _is_class(bits: int, value: Any, classes: int) -> bool:
    if np.isnan(value):
        quiet_bit = {"float16": 9, "bfloat16": 6, "float32": 22, "float64": 51}[value.dtype.name]
        return bool(classes >> (int.from_bytes(np.asarray(value).tobytes(), "little") >> quiet_bit & 1) & 1)
    smallest = np.finfo(np.float32 if value.dtype.name == "bfloat16" else value.dtype).tiny
    size = "inf" if np.isinf(value) else "zero" if value == 0 else "subnormal" if abs(value) < smallest else "normal"
    return bool(classes >> 2 + _CLASSES.index(f"{'-' if np.signbit(value) else '+'}{size}") & 1)


def _plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda bits, *values: function(*values)


INTRINSICS: dict[str, Callable[..., Any]] = {
    "fabs": _plain(np.abs),
    "sqrt": _plain(np.sqrt),
    "floor": _plain(np.floor),
    "ceil": _plain(np.ceil),
    "trunc": _plain(np.trunc),
    "rint": _plain(np.rint),
    "nearbyint": _plain(np.rint),
    "round": _plain(_round),
    "copysign": _plain(np.copysign),
    "minnum": _plain(np.fmin),
    "maxnum": _plain(np.fmax),
    "is.fpclass": _is_class,
    "is.constant": lambda bits, value: False,
    "expect": lambda bits, value, likely: value,
    "abs": lambda bits, value, _: abs(_signed(value, bits)),
    "ctpop": lambda bits, value: value.bit_count(),
    "ctlz": lambda bits, value, _: bits - value.bit_length(),
    "cttz": lambda bits, value, _: (value & -value).bit_length() - 1 if value else bits,
    "bswap": lambda bits, value: int.from_bytes(value.to_bytes(bits // 8, "little"), "big"),
    "bitreverse": lambda bits, value: int(f"{value:0{bits}b}"[::-1], 2),
}
"""Each takes the width of its first operand, and then the operands. All are exact, so no maths library matters."""
