"""`npurig report merge`."""

from __future__ import annotations

from pathlib import Path

import click

from npurig.report import merge_reports
from npurig.report._junit import read_runs


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("-o", "--output", metavar="DIR", required=True, type=click.Path(file_okay=False, path_type=Path))
def command(folders: tuple[Path, ...], output: Path) -> None:
    """Join the reports of several chips or hosts into one matrix. Exits 1 if any of the runs failed."""
    click.echo(f"report: {merge_reports(folders, output)}")
    raise SystemExit(0 if all(run.passed for run in read_runs(output)) else 1)
