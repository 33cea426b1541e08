import ctypes
import os
import shutil
import sys

import pytest

from npurig.cann.host import Settings
from npurig.cann.install import find_installation
from npurig.device.backend import BackendInfo
from npurig.device.chips import find_chip
from npurig.runtime.worker import Card
from npurig_emulator.loopback.build import CORE, installation_root
from npurig_emulator.loopback.worker import Watcher


@pytest.fixture(autouse=True)
def _own_host(monkeypatch, tmp_path):
    """No test here meets this machine's CANN, locks or settings."""
    for name in list(os.environ):
        if name.startswith(("ASCEND_", "NPURIG_LOOPBACK_")):
            monkeypatch.delenv(name)
    monkeypatch.setenv("NPURIG_LOCK_DIR", str(tmp_path / "locks"))


@pytest.fixture
def in_process(monkeypatch):
    """Opens what a worker would hold, in this process and with no lockstep, so that a test can reach its parts."""

    def open_(version="9.1", *, faults="", soc="950", root=None):
        chip = find_chip(soc)
        built = find_installation({"ASCEND_HOME_PATH": str(installation_root(version))})
        ctypes.CDLL(str(built.driver.parent / CORE))  # a worker has it on its library path
        installation = built if root is None else find_installation({"ASCEND_HOME_PATH": str(root)})
        monkeypatch.setenv("_NPURIG_LOOPBACK_SOC", chip.name)
        monkeypatch.setenv("NPURIG_LOOPBACK_CANN", version)
        monkeypatch.setenv("NPURIG_LOOPBACK_FAULTS", faults)
        monkeypatch.setenv("_NPURIG_LOOPBACK_PYTHON", sys.executable)
        monkeypatch.setenv("ASCEND_CUSTOM_OPP_PATH", "")
        return Watcher(Card(1, 1), Settings(installation, BackendInfo(name="loopback", chip=chip)))

    return open_


@pytest.fixture
def copy_of(tmp_path):
    """A stand-in installation that a test may damage."""

    def copy(version="9.1"):
        root = installation_root(version)
        top = next(parent for parent in root.parents if (parent / "driver").exists())
        return shutil.copytree(top, tmp_path / "昇腾 Ascend") / root.relative_to(top)

    return copy
