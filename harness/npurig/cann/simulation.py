"""What runs in a process that loads Huawei's simulator."""

from __future__ import annotations

import os
import tempfile
from pathlib import Path
from typing import Any

from npurig.cann.acl import Acl
from npurig.cann.backend import CannBackend
from npurig.cann.host import Settings, Survey, count_cards
from npurig.cann.install import Installation
from npurig.cann.simulator import LINKS, LOG_PATH
from npurig.device import commands
from npurig.device.errors import BackendUnavailableError, NotSimulatedError
from npurig.runtime.worker import Card


def survey(installation: Installation) -> Survey:
    _prepare(installation)
    return count_cards(installation)


class Simulation:
    """The CANN backend, less what the simulator cannot do."""

    def __init__(self, card: Card, settings: Settings) -> None:
        _prepare(settings.installation)
        self.info = settings.info
        self._backend = CannBackend(card, settings)

    def execute(self, command: commands.Command) -> Any:
        if isinstance(command, commands.StartProfiling):
            raise NotSimulatedError("the simulator has no profiler")
        if isinstance(command, commands.LoadModel):
            raise NotSimulatedError("offline models have not been tried on the simulator")
        if isinstance(command, commands.CallOperator) and command.operator.route == "graph":  # a user's own
            raise NotSimulatedError(f"the simulator runs no GE graph, which {command.operator.name} needs")
        return self._backend.execute(command)

    def close(self) -> None:
        self._backend.close()


def _prepare(installation: Installation) -> None:
    _make_log_folder()
    Acl(installation).has("aclInit")  # loads ACL and what it links, and starts nothing
    _refuse_a_card_s_libraries()


def _make_log_folder() -> None:
    """One for each process, so that simulators do not write into each other's files."""
    logs = Path(os.environ[LOG_PATH])
    try:
        logs.mkdir(parents=True, exist_ok=True)
        os.environ[LOG_PATH] = tempfile.mkdtemp(prefix=f"{os.getpid()}-", dir=logs) + os.sep
    except OSError as error:
        raise BackendUnavailableError(f"cannot keep the simulator's logs in {logs} ({LOG_PATH}): {error}") from None


def _refuse_a_card_s_libraries() -> None:
    """LD_PRELOAD or an RPATH beats the links. The run would then use a card, under no lease and the wrong name."""
    for line in os.fsdecode(Path("/proc/self/maps").read_bytes()).splitlines():
        path = line.split(maxsplit=5)[-1]
        if Path(path).name in LINKS:  # a link shows under its target's name
            raise BackendUnavailableError(
                f"{path} was loaded in place of the simulator's {LINKS[Path(path).name]}. "
                "Check LD_PRELOAD, and whether the toolkit's libraries have an RPATH"
            )
