"""The columns of a `Profile`'s tables, which are the same whatever it was read from."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TypeAlias

import polars as pl

from npurig.profiling.layouts import MAX_RANK

Schema: TypeAlias = Mapping[str, "pl.DataType | type[pl.DataType]"]


def _of(kind: pl.DataType | type[pl.DataType], names: str) -> Schema:
    return dict.fromkeys(names.split(), kind)


OPS: Schema = {
    **_of(pl.UInt32, "op device stream task context"),
    **_of(pl.String, "name op_type state core task_type call"),
    "call_id": pl.UInt32,
    **_of(pl.Int64, "start_ns duration_ns wait_ns"),
    "duration_us": pl.Float64,
    **_of(pl.UInt32, "blocks mix_blocks"),
    "hf32": pl.Boolean,
    "model": pl.UInt64,
}
TENSORS: Schema = {
    "op": pl.UInt32,
    "role": pl.String,
    "shape": pl.List(pl.UInt32),
    **_of(pl.String, "dtype format"),
    "raw_dims": pl.Array(pl.UInt32, MAX_RANK),
    "ambiguous": pl.Boolean,
}
TASKS: Schema = {
    **_of(pl.UInt32, "device stream task context op"),
    **_of(pl.String, "kernel task_type core"),
    **_of(pl.Int64, "start_ns duration_ns"),
    "thread": pl.UInt32,
    "issued_ns": pl.Int64,
}
API: Schema = {
    **_of(pl.String, "level name item"),
    "thread": pl.UInt32,
    **_of(pl.Int64, "start_ns duration_ns"),
    "duration_us": pl.Float64,
}
STEPS: Schema = {
    "device": pl.UInt32,
    **_of(pl.UInt64, "model step"),
    **_of(pl.Int64, "start_ns end_ns forward_start_ns backward_end_ns"),
}
FUSIONS: Schema = {
    "model": pl.UInt64,
    **_of(pl.String, "model_name name"),
    "original_ops": pl.List(pl.String),
    **_of(pl.UInt64, "input_bytes output_bytes weight_bytes workspace_bytes total_bytes"),
}
COLLECTIVES: Schema = {
    **_of(pl.UInt32, "op device"),
    **_of(pl.String, "name group algorithm dtype"),
    "count": pl.UInt64,
    "ranks": pl.UInt32,
    **_of(pl.Int64, "start_ns duration_ns"),
}


def fitted(rows: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """The columns of `schema` in its order. One that `rows` lacks is null."""
    absent = {name: pl.lit(None) for name in schema if name not in rows.columns}
    return rows.with_columns(**absent).select(pl.col(name).cast(kind) for name, kind in schema.items())
