"""Loopback as a host, which the backend finds and surveys as it does a real one."""

from __future__ import annotations

import os
import sys

from npurig.cann._host import Site
from npurig.cann._install import VISIBLE_DEVICES
from npurig.device.backend import BackendOptions
from npurig.device.chips import DEFAULT_SOC
from npurig_emulator._loopback import _settings
from npurig_emulator._loopback._build import installation_root


def loopback_site(options: BackendOptions) -> Site:
    # A mistake in these is reported now, and not by the first worker.
    _settings.faults(os.environ)
    _settings.card_count(os.environ)
    root = installation_root(_settings.version(os.environ))
    # A real CANN that this shell has sourced must play no part.
    environ = {name: value for name, value in os.environ.items() if name[:7] != "ASCEND_" or name == VISIBLE_DEVICES}
    environ |= {
        "ASCEND_HOME_PATH": str(root),
        _settings.SOC: options.soc or DEFAULT_SOC,
        "_NPURIG_LOOPBACK_PYTHON": sys.executable,
    }
    return Site(
        environ,
        name="loopback",
        pool="loopback",
        caveat="the CANN backend on stand-in libraries, no card involved",
        hardware=False,
        device_files=root,
        surveyor=f"{__package__}._worker:count_cards",
        factory=f"{__package__}._worker:Watcher",
    )
