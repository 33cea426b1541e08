"""Profiling, whose six calls must come in order."""

from __future__ import annotations

import os

from npurig.cann.declarations import CONSTANTS
from npurig.device import commands
from npurig_emulator.loopback.state import State, host_bytes, refusal

_REPEATED_INIT, _NOT_INITIALISED = 100002, 100043


class Profiler:
    def __init__(self, state: State) -> None:
        self._state = state
        self._folder = ""
        self._stage = "off"

    def _advance(self, needed: str, to: str) -> None:
        if self._stage != needed:
            code = _REPEATED_INIT if needed == "off" else _NOT_INITIALISED if self._stage == "off" else 100000
            raise refusal(f"profiling must be {needed} for this call, and is {self._stage}", code)
        self._stage = to

    def aclprofInit(self, folder: int, length: int) -> None:
        self._advance("off", "initialised")
        self._folder = os.fsdecode(bytes(host_bytes(folder, length)))

    def aclprofCreateConfig(self, devices: int, count: int, metrics: int, events: int, kinds: int) -> int:
        if count != 1 or not kinds & CONSTANTS["ACL_PROF_TASK_TIME"]:
            raise refusal("loopback profiles the task times of one device")
        return self._state.create("aclprofConfig", None)

    def aclprofStart(self, config: int) -> None:
        self._state.get("aclprofConfig", config)
        self._advance("initialised", "running")
        self._state.emulator.execute(commands.StartProfiling(self._folder))

    def aclprofStop(self, config: int) -> None:
        self._state.get("aclprofConfig", config)
        self._advance("running", "initialised")
        self._state.emulator.execute(commands.StopProfiling())

    def aclprofDestroyConfig(self, config: int) -> None:
        self._state.destroy("aclprofConfig", config)

    def aclprofFinalize(self) -> None:
        self._advance("initialised", "off")
