"""The op table in the shapes that other programs read."""

from __future__ import annotations

import polars as pl

from npurig.profiling._layouts import FAMILIES, HWTS, NO_ID
from npurig.profiling._profile import Profile

FORMAT_VERSION = 1
_ROLES = ("input", "output")


def ops_with_tensors(profile: Profile) -> pl.DataFrame:
    """`ops`, and for each its `inputs` and `outputs` as lists. They are null if the op has no tensor record."""
    ops = profile.ops
    for role in _ROLES:
        fields = pl.struct(pl.exclude("op", "role")).filter(pl.col("role") == role).alias(f"{role}s")
        ops = ops.join(profile.tensors.group_by("op").agg(fields), on="op", how="left")
    return ops.sort("op")


def ops_with_descriptions(profile: Profile) -> pl.DataFrame:
    """`ops`, and for each the text columns `input_shape`, `input_dtype`, `input_format` and the same for outputs."""
    ops = profile.ops
    tensors = profile.tensors.with_columns(pl.col("shape").cast(pl.List(pl.String)).list.join(","))
    for role in _ROLES:
        lists = tensors.filter(role=role).group_by("op").agg("shape", "dtype", "format")
        joined = lists.select("op", pl.exclude("op").list.join(";").name.prefix(f"{role}_"))
        ops = ops.join(joined, on="op", how="left")
    return ops.sort("op")


def op_summary_csv(profile: Profile) -> str:
    """Huawei's `op_summary` as it is when no counters were collected."""
    columns = {
        "Device_id": pl.col("device"),
        "Model ID": pl.lit(NO_ID, pl.UInt32),
        "Task ID": pl.col("task"),
        "Stream ID": pl.col("stream"),
        "Op Name": _as_text("name"),
        "OP Type": _as_text("op_type"),
        "OP State": pl.col("state"),
        "Task Type": pl.col("core"),
        "Task Start Time(us)": _microseconds("start_ns") + "\t",  # the tab stops a spreadsheet from rounding it
        "Task Duration(us)": _microseconds("duration_ns"),
        "Task Wait Time(us)": _microseconds("wait_ns"),
        "Block Num": pl.col("blocks").fill_null(0),
        "Mix Block Num": pl.col("mix_blocks").fill_null(0),
        "HF32 Eligible": pl.when("hf32").then(pl.lit("YES")).when(~pl.col("hf32")).then(pl.lit("NO")),
    }
    for role in _ROLES:
        columns[f"{role.title()} Shapes"] = '"' + pl.col(f"{role}_shape") + '"'
        columns[f"{role.title()} Data Types"] = pl.col(f"{role}_dtype")
        columns[f"{role.title()} Formats"] = pl.col(f"{role}_format")
    columns["Context ID"] = pl.col("context")
    if any(family.name == profile.family and family.task_log is HWTS for family in FAMILIES.values()):
        del columns["Mix Block Num"], columns["Context ID"]  # these chips have no sub-tasks
    return ops_with_descriptions(profile).select(**columns).write_csv(null_value="N/A")


def _microseconds(column: str) -> pl.Expr:
    return pl.format("{}.{}", pl.col(column) // 1000, (pl.col(column) % 1000).cast(pl.String).str.zfill(3))


def _as_text(column: str) -> pl.Expr:
    """A leading apostrophe on what a spreadsheet would run as a formula, and no control characters."""
    return pl.col(column).str.replace_all(r"\p{Cc}", "\ufffd").str.replace(r"^(\s*[=+\-@])", "'$1")
