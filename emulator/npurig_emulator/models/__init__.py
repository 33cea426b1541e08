"""Offline models. Their tasks, offsets, weights and layouts are followed, and numpy computes each op."""

from __future__ import annotations

from typing import TYPE_CHECKING

from npurig.device import commands
from npurig.device.backend import Handlers
from npurig.device.commands.control import Unmodelled
from npurig.device.errors import AclError, Finding, NotModelledError
from npurig_emulator.machine import Machine
from npurig_emulator.streams import Task

if TYPE_CHECKING:
    from npurig_emulator.models.plan import Plan

__all__ = ["Models"]


class Models:
    """Handles LoadModel, ExecuteModel and UnloadModel.

    Lockstep carries on with the subject alone when a model is not modelled, so such a model keeps its id.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._loaded: dict[int, Plan | NotModelledError] = {}
        self._last_runs: dict[int, Task] = {}

    def handlers(self) -> Handlers:
        return {
            commands.LoadModel: self._load,
            commands.ExecuteModel: self._execute,
            commands.UnloadModel: self._unload,
        }

    def _load(self, command: commands.LoadModel) -> None:
        from npurig_emulator.models.plan import make_plan  # protobuf is slow to import

        try:
            self._loaded[command.model] = make_plan(command, self._machine.chip)
        except NotModelledError as error:
            self._loaded[command.model] = error
            raise

    def _find(self, model: int) -> Plan | NotModelledError:
        if model not in self._loaded:
            raise AclError(145003, f"using model {model}", "it has been unloaded, or was never loaded", own=True)
        return self._loaded[model]

    def _unload(self, command: commands.UnloadModel) -> None:
        self._find(command.model)
        del self._loaded[command.model]

    def _execute(self, command: commands.ExecuteModel) -> None:
        from npurig_emulator.models.run import submit

        plan = self._find(command.model)
        self._check_not_running(command)
        if isinstance(plan, NotModelledError):
            # Lockstep lets the subject run it, so it takes its place in the stream all the same.
            placeholder = Unmodelled(str(command), (), stream=command.stream)
            self._last_runs[command.model] = self._machine.streams.submit(placeholder, lambda: None)
            raise NotModelledError(str(plan))
        self._last_runs[command.model] = submit(self._machine, plan, command)

    def _check_not_running(self, command: commands.ExecuteModel) -> None:
        """All runs of a loaded model share its memory."""
        last = self._last_runs.get(command.model)
        if last is not None and not self._machine.streams.is_behind(command.stream, last):
            raise Finding(
                "missing-sync",
                f"model {command.model} is queued on stream {command.stream} while it may still be running on stream "
                f"{last.work.stream}; make one stream wait for an event of the other, or load the model once for each",
            )
