"""`npurig report merge`."""

from __future__ import annotations

from pathlib import Path

import click

from npurig.cli.paths import UserPath
from npurig.report import merge_reports
from npurig.report.junit import read_runs


@click.command()
@click.argument("folders", metavar="DIR...", nargs=-1, required=True, type=UserPath())
@click.option("-o", "--output", metavar="DIR", required=True, type=UserPath(file_okay=False))
@click.option("--previous", metavar="DIR", type=UserPath(), help="An earlier report. The page says what has changed.")
def command(folders: tuple[Path, ...], output: Path, previous: Path | None) -> None:
    """Join the reports of several chips or hosts into one matrix. Exits 1 if any of the runs failed."""
    click.echo(f"report: {merge_reports(folders, output, previous)}")
    raise SystemExit(0 if all(run.passed for run in read_runs(output)) else 1)
