"""What runs in the worker: the unchanged CANN backend, with the emulator attached below it."""

from __future__ import annotations

import os
from contextlib import suppress
from typing import Any

import msgspec

from npurig.cann import host
from npurig.cann.backend import CannBackend
from npurig.cann.install import Installation
from npurig.device import commands
from npurig.device.errors import RigError
from npurig.runtime.worker import Card
from npurig_emulator.backend import Emulator
from npurig_emulator.loopback.build import CORE, builtin_signatures, custom_package, signature
from npurig_emulator.loopback.dispatch import Library
from npurig_emulator.loopback.settings import packaged_operators
from npurig_emulator.options import EmulatorOptions

_ADDRESS_BASE, _CARD_SPAN = 0x2480_0000_0000, 1 << 38


def count_cards(installation: Installation) -> host.Survey:
    Library(os.environ).attach()
    return host.count_cards(installation)


class Watcher:
    """Tells the stand-in which command is running, since a C call carries no test, numpy body or operand's extent.

    Addresses, shapes, values and data reach the emulator only through the C calls.
    """

    def __init__(self, card: Card, settings: host.Settings) -> None:
        self.info = settings.info
        self.library = Library(os.environ)
        self.library.attach()
        self.backend = CannBackend(card, settings)
        assert settings.installation.driver is not None
        self._core = settings.installation.driver.parent / CORE
        self._packages = dict.fromkeys(builtin_signatures(), "")
        self._programs: dict[int, commands.Compile] = {}
        """Those that stand for the kernels in a package."""
        # Unlike the control's, so that an address or a placement that leaks into a comparison shows.
        base, seed = _ADDRESS_BASE + card.physical_id * _CARD_SPAN, card.physical_id + 1
        self._emulator = Emulator(EmulatorOptions(soc=self.library.soc, address_base=base, seed=seed))

    def execute(self, command: commands.Command) -> Any:
        state = self.library.state
        state.command = command
        if isinstance(command, commands.Begin):
            return self._begin(command)
        if isinstance(command, commands.CallOperator) and command.operator.route == "aclnn":
            self._install(command.operator)
        self._stand_in_for_package(command)
        if not isinstance(command, commands.End):
            return self.backend.execute(command)
        try:
            outcome = self.backend.execute(command)
        finally:
            self.library.case, below = "", state.end()
        return msgspec.structs.replace(outcome, leaks=outcome.leaks + below.leaks, labels=outcome.labels + below.labels)

    def close(self) -> None:
        self.backend.close()

    def _begin(self, command: commands.Begin) -> None:
        self.library.state.begin(self._emulator, command)
        self.library.case = command.case
        self._programs.clear()
        try:
            self.backend.execute(command)
        except BaseException:
            with suppress(RigError):
                self.execute(commands.End())
            raise

    def _stand_in_for_package(self, command: commands.Command) -> None:
        """An operator project's package holds the same kernel and tiling as its source."""
        state = self.library.state
        if isinstance(command, commands.Compile) and command.packaged:
            if command.packaged.name in packaged_operators(os.environ):
                self._install(command.packaged)
                self._programs[command.program] = command
        elif isinstance(command, commands.Load) and (request := self._programs.get(command.program)):
            program, module = next(state.ids), next(state.ids)
            state.emulator.execute(msgspec.structs.replace(request, program=program))
            state.emulator.execute(commands.Load(module, program))
            state.packaged_modules[command.module] = module
        elif isinstance(command, commands.Launch) and command.packaged and command.module in state.packaged_modules:
            self._install(command.packaged.operator)

    def _install(self, definition: commands.Definition) -> None:
        """On a real host the user has installed a package with their operator."""
        if signature(definition) not in self._packages:
            self._packages[signature(definition)] = str(custom_package(definition, self._core))
        os.environ["ASCEND_CUSTOM_OPP_PATH"] = self._packages[signature(definition)]
