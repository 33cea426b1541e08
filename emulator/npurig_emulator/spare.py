"""Memory for large arrays. Using it again saves time, since the system zeroes fresh memory first."""

from __future__ import annotations

import weakref
from collections import deque

import numpy as np

from npurig.device.dtypes import Array, Bytes

_CACHE_LINE = 64


class SpareMemory:
    """Keeps the memory of some arrays that nobody refers to any more, for the next of about their size."""

    def __init__(self, blocks: int = 1) -> None:
        self._spare: deque[Bytes] = deque(maxlen=blocks)

    def rows(self, count: int, dim: int) -> Array:
        return self.take(4 * count * dim).view(np.float32).reshape(count, dim)

    def take(self, nbytes: int) -> Bytes:
        """Its contents are arbitrary."""
        block = self._block(nbytes + _CACHE_LINE)
        start = -block.ctypes.data % _CACHE_LINE
        # Made from a memoryview, it becomes the base of all its views, and so lives as long as any of them.
        lease = np.frombuffer(block[start : start + nbytes].data, np.uint8)
        weakref.finalize(lease, _give_back, weakref.ref(self._spare), block)
        return lease

    def _block(self, needed: int) -> Bytes:
        for _ in range(len(self._spare)):
            block = self._spare.popleft()
            if needed <= block.size <= needed * 5 // 4:
                return block
            self._spare.append(block)
        self._spare.clear()  # so that what is kept does not add to the peak
        return np.empty(needed, np.uint8)


def _give_back(owner: weakref.ref[deque[Bytes]], block: Bytes) -> None:
    if (spare := owner()) is not None:
        spare.append(block)
