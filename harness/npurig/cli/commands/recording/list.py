"""`npurig recording list`."""

from __future__ import annotations

import json
from collections import Counter
from pathlib import Path

import click
import msgspec

from npurig.cli.paths import UserPath
from npurig.cli.terminal import columns, printable
from npurig.runtime.recording.archive import Archive
from npurig.runtime.recording.history import find_history

_NO_VERDICT = "no verdict"


@click.command()
@click.argument("file", type=UserPath())
@click.argument("case", required=False)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
@click.pass_context
def command(ctx: click.Context, file: Path, case: str | None, as_json: bool) -> None:
    """Show a recording's cases and their verdicts, or the steps of one CASE.

    Exits with 1 if what it shows has failed, or if the run did not finish.
    """
    archive = Archive(file)
    is_red = _show_cases(archive, as_json) if case is None else _show_steps(archive, case, as_json)
    ctx.exit(1 if is_red else 0)


def _show_cases(archive: Archive, as_json: bool) -> bool:
    cases = []
    for name in archive.tests:
        each = archive.verdicts.get(name)
        status, message, steadiness = (each.status, each.message, each.steadiness) if each else (_NO_VERDICT, "", "")
        cases.append({"name": name, "status": status, "message": message, "steadiness": steadiness})
    origin = archive.origin
    unfinished = archive.unfinished if archive.verdicts else ""  # a block of Python has neither verdicts nor an end
    counts = Counter(case["status"] for case in cases)
    if as_json:
        about = {"version": archive.version, "origin": msgspec.to_builtins(origin), "unfinished": unfinished}
        click.echo(json.dumps({"format_version": 1, **about, "cases": cases}))
    else:
        caveat = f" ({origin.caveat})" if origin.caveat else ""
        made = f"recorded on {origin.backend}{caveat}, {origin.made}"
        click.echo(printable(f"{made}: chip {origin.soc}, seed {origin.seed}, size {origin.size}"))
        rows = []
        for case in sorted(cases, key=lambda case: case["status"] == "failed"):  # the failures stay on the screen
            rows.append([case["status"], case["name"] or "''"])
            rows += [["", f"  {case[key]}"] for key in ("message", "steadiness") if case[key]]
        for line in columns(rows):
            click.echo(line)
        click.echo(", ".join(f"{count:,} {status}" for status, count in sorted(counts.items())))
        if unfinished:
            click.echo(printable(f"the run did not finish: {unfinished}"))
    return bool(counts["failed"] or unfinished)


def _show_steps(archive: Archive, case: str, as_json: bool) -> bool:
    history = find_history(archive, case)
    failed = history.failure.number if history.failure else None
    steps = history.describe()
    if as_json:
        listed = [{"step": number, "command": text, "failed": number == failed} for number, text in steps.items()]
        click.echo(json.dumps({"format_version": 1, "case": history.name, "steps": listed}))
    else:
        for line in columns([[str(at), "failed" if at == failed else "", text] for at, text in steps.items()]):
            click.echo(line)
    return history.failure is not None or history.has_failed
