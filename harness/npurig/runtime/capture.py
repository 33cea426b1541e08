"""What `device.profile` yields."""

from __future__ import annotations

from pathlib import Path

from npurig.device.errors import InputError


class Capture:
    def __init__(self) -> None:
        self._path: Path | None = None

    @property
    def path(self) -> Path:
        """The `PROF_*` folder."""
        if self._path is None:
            raise InputError("a capture exists only after its `with device.profile(...)` block has ended well")
        return self._path
