"""Device work as a TensorFlow op."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import tensorflow as tf

from npurig.device._device import Device

_last_ops: ContextVar[dict[tf.Graph, list[tf.Operation]] | None] = ContextVar("npurig.tensorflow.last", default=None)


@contextmanager
def in_order() -> Iterator[None]:
    """In a v1 graph, each device op built in the block waits for the one before, so fetching it runs that one too.

    It is not the default, because fetching a prediction would then run a training step that was built earlier.
    Eager mode and `tf.function` are always in order.
    """
    outer = _last_ops.get()
    token = _last_ops.set({} if outer is None else outer)
    try:
        yield
    finally:
        _last_ops.reset(token)


def run_on(device: Device, work: Callable[..., Any], inputs: Sequence[tf.Tensor], dtype: tf.DType, name: str) -> Any:
    """`work` takes arrays and returns a fresh one, since the tensor may share its memory."""
    device._check_open()
    work = device.callback(work)  # Keras replaces errors in eager mode too
    if tf.executing_eagerly():
        return tf.convert_to_tensor(work(*(np.asarray(each) for each in inputs)), dtype)
    previous = _previous_op(tf.compat.v1.get_default_graph())
    with tf.control_dependencies(previous):
        output = tf.numpy_function(work, list(inputs), dtype, stateful=True, name=name)
    previous[:] = [output.op]
    return output


def _previous_op(graph: tf.Graph) -> list[tf.Operation]:
    """A list of at most one, for the caller to update."""
    # TensorFlow orders the ops of a traced function, but not those of the gradient function that it derives.
    if graph.building_function:
        previous: list[tf.Operation] = getattr(graph, "_npurig_previous_op", [])
        graph._npurig_previous_op = previous
        return previous
    last_ops = _last_ops.get()
    return [] if last_ops is None else last_ops.setdefault(graph, [])
