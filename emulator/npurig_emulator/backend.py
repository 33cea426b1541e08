"""The emulator as a backend: it hands each command to the part that models it."""

from __future__ import annotations

from typing import Any

from npurig.device import commands
from npurig.device.backend import BackendInfo, BackendOptions, Handlers, Provider
from npurig.device.chips import DEFAULT_SOC, find_chip
from npurig.device.errors import InputError, NotModelledError, StaleHandleError
from npurig_emulator.machine import Machine
from npurig_emulator.memory import Memory
from npurig_emulator.models import Models
from npurig_emulator.operators import Operators
from npurig_emulator.options import EmulatorOptions
from npurig_emulator.profiler import Profiler
from npurig_emulator.programs import Programs
from npurig_emulator.streams import Streams
from npurig_emulator.transfers import Transfers

_PARTS = (Transfers, Operators, Programs, Models, Profiler)


class Emulator:
    """Stricter than a card: fresh memory is poisoned, work waits for a sync, and every access is checked."""

    def __init__(self, options: EmulatorOptions | None = None) -> None:
        self._options = options or EmulatorOptions()
        caveat = "emulated, no card involved"
        if self._options.silent:
            caveat += "; silent, as a card is, about misused tables"
        self.info = BackendInfo(name="emulator", chip=find_chip(self._options.soc), caveat=caveat, hardware=False)
        self._machine: Machine | None = None
        self._handlers: Handlers = {}

    def execute(self, command: commands.Command) -> Any:
        if isinstance(command, commands.Begin):
            return self._begin(command)
        if self._machine is None:
            raise StaleHandleError(f"{command} came outside a test: send Begin first")
        if isinstance(command, commands.End):
            machine = self._machine
            outcome = commands.Outcome(
                leaks=machine.memory.leaks(), labels=tuple(sorted(machine.labels)), accepted=tuple(machine.accepted)
            )
            self.close()
            return outcome
        handler = self._handlers.get(type(command))
        if handler is None:
            raise NotModelledError(f"the emulator does not model the command {type(command).__name__}")
        return handler(command)

    def close(self) -> None:
        if self._machine is not None:
            self._machine.memory.release()
        self._machine = None
        self._handlers = {}

    def _begin(self, command: commands.Begin) -> None:
        if self._machine is not None:
            raise InputError("this backend is in use by another Device: close that one first")
        memory = Memory(self.info.chip, self._options.address_base)
        self._machine = Machine(self._options, self.info.chip, command.seed, memory, Streams(memory))
        self._handlers = self._machine.streams.handlers()
        for part in _PARTS:
            self._handlers |= part(self._machine).handlers()


def _open(options: BackendOptions) -> Emulator:
    if options.argument not in ("", "silent"):
        raise InputError(f"the emulator takes nothing after a colon but 'silent', and got {options.argument!r}")
    return Emulator(EmulatorOptions(soc=options.soc or DEFAULT_SOC, silent=bool(options.argument)))


PROVIDER = Provider(open=_open, describe=lambda options: _open(options).info)
