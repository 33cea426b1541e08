"""The hash-table operators of the 950. They have no aclnn function, so their signatures restate their GE prototypes."""

from __future__ import annotations

import math
from typing import Any

from npurig.runtime.operator import Operator

_ADAMW_FLOATS = ("m", "v", "beta1_power", "beta2_power", "lr", "weight_decay", "beta1", "beta2", "epsilon", "grad")
_ON_950: dict[str, Any] = {"chips": ["950"], "route": "graph"}


def _rows_layout(handle: Any, keys: Any, bucket_size: int, embedding_dim: int, *filters: Any) -> tuple[Any, str]:
    return (math.prod(keys.shape), embedding_dim), "float32"


def _export_layout(dtype: str, *, rows: bool = False) -> Any:
    def layout(handles: Any, sizes: Any, dims: Any, *rest: Any) -> list[tuple[Any, str]]:
        return [((size, dim) if rows else (size,), dtype) for size, dim in zip(sizes, dims, strict=True)]

    return layout


OPERATORS = (
    Operator(
        "hash_table_init",
        """InitEmbeddingHashTable(aclTensor *table_handle, aclTensor *sampled_values, int64_t bucket_size,
            int64_t embedding_dim, char *initializer_mode, float constant_value)""",
        tables={"table_handle": "bucket"},
        defaults={"sampled_values": None, "initializer_mode": "random", "constant_value": 0},
        dtypes={"sampled_values": "float32"},
        **_ON_950,
    ),
    Operator(
        "hash_table_lookup_or_insert",
        """EmbeddingHashTableLookupOrInsert(aclTensor *table_handle, aclTensor *keys, int64_t bucket_size,
            int64_t embedding_dim, char *filter_mode, int64_t filter_freq, bool default_key_or_value,
            int64_t default_key, float default_value, bool filter_key_flag, int64_t filter_key, aclTensor *values)""",
        tables={"table_handle": "bucket"},
        outputs={"values": _rows_layout},
        defaults={
            "filter_mode": "no_filter",
            "filter_freq": 0,
            "default_key_or_value": False,
            "default_key": 0,
            "default_value": 0,
            "filter_key_flag": False,
            "filter_key": -1,
        },
        dtypes={"keys": "int64"},
        **_ON_950,
    ),
    Operator(
        "hash_table_apply_adamw",
        f"""EmbeddingHashTableApplyAdamW(aclTensor *table_handle, aclTensor *keys,
            {", ".join(f"aclTensor *{name}" for name in _ADAMW_FLOATS)}, aclTensor *max_grad_norm,
            int64_t embedding_dim, int64_t bucket_size, bool amsgrad, bool maximize)""",
        tables={"table_handle": "key"},
        in_place=("m", "v", "beta1_power", "beta2_power", "max_grad_norm"),
        defaults={"amsgrad": False, "maximize": False},
        dtypes={"keys": "int64", **dict.fromkeys((*_ADAMW_FLOATS, "max_grad_norm"), ("float32", "float16"))},
        rule={"float32": "rtol=1e-5,atol=1e-7", "float16": "rtol=1e-3,atol=1e-6"},
        **_ON_950,
    ),
    Operator(
        "hash_table_import",
        """EmbeddingHashTableImport(aclTensor *table_handles, aclIntArray *embedding_dims, aclIntArray *bucket_sizes,
            aclTensorList *keys, aclTensorList *counters, aclTensorList *filter_flags, aclTensorList *values)""",
        tables={"table_handles": "key"},
        dtypes={"keys": "int64", "counters": "uint64", "filter_flags": "uint8", "values": "float32"},
        **_ON_950,
    ),
    Operator(
        "hash_table_export",
        """EmbeddingHashTableExport(aclTensor *table_handles, aclIntArray *table_sizes, aclIntArray *embedding_dims,
            aclIntArray *bucket_sizes, char *export_mode, bool filtered_export_flag,
            aclTensorList *keys, aclTensorList *counters, aclTensorList *filter_flags, aclTensorList *values)""",
        tables={"table_handles": "key"},
        outputs={
            "keys": _export_layout("int64"),
            "counters": _export_layout("uint64"),
            "filter_flags": _export_layout("uint8"),
            "values": _export_layout("float32", rows=True),
        },
        defaults={"export_mode": "all", "filtered_export_flag": False},
        **_ON_950,
    ),
    Operator(
        "hash_table_evict",
        """EmbeddingHashTableEvict(aclTensor *table_handle, aclTensor *keys, aclTensor *sampled_values,
            int64_t table_cap, int64_t embedding_dim, char *init_mode, float const_val)""",
        tables={"table_handle": "key"},
        defaults={"sampled_values": None, "init_mode": "constant", "const_val": 0},
        dtypes={"keys": "int64", "sampled_values": "float32"},
        **_ON_950,
    ),
)
