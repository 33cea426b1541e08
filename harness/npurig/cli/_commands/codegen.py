from __future__ import annotations

from pathlib import Path

import click

from npurig.microapi import generate, load_graph


@click.command("codegen", short_help="Print the Ascend C kernel for a graph of vector operations.")
@click.argument("graph", type=click.Path(path_type=Path))
@click.option("--tile", type=int, metavar="N", help="Elements that a core holds in its UB at a time.")
def command(graph: Path, tile: int | None) -> None:
    """Print a complete Ascend 950 kernel for the YAML file GRAPH."""
    click.echo(generate(load_graph(graph), tile=tile).source, nl=False)
