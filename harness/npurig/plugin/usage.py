"""What one case does with the run's devices, seen from a wrapper around each of their backends."""

from __future__ import annotations

import sys
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import msgspec

from npurig.compare import count
from npurig.device import commands
from npurig.device.backend import Backend, BackendInfo
from npurig.device.errors import AclError, CompileError, Divergence, StaleRecordingError, UnsupportedError
from npurig.device.faults import is_fault
from npurig.device.lockstep.allowances import Allowance, Tolerate

if TYPE_CHECKING:
    from npurig.plugin.rig import Rig


@dataclass
class Usage:
    allowances: tuple[Allowance, ...] = ()
    stale: str = ""
    """Why the case runs on the emulator alone, if it does."""
    changed: str = ""
    """How it has left its recording, if it has."""
    used: bool = False
    called: bool = False
    """Whether its body ran, and did not skip."""
    settled: bool = False
    """It has failed, so the recording cannot know what it issues from here on."""
    agreed: int = 0
    """Reads and refusals on which lockstep found both sides to agree."""
    tolerated: list[list[Divergence]] = field(default_factory=list)
    outcomes: list[commands.Outcome] = field(default_factory=list)
    sources: dict[str, str] = field(default_factory=dict)
    """Kernel text, which may exist in no file."""
    _assertions_before: int = field(default_factory=lambda: count.assertions)

    @property
    def known_divergences(self) -> list[Divergence]:
        return [divergence for of_one_device in self.tolerated for divergence in of_one_device]

    @property
    def compared_anything(self) -> bool:
        """Of the backend. An `assert_close` in a case that has no device says nothing about it."""
        in_lockstep = self.agreed or self.known_divergences or any(each.compared for each in self.outcomes)
        return self.used and not self.stale and bool(in_lockstep or count.assertions > self._assertions_before)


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
        result = self._backend.execute(command)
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
