"""`npurig model diff`."""

from __future__ import annotations

import json
from dataclasses import asdict
from itertools import groupby
from pathlib import Path

import click

from npurig.cli.paths import UserPath
from npurig.cli.terminal import printable
from npurig.kernels import diff_models, read_model


@click.command()
@click.argument("before", type=UserPath())
@click.argument("after", type=UserPath())
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.pass_context
def command(ctx: click.Context, before: Path, after: Path, as_json: bool) -> None:
    """Show which ops, kernels and weights differ between two models.

    Exits with 1 if any do.
    """
    differences = diff_models(read_model(before), read_model(after))
    if as_json:
        click.echo(json.dumps({"format_version": 1, "differences": list(map(asdict, differences))}, indent=2))
    else:
        for subject, group in groupby(differences, lambda each: each.subject):
            click.echo(subject)
            for each in group:
                old, new = ("(absent)" if side is None else printable(side) for side in (each.before, each.after))
                click.echo(f"  {printable(each.aspect)}: {old} -> {new}")
        click.echo(f"differences: {len(differences) or 'none'}")
    ctx.exit(1 if differences else 0)
