"""An Ascend hash table as bytes: its buckets, its hash and its probing."""

from __future__ import annotations

from functools import cached_property

import numpy as np

from npurig.device.dtypes import Array, Bytes

HEADER_BYTES = 24
RECORD_WORDS = 8
"""The record that a handle points to is this many int64. Its first is the address of the buckets."""
LIVE_WORD, UNEXPORTED_WORD = 2, 4
UNTRAINED_KEY = -1
"""The optimizer's kernel skips this key."""

# Bits of the uint32 at bytes 20 to 23. A bucket is free while all are clear.
EVICTED = 0x08
VALID, FILTERED, EXPORTED, HIDDEN_FROM_EXPORT = (bit << 24 for bit in (0x01, 0x02, 0x04, 0x08))

_MOST_PROBES_AT_ONCE = 1 << 20
_CACHED_BYTES = 3 << 16
_RACED_ROUNDS = 8


def bucket_bytes(dim: int) -> int:
    return -(-(HEADER_BYTES + 4 * dim) // 8) * 8


def murmur3(keys: Array) -> Array:
    """MurmurHash3 x86_32, with seed 0, of each int64 key's eight bytes."""
    blocks = np.ascontiguousarray(keys, "<i8").reshape(-1).view("<u4") * np.uint32(0xCC9E2D51)
    blocks = _rotated(blocks, 15) * np.uint32(0x1B873593)
    state = _rotated(blocks[0::2], 13) * np.uint32(5) + np.uint32(0xE6546B64)
    state = _rotated(state ^ blocks[1::2], 13) * np.uint32(5) + np.uint32(0xE6546B64)
    state ^= np.uint32(8)
    for shift, factor in ((16, 0x85EBCA6B), (13, 0xC2B2AE35)):
        state ^= state >> np.uint32(shift)
        state *= np.uint32(factor)
    state ^= state >> np.uint32(16)
    return state


def _rotated(words: Array, bits: int) -> Array:
    return (words << np.uint32(bits)) | (words >> np.uint32(32 - bits))


def home_buckets(keys: Array, capacity: int) -> Array:
    hashes = murmur3(keys)
    if capacity < 1 << 32:
        hashes -= hashes // np.uint32(capacity) * np.uint32(capacity)  # numpy vectorises this, and not `%`
    return hashes.astype(np.intp)


def probe_paths(homes: Array, ends: Array, capacity: int) -> Array:
    """In order, every bucket that some probe passes on its way from a home to its end, both included."""
    wrapped = ends < homes
    starts = np.concatenate([homes, np.zeros(np.count_nonzero(wrapped), np.intp)])
    stops = np.concatenate([np.where(wrapped, capacity - 1, ends), ends[wrapped]]) + 1
    order = np.argsort(starts)
    starts, stops = starts[order], np.maximum.accumulate(stops[order])
    starts[1:] = np.maximum(starts[1:], stops[:-1])
    lengths = stops - starts
    path: Array = np.arange(lengths.sum()) + np.repeat(stops - np.cumsum(lengths), lengths)
    return path


def cut_off(keys: Array, buckets: Array, taken: Array, capacity: int) -> Array:
    """Which keys a probe would not reach: some bucket between the key's home and its own is not among `taken`."""
    homes = home_buckets(keys, capacity)
    passed = np.searchsorted(taken, buckets) - np.searchsorted(taken, homes) + np.where(buckets < homes, len(taken), 0)
    broken: Array = passed != (buckets - homes) % capacity
    return broken


class Buckets:
    """The fields of contiguous buckets, as views of their bytes."""

    def __init__(self, data: Bytes, dim: int) -> None:
        self.dim = dim
        self.data = data.reshape(-1, bucket_bytes(dim))
        self.capacity = len(self.data)
        words, halves = self.data.view("<i8"), self.data.view("<u4")
        self.keys: Array = words[:, 0]
        self.counters: Array = words[:, 1]
        self._from_first_counter = words.reshape(-1)[1:]  # `np.add.at` is fast only on contiguous memory
        self.ready: Array = halves[:, 4]
        self.flags: Array = halves[:, 5]
        self.rows: Array = self.data.view("<f4")[:, HEADER_BYTES // 4 :][:, :dim]

    @cached_property
    def whole_rows(self) -> Array:
        """Each row as one item, which numpy moves faster."""
        return self.rows.view(f"V{4 * self.dim}")[:, 0]

    def rows_at(self, buckets: Array) -> Array:
        rows: Array = self.whole_rows[buckets].view("<f4").reshape(-1, self.dim)
        return rows

    def count(self, buckets: Array, by: int = 1) -> None:
        """Add to the counter of each bucket, as often as it is listed."""
        np.add.at(self._from_first_counter, buckets * (self.data.shape[1] // 8), np.int64(by))

    def count_and_copy(self, buckets: Array, rows: Array) -> None:
        """`count`, and `rows_at` into `rows`, in parts so small that a bucket is fetched from memory only once."""
        target = rows.view(self.whole_rows.dtype)[:, 0]
        step = max(1, _CACHED_BYTES // self.data.shape[1])
        for start in range(0, len(buckets), step):
            part = buckets[start : start + step]
            self.count(part)
            target[start : start + step] = self.whole_rows[part]

    def find(self, keys: Array) -> Array:
        """The bucket of each key, or -1."""
        stops = self._probe(keys, home_buckets(keys, self.capacity))
        stops[self.flags[stops] == 0] = -1
        return stops

    def claim(self, keys: Array) -> Array:
        """Give a bucket to each of these distinct, absent keys, or -1 once none is free. An earlier key wins a race."""
        claimed = np.full(len(keys), -1, np.intp)
        waiting, places = np.arange(len(keys)), home_buckets(keys, self.capacity)
        for _ in range(_RACED_ROUNDS):
            places = self._probe(keys[waiting], places)
            if not len(waiting) or places[0] < 0:
                return claimed
            self.keys[places[::-1]] = keys[waiting[::-1]]
            self.flags[places], self.ready[places] = VALID, 1
            won = self.keys[places] == keys[waiting]
            claimed[waiting[won]] = places[won]
            waiting, places = waiting[~won], places[~won]
        if len(waiting):
            claimed[waiting] = self._claim_in_one_sweep(keys[waiting], places)
        return claimed

    def _claim_in_one_sweep(self, keys: Array, places: Array) -> Array:
        """For a crowd that would need many more rounds: each key takes the first free bucket behind the previous."""
        free = np.flatnonzero(self.flags == 0)
        claimed = np.full(len(keys), -1, np.intp)
        order = np.argsort(places[: len(free)], kind="stable")
        steps = np.arange(len(order))
        ranks = steps + np.maximum.accumulate(np.searchsorted(free, places[order]) - steps)
        wrapped = ranks >= len(free)
        ranks[wrapped] = np.delete(np.arange(len(free)), ranks[~wrapped])[: np.count_nonzero(wrapped)]
        claimed[order] = buckets = free[ranks]
        self.keys[buckets], self.flags[buckets], self.ready[buckets] = keys[order], VALID, 1
        return claimed

    def _probe(self, keys: Array, starts: Array) -> Array:
        """The first bucket from each start that is free or holds the key, or -1 if there is none."""
        stops = starts.copy()
        waiting = np.flatnonzero((self.keys[starts] != keys) & (self.flags[starts] != 0))
        done, width = 1, 2
        # Each round looks at a wider window, so that a nearly full table costs a few rounds and not thousands.
        while len(waiting) and done < self.capacity:
            width = max(1, min(width, self.capacity - done, _MOST_PROBES_AT_ONCE // len(waiting)))
            window = np.arange(done, done + width)[:, None] + starts[waiting]
            window[window >= self.capacity] -= self.capacity
            ends = (self.keys[window] == keys[waiting]) | (self.flags[window] == 0)
            stops[waiting] = window[ends.argmax(axis=0), np.arange(len(waiting))]
            waiting = waiting[~ends.any(axis=0)]
            done, width = done + width, width * 3
        stops[waiting] = -1
        return stops
