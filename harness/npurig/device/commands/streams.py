"""Streams and events. Stream 0 always exists."""

from __future__ import annotations

from npurig.device.commands.base import Command


class CreateStream(Command, frozen=True):
    stream: int


class DestroyStream(Command, frozen=True):
    """Waits for the stream's work first."""

    stream: int


class Synchronize(Command, frozen=True):
    stream: int | None = None
    """None waits for every stream."""


class RecordEvent(Command, frozen=True):
    """Create an event that completes when the work now queued on `stream` has."""

    event: int
    stream: int


class WaitEvent(Command, frozen=True):
    """Hold back `stream`'s later work until the event completes."""

    stream: int
    event: int


class SynchronizeEvent(Command, frozen=True):
    event: int
