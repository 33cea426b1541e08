"""The options of the commands that launch kernels."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import click

import npurig
from npurig.device.chips import Chip
from npurig.device.commands import Acceptance
from npurig.toolchain.build_options import AUTO_SYNC_OFF, project_options

_Command = TypeVar("_Command", bound=Callable[..., Any])


def launch_options(command: _Command) -> _Command:
    for option in (
        click.option(
            "--seed",
            type=click.IntRange(0, 2**63 - 1),
            metavar="N",
            help="Decides the order in which the emulator runs blocks. With 0, the default, they count up.",
        ),
        click.option("--keep-going", is_flag=True, help="List each distinct finding of a launch. It still fails."),
        click.option(
            "--accept",
            "accepted",
            metavar="'FILE:LINE: KIND: REASON'",
            multiple=True,
            callback=lambda context, parameter, written: [Acceptance.parse(each) for each in written],
            help="Go on past a known finding. The run fails if it no longer occurs.",
        ),
        click.option(
            "--auto-sync",
            type=click.BOOL,
            metavar="on|off",
            help="Whether the compiler inserts synchronisation. By default, as the project's build files say.",
        ),
    ):
        command = option(command)
    return command


@contextmanager
def launching_device(
    backend: str, soc: str | None, seed: int | None, accepted: Sequence[Acceptance], keep_going: bool
) -> Iterator[npurig.Device]:
    """Accepted findings are printed however the run ends."""
    device = npurig.open_device(backend, soc=soc, seed=seed)
    try:
        with device:
            device.keep_going = keep_going
            device.context.accepted += accepted
            yield device
    finally:
        for acceptance, found in device.outcome.accepted:
            click.echo(f"accepted: {acceptance}\n    {found}", err=True)


def announce_auto_sync(sources: Iterable[Path], chip: Chip, asked: bool | None) -> None:
    files = (project_options(each, chip).get(AUTO_SYNC_OFF) for each in sources if asked is None)
    for file in dict.fromkeys(filter(None, files)):
        click.echo(f"npurig: automatic sync is off, as {file} says; --auto-sync=on turns it on", err=True)
