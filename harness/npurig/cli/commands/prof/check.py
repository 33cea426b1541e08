"""`npurig prof check`."""

from __future__ import annotations

from pathlib import Path

import click
import msgspec

from npurig.cli.paths import UserPath
from npurig.cli.profile_output import printable, read, warn
from npurig.device.errors import InputError
from npurig.profiling.export import FORMAT_VERSION
from npurig.profiling.finding import find_captures


@click.command()
@click.argument("prof_dirs", nargs=-1, required=True, type=UserPath())
@click.option("--json", "as_json", is_flag=True, help="Print an object with the problems of each capture.")
def command(prof_dirs: tuple[Path, ...], as_json: bool) -> None:
    """Look for damage, unfinished kernels and impossible counters in every capture at or below PROF_DIRS.

    Exits 1 if there is any, or if no kernel ran, and 2 if a capture cannot be read.
    """
    status, reports, passed_over = 0, [], []
    for capture in [capture for path in prof_dirs for capture in find_captures(path)]:
        try:
            profile = read(capture)
        except (InputError, OSError) as error:
            warn(f"{capture}: not checked: {error}")
            passed_over.append({"path": printable(str(capture)), "reason": printable(str(error))})
            status = InputError.exit_code
            continue
        problems = profile.check()
        status = max(status, int(bool(problems)))
        report = {"path": printable(str(capture)), "ops": profile.ops.height, "problems": problems}
        reports.append({**report, "not_decoded": profile.not_decoded})
        if not as_json:
            verdict = f"{len(problems)} problem(s)" if problems else "no problem"
            click.echo(printable(f"{capture}: {profile.ops.height} op(s), {verdict}"))
            for problem in problems:
                click.echo(f"  {printable(str(problem))}")
            if profile.not_decoded:
                click.echo(printable(f"  not decoded: {', '.join(profile.not_decoded)}"))
    if as_json:
        click.echo(msgspec.json.encode({"format": FORMAT_VERSION, "captures": reports, "not_checked": passed_over}))
    click.get_current_context().exit(status)
