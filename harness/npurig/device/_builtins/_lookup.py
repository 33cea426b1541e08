"""Dense lookups. They only move data, so they compare bit for bit."""

from __future__ import annotations

from typing import Any

from npurig.device._operator import Operator
from npurig.device.dtypes import DTYPES, Array

_ELEMENTS = [name for name in DTYPES if not name.startswith(("float8", "uint")) or name == "uint8"]
_IDS = ("int32", "int64")
_MAX_RANK = 8


def _embedding_layout(weight: Any, indices: Any) -> tuple[tuple[int, ...], Any]:
    if weight.ndim != 2:
        raise ValueError(f"weight must have 2 dimensions, and has {weight.ndim}")
    return _gather_layout(weight, 0, indices)


def _gather_layout(data: Any, dim: int, index: Any) -> tuple[tuple[int, ...], Any]:
    if not -data.ndim <= dim < data.ndim:
        raise ValueError(f"dim is {dim}, and the tensor has {data.ndim} dimensions")
    axis = dim % data.ndim
    shape = (*data.shape[:axis], *index.shape, *data.shape[axis + 1 :])
    if max(data.ndim, index.ndim, len(shape)) > _MAX_RANK:
        raise ValueError(f"a tensor may have at most {_MAX_RANK} dimensions")
    return shape, data.dtype


def _embedding_reference(weight: Array, indices: Array) -> Any:
    return weight[indices]


def _gather_reference(data: Array, dim: int, index: Array) -> Any:
    subscript: Any = (*[slice(None)] * (dim % data.ndim), index)
    return data[subscript]


OPERATORS = (
    Operator(
        "embedding",
        "aclnnEmbedding(const aclTensor *weight, const aclTensor *indices, const aclTensor *out)",
        outputs={"out": _embedding_layout},
        dtypes={"weight": _ELEMENTS, "indices": _IDS},
        reference=_embedding_reference,
    ),
    Operator(
        "gather",
        "aclnnGatherV2(const aclTensor *self, int64_t dim, const aclTensor *index, aclTensor *out)",
        outputs={"out": _gather_layout},
        dtypes={"self": _ELEMENTS, "index": _IDS},
        chips=("950", "910B", "910_93", "310P"),
        reference=_gather_reference,
    ),
)
