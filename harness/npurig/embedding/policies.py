"""What the host decides for each key: its first row, whether it is admitted, and when it was last used."""

from __future__ import annotations

import numpy as np

from npurig.device.dtypes import Array

_GOLDEN = np.uint64(0x9E3779B97F4A7C15)
_ROWS_AT_ONCE = 2048


def _mixed(words: Array) -> Array:
    """SplitMix64's finalizer."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    mixed: Array = words ^ (words >> np.uint64(31))
    return mixed


def first_rows(keys: Array, dim: int, seed: int, low: float, high: float) -> Array:
    """Uniform rows. Checkpoints rely on these bits, which are the same on every processor and numpy release."""
    streams = _mixed(keys.view(np.uint64) ^ _mixed(np.array([seed], np.uint64) + _GOLDEN))
    columns = np.arange(1, dim + 1, dtype=np.uint64) * _GOLDEN
    rows = np.empty((len(keys), dim), np.float32)
    for start in range(0, len(keys), _ROWS_AT_ONCE):
        draws = _mixed(streams[start : start + _ROWS_AT_ONCE, None] + columns) >> np.uint64(40)
        rows[start : start + _ROWS_AT_ONCE] = low + draws.view(np.int64) * ((high - low) / 2**24)
    return rows


class Tally:
    """An integer for each of some keys."""

    def __init__(self) -> None:
        self._values: dict[int, int] = {}

    def get(self, keys: Array) -> Array:
        return np.array([self._values.get(key, 0) for key in keys.tolist()], np.int64)

    def set(self, keys: Array, values: Array | int) -> None:
        self._values.update(zip(keys.tolist(), np.broadcast_to(values, keys.shape).tolist(), strict=True))

    def forget(self, keys: Array) -> None:
        for key in keys.tolist():
            self._values.pop(key, None)

    def arrays(self) -> tuple[Array, Array]:
        keys = np.sort(np.array(list(self._values), np.int64))
        return keys, self.get(keys)
