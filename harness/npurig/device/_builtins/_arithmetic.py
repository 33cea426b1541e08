"""Elementwise arithmetic."""

from __future__ import annotations

from typing import Any

import numpy as np

from npurig.device._operator import Operator
from npurig.device.dtypes import Array


def _broadcast_layout(left: Any, right: Any, alpha: float) -> tuple[tuple[int, ...], Any]:
    if left.dtype != right.dtype:
        raise ValueError(f"type promotion is not modelled, and the inputs are {left.dtype} and {right.dtype}")
    return np.broadcast_shapes(left.shape, right.shape), left.dtype


def _add_reference(left: Array, right: Array, alpha: float) -> Any:
    return left + alpha * right


OPERATORS = (
    Operator(
        "add",
        "aclnnAdd(const aclTensor *self, const aclTensor *other, const aclScalar *alpha, aclTensor *out)",
        outputs={"out": _broadcast_layout},
        defaults={"alpha": 1},
        rule="ulp:1",
        reference=_add_reference,
    ),
)
