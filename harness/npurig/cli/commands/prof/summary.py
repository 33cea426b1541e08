"""`npurig prof summary`."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Iterable
from pathlib import Path

import click
import msgspec
import polars as pl

from npurig.cli.paths import UserPath
from npurig.cli.profile_output import SYNTHETIC, deliver, printable, read, text_table, warn
from npurig.device.errors import InputError
from npurig.profiling import Profile
from npurig.profiling.export import FORMAT_VERSION, described_ops, nested_ops
from npurig.profiling.statistics import api_statistic, op_statistic
from npurig.profiling.summary_tables import csv_parts

_TABLE_ROWS = 30
_TYPED: dict[str, Callable[[Profile], pl.DataFrame]] = {
    "op_summary": nested_ops,
    "op_statistic": op_statistic,
    "api_statistic": api_statistic,
    "task_time": lambda profile: profile.tasks,
}


def _timed_rows(profile: Profile, table: str) -> pl.DataFrame:
    """Two columns to group by, named as their headings, and `duration_ns`."""
    if table == "op_summary":
        return described_ops(profile).select(Op="name", **{"Input shapes": "input_shape"}, duration_ns="duration_ns")
    if table == "op_statistic":
        return profile.ops.drop_nulls("op_type").select(Type="op_type", Core="core", duration_ns="duration_ns")
    if table == "api_statistic":
        return profile.api.select(API="name", Level="level", duration_ns="duration_ns")
    return profile.tasks.select(Task="task_type", Kernel="kernel", duration_ns="duration_ns")


def _table(profile: Profile, table: str) -> Iterable[bytes]:
    rows, us = _timed_rows(profile, table), pl.col("duration_ns") / 1000
    groups = rows.group_by(rows.columns[:2], maintain_order=True).agg(
        pl.len(), total=us.sum(), mean=us.mean(), max=us.max()
    )
    groups, everything = groups.sort("total", descending=True, maintain_order=True), groups["total"].sum() or 1
    lines = ((*row, f"{row[3] / everything:.1%}") for row in groups.head(_TABLE_ROWS).iter_rows())
    text = f"{printable(profile.folder.resolve().name)}: {profile.ops.height} op(s) on a {profile.family}"
    text += f"; {SYNTHETIC}\n" if profile.synthetic else "\n"
    text += text_table(rows.columns[:2], ("Runs", "Total us", "Mean us", "Max us", "Share"), lines)
    if groups.height > _TABLE_ROWS:
        text += f"and {groups.height - _TABLE_ROWS} shorter row(s); --format csv lists them all\n"
    return [text.encode()]


def _csv(profile: Profile, table: str) -> Iterable[bytes]:
    if profile.synthetic:
        warn(SYNTHETIC)
    return csv_parts(profile, table)


def _facts(profile: Profile) -> dict[str, object]:
    problems = msgspec.to_builtins(profile.problems)
    return {"format": FORMAT_VERSION, "family": profile.family, "synthetic": profile.synthetic, "problems": problems}


def _json(profile: Profile, table: str) -> Iterable[bytes]:
    rows = {"ops" if table == "op_summary" else "rows": msgspec.Raw(_TYPED[table](profile).write_json())}
    return [msgspec.json.encode({**_facts(profile), **rows}), b"\n"]


def _parquet(profile: Profile, table: str) -> Iterable[bytes]:
    data = io.BytesIO()
    _TYPED[table](profile).write_parquet(data, metadata={"npurig": json.dumps(_facts(profile))})
    return [data.getvalue()]


_FORMATS = {"table": _table, "csv": _csv, "json": _json, "parquet": _parquet}


def _format_of(output: Path | None) -> str:
    suffix = output.suffix.lower()[1:] if output else ""
    if suffix not in (*_FORMATS, "", "txt"):
        raise InputError(f"{output}: no format has this suffix. Use .csv, .json, .parquet or .txt, or give --format")
    return suffix if suffix in _FORMATS else "table"


@click.command()
@click.argument("prof_dir", type=UserPath())
@click.option(
    "--table",
    type=click.Choice(list(_TYPED), case_sensitive=False),
    default="op_summary",
    show_default=True,
    help="Which of Huawei's tables.",
)
@click.option(
    "--format",
    "format_",
    type=click.Choice(list(_FORMATS), case_sensitive=False),
    help="Default: by the suffix of --output, else table.",
)
@click.option("--json", "as_json", is_flag=True, help="The same as --format json.")
@click.option("-o", "--output", type=UserPath(dir_okay=False), help="Write here, not to stdout.")
def command(prof_dir: Path, table: str, format_: str | None, as_json: bool, output: Path | None) -> None:
    """The per-op table of a PROF_* folder, or of the only one below PROF_DIR.

    Exits 1 if the capture has lost data. Whatever is intact is still written.
    """
    if as_json and format_ not in (None, "json"):
        raise InputError(f"--json contradicts --format {format_}")
    format_ = "json" if as_json else format_ or _format_of(output)
    if format_ == "parquet" and output is None:
        raise InputError("parquet is binary; name a file for it with -o")
    profile = read(prof_dir, output)
    if table == "op_statistic" and profile.ops.height and profile.ops["op_type"].null_count() == profile.ops.height:
        warn("op_statistic is empty, because only level 1 records the types of ops")
    deliver(profile, _FORMATS[format_](profile, table), output)
