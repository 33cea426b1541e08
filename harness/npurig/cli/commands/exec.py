from __future__ import annotations

from pathlib import Path

import click

from npurig.cli.launch_options import announce_auto_sync, launch_options, launching_device
from npurig.cli.paths import UserPath
from npurig.cli.source_options import source_options
from npurig.device.commands import Acceptance
from npurig.device.errors import NotModelledError
from npurig.projects.build_settings import default_soc
from npurig.projects.programs.building import build_program
from npurig.projects.programs.running import DEFAULT_TIMEOUT, announce, run_built
from npurig.signals import interruptible


class _WithProgramArguments(click.Command):
    """click would join what follows `--` to the sources."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:end])
        ctx.params["arguments"] = args[end + 1 :]
        return rest


def _warn(text: str) -> None:
    click.echo(f"npurig: warning: {text}", err=True)


@click.command("exec", cls=_WithProgramArguments, short_help="Build and run a whole program, main() included.")
@click.argument("sources", metavar="SOURCE... [-- ARG...]", nargs=-1, required=True, type=UserPath())
@source_options
@launch_options
@click.option(
    "--device", "backend", default="emulator", show_default=True, help="emulator, cann, simulator or loopback."
)
@click.option(
    "--rule",
    help="How a card's floats must agree with the emulator's.  [default: exact, unless a call is approximate]",
)
@click.option(
    "--timeout",
    type=float,
    default=DEFAULT_TIMEOUT,
    show_default=True,
    help="Seconds for the host code, without its kernels.",
)
def command(
    sources: tuple[Path, ...],
    arguments: list[str],
    defines: dict[str, str],
    include_dirs: tuple[Path, ...],
    soc: str | None,
    auto_sync: bool | None,
    accepted: list[Acceptance],
    keep_going: bool,
    seed: int | None,
    backend: str,
    rule: str | None,
    timeout: float,
) -> None:
    """Build a program from its SOURCE files and run it in this folder, with every check on. It needs no CANN.

    Exits with the program's status, or with 1 on a finding, a crash or a hang, or with 2 if it cannot be built or
    uses something that is not modelled.
    """
    with interruptible():
        program = build_program(sources, defines, include_dirs, announce, auto_sync)
        # A card knows its own chip.
        if soc is None and backend != "cann" and (soc := default_soc(sources)):
            announce(f"running as {soc}, which CMakeLists.txt names; --soc chooses another chip")
        with launching_device(backend, soc, seed, accepted, keep_going) as device:
            announce_auto_sync(sources, device.chip, auto_sync)
            status = run_built(device, program, arguments, timeout, rule, _warn)
    for reason in device.outcome.not_compared:
        if not device.info.runs_machine_code:  # then nothing has computed the outputs
            raise NotModelledError(reason)
        _warn(f"not compared with the emulator: {reason}")
    raise SystemExit(status)
