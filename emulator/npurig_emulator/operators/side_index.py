"""A side index that spares large batches the device's hash and its probing."""

from __future__ import annotations

import numpy as np

from npurig.device.dtypes import Array
from npurig.hash_tables.buckets import Buckets

MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_CHUNK = 1 << 14
_ATTEMPTS = 5


class SideIndex:
    """The buckets of most live keys that have been seen. It holds until a key is evicted or the table is rewritten.

    Each key has two slots. Multiplying by an odd number loses nothing, so a product's top bits choose the slot and
    the rest identify the key exactly. They share one word with a code: 1, plus the bucket, plus the capacity if this
    is the key's second slot. Where that code would not fit, the key has only its first.
    """

    def __init__(self, buckets: Buckets) -> None:
        self._capacity = buckets.capacity
        self._bits = self._capacity.bit_length()
        if _affordable(self._bits + 1, buckets):
            self._bits += 1
        self._entries = np.zeros(1 << self._bits, np.uint64)
        self._coin = np.random.default_rng(0)  # in a fixed order, two keys can push each other out for ever
        self._buckets_that_fit = self._capacity, min(self._capacity, len(self._entries) - 1 - self._capacity)

    @staticmethod
    def suits(buckets: Buckets) -> bool:
        return _affordable(buckets.capacity.bit_length(), buckets)

    def remember(self, buckets: Buckets, places: Array) -> None:
        """Cuckoo hashing: a key with no free slot pushes another out. The last few pushed out stay unknown."""
        places = places[places >= 0]
        for attempt in range(_ATTEMPTS):
            for choice in (0, 1):
                places = self._put(buckets, places, choice, push=False)
            if not len(places) or attempt == _ATTEMPTS - 1:
                return
            places = self._put(buckets, places, int(self._coin.integers(2)), push=True)

    def find(self, keys: Array) -> tuple[Array, Array]:
        """Each key's bucket, and the places of the keys that the index does not know, whose buckets read 0."""
        places, unknown = np.empty(len(keys), np.uint64), []
        for start in range(0, len(keys), _CHUNK):
            some_keys, their_places = keys[start : start + _CHUNK], places[start : start + _CHUNK]
            rest = self._read(some_keys, 0, their_places)
            second = np.empty(len(rest), np.uint64)
            missed = self._read(some_keys.take(rest), 1, second)
            second[missed] = 0
            their_places[rest] = second
            unknown.append(start + rest[missed])
        return places.view(np.int64), np.concatenate(unknown)

    def _put(self, buckets: Buckets, places: Array, choice: int, *, push: bool) -> Array:
        """Returns the buckets whose keys are left without a slot."""
        slots, entries = self._slots_and_tags(buckets.keys[places], choice)
        entries += places.astype(np.uint64)
        before, fits = self._entries[slots], places < self._buckets_that_fit[choice]
        written = fits if push else fits & (before == 0)
        self._entries[slots[written]] = entries[written]
        won = fits & (self._entries[slots] == entries)
        codes = before[won & (before != 0) & (before != entries)].view(np.int64) & len(self._entries) - 1
        return np.append(places[~won], (codes - 1) % self._capacity)

    def _read(self, keys: Array, choice: int, places: Array) -> Array:
        slots, tags = self._slots_and_tags(keys, choice)
        self._entries.take(slots, out=places, mode="clip")
        places -= tags
        return (places >= self._buckets_that_fit[choice]).nonzero()[0]

    def _slots_and_tags(self, keys: Array, choice: int) -> tuple[Array, Array]:
        tags: Array = keys.view(np.uint64) * MULTIPLIERS[choice]
        slots = tags >> np.uint64(64 - self._bits)
        tags <<= np.uint64(self._bits)
        tags += np.uint64(1 + choice * self._capacity)
        return slots.view(np.int64), tags


def _affordable(bits: int, buckets: Buckets) -> bool:
    """Whether so many slots add at most a quarter to the table's memory."""
    return 8 << bits <= buckets.data.nbytes // 4
