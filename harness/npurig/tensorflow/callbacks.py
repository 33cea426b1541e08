"""Device work as a TensorFlow op."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.python.ops.resource_variable_ops import ResourceVariable
from tensorflow.python.saved_model import save_context

from npurig.runtime.device import Device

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


def exporting() -> bool:
    """Whether a function is being traced for a SavedModel. TensorFlow keeps such traces apart from the others."""
    return bool(save_context.in_save_context()) and not tf.executing_eagerly()


def run_on(device: Device, work: Callable[..., Any], inputs: Sequence[tf.Tensor], dtype: tf.DType, name: str) -> Any:
    """`work` takes arrays and returns a fresh one, since the tensor may share its memory."""
    device.context.check_open()
    work = device.callback(work)  # Keras replaces errors in eager mode too
    if tf.executing_eagerly():
        return tf.convert_to_tensor(work(*(np.asarray(each) for each in inputs)), dtype)
    graph = tf.compat.v1.get_default_graph()
    _keep_out_of_saved_models(graph, name)
    previous = _previous_op(graph)
    with tf.control_dependencies([*previous, *_write_order_variable(device, graph)]):
        output = tf.numpy_function(work, list(inputs), dtype, stateful=True, name=name)
    with tf.control_dependencies([output]):
        _write_order_variable(device, graph)
    previous[:] = [output.op]
    return output


def _enclosing_functions(graph: tf.Graph) -> Iterator[tf.Graph]:
    while graph.building_function:
        yield graph
        graph = graph.outer_graph


def _keep_out_of_saved_models(graph: tf.Graph, name: str) -> None:
    for function in _enclosing_functions(graph):
        function.mark_as_unsaveable(
            f"{name} calls back into npurig, so it would fail in another process. Export no training step, and give "
            "a tf.function with an input_signature in place of a concrete function, so that it is traced anew."
        )


def _write_order_variable(device: Device, graph: tf.Graph) -> list[tf.Operation]:
    """Writes a variable of the device's, since a branch or a call is ordered only by the variables that it uses."""
    if not (graph.building_function and tf.compat.v1.executing_eagerly_outside_functions()):
        return []
    if _derives_control_flow(graph):
        return []  # the gradient of a branch or a loop cannot capture a variable
    with tf.init_scope(), device.context.lock:
        variable = device.context.attachment(_order_variable)  # a tf.function may make one only in its first trace
    return [tf.raw_ops.AssignVariableOp(resource=variable.handle, value=True)]


def _order_variable() -> ResourceVariable:
    return ResourceVariable(False, trainable=False, name="turn")


def _derives_control_flow(graph: tf.Graph) -> bool:
    """Whether this is the gradient of a branch or a loop, or of a function that one calls."""
    functions = list(_enclosing_functions(graph))
    if any(hasattr(function, "_forward_graph") for function in functions):
        return True
    in_gradient = any(function.name.startswith("__backward_") for function in functions)
    return in_gradient and any(function.is_control_flow_graph for function in functions)


def _previous_op(graph: tf.Graph) -> list[tf.Operation]:
    """A list of at most one, for the caller to update."""
    # TensorFlow orders the ops of a traced function, but not those of the gradient function that it derives.
    if graph.building_function:
        previous: list[tf.Operation] = getattr(graph, "_npurig_previous_op", [])
        graph._npurig_previous_op = previous
        return previous
    last_ops = _last_ops.get()
    return [] if last_ops is None else last_ops.setdefault(graph, [])
