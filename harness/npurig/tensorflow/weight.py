"""A table among a Keras model's weights."""

from __future__ import annotations

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from npurig.device.dtypes import Array
from npurig.device.errors import InputError
from npurig.embedding import HashTable
from npurig.tensorflow.lookup import stand_for, table_behind, table_variable
from npurig.tensorflow.saved_state import load_packed, packed


class TableWeight(keras.Variable):  # type: ignore[misc]
    """In a graph it is the table's empty stand-in. Read or assigned as an array, it is the whole table, packed."""

    def __init__(self, table: HashTable) -> None:
        self._table, self._stand_in = table, table_variable(table)
        super().__init__("zeros", (0, table.dim), "float32", autocast=False, name="table")
        # Keras's own optimizers would fail on it obscurely. This way they first pass the gradient to `assign`.
        self.overwrite_with_gradient = True
        stand_for(table, self)

    @property
    def value(self) -> Any:
        return self._stand_in

    @property
    def shape(self) -> tf.TensorShape:
        return _OrPacked([0, self._table.dim])

    def numpy(self) -> Array:
        return packed(self._table)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.numpy(), dtype)

    def assign(self, value: Any) -> Any:
        if isinstance(value, tf.IndexedSlices):
            raise InputError("Keras's own optimizers cannot train a HashEmbedding. Use npurig.tensorflow.TableAdamW")
        if not tf.executing_eagerly():
            raise InputError(f"{self._table._label} cannot be assigned in a graph. Assign it outside the tf.function")
        source = table_behind(value)
        load_packed(self._table, np.asarray(value) if source is None else packed(source))
        return value


class _OrPacked(tf.TensorShape):  # type: ignore[misc]
    """`set_weights` demands the weight's shape of an array, and a packed table may have any length."""

    def __ne__(self, other: Any) -> bool:
        return len(other) != 1 and not self == other
