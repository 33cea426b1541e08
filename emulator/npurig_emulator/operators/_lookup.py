"""Dense lookups."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig.device.errors import Finding
from npurig_emulator._machine import Machine


def check_ids(name: str, ids: Array, count: int) -> None:
    """What a card does with an id outside [0, count) varies by chip and by shape: zeros, a wrap, or a fault."""
    if ids.size == 0 or (ids.min() >= 0 and ids.max() < count):
        return
    bad = np.argwhere(np.atleast_1d((ids < 0) | (ids >= count)))
    first = tuple(map(int, bad[0]))
    culprit = f"{name}{list(first)} is {np.atleast_1d(ids)[first]}"
    raise Finding("out-of-bounds", f"{culprit}; {len(bad)} of {ids.size} ids are outside [0, {count})")


def _embedding(machine: Machine, weight: Array, indices: Array) -> Any:
    check_ids("indices", indices, len(weight))
    return np.take(weight, indices, axis=0)


def _gather(machine: Machine, data: Array, dim: int, index: Array) -> Any:
    check_ids("index", index, data.shape[dim])
    return np.take(data, index, axis=dim)


BODIES: dict[str, Callable[..., Any]] = {"aclnnEmbedding": _embedding, "aclnnGatherV2": _gather}
