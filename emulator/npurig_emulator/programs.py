"""Compiling, loading and launching kernels."""

from __future__ import annotations

from npurig.device.backend import Handlers
from npurig_emulator._machine import Machine


class Programs:
    """Handles Compile, Load, Unload and Launch.

    Raise `CompileError` only for what CANN's compiler would reject: lockstep demands the same of the subject. What is
    merely not modelled raises `NotModelledError`, and must raise it again at the Load and Launch of that program, since
    lockstep carries on with the subject alone. A launch goes through `machine.streams.submit(command, run, Kernel(...))`,
    and `machine.memory.region(operand.tensor, command)` gives `.address`, `.data`, `.defined()` and `.define(flags)`.
    """

    def __init__(self, machine: Machine) -> None:
        self._machine = machine

    def handlers(self) -> Handlers:
        return {}
