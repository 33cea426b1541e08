"""A backend for workers to hold: an emulator that fails on request, and logs when it has its card."""

import ctypes
import os
import time
from pathlib import Path

import msgspec

import npurig
from npurig.device import commands
from npurig.runtime.worker import Card, Host
from npurig_emulator import Emulator


def host(folder, cards=1):
    return Host(
        factory="planted_card:PlantedCard",
        settings=Path(folder),
        environment=dict(os.environ),
        cards=tuple(Card(physical_id=4 + index, logical_id=index) for index in range(cards)),
        info=msgspec.structs.replace(Emulator().info, hardware=True),
        pool="planted",
    )


def holders(folder, card=4):
    """The processes that have opened a card, in order."""
    return [int(line) for line in (Path(folder) / f"opened-{card}").read_text().split()]


def is_running(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


class PlantedCard(Emulator):
    """A buffer's label asks for a failure. So do files: `sick-N` for card N's reads, and `stuck` for closing."""

    def __init__(self, card, folder):
        super().__init__()
        self.sick = folder / f"sick-{card.physical_id}"
        log = folder / f"opened-{card.physical_id}"
        if log.exists() and any(map(is_running, holders(folder, card.physical_id))):
            (folder / "shared-at-once").touch()
        with log.open("a") as file:
            print(os.getpid(), file=file)

    def close(self):
        if self._machine is None and self.sick.with_name("stuck").exists():
            raise npurig.AclError(507899, "aclrtResetDevice", "planted")
        super().close()

    def execute(self, command):
        request = command.label if isinstance(command, commands.Allocate) else ""
        if request == "hang":
            (self.sick.parent / "hanging").touch()
            time.sleep(60)
        if request == "segfault":
            ctypes.string_at(0)
        if request == "bug":
            raise KeyError("oops")
        if request.isdigit():
            raise npurig.AclError(int(request), "aclrtMalloc", "planted")
        result = super().execute(command)
        if isinstance(command, commands.Read) and self.sick.exists():
            result.data[1] ^= 1
        return result
