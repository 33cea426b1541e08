"""`npurig doctor`."""

from __future__ import annotations

import json
import os
from collections.abc import Iterator

import click

from npurig.cann.host import this_host
from npurig.cann.simulator import simulator_site
from npurig.device.backend import BackendOptions
from npurig.device.chips import find_chip
from npurig.device.errors import RigError
from npurig.doctor.examination import examine
from npurig.doctor.trials import Check, try_adding
from npurig.runtime.opening import open_device
from npurig_emulator.loopback.site import loopback_site

_SITES = {"cann": this_host, "simulator": simulator_site, "loopback": loopback_site}
_COLOURS = {"ok": "green", "note": "yellow", "gap": "red"}
_LEASE_SECONDS = "3"


@click.command()
@click.option(
    "--device",
    type=click.Choice(list(_SITES), case_sensitive=False),
    help="Examine only this one, and fail if it cannot run.",
)
@click.option("--soc", metavar="NAME", help="The chip that the simulator or loopback is to be.")
@click.option("--json", "as_json", is_flag=True, help="Print a list with subject, status and detail for each check.")
def command(device: str | None, soc: str | None, as_json: bool) -> None:
    """Say what this host can run, and what is missing."""
    os.environ.setdefault("NPURIG_LEASE_TIMEOUT", _LEASE_SECONDS)  # a card that is in use is reported, not waited for
    if soc is not None and device not in ("simulator", "loopback"):
        raise click.UsageError("--soc goes with --device simulator or --device loopback")
    options = BackendOptions(soc=None if soc is None else find_chip(soc).name)
    checks = []
    for check in examine(_SITES[device](options)) if device else _everything():
        checks.append(check)
        if not as_json:
            status = click.style(f"{check.status:<4}", fg=_COLOURS[check.status])
            click.echo(f"{status}  {check.subject:<11}  {check.detail}")
    if as_json:
        click.echo(json.dumps([check._asdict() for check in checks], indent=2))
    if any(check.status == "gap" for check in checks):
        raise SystemExit(1)


def _everything() -> Iterator[Check]:
    """A host with no CANN at all is well enough: it runs the emulator."""
    for name in ("emulator", "loopback"):
        try:
            with open_device(name) as device:
                check = try_adding(name, device)
            yield check._replace(detail=f"{check.detail} ({device.info.caveat})")
        except RigError as error:
            yield Check(name, "note", str(error))
    for check in examine(this_host(BackendOptions())):
        yield check._replace(status="note") if (check.subject, check.status) == ("CANN", "gap") else check
