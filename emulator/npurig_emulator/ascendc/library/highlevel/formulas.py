"""The functions that numpy lacks, and the activations as Huawei's manual defines them. All work in float64."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from npurig.device.dtypes import Array

_LARGEST_EXPONENT = math.log(np.finfo(np.float32).max)


def _each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.fromiter(map(function, x.tolist()), np.float64, x.size)


erf, erfc = _each(math.erf), _each(math.erfc)


def _is_pole(x: Array) -> Array:
    return np.asarray((x <= 0) & (x == np.floor(x)))


def lgamma(x: Array) -> Array:
    poles = _is_pole(x)
    return np.where(poles, np.inf, _each(math.lgamma)(np.where(poles, 1, x)))


def digamma(x: Array) -> Array:
    """Reflected to the right of 1/2, then moved up to where the asymptotic series is good to 1e-13."""
    start = np.where(x < 0.5, 1 - x, x)
    far = start + 12
    series = np.polyval([-1 / 132, 1 / 240, -1 / 252, 1 / 120, -1 / 12, 0], far**-2)
    value = np.log(far) - 0.5 / far + series - sum(1 / (start + step) for step in range(12))
    value = np.where(x < 0.5, value - np.pi / np.tan(np.pi * (x - np.rint(x))), value)
    return np.where(x == 0, -1 / x, np.where(_is_pole(x), np.nan, value))


def taylor_exp(x: Array, terms: int, takes_infinities: bool) -> Array:
    """The series is taken of the fraction only, and few terms leave an error that a card has too."""
    whole = np.floor(x)
    series = np.polyval([1 / math.factorial(power) for power in range(min(terms, 30), -1, -1)], x - whole)
    return np.asarray(np.exp(whole) * np.where(np.isinf(x) & takes_infinities, 1, series))


def sign(x: Array) -> Array:
    return np.asarray((x > 0).astype(x.dtype) - (x < 0))


def _float_exp(x: Array) -> Array:
    """It overflows where a float does."""
    return np.where(x > _LARGEST_EXPONENT, np.inf, np.exp(x))


def sigmoid(x: Array) -> Array:
    return np.asarray(1 / (1 + np.exp(-x)))


def swish(x: Array, beta: Array | float = 1.0) -> Array:
    return np.asarray(x / (1 + _float_exp(-beta * x)))


def gelu(x: Array) -> Array:
    """The form with tanh, and not that with erf."""
    return np.asarray(x * sigmoid(math.sqrt(8 / math.pi) * (x + 0.044715 * x**3)))


def faster_gelu_v2(x: Array, least: float) -> Array:
    """It takes the sign as x / |x|. So it gives NaN for an infinity, and in half for what is below `least` in size."""
    signs = np.where(np.isinf(x) | (np.abs(x) < least), np.nan, np.sign(x))
    clipped = np.minimum(np.abs(0.7071 * x), 1.769)
    return np.asarray(x * (signs * (0.5 - 0.1444 * (clipped - 1.769) ** 2) + 0.5))


def integer_power(base: Array, exponent: Array) -> Array:
    """It wraps round. A negative exponent gives the quotient, cut towards zero."""
    negative = exponent < 0
    powers = np.power(base, np.where(negative, exponent % 2, exponent))
    return np.where(negative & (np.abs(base) != 1), base.dtype.type(0), powers)
