"""A side index that spares large batches the device's hash and its probing."""

from __future__ import annotations

import numpy as np

from npurig.device._buckets import Buckets
from npurig.device.dtypes import Array

_MULTIPLIERS = np.uint64(0x9E3779B97F4A7C15), np.uint64(0xD6E8FEB86659FD93)
_CHUNK = 1 << 14


class SideIndex:
    """The buckets of most live keys that have been seen. It holds until a key is evicted or the table is rewritten.

    Multiplying by an odd number loses nothing, so a product's top bits choose a slot and the rest identify the key
    exactly. They share one word with the multiplier's number and the bucket plus 1. Each key has two slots.
    """

    def __init__(self, capacity: int) -> None:
        self._bits = np.uint64(capacity.bit_length() + 1)
        self._capacity = np.uint64(capacity)
        self._entries = np.zeros(1 << int(self._bits), np.uint64)

    @staticmethod
    def suits(buckets: Buckets) -> bool:
        """Whether it would add at most 40% to the table's memory."""
        return 16 << buckets.capacity.bit_length() <= 0.4 * buckets.data.nbytes

    def _slots_and_tags(self, keys: Array, choice: int) -> tuple[Array, Array]:
        tags: Array = keys.view(np.uint64) * _MULTIPLIERS[choice]
        slots = tags >> (np.uint64(64) - self._bits)
        tags <<= self._bits
        tags += np.uint64(1 + (choice << int(self._bits) - 1))
        return slots.view(np.int64), tags

    def remember(self, keys: Array, places: Array) -> None:
        keys, places = keys[places >= 0], places[places >= 0]
        for choice in range(len(_MULTIPLIERS)):
            slots, tags = self._slots_and_tags(keys, choice)
            entries, free = tags + places.astype(np.uint64), self._entries[slots] == 0
            self._entries[slots[free]] = entries[free]
            lost = self._entries[slots] != entries
            keys, places = keys[lost], places[lost]

    def find(self, keys: Array) -> tuple[Array, Array]:
        """Each key's bucket, and the places of the keys that the index does not know, whose buckets read 0."""
        places, unknown = np.empty(len(keys), np.uint64), []
        for start in range(0, len(keys), _CHUNK):
            part = slice(start, start + _CHUNK)
            unknown.append(start + self._read(keys[part], 0, places[part]))
        rest = np.concatenate(unknown)
        second = np.empty(len(rest), np.uint64)
        missed = self._read(keys[rest], 1, second)
        second[missed] = 0
        places[rest] = second
        return places.view(np.int64), rest[missed]

    def _read(self, keys: Array, choice: int, places: Array) -> Array:
        slots, tags = self._slots_and_tags(keys, choice)
        self._entries.take(slots, out=places, mode="clip")
        places -= tags
        return np.flatnonzero(places >= self._capacity)
