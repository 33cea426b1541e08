"""Reductions along the last axis, in the vector unit's order. `enabled` is None where every element counts."""

from __future__ import annotations

from functools import partial

import numpy as np

from npurig.device.dtypes import Array, is_float
from npurig_emulator.ascendc.hardware import conversion
from npurig_emulator.ascendc.hardware.arithmetic import OPERATIONS, Control, ranks


def tree_sum(control: Control, values: Array, enabled: Array | None = None) -> Array:
    """Neighbours are added in pairs, level by level. An odd one out moves up a level as it is."""
    if enabled is not None:
        values = np.where(enabled, values, values.dtype.type(0))
    if not is_float(values.dtype) and not control.saturates_integers:
        return np.asarray(values.sum(axis=-1, dtype=values.dtype))
    # A NaN stays one, so in float32 it is enough to settle those of the last level.
    ufunc = OPERATIONS["add"].ufunc_for(values.dtype) if values.shape[-1] > 1 else None
    add = ufunc or partial(OPERATIONS["add"], control)
    *outer, count = values.shape
    if not count & count - 1:  # no pair then spans two rows, and numpy is quicker on one axis
        values = values.reshape(-1)
        for _ in range(count.bit_length() - 1):
            values = add(values[::2], values[1::2])
        values = values.reshape(*outer, 1)
    while (count := values.shape[-1]) > 1:
        sums = add(values[..., : count - 1 : 2], values[..., 1::2])
        values = np.concatenate([sums, values[..., -1:]], axis=-1) if count % 2 else sums
    return (conversion.settle_nans(values) if ufunc else values)[..., 0]


def extreme(kind: str, values: Array, enabled: Array | None = None) -> tuple[Array, Array]:
    """The "MAX" or "MIN", and the first index that holds it. NaN wins, and -0 is below +0."""
    dtype, largest = values.dtype, kind == "MAX"
    if is_float(dtype):
        rank, nothing = ranks(values), np.array(-np.inf if largest else np.inf, dtype)
        rank = np.where(conversion.is_nan(values), np.iinfo(rank.dtype).max, rank if largest else ~rank)
    else:
        rank, nothing = values if largest else ~values, np.array(np.iinfo(dtype).min, dtype)
        nothing = nothing if largest else np.asarray(~nothing)
    if enabled is not None:
        rank, values = np.where(enabled, rank, np.iinfo(rank.dtype).min), np.where(enabled, values, nothing)
    index = rank.argmax(axis=-1, keepdims=True)
    found = np.take_along_axis(values, index, axis=-1)
    return (conversion.settle_nans(found) if is_float(dtype) else found)[..., 0], index[..., 0]
