"""`npurig kernel inspect`."""

from __future__ import annotations

import json
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from npurig.cli.paths import UserPath
from npurig.cli.terminal import columns, printable
from npurig.kernels import Binary, BinaryError, find_binaries, read_binary

_FORMAT_VERSION = 1


@click.command()
@click.argument("paths", nargs=-1, required=True, type=UserPath(exists=True))
@click.option("--json", "as_json", is_flag=True, help="Print a JSON list, with an entry for each kernel.")
@click.pass_context
def command(ctx: click.Context, paths: tuple[Path, ...], as_json: bool) -> None:
    """Show the functions of compiled kernels, and check each .o against its .json. Folders are searched.

    Exits with 1 if a kernel has problems, and with 2 if none of the files is a kernel.
    """
    entries, refusals = [], []
    for path in dict.fromkeys(each for given in paths for each in find_binaries(given)):
        try:
            entries.append(_entry(read_binary(path)))
        except BinaryError as error:
            refusals.append(error)
            entries.append(_unreadable_entry(path, error))
    if len(refusals) == len(entries) and not any(error.changed for error in refusals):
        raise refusals[0]
    flawed = sum(bool(entry["problems"]) for entry in entries)
    if as_json:
        click.echo(json.dumps(entries, indent=2))
    else:
        click.echo("\n".join(line for entry in entries for line in _lines(entry)))
        click.echo(f"kernels: {len(entries)}, with problems: {flawed or 'none'}")
    ctx.exit(1 if flawed else 0)


def _entry(binary: Binary) -> dict[str, Any]:
    return {
        "format_version": _FORMAT_VERSION,
        "path": binary.origin,
        "name": binary.name,
        "size": len(binary.data),
        "sha256": binary.sha256,
        "core_type": binary.core_type,
        "families": list(binary.families),
        "functions": [asdict(each) for each in binary.functions],
        "metadata": binary.metadata,
        "problems": [{"kind": problem.kind, "detail": problem.detail} for problem in binary.problems],
    }


def _unreadable_entry(path: Path, error: BinaryError) -> dict[str, Any]:
    return {
        "format_version": _FORMAT_VERSION,
        "path": str(path),
        "sha256": error.sha256,
        "functions": [],
        "problems": [{"kind": "checksum" if error.changed else "unreadable", "detail": error.detail}],
    }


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
