"""`npurig model extract`."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path

import click

from npurig.cli.paths import UserPath
from npurig.kernels import extract_model, read_model


@click.command()
@click.argument("file", type=UserPath())
@click.option("-o", "--output", type=UserPath(), help="A new or empty folder.  [default: NAME.extracted]")
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.pass_context
def command(ctx: click.Context, file: Path, output: Path | None, as_json: bool) -> None:
    """Write a model's kernels and weights to a folder.

    Exits with 1 if the model has problems, having written what it could.
    """
    model = read_model(file)
    folder = output or Path(f"{file.stem}.extracted")
    files = extract_model(model, folder)
    if as_json:
        problems = [str(problem) for problem in model.problems]
        click.echo(json.dumps({"format_version": 1, "folder": str(folder), "files": files, "problems": problems}))
    else:
        counts = Counter(each["kind"] for each in files)
        click.echo(f"{folder}: {counts['kernel']} kernel(s), {counts['weight']} weight(s), listed in model.json")
        if model.problems:
            click.echo(f"the model has {len(model.problems)} problem(s), which `npurig model inspect` shows")
    ctx.exit(1 if model.problems else 0)
