"""Devices that tests open themselves, with `open_device()`. They are the run's, like the fixture's."""

from __future__ import annotations

from collections.abc import Generator
from typing import Any

import pytest

from npurig.device.backend import Backend
from npurig.device.chips import Chip
from npurig.plugin.names import case_name
from npurig.plugin.rig import RIG
from npurig.plugin.watcher import Watcher
from npurig.runtime import opening
from npurig.runtime.device import Device


class OwnDevices:
    def __init__(self, config: pytest.Config) -> None:
        self._rig = config.stash[RIG]
        self._case: str | None = None
        """None while a device would outlive the case: at import, and in a fixture of a wider scope."""
        self._opened = 0
        self._of_this_case: list[Device] = []
        self.device = self._rig.device
        patch = pytest.MonkeyPatch()
        patch.setattr(opening, "current_run", self)
        config.add_cleanup(patch.undo)

    @property
    def chip(self) -> Chip:
        return self._rig.info.chip

    @property
    def seed(self) -> int:
        return self._rig.seed

    def open(self, count: int, lockstep: bool | None) -> list[Backend]:
        rig = self._rig
        if self._case is not None and lockstep is not False:
            names = [f"{self._case} (device {self._opened + index + 1})" for index in range(count)]
            self._opened += count
            backends = rig.open(count, lockstep=lockstep)
            return [Watcher(backend, rig, name=name) for backend, name in zip(backends, names, strict=True)]
        if not rig.replays:
            return self.watch(opening.open_backends(self.device, count, soc=rig.soc, lockstep=lockstep))
        stale = "a device that outlives its case, or is not in lockstep, is not recorded"
        return [
            Watcher(each, rig, stale=stale) for each in opening.open_backends("emulator", count, soc=self.chip.name)
        ]

    def watch(self, backends: list[Backend]) -> list[Backend]:
        return [Watcher(backend, self._rig) for backend in backends]

    def opened(self, device: Device) -> None:
        if self._case is not None and self._rig.info.lockstep:
            self._of_this_case.append(device)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> Generator[None, None, None]:
        self._case, self._opened = case_name(item), 0
        return (yield)

    @pytest.hookimpl(wrapper=True)
    def pytest_fixture_setup(self, fixturedef: pytest.FixtureDef[Any]) -> Generator[None, object, object]:
        case = self._case
        if fixturedef.scope != "function":
            self._case = None
        try:
            return (yield)
        finally:
            self._case = case

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_teardown(self) -> Generator[None, None, None]:
        try:
            return (yield)
        finally:
            self._case = None
            while self._of_this_case:
                self._of_this_case.pop().context.abandon()  # one that was left open would keep its card
