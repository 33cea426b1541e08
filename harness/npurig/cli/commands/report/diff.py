"""`npurig report diff`."""

from __future__ import annotations

import itertools
import json
from dataclasses import asdict
from pathlib import Path

import click

from npurig.cli.paths import UserPath
from npurig.cli.terminal import printable
from npurig.report.changes import Change, changes_between, read_report

_LISTED = 50


@click.command()
@click.argument("old", type=UserPath())
@click.argument("new", type=UserPath())
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.pass_context
def command(ctx: click.Context, old: Path, new: Path, as_json: bool) -> None:
    """List what changed between two reports, each a folder or a JUnit file. Exits 1 if anything got worse."""
    before, after = read_report(old), read_report(new)
    changes = changes_between(before, after)
    worse = any(change.is_worse for change in changes)
    failing = sum(case.status == "failed" for run in after for case in run.cases)
    still_failing = failing - sum(change.kind == "newly failing" for change in changes)
    if as_json:
        listed = [asdict(change) | {"worse": change.is_worse} for change in changes]
        click.echo(json.dumps({"format_version": 1, "worse": worse, "still_failing": still_failing, "changes": listed}))
    else:
        _print(changes, with_runs=len(before) > 1 or len(after) > 1)
        verdict = "It got worse." if worse else "Nothing got worse." if changes else "Nothing changed."
        if still_failing:
            verdict += f" {still_failing:,} case(s) still fail."
        elif not worse and not all(run.passed for run in after):
            verdict += " The run still fails."
        click.echo(verdict)
    ctx.exit(1 if worse else 0)


def _print(changes: list[Change], *, with_runs: bool) -> None:
    for kind, group in itertools.groupby(changes, lambda change: change.kind):
        alike = list(group)
        click.echo(f"{kind} ({len(alike):,})")
        for change in alike[:_LISTED]:
            parts = (change.run if with_runs else "", change.name, change.detail)
            click.echo("  " + ": ".join(map(printable, filter(None, parts))))
        if len(alike) > _LISTED:
            click.echo(f"  and {len(alike) - _LISTED:,} more, which --json lists")
