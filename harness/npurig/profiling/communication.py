"""Collectives. The host issues many tasks for one, and it lasts from the first to the last on its main stream."""

from __future__ import annotations

import polars as pl

from npurig.profiling.enums import COMMUNICATION
from npurig.profiling.host import Host

_SERIAL = r"^(.+?)_(?:[0-9]{1,3}|N/A)_-?[0-9]+(?:_[0-9]+)?$"


def lasting_name() -> pl.Expr:
    """An op's name, less the group and the serial numbers that make each collective's differ from every other's."""
    name = pl.col("name")
    return pl.when(pl.col("core") == COMMUNICATION).then(name.str.replace(_SERIAL, "$1")).otherwise(name)


def with_collectives(tasks: pl.DataFrame, host: Host) -> pl.DataFrame:
    """Add a row with no `task` for each run of a collective, and take from its tasks the names that make them ops."""
    details = host.collectives()
    tasks, is_member = tasks.with_columns(is_collective=False), pl.col("part").is_not_null()
    members = tasks.filter(is_member)
    if members.is_empty():
        return tasks
    # A model's collective is issued once, and runs in every step.
    members = members.with_columns(
        run=pl.int_range(1, pl.len() + 1).over("device", "stream", "task", "batch", "context")
    )
    runs = (
        members.filter("is_main")
        .drop_nulls("launch")
        .group_by("device", "launch", "run")
        .agg(pl.col("start_ns").min(), pl.col("end_ns").max(), pl.col("op_type", "model").first())
        .join(details, on="launch", how="left")
    )
    group = pl.col("group_hash").cast(pl.String).fill_null("N/A")
    on_cpu = pl.col("name").str.contains("AicpuKernel")
    serial = pl.col("launch").rank("dense").over("device", group, on_cpu) - 1
    runs = runs.with_columns(
        name=pl.format("{}_{}_{}_{}", "name", group.str.tail(3), serial, "run"),
        core=pl.lit(COMMUNICATION),
        duration_us=(pl.col("end_ns") - pl.col("start_ns")) / 1000,
        is_collective=True,
    )
    # As in Huawei's table, a collective that runs on the vector cores is listed as a kernel too.
    part, is_kernel = host.strings(tasks["part"]), pl.col("name").is_not_null()
    is_named_kernel = is_kernel & (pl.col("task_type") != "FFTS_PLUS")
    tasks = tasks.with_columns(
        name=pl.when(~is_member).then("name").when(is_kernel & part.str.ends_with("AivKernel")).then(part),
        core=pl.when(~is_member).then("core").when(is_named_kernel).then(pl.lit(COMMUNICATION)),
    )
    rows = pl.concat([tasks, runs.drop("launch", "run", "group_hash")], how="diagonal_relaxed")
    return rows.sort("device", "start_ns", "stream", "task", nulls_last=True)
