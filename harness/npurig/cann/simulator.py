"""Huawei's simulator as a host: the toolkit's own ACL and compiler, above a simulated runtime and driver."""

from __future__ import annotations

import atexit
import itertools
import os
import platform
import tempfile
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

import msgspec

from npurig.cann.graph_packages import without_graphs
from npurig.cann.host import Site, Survey
from npurig.cann.install import VISIBLE_DEVICES, Installation, find_installation
from npurig.device.backend import BackendOptions, Provider
from npurig.device.chips import DEFAULT_SOC, Chip, find_chip
from npurig.device.errors import BackendUnavailableError, InputError
from npurig.files.paths import user_path
from npurig.runtime.worker import Card, Host, command_timeout, open_cards

LOG_PATH = "CAMODEL_LOG_PATH"
LINKS = {"libruntime.so": "libruntime_camodel.so", "libascend_hal.so": "libnpu_drv_camodel.so"}
"""The libraries that ACL asks for, and the simulator's that take their place."""

_COMMAND_SECONDS = 1800
_serial_numbers = itertools.count()


@dataclass(frozen=True)
class SimulatorSite(Site):
    soc: str = DEFAULT_SOC

    def installation(self) -> Installation:
        try:
            toolkit = find_installation(self.environ)
        except BackendUnavailableError as error:
            raise BackendUnavailableError(
                f"the simulator is a part of Huawei's toolkit, in its tools/simulator. {error}"
            ) from None
        folder = find_simulator(toolkit.root, find_chip(self.soc))
        return replace(toolkit, simulator=folder, links=_links_to(folder))

    def start_advice(self) -> str:
        return f"Set {LOG_PATH} to a folder, to keep the simulator's logs there"

    def cards(self, found: Survey) -> tuple[Card, ...]:
        return (Card(physical_id=0, logical_id=0),)

    def lacks(self, chip: Chip, installation: Installation) -> dict[str, str]:
        return without_graphs("the simulator runs no GE graph") if "hash-table-operators" in chip.features else {}

    def host(self) -> Host:
        """Each process simulates a chip of its own, so each host has a pool that nothing else waits for."""
        host = super().host()
        versions = {name: number for name, number in host.info.versions.items() if name != "driver"}
        return replace(
            host,
            info=msgspec.structs.replace(host.info, simulated=True, cards=None, versions=versions),
            pool=f"simulator-{next(_serial_numbers)}",
            locks=_scratch(),
            probe_adds=False,  # an operator takes long to simulate
        )


def simulator_site(options: BackendOptions) -> Site:
    if options.argument:
        raise InputError(f"the simulator takes nothing after a colon, and got {options.argument!r}. Use --soc")
    environ = {name: value for name, value in os.environ.items() if name != VISIBLE_DEVICES}
    environ[LOG_PATH] = str(user_path(environ.get(LOG_PATH) or _scratch() / "logs").absolute())
    environ["NPURIG_TIMEOUT"] = str(command_timeout(_COMMAND_SECONDS))
    return SimulatorSite(
        environ,
        name="simulator",
        caveat="Huawei's simulator, no card involved",
        hardware=False,
        surveyor="npurig.cann.simulation:survey",
        factory="npurig.cann.simulation:Simulation",
        command_seconds=_COMMAND_SECONDS,
        soc=options.soc or DEFAULT_SOC,
    )


def find_simulator(root: Path, chip: Chip) -> Path:
    """The folder chooses the chip. One with the chip's name is more exact than that of its architecture."""
    homes = (root / "tools/simulator", root / f"{platform.machine()}-linux/simulator")
    folders = [home / name / "lib" for name in (chip.name, f"dav_{chip.arch}") for home in homes]
    for folder in folders:
        if _is_simulator(folder):
            return folder
    others = sorted({path.parent.name for home in homes for path in home.glob("*/lib") if _is_simulator(path)})
    advice = f"It has {', '.join(others)}: choose such a chip with --soc" if others else "Install the full toolkit"
    raise BackendUnavailableError(
        f"CANN in {root} has no simulator of the {chip.name}: looked for {' and '.join(LINKS.values())} in "
        f"{', '.join(str(folder.relative_to(root)) for folder in folders)}. {advice}"
    )


def _is_simulator(folder: Path) -> bool:
    return all(os.access(folder / name, os.R_OK) for name in LINKS.values())


@cache
def _links_to(folder: Path) -> Path:
    links = Path(tempfile.mkdtemp(prefix="links-", dir=_scratch()))
    for name, target in LINKS.items():
        (links / name).symlink_to(folder / target)
    return links


def _scratch() -> Path:
    return Path(_kept_until_exit().name)


@cache
def _kept_until_exit() -> tempfile.TemporaryDirectory[str]:
    folder = tempfile.TemporaryDirectory(prefix="npurig-simulator-", ignore_cleanup_errors=True)
    atexit.register(folder.cleanup)
    return folder


PROVIDER = Provider(
    open=lambda options: open_cards(simulator_site(options).host())[0],
    describe=lambda options: simulator_site(options).host().info,
)
