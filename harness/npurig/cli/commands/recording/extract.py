"""`npurig recording extract`."""

from __future__ import annotations

import shlex
from pathlib import Path

import click

from npurig.cli.paths import UserPath
from npurig.cli.terminal import printable
from npurig.runtime.recording.archive import Archive
from npurig.runtime.recording.extract import extract, pytest_options
from npurig.runtime.recording.history import find_history


@click.command()
@click.argument("file", type=UserPath())
@click.argument("case")
@click.option("-o", "--output", metavar="DIR", required=True, type=UserPath(), help="A new or empty folder.")
@click.option("--step", type=click.IntRange(min=1), metavar="N", help="Take this step, and not the one that failed.")
def command(file: Path, case: str, output: Path, step: int | None) -> None:
    """Write the command that failed in a CASE as a test of its own, with its inputs and both sides' outputs.

    CASE is a name from `npurig recording list`, or a part that only one name has.
    """
    archive = Archive(file)
    title, names = extract(find_history(archive, case), step, output)
    click.echo(printable(title))
    for name in names:
        click.echo(f"  {output / name}")
    click.echo(printable(f"Run it with: {shlex.join(['pytest', str(output), *pytest_options(archive.origin)])}"))
