"""A program's kernels, compiled before it starts and loaded when they are first launched."""

from __future__ import annotations

from collections.abc import Sequence

from npurig.device.commands import SIMT_ALONE
from npurig.device.errors import CompileError, InputError, NotModelledError, UnsupportedError
from npurig.projects.programs.device_side import DeviceSide
from npurig.runtime.device import Device
from npurig.runtime.kernels import Module, Program


class Modules:
    """As in CANN's build, an error in any kernel stops the program. One that is not modelled stops only its launch."""

    def __init__(self, device: Device, sides: Sequence[DeviceSide]) -> None:
        self._device, self._sides = device, sides
        self._programs: dict[tuple[int, str | None, bool], Program] = {}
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
            self._programs |= {(number, instance, False): program for instance in (None, *side.instances)}

    def holding(self, source: int, entry: str, *, is_simt_alone: bool) -> Module:
        """Only its launch tells that a kernel is SIMT alone, since the option that says so is in the user's build."""
        instance = entry if "<" in entry else None
        if (key := (source, instance, is_simt_alone)) not in self._programs:
            text = self._sides[source].source(self._device.chip, [instance] if instance else [], self._sides)
            self._programs[key] = self._device.compile(text, options=[SIMT_ALONE] if is_simt_alone else [])
        program = self._programs[key]
        if program.id not in self._loaded:
            self._loaded[program.id] = self._device.load(program)
        return self._loaded[program.id]

    def release(self) -> None:
        while self._loaded:
            self._loaded.popitem()[1].unload()
