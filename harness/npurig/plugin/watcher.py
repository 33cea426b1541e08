"""A backend that notes what a case does with the backend that it holds."""

from __future__ import annotations

import sys
from typing import Any

import msgspec

from npurig.device import commands
from npurig.device.backend import Backend, BackendInfo
from npurig.device.errors import AclError, CompileError, StaleRecordingError, UnsupportedError
from npurig.device.faults import is_fault
from npurig.device.lockstep.allowances import Tolerate
from npurig.plugin.rig import Rig
from npurig.plugin.usage import Usage
from npurig.runtime.accepting import with_acceptances


class Watcher:
    """:param name: what the case is called on this device, in place of the `Device`'s own name for it.
    :param stale: why this is an emulator that stands in for a recording.
    """

    def __init__(self, backend: Backend, rig: Rig, *, name: str = "", stale: str = "") -> None:
        self._backend = backend
        self._rig = rig
        self._name = name
        self._stale = stale
        self._answers = 0

    @property
    def info(self) -> BackendInfo:
        return self._backend.info

    def close(self) -> None:
        self._backend.close()

    def execute(self, command: commands.Command) -> Any:
        usage, failing = self._rig.usage, sys.exc_info()[1]
        usage.used = True
        if self._stale and not usage.called:
            usage.stale = usage.stale or self._stale
        try:
            return self._execute(command, usage)
        except StaleRecordingError as error:
            cleaning_up = isinstance(failing, AssertionError) or (failing and isinstance(command, commands.End))
            if not (usage.settled or cleaning_up):
                usage.changed = usage.changed or str(error)
            raise
        except (AclError, CompileError) as error:
            self._answers += not is_fault(error)
            raise

    def _execute(self, command: commands.Command, usage: Usage) -> Any:
        if isinstance(command, commands.Begin):
            return self._begin(command, usage)
        if isinstance(command, commands.End):
            return self._end(command, usage)
        if isinstance(command, commands.Compile):
            usage.sources.update({**command.source.includes, command.source.name: command.source.text})
        result = self._backend.execute(with_acceptances(command, (), self._rig.keep_going))
        self._answers += isinstance(command, commands.Read)
        return result

    def _begin(self, command: commands.Begin, usage: Usage) -> None:
        if self.info.cards is not None and len(self._rig.in_use) >= self.info.cards:  # or it would wait for itself
            raise UnsupportedError(f"this process has all {self.info.cards} card(s) open already: close a device first")
        self._backend.execute(msgspec.structs.replace(command, case=self._name or command.case))
        self._rig.in_use.add(self)
        if usage.allowances and self.info.lockstep:
            usage.tolerated.append(self._backend.execute(Tolerate(usage.allowances)))

    def _end(self, command: commands.End, usage: Usage) -> commands.Outcome:
        self._rig.in_use.discard(self)
        outcome: commands.Outcome = self._backend.execute(command)
        usage.outcomes.append(outcome)
        if self.info.lockstep and not outcome.not_compared:  # else a read may only repeat what the control adopted
            usage.agreed += self._answers
        return outcome
