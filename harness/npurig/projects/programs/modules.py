"""A program's kernels, compiled before it starts and loaded when they are first launched."""

from __future__ import annotations

from collections.abc import Sequence

from npurig.device.errors import CompileError, InputError, NotModelledError, UnsupportedError
from npurig.projects.programs.device_side import DeviceSide
from npurig.runtime.device import Device
from npurig.runtime.kernels import Module, Program


class Modules:
    """As in CANN's build, an error in any kernel stops the program. One that is not modelled stops only its launch."""

    def __init__(self, device: Device, sides: Sequence[DeviceSide]) -> None:
        self._device, self._sides = device, sides
        self._programs: dict[tuple[int, str | None], Program] = {}
        self._loaded: dict[int, Module] = {}
        for number, side in enumerate(sides):
            if not side.has_kernels:
                continue
            try:
                program = device.compile(side.source(device.chip, side.instances, sides))
            except CompileError:
                raise
            except (InputError, NotModelledError, UnsupportedError):
                continue  # a launch compiles its own kernel, and says why if that is refused
            self._programs |= {(number, instance): program for instance in (None, *side.instances)}

    def holding(self, source: int, entry: str) -> Module:
        instance = entry if "<" in entry else None
        if (source, instance) not in self._programs:
            text = self._sides[source].source(self._device.chip, [instance] if instance else [], self._sides)
            self._programs[source, instance] = self._device.compile(text)
        program = self._programs[source, instance]
        if program.id not in self._loaded:
            self._loaded[program.id] = self._device.load(program)
        return self._loaded[program.id]

    def release(self) -> None:
        while self._loaded:
            self._loaded.popitem()[1].unload()
