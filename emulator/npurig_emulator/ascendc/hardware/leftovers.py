"""Settings that one kernel leaves in a core's registers for the next.

Nothing says which core a block gets, so every block starts with whatever any block of the launch before has left.
Such a value is marked by its type. Setting the register removes the mark, and using a marked value is a finding.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.place import Place


class Inherited:
    kernel: str
    """The one that left it."""

    def report(self, what: str, place: Place) -> None:
        remedy = "Reset it there, or start this kernel with InitSocState or a TPipe"
        place.report("uninitialized", f"{what}, because the kernel '{self.kernel}' left it so. {remedy}")


class _Text(Inherited, str):
    pass


class _Number(Inherited, int):
    pass


def _marked(value: Any, kernel: str) -> Any:
    if isinstance(value, Inherited) or not isinstance(value, str | int):
        return value
    marked = _Text(value) if isinstance(value, str) else _Number(value)
    marked.kernel = kernel
    return marked


class Leftovers:
    """Those of one device: for cube cores and for vector cores, each setting by its name."""

    def __init__(self) -> None:
        self._before: dict[bool, dict[str, Any]] = {False: {}, True: {}}
        self._after: dict[bool, dict[str, Any]] = {}

    def waiting_for(self, core: Core, *, is_reused: bool) -> dict[str, Any]:
        """A core that `is_reused` has already run a block of this launch."""
        kind = core.seat.is_cube
        return self._before[kind] | (self._after.get(kind, {}) if is_reused else {})

    def leave(self, core: Core, kernel: str, settings: Mapping[str, Any]) -> None:
        left = self._after.setdefault(core.seat.is_cube, {})
        left.update({name: _marked(value, kernel) for name, value in settings.items()})

    def end_launch(self) -> None:
        self._before, self._after = self._before | self._after, {}
