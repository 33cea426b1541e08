"""Settings that one kernel leaves in a core's registers for the next.

Nothing says which core a block gets, so every block starts with whatever any block of the launch before has left.
Such a value is marked by its type. Setting the register removes the mark, and using a marked value is a finding.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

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


class Leftovers:
    """Those of one device, by the name of the setting."""

    def __init__(self) -> None:
        self.before: dict[str, Any] = {}
        """What earlier launches have left."""
        self.after: dict[str, Any] = {}
        """What the blocks of this launch have left so far."""

    def leave(self, kernel: str, settings: Mapping[str, Any]) -> None:
        for name, value in settings.items():
            if isinstance(value, str | int) and not isinstance(value, Inherited):
                marked = _Text(value) if isinstance(value, str) else _Number(value)
                marked.kernel = kernel
                self.after[name] = marked
            else:
                self.after[name] = value

    def end_launch(self) -> None:
        self.before, self.after = self.after, {}
