"""A custom gradient that also works in nested branches and loops."""

from __future__ import annotations

import uuid
from collections.abc import Callable
from typing import Any

import tensorflow as tf
from tensorflow.python.eager import record


def with_gradient(compute: Callable[..., Any], gradient: Callable[..., Any], *inputs: tf.Tensor) -> Any:
    """`compute(*inputs)`, whose gradients are the list `gradient(upstream, *inputs)`.

    TensorFlow copies a branch's graph before it derives it. `tf.custom_gradient` would leave `gradient` with the
    tensors of the original, so here it gets those of the op that is being derived.
    """
    with record.stop_recording():
        output = compute(*inputs)
        if not tf.executing_eagerly():
            name = f"NpuGradient{uuid.uuid4().hex}"
            tf.RegisterGradient(name)(lambda op, upstream, *_: [None, *gradient(upstream, *op.inputs[1:])])
            with tf.compat.v1.get_default_graph().gradient_override_map({"IdentityN": name}):
                output = tf.identity_n([output, *inputs])[0]
    record.record_operation("NpuGradient", [output], list(inputs), lambda upstream: gradient(upstream, *inputs))
    return output
