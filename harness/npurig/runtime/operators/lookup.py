"""Dense lookups. Those that only move data compare bit for bit."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from npurig.device.chips import Chip
from npurig.device.dtypes import DTYPES, Array
from npurig.runtime.operator import Operator

_ELEMENTS = [name for name in DTYPES if not name.startswith(("float8", "uint")) or name == "uint8"]
_IDS = ("int32", "int64")
_MAX_RANK = 8
_FLOATS = ("float32", "float16", "bfloat16")
_TRAINING_CHIPS = ("950", "910B", "910_93")
# A card adds in an order of its own.
_SUM_RULES = {"float32": "rtol=1e-4,atol=1e-4", "float16": "mixed", "bfloat16": "mixed"}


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


def _bag_layout(output: str) -> Any:
    def layout(weight: Any, indices: Any, offsets: Any, *options: Any, chip: Chip) -> tuple[tuple[int, ...], Any]:
        _, mode, _, _, include_last_offset, _ = options
        if (weight.ndim, offsets.ndim) != (2, 1):
            raise ValueError(f"weight and offsets must have 2 and 1 dimensions, not {weight.ndim} and {offsets.ndim}")
        bags = offsets.shape[0] - bool(include_last_offset)
        on_950 = chip.family == "950"
        shapes = {
            "output": (bags, weight.shape[1]),
            "offset2bag": (math.prod(indices.shape),),
            "bagSize": offsets.shape if on_950 else (bags,),
            "maxIndices": (bags, weight.shape[1]) if mode not in (0, 1) else (0,) if on_950 else (bags,),
        }
        return shapes[output], weight.dtype if output == "output" else np.promote_types(indices.dtype, offsets.dtype)

    return layout


def _backward_layout(grad: Any, indices: Any, rows: int, *options: Any) -> tuple[tuple[int, ...], Any]:
    if not grad.ndim or math.prod(grad.shape[:-1]) != math.prod(indices.shape):
        raise ValueError(f"grad {list(grad.shape)} does not have one row for each of indices {list(indices.shape)}")
    return (rows, grad.shape[-1]), grad.dtype


def _backward_reference(grad: Array, indices: Array, rows: int, padding: int, by_frequency: bool) -> Any:
    ids = indices.reshape(-1)
    columns = grad.reshape(len(ids), grad.shape[-1]).T
    sums = np.stack([np.bincount(ids, column, rows) for column in columns], axis=1)
    sums[padding : padding + 1] = 0
    return sums / np.bincount(ids, minlength=rows).clip(1)[:, None] if by_frequency else sums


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
    Operator(
        "index_copy",
        "aclnnInplaceIndexCopy(aclTensor *selfRef, int64_t dim, const aclTensor *index, const aclTensor *source)",
        in_place=["selfRef"],
        dtypes={"selfRef": _FLOATS, "index": _IDS, "source": _FLOATS},
        chips=_TRAINING_CHIPS,
    ),
    Operator(
        "embedding_bag",
        """aclnnEmbeddingBag(const aclTensor *weight, const aclTensor *indices, const aclTensor *offsets,
            bool scaleGradByFreq, int64_t mode, bool sparse, const aclTensor *perSampleWeights, bool includeLastOffset,
            int64_t paddingIdx, aclTensor *output, aclTensor *offset2bag, aclTensor *bagSize, aclTensor *maxIndices)""",
        outputs={name: _bag_layout(name) for name in ("output", "offset2bag", "bagSize", "maxIndices")},
        defaults={
            "scaleGradByFreq": False,
            "mode": 0,
            "sparse": False,
            "perSampleWeights": None,
            "includeLastOffset": False,
            "paddingIdx": -1,
        },
        dtypes={"weight": _FLOATS, "indices": _IDS, "offsets": _IDS, "perSampleWeights": _FLOATS},
        chips=(*_TRAINING_CHIPS, "310P"),
        rule=_SUM_RULES,
    ),
    Operator(
        "embedding_dense_backward",
        """aclnnEmbeddingDenseBackward(const aclTensor *grad, const aclTensor *indices, uint64_t numWeights,
            uint64_t paddingIdx, bool scaleGradByFreq, const aclTensor *out)""",
        outputs={"out": _backward_layout},
        defaults={"paddingIdx": 2**64 - 1, "scaleGradByFreq": False},
        dtypes={"grad": _FLOATS, "indices": _IDS},
        chips=_TRAINING_CHIPS,
        rule=_SUM_RULES,
        reference=_backward_reference,
    ),
)
