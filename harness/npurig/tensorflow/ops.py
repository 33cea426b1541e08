"""The symbols that come registered."""

from __future__ import annotations

from functools import partial
from typing import Any

import tensorflow as tf

from npurig.device.errors import InputError, UnsupportedError
from npurig.runtime.needs import missing
from npurig.tensorflow.callbacks import exporting, run_on
from npurig.tensorflow.gradients import with_gradient
from npurig.tensorflow.selection import selected_device
from npurig.tensorflow.symbols import register_symbol


@register_symbol(["ops.gelu", "ops.fast_gelu"])  # type: ignore[untyped-decorator]
@tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
def gelu(x: Any) -> Any:
    """FastGelu, `x * sigmoid(1.702 * x)`, in every mode. It and its gradient run on the selected device."""
    x = tf.convert_to_tensor(x)
    if x.dtype not in (tf.float32, tf.float16, tf.bfloat16):
        raise InputError(f"npu.ops.gelu takes float32, float16 or bfloat16, not {x.dtype.name}")
    if exporting():
        wide = tf.cast(x, tf.float32)
        return tf.cast(wide * tf.sigmoid(1.702 * wide), x.dtype)
    device = selected_device()
    if lacking := missing(device.info, ["fast_gelu", "fast_gelu_backward", x.dtype.name]):
        raise UnsupportedError(f"npu.ops.gelu needs {lacking[0]}, which {device.chip.name} lacks")

    def on_device(operator: str, *inputs: tf.Tensor) -> tf.Tensor:
        output = run_on(device, getattr(device.ops, operator), inputs, x.dtype, operator)
        output.set_shape(x.shape)
        return output

    def gradient(upstream: Any, x: tf.Tensor) -> list[tf.Tensor]:
        backward = partial(on_device, "fast_gelu_backward")
        captured = tf.identity(x)  # the gradient may be built in another graph than x
        return [with_gradient(backward, _second_order, tf.convert_to_tensor(upstream), captured)]

    return with_gradient(partial(on_device, "fast_gelu"), gradient, x)


def _second_order(outer: tf.Tensor, upstream: tf.Tensor, x: tf.Tensor) -> list[tf.Tensor]:
    """On the host, since no operator gives it. Without it a gradient penalty would silently lose a term."""
    gate = tf.sigmoid(1.702 * x)
    gate_slope = 1.702 * gate * (1 - gate)
    return [outer * (gate + x * gate_slope), outer * upstream * gate_slope * (2 + 1.702 * x * (1 - 2 * gate))]
