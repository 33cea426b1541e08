"""The files that a capture's own settings and records call for. One can vanish with its `.done`, and leave no gap."""

from __future__ import annotations

import polars as pl

from npurig.profiling import enums, layouts
from npurig.profiling.folder import DataFolder

_COUNTED_CORES = ("AI_CORE", "AI_VECTOR_CORE", "MIX_AIC", "MIX_AIV")


def check_descriptions(host: DataFolder, ops: pl.DataFrame, tensors: pl.DataFrame) -> None:
    """Above level 0, each launch has a node, and each aclnn call has tensors."""
    launched = ops.drop_nulls("launch")
    _check(host, layouts.NODE.stem, launched, pl.col("op_type").is_not_null(), "level 1 describes each launch")
    has_tensors = pl.col("op").is_in(tensors["op"].unique().implode()).any().over("call_id")
    called = launched.drop_nulls("call").filter(_on_counted_core())
    _check(host, layouts.TENSORS.stem, called, has_tensors, "level 1 records the tensors of each aclnn call")


def check_contexts(host: DataFolder, ops: pl.DataFrame) -> None:
    subtasks = ops.drop_nulls(["launch", "context"]).filter(pl.col("part").is_null())
    _check(host, layouts.CONTEXTS.stem, subtasks, pl.col("context_name").is_not_null(), "sub-tasks ran")


def check_counters(device: DataFolder, stem: str, ops: pl.DataFrame, counters: pl.DataFrame) -> None:
    """For a device whose settings ask for each task's counters."""
    has_counters = pl.col("op").is_in(counters["op"].implode())
    _check(device, stem, ops.filter(_on_counted_core()), has_counters, "sample.json asks for each kernel's counters")


def _on_counted_core() -> pl.Expr:
    return pl.coalesce("core", pl.col("task_type").replace(enums.CORES_OF_TASK_TYPES)).is_in(_COUNTED_CORES)


def _check(data: DataFolder, stem: str, ops: pl.DataFrame, is_recorded: pl.Expr, reason: str) -> None:
    """`ops` should each have a record in the files of `stem`. If the last of them have none, the last slice is gone."""
    if ops.is_empty():
        return
    data.require(stem, reason)
    recorded = ops.select(is_recorded.sort_by("start_ns")).to_series()
    if recorded.any() and not recorded[-1]:
        data.report_lost_end(stem, f"{reason}, and the last {recorded.reverse().arg_max()} op(s) have no record")
