"""Elementwise arithmetic."""

from __future__ import annotations

from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig.runtime.operator import Operator


def _broadcast_layout(left: Any, right: Any, alpha: float) -> tuple[tuple[int, ...], Any]:
    if left.dtype != right.dtype:
        raise ValueError(f"type promotion is not modelled, and the inputs are {left.dtype} and {right.dtype}")
    return np.broadcast_shapes(left.shape, right.shape), left.dtype


def _add_reference(left: Array, right: Array, alpha: float) -> Any:
    return left + alpha * right


def _gradient_layout(grad: Any, x: Any) -> tuple[tuple[int, ...], Any]:
    if (grad.shape, grad.dtype) != (x.shape, x.dtype):
        raise ValueError(f"gradOutput is {grad.dtype}{list(grad.shape)}, and self is {x.dtype}{list(x.shape)}")
    return x.shape, x.dtype


def _gate(x: Array) -> Any:
    return (1 + np.tanh(0.851 * x)) / 2


def _fast_gelu_reference(x: Array) -> Any:
    return x * _gate(x)


def _fast_gelu_backward_reference(grad: Array, x: Array) -> Any:
    return grad * _gate(x) * (1 + 1.702 * x * _gate(-x))


_FLOATS = ("float32", "float16", "bfloat16")
_GELU: dict[str, Any] = {
    "chips": ("950", "910B", "910_93"),
    "rule": {"float32": "rtol=2e-5,atol=2e-6", "float16": "rtol=2e-3,atol=2e-6", "bfloat16": "rtol=1.6e-2,atol=2e-6"},
}

OPERATORS = (
    Operator(
        "fast_gelu",
        "aclnnFastGelu(const aclTensor *self, aclTensor *out)",
        outputs={"out": "self"},
        dtypes={"self": _FLOATS},
        reference=_fast_gelu_reference,
        **_GELU,
    ),
    Operator(
        "fast_gelu_backward",
        "aclnnFastGeluBackward(const aclTensor *gradOutput, const aclTensor *self, aclTensor *gradInput)",
        outputs={"gradInput": _gradient_layout},
        dtypes={"gradOutput": _FLOATS, "self": _FLOATS},
        reference=_fast_gelu_backward_reference,
        **_GELU,
    ),
    Operator(
        "add",
        "aclnnAdd(const aclTensor *self, const aclTensor *other, const aclScalar *alpha, aclTensor *out)",
        outputs={"out": _broadcast_layout},
        defaults={"alpha": 1},
        rule="ulp:1",
        reference=_add_reference,
    ),
)
