"""The symbols that come registered."""

from __future__ import annotations

from typing import Any

import tensorflow as tf

from npurig.device._needs import missing
from npurig.device.errors import InputError, UnsupportedError
from npurig.tensorflow._callbacks import run_on
from npurig.tensorflow._selection import selected_device
from npurig.tensorflow._symbols import register_symbol


@register_symbol(["ops.gelu", "ops.fast_gelu"])  # type: ignore[untyped-decorator]
@tf.autograph.experimental.do_not_convert  # type: ignore[untyped-decorator]
def gelu(x: Any) -> Any:
    """FastGelu, `x * sigmoid(1.702 * x)`, in every mode. It and its gradient run on the selected device."""
    device, x = selected_device(), tf.convert_to_tensor(x)
    if x.dtype not in (tf.float32, tf.float16, tf.bfloat16):
        raise InputError(f"npu.ops.gelu takes float32, float16 or bfloat16, not {x.dtype.name}")
    if lacking := missing(device.chip, ["fast_gelu", "fast_gelu_backward", x.dtype.name]):
        raise UnsupportedError(f"npu.ops.gelu needs {lacking[0]}, which {device.chip.name} lacks")

    def on_device(operator: str, *inputs: tf.Tensor) -> tf.Tensor:
        output = run_on(device, getattr(device.ops, operator), inputs, x.dtype, operator)
        output.set_shape(x.shape)
        return output

    def forward(x: tf.Tensor) -> Any:
        def backward(upstream: Any) -> tf.Tensor:
            return on_device("fast_gelu_backward", tf.convert_to_tensor(upstream), x)

        return on_device("fast_gelu", x), backward

    return tf.custom_gradient(forward)(x)
