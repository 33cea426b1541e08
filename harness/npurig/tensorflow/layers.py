"""The Keras layer that owns a table."""

from __future__ import annotations

import random
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from npurig.device.errors import InputError
from npurig.embedding import HashTable
from npurig.tensorflow.lookup import lookup
from npurig.tensorflow.saved_state import load_saved_state, saved_state
from npurig.tensorflow.selection import current_selection
from npurig.tensorflow.serving import ServedTable
from npurig.tensorflow.versions import stamped, unstamped
from npurig.tensorflow.weight import TableWeight

_CONFIG_VERSION = 2  # in version 1, the seed is never None


@keras.saving.register_keras_serializable("npurig")
class HashEmbedding(keras.layers.Layer):  # type: ignore[misc]
    """Rows by int64 key, from a `HashTable` on the selected device. The arguments are the table's.

    Only training inserts keys. `TableAdamW` trains the table, and it is saved with the model.
    Without a `seed` it draws one, as an initializer does, and the weights that it loads bring theirs.
    """

    def __init__(
        self,
        capacity: int,
        dim: int,
        *,
        seed: int | None = None,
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
        if seed is None:
            self.table.config["seed"] = random.getrandbits(64)  # keras.utils.set_random_seed seeds this generator
        self.table._label = f"the table of layer {self.name}"
        self.supports_jit = False  # XLA cannot call back into Python
        with keras.name_scope(self.name):
            self._variable = TableWeight(self.table)
        self._variable.trainable = self.trainable
        self._served = ServedTable(self.table)  # an export finds it here
        self.built = True

    def call(self, ids: Any, training: bool | None = None) -> Any:
        insert = "now" if training else "never"
        if training is None:  # `fit` tells a model whose `call` has no such argument nothing, yet expects it to learn
            insert = "with the gradient"
        return tf.cast(lookup(self.table, ids, insert if self.trainable else "never"), self.compute_dtype)

    def compute_output_shape(self, input_shape: Sequence[int | None]) -> tuple[int | None, ...]:
        return *input_shape, self.table.dim

    def compute_output_spec(self, ids: Any, training: bool | None = None) -> Any:
        if not keras.backend.is_int_dtype(ids.dtype):  # as floats, large ids would silently become one another
            raise InputError(
                f"layer {self.name}: ids must be integers, not {ids.dtype}. "
                "Start the model with keras.Input(shape, dtype='int64')"
            )
        ragged = {"ragged": True} if getattr(ids, "ragged", False) else {}
        return keras.KerasTensor(self.compute_output_shape(ids.shape), self.compute_dtype, **ragged)

    def get_config(self) -> dict[str, Any]:
        seed = self.table.config["seed"] if self.table._seed_given else None
        return stamped(super().get_config() | self.table.config | {"seed": seed}, _CONFIG_VERSION)

    @classmethod
    def from_config(cls, config: dict[str, Any]) -> HashEmbedding:
        return cls(**unstamped(config, cls, _CONFIG_VERSION))

    def save_own_variables(self, store: Any) -> None:
        self.table.evict_cold()
        for name, array in saved_state(self.table).items():
            store[name] = array

    def load_own_variables(self, store: Any) -> None:
        names = list(store.keys())
        if "version" not in names:
            raise InputError(f"the file holds no table for the layer {self.name}")
        load_saved_state(self.table, {name: store[name][...] for name in names})
