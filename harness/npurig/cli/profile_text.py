"""What `prof summary` prints for a person to read."""

from __future__ import annotations

from collections.abc import Mapping

import polars as pl

from npurig.cli.profile_output import SYNTHETIC, printable, text_table
from npurig.profiling import Profile
from npurig.profiling.communication import lasting_name
from npurig.profiling.elapsed import elapsed, gaps
from npurig.profiling.enums import COMMUNICATION
from npurig.profiling.export import described_ops

_ROWS, _STEPS, _GAPS = 30, 10, 5
_COLUMNS = 8  # of captures side by side
_US = pl.col("duration_ns") / 1000


def _timed_rows(profile: Profile, table: str) -> pl.DataFrame:
    """Two columns to group by, named as their headings, and `duration_ns`."""
    if table == "op_summary":
        shapes = {"Input shapes": "input_shape"}
        return described_ops(profile).select(Op=lasting_name(), **shapes, duration_ns="duration_ns")
    if table == "op_statistic":
        kernels = profile.ops.filter(pl.col("core").ne_missing(COMMUNICATION))
        return kernels.drop_nulls("op_type").select(Type="op_type", Core="core", duration_ns="duration_ns")
    if table == "api_statistic":
        return profile.api.select(API="name", Level="level", duration_ns="duration_ns")
    return profile.tasks.select(Task="task_type", Kernel="kernel", duration_ns="duration_ns")


def heading(profile: Profile, label: str) -> str:
    name = profile.folder.resolve().name
    text = printable(f"{label}, {name}" if label and label != name else name) + f": {profile.ops.height} op(s)"
    text += " in an exported table" if profile.exported else f" on a {profile.family}"
    return text + (f"; {SYNTHETIC}\n" if profile.synthetic else "\n")


def totals(profiles: Mapping[str, Profile], table: str) -> str:
    """The longest totals of one of Huawei's tables. Several captures have a column each."""
    rows = pl.concat(_timed_rows(each, table).with_columns(capture=pl.lit(label)) for label, each in profiles.items())
    key = rows.columns[:2]
    groups = rows.group_by(key, maintain_order=True)
    if len(profiles) == 1:
        sums = groups.agg(pl.len(), total=_US.sum(), mean=_US.mean(), max=_US.max())
        sums, everything = sums.sort("total", descending=True, maintain_order=True), sums["total"].sum() or 1
        lines = [(*row, f"{row[3] / everything:.1%}") for row in sums.head(_ROWS).iter_rows()]
        return text_table(key, ("Runs", "Total us", "Mean us", "Max us", "Share"), lines) + _more(sums, _ROWS, table)
    columns = {f"{label} us": _US.filter(pl.col("capture") == label).sum() for label in profiles}
    sums = groups.agg(**columns).sort(pl.max_horizontal(*columns), descending=True, maintain_order=True)
    names, text = list(columns), ""
    for first in range(0, len(names), _COLUMNS):
        shown = names[first : first + _COLUMNS]
        text += text_table(key, shown, sums.head(_ROWS).select(*key, *shown).iter_rows())
    return text + _more(sums, _ROWS, table)


def time_spent(profiles: Mapping[str, Profile]) -> str:
    """The elapsed times of every device and of its first steps, then the longest gaps."""
    times = stacked({label: elapsed(each) for label, each in profiles.items()})
    if not times["communication_ns"].sum():
        times = times.drop("compute_ns", "communication_ns", "overlap_ns")
    first = pl.int_range(pl.len()).over(times.columns[: times.columns.index("model")]) <= _STEPS
    shown = times.filter(first).sort("model", "step", maintain_order=True).drop("start_ns")
    shown = shown.with_columns(pl.col("step").cast(pl.String).fill_null("all"))
    text = "\n" + listing(shown, shown.height) + _more(times, shown.height, "elapsed")
    idle = stacked({label: gaps(each).head(_GAPS) for label, each in profiles.items()})
    idle = idle.sort("duration_ns", descending=True, maintain_order=True).head(_GAPS)
    if idle.height:
        text += "\n" + listing(idle.drop("start_ns").rename({"after": "longest gaps: after"}))
    return text


def stacked(tables: Mapping[str, pl.DataFrame]) -> pl.DataFrame:
    """One table, with a first column `capture` if there are several."""
    if len(tables) == 1:
        return next(iter(tables.values()))
    parts = (rows.select(pl.lit(label).alias("capture"), pl.all()) for label, rows in tables.items())
    return pl.concat(parts, how="diagonal_relaxed")


def listing(rows: pl.DataFrame, limit: int = _ROWS, table: str = "") -> str:
    """The first rows of a table without its empty columns. Lengths of time are in microseconds."""
    shown = rows.head(limit).select(each.name for each in rows if each.null_count() < rows.height)
    lengths = [name for name in shown.columns if name.endswith("_ns") and not name.endswith(("start_ns", "end_ns"))]
    shown = shown.with_columns(pl.col(pl.List(pl.String)).list.join(";"), *(pl.col(name) / 1000 for name in lengths))
    words = [name for name in shown.columns if name not in lengths]
    headings = [name.replace("_", " ").capitalize() for name in words]
    numbers = [f"{name.removesuffix('_ns').capitalize()} us" for name in lengths]
    return text_table(headings, numbers, shown.select(*words, *lengths).iter_rows()) + _more(rows, limit, table)


def _more(rows: pl.DataFrame, shown: int, table: str) -> str:
    if rows.height <= shown:
        return ""
    return f"and {rows.height - shown} more row(s); --table {table} --format csv lists them all\n"
