"""`npurig prof summary`."""

from __future__ import annotations

import io
import json
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

import click
import msgspec
import polars as pl

from npurig.cli.paths import UserPath
from npurig.cli.profile_output import SYNTHETIC, deliver, read_ranks, warn
from npurig.cli.profile_text import heading, listing, stacked, time_spent, totals
from npurig.device.errors import InputError
from npurig.profiling import Profile
from npurig.profiling.elapsed import elapsed, gaps
from npurig.profiling.export import FORMAT_VERSION, nested_ops
from npurig.profiling.statistics import api_statistic, op_statistic
from npurig.profiling.summary_tables import check_recorded, csv_parts, plain_rows, printed_rows

_HUAWEIS: dict[str, Callable[[Profile], pl.DataFrame]] = {
    "op_summary": nested_ops,
    "op_statistic": op_statistic,
    "api_statistic": api_statistic,
    "task_time": lambda profile: profile.tasks,
}
_TYPED: dict[str, Callable[[Profile], pl.DataFrame]] = {
    **_HUAWEIS,
    "elapsed": elapsed,
    "gaps": gaps,
    "steps": lambda profile: profile.steps,
    "fusions": lambda profile: profile.fusions,
    "collectives": lambda profile: profile.collectives,
}


def _rows(profiles: Mapping[str, Profile], table: str) -> pl.DataFrame:
    return stacked({label: _TYPED[table](profile) for label, profile in profiles.items()})


def _table(profiles: Mapping[str, Profile], table: str) -> Iterable[bytes]:
    text = "".join(heading(profile, label) for label, profile in profiles.items())
    text += totals(profiles, table) if table in _HUAWEIS else listing(_rows(profiles, table), table=table)
    if table == "op_summary" and any(profile.ops.height for profile in profiles.values()):
        text += time_spent(profiles)
    return [text.encode()]


def _csv(profiles: Mapping[str, Profile], table: str) -> Iterable[bytes]:
    if any(profile.synthetic for profile in profiles.values()):
        warn(SYNTHETIC)
    if table not in _HUAWEIS:
        return csv_parts([plain_rows(_rows(profiles, table))])
    if len(profiles) == 1:
        return csv_parts(printed_rows(next(iter(profiles.values())), table))
    rows = stacked({label: pl.concat(printed_rows(profile, table)) for label, profile in profiles.items()})
    return csv_parts([rows.with_columns(plain_rows(rows.select("capture")))])


def _facts(profile: Profile) -> dict[str, object]:
    facts = {"format": FORMAT_VERSION, "family": profile.family, "synthetic": profile.synthetic}
    return {**facts, "problems": msgspec.to_builtins(profile.problems), "not_decoded": profile.not_decoded}


def _document(each: Mapping[str, dict[str, object]]) -> dict[str, object]:
    if "" in each:
        return each[""]
    return {"format": FORMAT_VERSION, "captures": [{"capture": label, **own} for label, own in each.items()]}


def _json(profiles: Mapping[str, Profile], table: str) -> Iterable[bytes]:
    key = "ops" if table == "op_summary" else "rows"
    each = {
        label: {**_facts(profile), key: msgspec.Raw(_TYPED[table](profile).write_json())}
        for label, profile in profiles.items()
    }
    return [msgspec.json.encode(_document(each)), b"\n"]


def _parquet(profiles: Mapping[str, Profile], table: str) -> Iterable[bytes]:
    data, facts = io.BytesIO(), _document({label: _facts(profile) for label, profile in profiles.items()})
    _rows(profiles, table).write_parquet(data, metadata={"npurig": json.dumps(facts)})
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
    help="Which table. The first four are Huawei's.",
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
    """The ops and the elapsed time of the capture in the folder or archive PROF_DIR, or of several side by side.

    Exits 1 if the capture has lost data. Whatever is intact is still written.
    """
    if as_json and format_ not in (None, "json"):
        raise InputError(f"--json contradicts --format {format_}")
    format_ = "json" if as_json else format_ or _format_of(output)
    if format_ == "parquet" and output is None:
        raise InputError("parquet is binary; name a file for it with -o")
    profiles, unread = read_ranks(prof_dir, output)
    for profile in profiles.values():
        check_recorded(profile, table)
        if table == "op_statistic" and profile.ops.height and profile.ops["op_type"].null_count() == profile.ops.height:
            warn("op_statistic is empty, because only level 1 records the types of ops")
    status = deliver(profiles, _FORMATS[format_](profiles, table), output)
    for reason in unread:
        warn(reason)
    click.get_current_context().exit(InputError.exit_code if unread else status)
