"""A side index that spares large batches the hash and the probing."""

from __future__ import annotations

import numpy as np

from npurig.device._buckets import EVICTED, VALID, Buckets
from npurig.device.dtypes import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_CHUNK_BYTES = 1 << 18  # buckets that stay in the cache from their check until their rows are copied


class Hints:
    """Where keys were last seen. Each hint is checked against the bucket itself, so none has to be kept up to date."""

    def __init__(self, buckets: Buckets) -> None:
        slots = min(8 * buckets.capacity, buckets.data.nbytes // 16)  # at most a quarter of the table's bytes
        bits = max(slots.bit_length() - 1, 1)
        self._shift = np.uint64(64 - bits)
        self._buckets = np.zeros(1 << bits, np.uint32)

    def _slots(self, keys: Array) -> Array:
        slots: Array = keys.view(np.uint64) * _GOLDEN
        slots >>= self._shift
        return slots.view(np.int64)

    def remember(self, keys: Array, places: Array) -> None:
        self._buckets[self._slots(keys)] = places

    def visit(self, buckets: Buckets, keys: Array) -> tuple[Array, Array]:
        """The bucket and the row of each live key whose hint is right, counting the access. Others get bucket -1."""
        places, rows = np.empty(len(keys), np.intp), np.empty((len(keys), buckets.dim), np.float32)
        step = max(_CHUNK_BYTES // buckets.data.shape[1], 2048)
        copies = Buckets(np.empty((step, buckets.data.shape[1]), np.uint8), buckets.dim)
        whole_rows = rows.view(copies.whole_rows.dtype)[:, 0]
        for start in range(0, len(keys), step):
            wanted, hinted = keys[start : start + step], places[start : start + step]
            count = len(wanted)
            hinted[:] = self._buckets.take(self._slots(wanted), mode="clip")
            buckets.data.take(hinted, axis=0, out=copies.data[:count], mode="clip")
            whole_rows[start : start + step] = copies.whole_rows[:count]
            right = (copies.keys[:count] == wanted) & (copies.flags[:count] & (VALID | EVICTED) == VALID)
            right &= hinted < buckets.capacity
            buckets.count(hinted[right])
            hinted[~right] = -1
        return places, rows
