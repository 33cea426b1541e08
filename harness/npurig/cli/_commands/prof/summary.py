"""`npurig prof summary`."""

from __future__ import annotations

import io
import json
import sys
from pathlib import Path

import click
import msgspec
import polars as pl

from npurig._files import atomic_path
from npurig.device.errors import InputError
from npurig.profiling import Profile, read_profile
from npurig.profiling._export import FORMAT_VERSION, op_summary_csv, ops_with_descriptions, ops_with_tensors

_SYNTHETIC = "the emulator wrote this capture, so its times are synthetic"
_TABLE_ROWS = 30


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else "\ufffd" for character in text)


def _table(profile: Profile) -> bytes:
    # Imported here so that the other formats start sooner.
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    duration = pl.col("duration_ns")
    groups = (
        ops_with_descriptions(profile)
        .group_by("name", "input_shape", maintain_order=True)
        .agg(pl.len(), total=duration.sum(), longest=duration.max())
        .sort("total", descending=True, maintain_order=True)
    )
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for heading in ("Op", "Input shapes"):
        table.add_column(heading, overflow="fold")
    for heading in ("Runs", "Total us", "Mean us", "Max us", "Share"):
        table.add_column(heading, justify="right", no_wrap=True)
    everything = max(1, int(groups["total"].sum()))
    for name, shapes, runs, total, longest in groups.head(_TABLE_ROWS).iter_rows():
        times = (f"{value / 1000:.3f}" for value in (total, total / runs, longest))
        table.add_row(Text(_printable(name)), shapes, str(runs), *times, f"{total / everything:.1%}")

    text = io.StringIO()
    text.write(f"{_printable(profile.folder.resolve().name)}: {profile.ops.height} op(s) on a {profile.family}")
    text.write(f"; {_SYNTHETIC}\n" if profile.synthetic else "\n")
    if groups.height:
        Console(file=text, width=None if sys.stdout.isatty() else 200).print(table)
    if groups.height > _TABLE_ROWS:
        text.write(f"and {groups.height - _TABLE_ROWS} shorter row(s); --format csv lists every run\n")
    return text.getvalue().encode()


def _csv(profile: Profile) -> bytes:
    if profile.synthetic:
        click.echo(f"npurig: {_SYNTHETIC}", err=True)
    return op_summary_csv(profile).encode()


def _facts(profile: Profile) -> dict[str, object]:
    problems = msgspec.to_builtins(profile.problems)
    return {"format": FORMAT_VERSION, "family": profile.family, "synthetic": profile.synthetic, "problems": problems}


def _json(profile: Profile) -> bytes:
    return msgspec.json.encode({**_facts(profile), "ops": msgspec.Raw(ops_with_tensors(profile).write_json())}) + b"\n"


def _parquet(profile: Profile) -> bytes:
    data = io.BytesIO()
    ops_with_tensors(profile).write_parquet(data, metadata={"npurig": json.dumps(_facts(profile))})
    return data.getvalue()


_FORMATS = {"table": _table, "csv": _csv, "json": _json, "parquet": _parquet}


@click.command()
@click.argument("prof_dir", type=click.Path(path_type=Path))
@click.option(
    "--format",
    "format_",
    type=click.Choice(list(_FORMATS), case_sensitive=False),
    help="Default: by the suffix of --output, else table.",
)
@click.option("-o", "--output", type=click.Path(dir_okay=False, path_type=Path), help="Write here, not to stdout.")
def command(prof_dir: Path, format_: str | None, output: Path | None) -> None:
    """The per-op table of a PROF_* folder, or of the only one below PROF_DIR.

    Exits 1 if the capture has problems. Whatever is intact is still written.
    """
    suffix = output.suffix.lower()[1:] if output else ""
    format_ = format_ or (suffix if suffix in _FORMATS else "table")
    if format_ == "parquet" and output is None:
        raise InputError("parquet is binary; name a file for it with -o")
    profile = read_profile(prof_dir)
    if output and output.resolve().is_relative_to(profile.folder.resolve()):
        raise InputError(f"{output} is inside the capture, which is never written to; choose another place")
    data = _FORMATS[format_](profile)
    if output:
        with atomic_path(output) as draft:
            draft.write_bytes(data)
    else:
        click.echo(data, nl=False)
    for problem in profile.problems:
        click.echo(f"npurig: {_printable(str(problem))}", err=True)
    if profile.problems:
        click.get_current_context().exit(1)
