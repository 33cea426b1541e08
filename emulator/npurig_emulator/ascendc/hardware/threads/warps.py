"""What a warp's lanes compute together. Every array has a row of 32 lanes for each warp."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.memory import Flags

WARP_SIZE = 32
_LANES = np.arange(WARP_SIZE)

Combine = Callable[..., Array]
"""It takes which lanes are active, and then their operands."""


class Undefined(Exception):
    """The arguments are the lane and what it does."""


def _ballot(active: Flags, holds: Array) -> Array:
    bits = ((active & (holds != 0)).astype(np.int64) << _LANES).sum(axis=1, keepdims=True)
    return np.broadcast_to(bits, active.shape)


def _shuffle(source_of: Callable[[Array, Array, Array], Array]) -> Combine:
    def combine(active: Flags, values: Array, choice: Array, width: Array) -> Array:
        width = width.astype(np.int64)
        if (odd := active & ((width < 1) | (width > WARP_SIZE) | (width & width - 1 != 0))).any():
            raise Undefined(odd.argmax() % WARP_SIZE, f"has the width {width[odd][0]}, not a power of two up to 32")
        width = np.where(active, width, WARP_SIZE)
        sources = source_of(choice.astype(np.int64), _LANES - _LANES % width, width) % WARP_SIZE
        if (idle := active & ~np.take_along_axis(active, sources, 1)).any():
            raise Undefined(idle.argmax() % WARP_SIZE, f"reads lane {sources[idle][0]}, which does not take part")
        return np.take_along_axis(values, sources, 1)

    return combine


def _reduction(function: Callable[[Array, Array], Array]) -> Combine:
    """As a tree, whose first step pairs the two halves of the warp."""

    def combine(active: Flags, values: Array) -> Array:
        shape = active.shape
        while values.shape[1] > 1:
            (low, high), (has_low, has_high) = np.hsplit(values, 2), np.hsplit(active, 2)
            values = np.where(has_low & has_high, function(low, high), np.where(has_low, low, high))
            active = has_low | has_high
        return np.broadcast_to(values, shape)

    return combine


COMBINATIONS: dict[str, Combine] = {
    "ballot": _ballot,
    "activemask": lambda active: _ballot(active, active),
    "any": lambda active, holds: _ballot(active, holds) != 0,
    "all": lambda active, holds: _ballot(active, holds == 0) == 0,
    "shfl": _shuffle(lambda lane, first, width: first + lane % width),
    "shfl_up": _shuffle(lambda delta, first, width: np.where(_LANES - delta < first, _LANES, _LANES - delta)),
    "shfl_down": _shuffle(lambda delta, first, width: np.where(_LANES + delta < first + width, _LANES + delta, _LANES)),
    "shfl_xor": _shuffle(lambda bits, first, width: np.where(_LANES ^ bits < first + width, _LANES ^ bits, _LANES)),
    "reduce_add": _reduction(np.add),
    "reduce_max": _reduction(np.fmax),
    "reduce_min": _reduction(np.fmin),
}
