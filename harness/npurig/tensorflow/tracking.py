"""A table in the graph of objects that `tf.train.Checkpoint` walks."""

from __future__ import annotations

import functools
from typing import Any

import tensorflow as tf

from npurig.device.dtypes import Array
from npurig.embedding import HashTable
from npurig.tensorflow.callbacks import run_on
from npurig.tensorflow.saved_state import load_packed, packed

_Trackable: Any = tf.__internal__.tracking.Trackable
_VALUE = "VARIABLE_VALUE"  # as a variable names its tensor, so that one can take the place of a `_PackedState`


class TrackedTable(_Trackable):  # type: ignore[misc]
    """Gives the state to a checkpoint, and not to a SavedModel, which could not call back to restore it."""

    def __init__(self, table: HashTable) -> None:
        self._state = _PackedState(table)

    def _trackable_children(self, save_type: str = "checkpoint", **_: Any) -> dict[str, Any]:
        return {"state": self._state} if save_type == "checkpoint" else {}


class _PackedState(_Trackable):  # type: ignore[misc]
    """TensorFlow's public `PythonState` would not do: in a `tf.function` it saves the state at tracing, ever after."""

    def __init__(self, table: HashTable) -> None:
        self._table = table

    def _serialize_to_tensors(self) -> dict[str, tf.Tensor]:
        return {_VALUE: run_on(self._table.device, functools.partial(packed, self._table), [], tf.uint8, "NpuSave")}

    def _restore_from_tensors(self, restored_tensors: dict[str, tf.Tensor]) -> Any:
        def restore(data: Array) -> bool:
            load_packed(self._table, data)
            return True

        return run_on(self._table.device, restore, [restored_tensors[_VALUE]], tf.bool, "NpuRestore")

    def _copy_trackable_to_cpu(self, object_map: dict[Any, Any]) -> None:
        """For a checkpoint that is written in the background."""
        if self not in object_map:
            object_map[self] = tf.Variable(tf.zeros([0], tf.uint8), shape=[None], trainable=False)
        object_map[self].assign(packed(self._table))
