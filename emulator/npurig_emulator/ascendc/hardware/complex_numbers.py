"""complex32 and complex64, held as unsigned integers whose low half is the real part.

Each step is one of the vector unit's, in the order of Huawei's headers, so it rounds and flushes as they do.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware import arithmetic
from npurig_emulator.ascendc.hardware.arithmetic import Control


def _parts(numbers: Array) -> tuple[Array, Array]:
    floats = np.atleast_1d(numbers).view(f"f{numbers.itemsize // 2}")
    return floats[..., ::2], floats[..., 1::2]


def _joined(real: Array, imaginary: Array) -> Array:
    return np.stack(np.broadcast_arrays(real, imaginary), axis=-1).view(f"u{2 * real.itemsize}")[..., 0]


def _steps(control: Control, names: str) -> list[Callable[..., Array]]:
    return [partial(arithmetic.OPERATIONS[name], control) for name in names.split()]


def from_real(value: float, dtype: np.dtype[Any]) -> Array:
    real = arithmetic.scalar(value, np.dtype(f"f{dtype.itemsize // 2}"))
    return _joined(real, np.zeros_like(real))


def modulus(control: Control, numbers: Array) -> Array:
    (a, b), (add, mul, sqrt) = _parts(numbers), _steps(control, "add mul sqrt")
    return sqrt(add(mul(a, a), mul(b, b)))


def combine(name: str, control: Control, left: Array, right: Array, *, keep_subnormals: bool = False) -> Array:
    """`name` is "add", "sub", "mul" or "div"."""
    (a, b), (c, d) = _parts(left), _parts(right)
    add, sub, mul, div, own = _steps(control, f"add sub mul div {name}")
    if name == "mul":
        return _joined(sub(mul(a, c), mul(b, d)), add(mul(b, c), mul(a, d)))
    if name != "div":
        return _joined(own(a, c), own(b, d))
    # Smith's method divides by the larger part of the divisor.
    real_larger = np.abs(c) >= np.abs(d)
    large, small = np.where(real_larger, c, d), np.where(real_larger, d, c)
    ratio = div(small, large)
    scale = div(np.ones_like(large), add(large, mul(small, ratio)))
    real = np.where(real_larger, add(a, mul(b, ratio)), add(mul(a, ratio), b))
    imaginary = np.where(real_larger, sub(b, mul(a, ratio)), sub(mul(b, ratio), a))
    by_zero = _joined(div(a, np.abs(c)), div(b, np.abs(d)))
    return np.where((c == 0) & (d == 0), by_zero, _joined(mul(real, scale), mul(imaginary, scale)))
