"""Elementwise arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np

from npurig.device.dtypes import Array, is_float
from npurig.device.errors import NotModelledError
from npurig_emulator.machine import Machine

_MODELLED = ("float16", "bfloat16", "float32", "int32", "int64")


def _add(machine: Machine, left: Array, right: Array, alpha: float) -> Any:
    if left.dtype.name not in _MODELLED:
        raise NotModelledError(f"aclnnAdd is modelled for {', '.join(_MODELLED)}, not for {left.dtype}")
    if alpha not in (1, -1):
        raise NotModelledError(
            f"aclnnAdd is modelled for alpha 1 and -1, not {alpha}: how the product rounds is unknown"
        )
    total = left + right if alpha == 1 else left - right
    if machine.chip.overflow == "inf-nan" or not is_float(left.dtype):
        return total
    if not (np.isfinite(left).all() and np.isfinite(right).all()):
        raise NotModelledError(f"infinite and NaN inputs are not modelled on {machine.chip.name}, which saturates")
    largest = ml_dtypes.finfo(left.dtype).max
    return np.clip(total, -largest, largest)


_ONE, _SLOPE = np.float32(1), np.float32(1.702)


def _fast_gelu(machine: Machine, x: Array) -> Any:
    wide = x.astype(np.float32)
    return wide / (np.exp(wide * -_SLOPE) + _ONE)


def _fast_gelu_backward(machine: Machine, grad: Array, x: Array) -> Any:
    scaled = x.astype(np.float32) * -_SLOPE
    gate = _ONE / (np.exp(scaled) + _ONE)
    return grad.astype(np.float32) * (((gate - _ONE) * scaled + _ONE) * gate)


BODIES: dict[str, Callable[..., Any]] = {
    "aclnnAdd": _add,
    "aclnnFastGelu": _fast_gelu,
    "aclnnFastGeluBackward": _fast_gelu_backward,
}
