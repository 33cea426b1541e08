"""A table's lookup in TensorFlow's own ops, for a SavedModel that runs without npurig."""

from __future__ import annotations

import functools
from typing import Any

import numpy as np
import tensorflow as tf

from npurig.device.errors import InputError
from npurig.embedding import HashTable

_GOLDEN = 0x9E3779B97F4A7C15


def served_lookup(table: HashTable, ids: tf.Tensor) -> tf.Tensor:
    if "_tensorflow_served" not in vars(table):
        raise InputError(f"{table._label} cannot go into a SavedModel: only the table of a HashEmbedding can")
    return vars(table)["_tensorflow_served"].lookup(ids)


class ServedTable(tf.__internal__.tracking.Trackable):  # type: ignore[misc]
    """A copy in TensorFlow's hash tables, which each export fills anew.

    Constants would be stale when TensorFlow reuses a trace, and Keras cannot load variables that change their size.
    """

    def __init__(self, table: HashTable) -> None:
        self._table = table
        vars(table)["_tensorflow_served"] = self

    @functools.cached_property
    def _copies(self) -> dict[str, Any]:
        with tf.init_scope():
            return {
                "rows": tf.lookup.experimental.MutableHashTable(tf.int64, tf.float32, tf.zeros([self._table.dim])),
                "seed": tf.lookup.experimental.MutableHashTable(tf.int64, tf.int64, 0),
            }

    def _trackable_children(self, save_type: str = "checkpoint", **_: Any) -> dict[str, Any]:
        if save_type == "checkpoint":
            return {}
        state, seed = self._table.state(), np.array([self._table.config["seed"]], np.uint64).view(np.int64)
        for name, keys, values in ("rows", state["keys"], state["rows"]), ("seed", np.zeros(1, np.int64), seed):
            tf.raw_ops.LookupTableImportV2(table_handle=self._copies[name].resource_handle, keys=keys, values=values)
        return dict(self._copies)

    def _lookup_dependency(self, *_: Any) -> None:
        """TensorFlow asks this when it restores a model from a SavedModel, which would pass the table by."""
        raise InputError(f"a SavedModel is for serving, and holds no table to restore {self._table._label} from")

    def lookup(self, ids: tf.Tensor) -> tf.Tensor:
        """The same bits as `HashTable.lookup(ids, insert=False)`."""
        keys = tf.reshape(tf.cast(ids, tf.int64), [-1])
        absent_rows = None if self._table.config["min_used_times"] else self._first_rows(keys)
        rows = self._copies["rows"].lookup(keys, absent_rows)
        rows = tf.reshape(rows, tf.concat([tf.shape(ids), [self._table.dim]], 0))
        return tf.ensure_shape(rows, ids.shape.concatenate([self._table.dim]))

    def _first_rows(self, keys: tf.Tensor) -> tf.Tensor:
        """`npurig.embedding.policies.first_rows`, step for step."""
        low, high = self._table.config["init_range"]
        seed = tf.bitcast(self._copies["seed"].lookup(tf.constant(0, tf.int64)), tf.uint64)
        streams = _mixed(tf.bitwise.bitwise_xor(tf.bitcast(keys, tf.uint64), _mixed(seed + _word(_GOLDEN))))
        columns = np.arange(1, self._table.dim + 1, dtype=np.uint64) * np.uint64(_GOLDEN)
        draws = tf.bitwise.right_shift(_mixed(streams[:, None] + columns), _word(40))
        return tf.cast(low + tf.cast(draws, tf.float64) * ((high - low) / 2**24), tf.float32)


def _word(value: int) -> tf.Tensor:
    return tf.constant(np.uint64(value))


def _mixed(words: Any) -> tf.Tensor:
    for shift, factor in (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB), (31, 1):
        words = tf.bitwise.bitwise_xor(words, tf.bitwise.right_shift(words, _word(shift))) * _word(factor)
    return words
