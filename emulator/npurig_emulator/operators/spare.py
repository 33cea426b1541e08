"""Memory for large results. Fresh memory costs a lookup a fifth of its time, since the system zeroes it first."""

from __future__ import annotations

import weakref
from collections import deque

import numpy as np

from npurig.device.dtypes import Array, Bytes

_CACHE_LINE = 64


class SpareMemory:
    """Keeps the memory of one result that nobody refers to any more, for the next of about its size."""

    def __init__(self) -> None:
        self._spare: deque[Bytes] = deque(maxlen=1)

    def rows(self, count: int, dim: int) -> Array:
        nbytes = 4 * count * dim
        needed = nbytes + _CACHE_LINE
        block = self._spare.pop() if self._spare else None
        if block is None or not needed <= block.size <= needed * 5 // 4:
            block = np.empty(needed, np.uint8)
        start = -block.ctypes.data % _CACHE_LINE
        # Made from a memoryview, it becomes the base of all its views, and so lives as long as any of them.
        lease = np.frombuffer(block[start : start + nbytes].data, np.float32)
        weakref.finalize(lease, _give_back, weakref.ref(self._spare), block)
        return lease.reshape(count, dim)


def _give_back(owner: weakref.ref[deque[Bytes]], block: Bytes) -> None:
    if (spare := owner()) is not None:
        spare.append(block)
