"""The pytest plugin. pytest loads it in every project, so it imports the rest of npurig only when a test needs it."""

# ruff: noqa: F401 - pytest finds hooks and fixtures by their being here

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from npurig.plugin.cases import pytest_runtest_call, pytest_runtest_makereport, pytest_runtest_setup
from npurig.plugin.ending import LocalWorkers, pytest_cmdline_main, red_if_it_fails
from npurig.plugin.fixtures import backends_of_run, device, devices, devices_of_case, npu_depth, rng
from npurig.plugin.recording import Recording
from npurig.plugin.rig import CARDS_MARKER, MARKER, PROFILE_INPUT, RIG, SEED_INPUT, SUITE_MARKERS, Rig, pytest_addoption
from npurig.plugin.summary import Summary
from npurig.plugin.tally import Tally

__all__ = ["device", "devices", "npu_depth", "rng"]


@pytest.hookimpl(wrapper=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Generator[None, None, None]:
    options = early_config.known_args_namespace
    with red_if_it_fails(options):
        if options.npu_target:
            from npurig.plugin.hosts import find_conftests

            find_conftests(options)
        return (yield)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers", f"{MARKER}(*needs): skip unless the chip has all of these features, dtypes, operators or its family"
    )
    config.addinivalue_line("markers", f"{CARDS_MARKER}(count): how many cards the `devices` fixture gives")
    for name, meaning in SUITE_MARKERS.items():
        config.addinivalue_line("markers", f"{name}: a case of npurig's own suites that {meaning}")
    rig = config.stash[RIG] = Rig(config)
    if targets := config.getoption("npu_target"):
        from npurig.plugin.hosts import Targets

        config.pluginmanager.register(Targets(config, targets), "npurig-targets")
    named_workers = config.getoption("tx", None) and not config.getoption("numprocesses", None)
    if named_workers and rig.requested and not hasattr(config, "workerinput"):
        from npurig.plugin.hosts import LostHosts

        config.pluginmanager.register(LostHosts(config), "npurig-lost-hosts")
    if rig.requested:
        from npurig.plugin.left_out import LeftOut
        from npurig.plugin.own_devices import OwnDevices

        config.pluginmanager.register(LeftOut(config), "npurig-left-out")
        config.pluginmanager.register(OwnDevices(config), "npurig-own-devices")
        config.pluginmanager.register(LocalWorkers(), "npurig-local-workers")
    if config.getoption("npu_cases"):
        from npurig.plugin.case_files import CaseFiles

        config.pluginmanager.register(CaseFiles(config), "npurig-case-files")
    if rig.profile is not None:
        from npurig.plugin.patterns import SkippedModules

        config.pluginmanager.register(SkippedModules(rig.profile), "npurig-skipped-modules")
    if rig.replays:
        from npurig.plugin.replay import Replay

        config.pluginmanager.register(Replay(config), "npurig-replay")
    elif rig.device != "emulator" and config.getoption("npu_rerun_limit") > 0 and not config.getoption("usepdb", False):
        from npurig.plugin.reruns import Reruns

        config.pluginmanager.register(Reruns(config), "npurig-reruns")
    if not hasattr(config, "workerinput"):
        tally = Tally()
        config.pluginmanager.register(tally, "npurig-tally")
        config.pluginmanager.register(Summary(config, tally), "npurig-summary")
        if rig.record is not None and not config.getoption("collectonly"):
            config.pluginmanager.register(Recording(config, rig.record), "npurig-recording")


@pytest.hookimpl(optionalhook=True)
def pytest_configure_node(node: Any) -> None:
    """xdist calls this for each of its workers."""
    node.workerinput[SEED_INPUT] = node.config.stash[RIG].random_seed
    if (profile := node.config.stash[RIG].profile) is not None:
        import msgspec

        node.workerinput[PROFILE_INPUT] = msgspec.json.encode(profile)
