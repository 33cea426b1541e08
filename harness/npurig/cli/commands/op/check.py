from __future__ import annotations

import json
from dataclasses import asdict
from pathlib import Path

import click

import npurig
from npurig.cli.paths import UserPath
from npurig.cli.source_options import source_options
from npurig.cli.terminal import printable
from npurig.device.errors import InputError
from npurig.projects.operators.check import DEFAULT_KEYS, check_operators


@click.command("check", short_help="Say which operators the emulator can run.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=UserPath())
@click.option("--json", "as_json", is_flag=True, help="Print a list with an object for each operator.")
@click.option("--opbase", metavar="DIR", type=UserPath(), help="A checkout of CANN's opbase repository.")
@click.option(
    "--keys", type=click.IntRange(1), default=DEFAULT_KEYS, show_default=True, help="How many tiling keys to compile."
)
@source_options
def command(
    paths: tuple[Path, ...],
    as_json: bool,
    opbase: Path | None,
    keys: int,
    defines: dict[str, str],
    include_dirs: tuple[Path, ...],
    soc: str | None,
) -> None:
    """Build the host code and the kernel of each operator in these folders, and name what stands in the way.

    This runs each OpDef. Exits 0 if all that are defined for the chip can run, 1 if not, and 2 on unusable input or
    if there is none.
    """
    verdicts = []
    with npurig.open_device("emulator", soc=soc) as device:
        for verdict in check_operators(device, paths, keys, opbase=opbase, defines=defines, include_dirs=include_dirs):
            verdicts.append(verdict)
            if not as_json:
                click.echo(printable(f"{verdict.path}: {verdict.operator}: {verdict.state}"))
                for line in "\n".join(verdict.obstacles).splitlines():
                    click.echo(f"    {printable(line)}")
    for_chip = [each for each in verdicts if each.state != "other-chip"]
    runnable = sum(each.state == "ok" for each in verdicts)
    if as_json:
        click.echo(json.dumps([asdict(each) for each in verdicts], indent=2))
    if not for_chip:
        raise InputError(
            f"found no operator for {device.chip.name} in {', '.join(map(str, paths))}, so nothing was checked. "
            "One has an op_host folder with an OP_ADD, beside an op_kernel folder. --soc chooses the chip"
        )
    if not as_json:
        click.echo(f"the emulator can run {runnable} of the {len(for_chip)} operators for {device.chip.name}")
    if runnable < len(for_chip):
        raise click.exceptions.Exit(1)
