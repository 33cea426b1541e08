"""Elementwise arithmetic."""

from __future__ import annotations

from typing import Any

import ml_dtypes
import numpy as np

from npurig.device.dtypes import Array, is_float
from npurig.device.errors import NotModelledError
from npurig_emulator._machine import Machine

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


BODIES = {"aclnnAdd": _add}
