"""Lookup in a hash table, its gradient, and the step that applies it."""

from __future__ import annotations

import dataclasses
import functools
from collections import defaultdict
from collections.abc import Iterable
from typing import Any, Literal

import tensorflow as tf

from npurig.device.dtypes import Array
from npurig.device.errors import InputError
from npurig.embedding import AdamW, HashTable, table_of
from npurig.embedding.hash_table import as_table
from npurig.embedding.inputs import as_keys
from npurig.embedding.local import track_lookup
from npurig.tensorflow.callbacks import exporting, run_on
from npurig.tensorflow.serving import served_lookup
from npurig.tensorflow.tracking import TrackedTable


def table_variable(table: HashTable) -> Any:
    """An empty stand-in to differentiate against. Its gradient is `IndexedSlices` whose indices are raw keys."""
    table = as_table(table)
    with tf.init_scope():
        if tf.executing_eagerly():
            if "_tensorflow_variable" not in vars(table):
                stand_for(table, tf.Variable(tf.zeros([0, table.dim]), name="table"))
            return vars(table)["_tensorflow_variable"]
        # A v1 graph differentiates against any tensor, and a constant needs no initializer.
        graph = tf.compat.v1.get_default_graph()
        constants = graph._npurig_tables = getattr(graph, "_npurig_tables", {})
        if table not in constants:
            constants[table] = tf.zeros([0, table.dim], name="table")
            constants[table]._npurig_table = table
        return constants[table]


def stand_for(table: HashTable, variable: Any) -> None:
    """Whatever saves or restores the variable then does so with the table."""
    if "_tensorflow_tracked" not in vars(table):
        vars(table)["_tensorflow_tracked"] = TrackedTable(table)
    vars(table)["_tensorflow_variable"] = variable
    variable._npurig_table = table
    variable._track_trackable(vars(table)["_tensorflow_tracked"], "contents")


def table_behind(variable: Any) -> HashTable | None:
    return getattr(variable, "_npurig_table", None)


def embedding_lookup(table: HashTable, ids: Any, *, insert: bool = True) -> Any:
    """Float32 rows of shape `ids.shape + [dim]`, from the table's own device. `insert` is as in `HashTable.lookup`.

    Differentiate against `table_variable(table)`, or against the result as in RecSDK.
    """
    return lookup(table, ids, "now" if insert else "never")


@tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
def lookup(table: HashTable, ids: Any, insert: Literal["now", "with the gradient", "never"]) -> Any:
    if isinstance(ids, tf.RaggedTensor):
        return ids.with_flat_values(lookup(table, ids.flat_values, insert))
    variable, ids = table_variable(table), _as_ids(ids)
    if exporting():
        return served_lookup(table, ids)
    find = functools.partial(table.lookup, insert=insert == "now")
    found = run_on(table.device, find, [ids], tf.float32, "NpuLookup")
    found.set_shape(ids.shape.concatenate([table.dim]))
    with tf.control_dependencies([found]):  # a step must find its keys inserted, even if the gradient is constant
        keys = tf.identity(tf.reshape(tf.cast(ids, tf.int64), [-1]))

    def gradient(upstream: Any) -> Any:
        return None, _by_key(upstream, _inserted(keys, table) if insert == "with the gradient" else keys, table)

    rows = tf.custom_gradient(lambda rows, _: (tf.identity(rows), gradient))(found, tf.convert_to_tensor(variable))
    rows._npurig_keys = keys
    track_lookup(rows, table)
    return rows


def _as_ids(ids: Any) -> tf.Tensor:
    if isinstance(ids, tf.SparseTensor):
        raise InputError("ids must be dense or ragged. Of a SparseTensor, look up its `values`")
    tensor = tf.convert_to_tensor(ids if tf.is_tensor(ids) else as_keys(ids))
    if not (tensor.dtype.is_integer or _in_discarded_trace()):
        raise InputError(
            f"ids must be integers, not {tensor.dtype.name}. "
            "Keras takes floats for a subclassed model unless it is saved with model.export(path, input_signature=...)"
        )
    return tensor


def _in_discarded_trace() -> bool:
    """`model.export` also traces a subclassed model with floats. Were that trace run, the table would refuse them."""
    return not exporting() and getattr(tf.compat.v1.get_default_graph(), "name", None) == "serving_default"


def _inserted(keys: tf.Tensor, table: HashTable) -> tf.Tensor:
    captured = tf.identity(keys)
    with tf.control_dependencies([run_on(table.device, table.lookup, [captured], tf.float32, "NpuLookup")]):
        return tf.identity(captured)


def _by_key(gradient: Any, keys: tf.Tensor, table: HashTable) -> tf.IndexedSlices:
    values = tf.reshape(tf.convert_to_tensor(gradient), [-1, table.dim])
    captured = tf.identity(keys)  # the gradient may be built in another graph than the keys
    return tf.IndexedSlices(values, captured, tf.constant([0, table.dim]))


@tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
def apply_gradients(optimizer: AdamW, pairs: Iterable[tuple[Any, Any]], *, learning_rate: Any = None) -> Any:
    """One step for each table. In a v1 graph, returns the op to run.

    :param pairs: each gradient with what it was taken against: a table's variable, or the result of a lookup.
    :param learning_rate: a number or a tensor to use in place of the optimizer's.
    """
    if not isinstance(optimizer, AdamW):
        raise InputError(f"the optimizer must be an npurig.embedding.AdamW, not {type(optimizer).__name__}")
    by_table: defaultdict[HashTable, list[tf.IndexedSlices]] = defaultdict(list)
    for gradient, source in pairs:
        table = table_behind(source) or table_of(source)
        by_table[table].append(_slices(gradient, source, table))
    rate = optimizer.learning_rate if learning_rate is None else learning_rate
    rate = tf.cast(tf.convert_to_tensor(rate, dtype_hint=tf.float64), tf.float64)
    steps = []
    for table, parts in by_table.items():
        keys, values = tf.concat([part.indices for part in parts], 0), tf.concat([part.values for part in parts], 0)
        step = functools.partial(_step, optimizer, table)
        steps.append(run_on(table.device, step, [keys, values, rate], tf.bool, "NpuApplyAdamW"))
    return None if tf.compat.v1.executing_eagerly_outside_functions() else tf.group(steps)


def _slices(gradient: Any, source: Any, table: HashTable) -> tf.IndexedSlices:
    if gradient is None:
        raise InputError(f"the gradient for {table._label} is None. Look up inside the tape, and use the rows")
    if table_behind(source) is None:
        if not hasattr(source, "_npurig_keys"):
            raise InputError("these rows come from npurig.embedding's lookup, which AdamW.apply_gradients serves")
        return _by_key(gradient, source._npurig_keys, table)
    if not isinstance(gradient, tf.IndexedSlices):
        raise InputError(f"the gradient for {table._label} has been made dense, and so has lost its keys")
    return gradient


def _step(optimizer: AdamW, table: HashTable, keys: Array, gradients: Array, rate: Array) -> bool:
    dataclasses.replace(optimizer, learning_rate=float(rate)).apply(table, keys, gradients)
    return True
