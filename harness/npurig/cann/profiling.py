"""Capturing a raw profile."""

from __future__ import annotations

import os
from pathlib import Path

from npurig.cann.acl import array
from npurig.cann.cleanup import Cleanup
from npurig.cann.declarations import CONSTANTS
from npurig.cann.session import Session
from npurig.device import commands
from npurig.device.backend import Handlers
from npurig.device.errors import BackendUnavailableError, InputError

_KINDS = sum(CONSTANTS[f"ACL_PROF_{kind}"] for kind in ("ACL_API", "TASK_TIME", "AICORE_METRICS"))


class Profiler:
    def __init__(self, session: Session) -> None:
        self._session = session
        self._running = session.at_end.enter_context(Cleanup())
        self._folder: Path | None = None
        self._earlier: set[Path] = set()

    def handlers(self) -> Handlers:
        return {commands.StartProfiling: self._start, commands.StopProfiling: self._stop}

    def _start(self, command: commands.StartProfiling) -> None:
        if self._folder is not None:
            raise InputError(f"a profile into {self._folder} is already running, and profiles do not nest")
        acl, folder = self._session.acl, os.fsencode(command.folder)
        self._earlier = set(Path(command.folder).glob("PROF_*"))
        with Cleanup() as undo:
            acl.aclprofInit(folder, len(folder))
            undo.later(acl.release, "aclprofFinalize")
            devices = array("uint32_t", [self._session.device_id])
            config = acl.aclprofCreateConfig(devices, 1, CONSTANTS["ACL_AICORE_PIPE_UTILIZATION"], None, _KINDS)
            undo.later(acl.release, "aclprofDestroyConfig", config)
            acl.aclprofStart(config)
            undo.later(acl.release, "aclprofStop", config)
            self._running.push(undo.pop_all())
        self._folder = Path(command.folder)

    def _stop(self, command: commands.StopProfiling) -> str:
        if self._folder is None:
            raise InputError("no profile is running, so there is none to stop")
        folder, self._folder = self._folder, None
        self._running.close()
        made = set(folder.glob("PROF_*")) - self._earlier
        if len(made) != 1:
            raise BackendUnavailableError(
                f"CANN reported no error, and left {len(made)} new PROF_* folders in {folder} in place of one. "
                "Give each profile a folder of its own, which CANN's user can write to"
            )
        return str(made.pop())
