"""`npurig codegen`."""

from __future__ import annotations

from pathlib import Path

import click

from npurig.cli.paths import UserPath
from npurig.device.errors import InputError
from npurig.files.paths import atomic_path
from npurig.microapi import generate, load_graph


@click.command("codegen", short_help="Print the Ascend C kernel for a graph of vector operations.")
@click.argument("graph", type=UserPath())
@click.option("--tile", type=int, metavar="N", help="Elements that a core holds in its UB at a time.")
@click.option("-o", "--output", type=UserPath(dir_okay=False), help="Write here, not to stdout.")
def command(graph: Path, tile: int | None, output: Path | None) -> None:
    """Print a complete Ascend 950 kernel for the YAML file GRAPH."""
    source = generate(load_graph(graph), tile=tile).source
    if output is None:
        click.echo(source, nl=False)
    elif output.exists() and output.samefile(graph):
        raise InputError(f"{output} is the graph itself: choose another name")
    else:
        with atomic_path(output) as draft:
            draft.write_text(source, encoding="utf-8")
