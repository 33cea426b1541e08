"""What a backend implements. A wrapper is a backend that holds other backends."""

from __future__ import annotations

import platform
from collections.abc import Callable
from dataclasses import dataclass
from importlib.metadata import version
from typing import Any, Protocol, TypeAlias

import msgspec

from npurig.device.chips import Chip
from npurig.device.commands import Command

__all__ = ["Backend", "BackendInfo", "BackendOptions", "Provider"]

Handlers: TypeAlias = dict[type[Command], Callable[[Any], Any]]
"""The function that carries out each kind of command."""


class BackendInfo(msgspec.Struct, frozen=True, kw_only=True):
    name: str
    chip: Chip
    versions: dict[str, str] = {}
    """Of what lies below the backend, such as CANN and the driver."""
    caveat: str = ""
    """What every report must say of results from this backend, such as that no card was involved."""
    hardware: bool = True
    """Whether a real card runs the commands, or ran them for a recording. Nothing that would fault one is then sent."""
    lacks: dict[str, str] = {}
    """Features and built-in operators that the chip has and this installation cannot run, each with the reason."""
    simulated: bool = False
    """Whether Huawei's simulator does so in the card's place."""
    lockstep: bool = False
    cards: int | None = None
    """How many cards one test can have. None for any number."""
    seed: int | None = None
    size: str | None = None
    """A replay dictates the seed and the size of the run."""
    named_cases: tuple[str, ...] = ()
    """Parts of tests' names that the backend's settings refer to. A run that has no such test fails."""

    @property
    def runs_machine_code(self) -> bool:
        return self.hardware or self.simulated


class Backend(Protocol):
    """Runs commands. It is called by one thread at a time, though not always the same one."""

    @property
    def info(self) -> BackendInfo: ...

    def execute(self, command: Command) -> Any:
        """Carry out one command and return its result, or raise a `RigError`."""

    def close(self) -> None: ...


class BackendOptions(msgspec.Struct, frozen=True, kw_only=True):
    soc: str | None = None
    """The full name of the chip that was asked for. A backend that can detect its chip ignores this."""
    argument: str = ""
    """What followed the colon in the device's name, as in `replay:FILE`."""


@dataclass(frozen=True)
class Provider:
    """What an entry point of the group `npurig.backends` refers to."""

    open: Callable[[BackendOptions], Backend]
    describe: Callable[[BackendOptions], BackendInfo]
    """What `open` would give, keeping no card. Raises `BackendUnavailableError` if it would fail on this host."""
    open_group: Callable[[BackendOptions, int], list[Backend]] | None = None
    """Opens several cards that are leased all or none. Without it, `open` is called for each."""


def host_versions() -> dict[str, str]:
    """What reports and recordings state beside a backend's own `versions`."""
    return {"npurig": version("npurig"), "numpy": version("numpy"), "python": platform.python_version()}
