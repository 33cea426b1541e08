"""Profiling. The caller waits for all streams before each of these."""

from __future__ import annotations

from npurig.device.commands.base import Command


class StartProfiling(Command, frozen=True):
    folder: str
    """The absolute path of an existing folder, in which the backend makes a `PROF_*` folder."""


class StopProfiling(Command, frozen=True):
    """Returns the path of the `PROF_*` folder, as text."""
