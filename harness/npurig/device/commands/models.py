"""Offline models (`.om`). The file's bytes travel with the command, so a backend needs no path."""

from __future__ import annotations

from npurig.device.commands.base import Command, Operand, Work
from npurig.device.commands.programs import StandInRef


class LoadModel(Command, frozen=True):
    model: int
    name: str
    """What messages call the file."""
    data: memoryview
    stand_ins: tuple[StandInRef, ...] = ()

    def __str__(self) -> str:
        return f"load the model {self.name}"


class UnloadModel(Command, frozen=True):
    model: int


class ExecuteModel(Work, frozen=True):
    """One operand for each of the model's inputs and outputs, in the model's order."""

    model: int
    inputs: tuple[Operand, ...]
    outputs: tuple[Operand, ...]

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.inputs + self.outputs

    def __str__(self) -> str:
        return f"execute model {self.model}({', '.join(map(str, self.operands))})"
