"""Loopback as a host, which the backend finds and surveys as it does a real one."""

from __future__ import annotations

import os
import re
import sys

import msgspec

from npurig.cann.host import Site, provider
from npurig.cann.install import VISIBLE_DEVICES
from npurig.device.backend import Backend, BackendInfo, BackendOptions, Provider
from npurig.device.chips import DEFAULT_SOC
from npurig.runtime.worker.probe import PROBE_CASE
from npurig_emulator.loopback import settings
from npurig_emulator.loopback.build import installation_root


def loopback_provider() -> Provider:
    """A fault that can never strike would leave a test of recovery green, so what the faults name is checked."""
    plain = provider(loopback_site)

    def describe(options: BackendOptions) -> BackendInfo:
        info = plain.describe(options)
        cases = (re.sub(r" ?\((card|device) \d+\)$", "", fault.case) for fault in settings.faults(os.environ))
        return msgspec.structs.replace(info, named_cases=tuple(case for case in cases if case not in PROBE_CASE))

    def open_group(options: BackendOptions, count: int) -> list[Backend]:
        settings.check_operators(os.environ)
        assert plain.open_group is not None
        return plain.open_group(options, count)

    return Provider(open=lambda options: open_group(options, 1)[0], describe=describe, open_group=open_group)


def loopback_site(options: BackendOptions) -> Site:
    # A mistake in these is reported now, and not by the first worker.
    settings.check_names(os.environ)
    settings.faults(os.environ)
    settings.card_count(os.environ)
    root = installation_root(settings.version(os.environ))
    # A real CANN that this shell has sourced must play no part.
    environ = {name: value for name, value in os.environ.items() if name[:7] != "ASCEND_" or name == VISIBLE_DEVICES}
    environ |= {
        "ASCEND_HOME_PATH": str(root),
        settings.SOC: options.soc or DEFAULT_SOC,
        "_NPURIG_LOOPBACK_PYTHON": sys.executable,
    }
    return Site(
        environ,
        name="loopback",
        pool="loopback",
        caveat="the CANN backend on stand-in libraries, no card involved",
        hardware=False,
        device_files=root,
        surveyor=f"{__package__}.worker:count_cards",
        factory=f"{__package__}.worker:Watcher",
    )
