"""The GE prototypes that the stand-in for `es_nn` knows, stated apart from the definitions that they check."""

from __future__ import annotations

from typing import NamedTuple

_ID, _ROWS, _FLOATS = ("int64",), ("float32",), ("float32", "float16")
_ENTRIES = {"keys": _ID, "counters": ("uint64",), "filter_flags": ("uint8",), "values": _ROWS}
_ADAMW = ("m", "v", "beta1_power", "beta2_power", "lr", "weight_decay", "beta1", "beta2", "epsilon", "grad")


class Prototype(NamedTuple):
    inputs: dict[str, tuple[str, ...]]
    """The dtypes of each, in order."""
    attributes: dict[str, object]
    """A type for one that is required, and otherwise the default."""
    outputs: tuple[str, ...] = ()
    optional: tuple[str, ...] = ()
    dynamic: tuple[str, ...] = ()
    since: str = ""
    """The first release that is known to have it, if some with `es_nn` do not."""


PROTOTYPES = {
    "InitEmbeddingHashTable": Prototype(
        {"table_handle": _ID, "sampled_values": _ROWS},
        {"bucket_size": int, "embedding_dim": int, "initializer_mode": "random", "constant_value": 0.0},
        optional=("sampled_values",),
    ),
    "EmbeddingHashTableLookupOrInsert": Prototype(
        {"table_handle": _ID, "keys": _ID},
        {
            "bucket_size": int,
            "embedding_dim": int,
            "filter_mode": "no_filter",
            "filter_freq": 0,
            "default_key_or_value": False,
            "default_key": 0,
            "default_value": 0.0,
            "filter_key_flag": False,
            "filter_key": -1,
        },
        outputs=("values",),
    ),
    "EmbeddingHashTableApplyAdamW": Prototype(
        {"table_handle": _ID, "keys": _ID, **dict.fromkeys((*_ADAMW, "max_grad_norm"), _FLOATS)},
        {"embedding_dim": int, "bucket_size": int, "amsgrad": False, "maximize": False},
        outputs=("m", "v", "beta1_power", "beta2_power", "max_grad_norm"),
    ),
    "EmbeddingHashTableImport": Prototype(
        {"table_handles": _ID, "embedding_dims": _ID, "bucket_sizes": _ID, **_ENTRIES}, {}, dynamic=tuple(_ENTRIES)
    ),
    "EmbeddingHashTableExport": Prototype(
        dict.fromkeys(("table_handles", "table_sizes", "embedding_dims", "bucket_sizes"), _ID),
        {"export_mode": "all", "filtered_export_flag": False, **{f"{name}_num": int for name in _ENTRIES}},
        outputs=tuple(_ENTRIES),
        dynamic=tuple(_ENTRIES),
    ),
    "EmbeddingHashTableEvict": Prototype(
        {"table_handle": _ID, "keys": _ID, "sampled_values": _ROWS},
        {"table_cap": int, "embedding_dim": int, "init_mode": "constant", "const_val": 0.0},
        since="9.3",
        optional=("sampled_values",),
    ),
}
