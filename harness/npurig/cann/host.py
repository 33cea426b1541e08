"""What a host offers: its CANN, its chip and the cards that this run may use."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from npurig.cann.acl import Acl
from npurig.cann.cleanup import Cleanup
from npurig.cann.graph_packages import graph_lacks
from npurig.cann.install import VISIBLE_DEVICES, Installation, find_installation
from npurig.device.backend import BackendInfo, BackendOptions, Provider
from npurig.device.chips import Chip, find_chip
from npurig.device.errors import AclError, BackendUnavailableError, InputError, UnsupportedError
from npurig.runtime.worker import COMMAND_SECONDS, Card, Host, call_isolated, command_timeout, open_cards

DEVICE_FILES = Path("/dev")
_STUB = 100039
_CHIP_NAMES = {"Ascend910B": "Ascend910ProB"}  # from CANN, the name with no digit is surely the first generation


@dataclass(frozen=True)
class Survey:
    cards: int
    soc: str
    physical_ids: tuple[int, ...] = ()
    """The host's number of each card, if this CANN tells."""


@dataclass(frozen=True)
class Settings:
    """What a worker needs to open its card."""

    installation: Installation
    info: BackendInfo


@dataclass(frozen=True)
class Site:
    """Where to look for CANN, and what to run in the processes that load it."""

    environ: Mapping[str, str]
    name: str = "cann"
    pool: str = "ascend"
    caveat: str = ""
    hardware: bool = True
    device_files: Path = DEVICE_FILES
    surveyor: str = f"{__name__}:count_cards"
    factory: str = "npurig.cann.backend:CannBackend"
    command_seconds: float = COMMAND_SECONDS

    def installation(self) -> Installation:
        return find_installation(self.environ)

    def start_advice(self) -> str:
        return "Check that `npu-smi info` works for this user, and that a container has the cards' devices"

    def cards(self, found: Survey) -> tuple[Card, ...]:
        return visible_cards(self.environ.get(VISIBLE_DEVICES), found.cards, self.device_files, found.physical_ids)

    def lacks(self, chip: Chip, installation: Installation) -> dict[str, str]:
        return graph_lacks(chip, installation.environment(self.environ))

    def survey(self, installation: Installation) -> Survey:
        environment = tuple(
            each for each in installation.environment(self.environ).items() if each[0] != "PYTEST_CURRENT_TEST"
        )
        try:
            found = _survey_once(self.surveyor, installation, environment, command_timeout(self.command_seconds))
        except AclError as error:
            advice = "Point ASCEND_HOME_PATH at a full toolkit, on a host with the driver"
            if error.code != _STUB:
                advice = self.start_advice()
            raise BackendUnavailableError(f"CANN in {installation.root} does not start: {error}. {advice}") from None
        except BackendUnavailableError as error:
            if installation.driver or installation.simulator:
                raise
            advice = "Install the NPU driver, or mount its folder into the container"
            raise BackendUnavailableError(f"{error}. {advice}") from None
        if not found.cards or not found.soc:
            if installation.simulator:
                raise BackendUnavailableError(f"{installation.simulator} offers no device. {self.start_advice()}")
            raise BackendUnavailableError(
                f"CANN in {installation.root} sees no card. A container needs /dev/davinciN, /dev/davinci_manager, "
                "/dev/hisi_hdc and /dev/devmm_svm, or on a 950 the devices in /dev/ummu and /dev/uburma. "
                "A card can be given to only one container"
            )
        return found

    def host(self) -> Host:
        installation = self.installation()
        found = self.survey(installation)
        cards = self.cards(found)
        try:
            chip = find_chip(_CHIP_NAMES.get(found.soc, found.soc))
        except InputError as error:
            raise BackendUnavailableError(f"npurig does not know this card's chip: {error}") from None
        versions = {"CANN": installation.version, "driver": installation.driver_version}
        info = BackendInfo(
            name=self.name,
            chip=chip,
            versions=versions,
            caveat=self.caveat,
            hardware=self.hardware,
            lacks=self.lacks(chip, installation),
            cards=len(cards),
        )
        return Host(
            factory=self.factory,
            settings=Settings(installation, info),
            environment=installation.environment(self.environ),
            cards=cards,
            info=info,
            pool=self.pool,
            command_seconds=self.command_seconds,
        )


def provider(site_for: Callable[[BackendOptions], Site]) -> Provider:
    def host(options: BackendOptions) -> Host:
        if options.argument:
            raise InputError(
                f"this device takes nothing after a colon, and got {options.argument!r}. "
                f"Choose cards with {VISIBLE_DEVICES}"
            )
        return site_for(options).host()

    return Provider(
        open=lambda options: open_cards(host(options), 1)[0],
        describe=lambda options: host(options).info,
        open_group=lambda options, count: open_cards(host(options), count),
    )


def this_host(options: BackendOptions) -> Site:
    return Site(dict(os.environ))


def device_file_numbers(folder: Path) -> list[int]:
    """The N of each `davinciN`. In a container, these keep the host's numbers."""
    return sorted(int(path.name[7:]) for path in folder.glob("davinci*") if path.name[7:].isdecimal())


def visible_cards(
    variable: str | None, count: int, device_files: Path, physical_ids: Sequence[int] = ()
) -> tuple[Card, ...]:
    """CANN numbers the cards that it sees from 0. Unless it gave their `physical_ids`, the device files tell them."""
    physical = physical_ids or device_file_numbers(device_files) or range(count)
    if len(physical) != count:
        raise BackendUnavailableError(
            f"CANN sees {count} card(s) and {device_files} has {len(physical)} davinciN, so npurig cannot tell which "
            "is which to lock them. Give a container only the cards that no other holds, or use CANN 8.5 or later"
        )
    if variable is None:
        return tuple(Card(physical[index], index) for index in range(count))
    if not variable.strip():
        raise BackendUnavailableError(f"{VISIBLE_DEVICES} is empty, which hides every card. Unset it to use them all")
    if not re.fullmatch(r"\s*\d+\s*(,\s*\d+\s*)*,?\s*", variable, re.ASCII):
        raise BackendUnavailableError(f"{VISIBLE_DEVICES} is {variable!r}, and must be card numbers such as 0,1")
    chosen = sorted(set(map(int, re.findall(r"\d+", variable))))
    if chosen[-1] >= count:
        raise BackendUnavailableError(
            f"{VISIBLE_DEVICES} names card {chosen[-1]}, and CANN sees {count} here, numbered from 0"
        )
    return tuple(Card(physical[index], index) for index in chosen)


@cache
def _survey_once(
    surveyor: str, installation: Installation, environment: tuple[tuple[str, str], ...], timeout: float
) -> Survey:
    found: Survey = call_isolated(surveyor, installation, environment=dict(environment), timeout=timeout)
    return found


def count_cards(installation: Installation) -> Survey:
    """Runs in a process of its own. It opens no card, so it needs no lease."""
    acl = Acl(installation)
    acl.aclInit(None)
    with Cleanup() as steps:
        steps.later(acl.release, "aclFinalize")
        count, soc = acl.aclrtGetDeviceCount(), (acl.aclrtGetSocName() or b"").decode()
        try:
            return Survey(count, soc, tuple(acl.aclrtGetPhyDevIdByLogicDevId(card) for card in range(count)))
        except (AclError, UnsupportedError):
            return Survey(count, soc)
