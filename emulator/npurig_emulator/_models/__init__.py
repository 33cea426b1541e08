"""Offline models. Their tasks, offsets, weights and layouts are followed, and numpy computes each op."""

from __future__ import annotations

from typing import TYPE_CHECKING

from npurig.device import commands
from npurig.device.backend import Handlers
from npurig.device.errors import AclError, NotModelledError
from npurig_emulator._machine import Machine

if TYPE_CHECKING:
    from npurig_emulator._models._plan import Plan

__all__ = ["Models"]


class Models:
    """Handles LoadModel, ExecuteModel and UnloadModel.

    Lockstep carries on with the subject alone when a model is not modelled, so such a model keeps its id.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine
        self._loaded: dict[int, Plan | NotModelledError] = {}

    def handlers(self) -> Handlers:
        return {
            commands.LoadModel: self._load,
            commands.ExecuteModel: self._execute,
            commands.UnloadModel: self._unload,
        }

    def _load(self, command: commands.LoadModel) -> None:
        from npurig_emulator._models._plan import make_plan  # protobuf is slow to import

        try:
            self._loaded[command.model] = make_plan(command, self._machine.chip)
        except NotModelledError as error:
            self._loaded[command.model] = error
            raise

    def _find(self, model: int, call: str) -> Plan | NotModelledError:
        if model not in self._loaded:
            raise AclError(145003, call, f"model {model} has been unloaded, or was never loaded")
        return self._loaded[model]

    def _unload(self, command: commands.UnloadModel) -> None:
        self._find(command.model, "aclmdlUnload")
        del self._loaded[command.model]

    def _execute(self, command: commands.ExecuteModel) -> None:
        from npurig_emulator._models._run import submit

        plan = self._find(command.model, "aclmdlExecuteAsync")
        if isinstance(plan, NotModelledError):
            raise NotModelledError(str(plan))
        submit(self._machine, plan, command)
