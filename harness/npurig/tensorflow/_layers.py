"""The Keras layer that owns a table."""

from __future__ import annotations

from typing import Any

import keras
import tensorflow as tf

from npurig.device.errors import InputError
from npurig.embedding import HashTable
from npurig.tensorflow._lookup import embedding_lookup, stand_for
from npurig.tensorflow._selection import current_selection
from npurig.tensorflow._versions import stamped, unstamped


@keras.saving.register_keras_serializable("npurig")
class HashEmbedding(keras.layers.Layer):  # type: ignore[misc]
    """Rows by int64 key, from a `HashTable` on the selected device. The arguments are the table's.

    Only training inserts keys. `TableAdamW` trains the table, and it is saved with the model.
    """

    def __init__(
        self,
        capacity: int,
        dim: int,
        *,
        seed: int = 0,
        init_range: tuple[float, float] = (-0.05, 0.05),
        min_used_times: int | None = None,
        max_cold_secs: int | None = None,
        **options: Any,
    ) -> None:
        super().__init__(**{"autocast": False} | options)
        devices, ranks = current_selection()
        self.table = HashTable(
            devices,
            capacity,
            dim,
            ranks=ranks,
            seed=seed,
            init_range=init_range,
            min_used_times=min_used_times,
            max_cold_secs=max_cold_secs,
        )
        self.supports_jit = False  # XLA cannot call back into Python
        self._variable = _TableVariable(self.table.dim)
        self._variable.trainable = self.trainable
        stand_for(self.table, self._variable)
        self.built = True

    def call(self, ids: Any, training: bool = False) -> Any:
        rows = embedding_lookup(self.table, ids, insert=bool(training) and self.trainable)
        return tf.cast(rows, self.compute_dtype)

    def get_config(self) -> dict[str, Any]:
        return stamped(super().get_config() | self.table.config)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> HashEmbedding:
        return cls(**unstamped(config, cls))

    def save_own_variables(self, store: Any) -> None:
        self.table.evict_cold()
        for name, array in self.table.state().items():
            store[name] = array

    def load_own_variables(self, store: Any) -> None:
        names = list(store.keys())
        if "version" not in names:
            raise InputError(f"the file holds no table for the layer {self.name}")
        self.table.load_state({name: store[name][...] for name in names})

    def finalize_state(self) -> None:
        """Keras calls this after it has read a layer's weights from a legacy file."""
        raise InputError(f"a legacy .h5 file holds no table for the layer {self.name}. Save as .keras or .weights.h5")


class _TableVariable(keras.Variable):  # type: ignore[misc]
    """Stands for the table among the model's weights. Keras's own optimizers would fail on it obscurely."""

    def __init__(self, dim: int) -> None:
        super().__init__("zeros", (0, dim), "float32", autocast=False, name="table")
        self.overwrite_with_gradient = True  # so they pass the gradient to `assign` before anything else

    def assign(self, value: Any) -> Any:
        if isinstance(value, tf.IndexedSlices):
            raise InputError("Keras's own optimizers cannot train a HashEmbedding. Use npurig.tensorflow.TableAdamW")
        return super().assign(value)
