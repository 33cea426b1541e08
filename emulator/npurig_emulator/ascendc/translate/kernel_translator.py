"""The translator of a kernel's own code, which hands each thread function that it starts to a second one."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.translate.translator import Translator

if TYPE_CHECKING:
    from npurig_emulator.ascendc.translate.threads.function import ThreadFunction


class KernelTranslator(Translator):
    def thread_function(self, name: str, place: Place) -> ThreadFunction:
        if self.chip.arch != 3510:
            raise place.compile_error(f"{self.chip.name} has no SIMT threads")
        return self._started(name, place)

    @cached_property
    def _started(self) -> Callable[[str, Place], ThreadFunction]:
        from npurig_emulator.ascendc.translate.threads.translator import ThreadTranslator  # most kernels never need it

        return ThreadTranslator(self).started
