from __future__ import annotations

import json
import re
from dataclasses import asdict
from pathlib import Path

import click

from npurig.cli.paths import UserPath
from npurig.cli.source_options import source_options
from npurig.device.errors import InputError
from npurig_emulator.ascendc import check_kernels


@click.command("check", short_help="Say which functions the emulator can run.")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True, type=UserPath())
@click.option("--json", "as_json", is_flag=True, help="Print a list with an object for each function.")
@source_options
def command(
    paths: tuple[Path, ...], as_json: bool, defines: dict[str, str], include_dirs: tuple[Path, ...], soc: str | None
) -> None:
    """Compile each kernel and vector function in these files and folders, and name what the emulator lacks.

    Exits 0 if it can run them all, 1 if not, and 2 on unusable input or if there is none.
    """
    verdicts, unusable = [], None
    try:
        for verdict in check_kernels(*paths, soc=soc, defines=defines, include_dirs=include_dirs):
            verdicts.append(verdict)
            if not as_json:
                state = "unsupported" if verdict.unsupported else "ok"
                _say(f"{verdict.path}:{verdict.line}: {verdict.kind} {verdict.function}: {state}")
                for reason in verdict.unsupported:
                    _say(f"    {reason}")
    except InputError as error:
        if not verdicts:
            raise
        unusable = error
    if not verdicts:
        raise InputError(
            f"found no __global__ kernel, __simd_vf__ function or __VEC_SCOPE__ in {', '.join(map(str, paths))}, "
            "so nothing was checked. Code that #if leaves out for this chip and these macros does not count"
        )
    runnable = sum(not verdict.unsupported for verdict in verdicts)
    if as_json:
        click.echo(json.dumps([asdict(verdict) for verdict in verdicts], indent=2))
    else:
        click.echo(f"the emulator can run {runnable} of {len(verdicts)} functions")
    if unusable:
        raise unusable
    if runnable < len(verdicts):
        raise click.exceptions.Exit(1)


def _say(line: str) -> None:
    click.echo(re.sub(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]", "?", line))
