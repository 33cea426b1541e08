"""`npurig prof trace`."""

from __future__ import annotations

from pathlib import Path

import click

from npurig.cli.paths import UserPath
from npurig.cli.profile_output import deliver, read
from npurig.profiling.trace import trace_parts

_EVENTS_PER_OP = 6


@click.command()
@click.argument("prof_dir", type=UserPath())
@click.option("-o", "--output", type=UserPath(dir_okay=False), help="Write here, not to stdout.")
def command(prof_dir: Path, output: Path | None) -> None:
    """A timeline for Perfetto, with an arrow from each launch to its kernel.

    Exits 1 if the capture has lost data. Whatever is intact is still written.
    """
    profile = read(prof_dir, output)
    click.get_current_context().exit(deliver({"": profile}, trace_parts(profile), output, passes=_EVENTS_PER_OP))
