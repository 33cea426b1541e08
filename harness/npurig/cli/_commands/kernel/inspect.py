"""`npurig kernel inspect`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from npurig.cli._commands.model._text import columns, printable
from npurig.kernels import BinaryError, describe_binary, find_binaries, read_binary


@click.command()
@click.argument("paths", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, with an entry for each kernel.")
@click.pass_context
def command(ctx: click.Context, paths: tuple[Path, ...], as_json: bool) -> None:
    """Show the functions of compiled kernels, and check each .o against its .json. Folders are searched.

    Exits with 1 if a kernel has problems, and with 2 if none of the files is a kernel.
    """
    entries, refusals = [], []
    for path in dict.fromkeys(each for given in paths for each in find_binaries(given)):
        try:
            entries.append(describe_binary(read_binary(path)))
        except BinaryError as error:
            refusals.append(error)
            problem = {"kind": "checksum" if error.changed else "unreadable", "detail": error.detail}
            known = {"format_version": 1, "path": str(path), "sha256": error.sha256}
            entries.append(known | {"functions": [], "problems": [problem]})
    if len(refusals) == len(entries) and not any(error.changed for error in refusals):
        raise refusals[0]
    flawed = sum(bool(entry["problems"]) for entry in entries)
    if as_json:
        click.echo(json.dumps(entries, indent=2))
    else:
        click.echo("\n".join(line for entry in entries for line in _lines(entry)))
        click.echo(f"kernels: {len(entries)}, with problems: {flawed or 'none'}")
    ctx.exit(1 if flawed else 0)


def _lines(entry: dict[str, Any]) -> Iterator[str]:
    yield printable(entry["path"])
    if entry["functions"]:
        yield f"  chip {' or '.join(entry['families']) or 'not recorded'}, sha256 {entry['sha256']}"
        rows = [("KEY", "CORES", "ARG BYTES", "CODE BYTES", "FUNCTION"), *map(_row, entry["functions"])]
        yield from (f"  {line}" for line in columns(rows))
    yield from (f"  {problem['kind']}: {printable(problem['detail'])}" for problem in entry["problems"])
    yield ""


def _row(function: dict[str, Any]) -> list[str]:
    halves = [symbol[-3:] for symbol in function["symbols"] if symbol != function["name"]]
    cores = f"{function['core_type']} ({'+'.join(halves)})" if halves else function["core_type"]
    cells = (function["tiling_key"], cores, function["args_size"], function["code_size"], function["name"])
    return ["-" if cell is None else str(cell) for cell in cells]
