"""Finding a backend by name, and putting the wrappers around it."""

from __future__ import annotations

from importlib import metadata

import msgspec

from npurig.device._device import Device
from npurig.device.backend import Backend, BackendInfo, BackendOptions, Provider
from npurig.device.chips import FAMILIES, find_chip
from npurig.device.errors import BackendUnavailableError, unknown_name
from npurig.device.lockstep import Lockstep

EMULATOR = "emulator"


def open_device(name: str = EMULATOR, *, soc: str | None = None, lockstep: bool | None = None, seed: int = 0) -> Device:
    """Open a device, for a `with` block. Nothing falls back to the emulator.

    :param soc: the chip or family to emulate. A card detects its own, and fails if this contradicts it.
    :param lockstep: whether each command is checked against the emulator. By default, on all but the emulator.
    """
    backend = open_backend(name, soc=soc, lockstep=lockstep)
    try:
        return Device(backend, seed=seed)
    except BaseException:
        backend.close()
        raise


def open_backend(name: str, *, soc: str | None = None, lockstep: bool | None = None) -> Backend:
    provider, options = _find(name, soc)
    backend = provider.open(options)
    try:
        _check_chip(backend.info, soc)
        if not _in_lockstep(backend.info, lockstep):
            return backend
        return Lockstep(backend, open_backend(EMULATOR, soc=backend.info.chip.name))
    except BaseException:
        backend.close()
        raise


def describe_backend(name: str, *, soc: str | None = None, lockstep: bool | None = None) -> BackendInfo:
    """What `open_backend` would give, or the error that it would raise."""
    provider, options = _find(name, soc)
    info = provider.describe(options)
    _check_chip(info, soc)
    return msgspec.structs.replace(info, lockstep=_in_lockstep(info, lockstep))


def _in_lockstep(info: BackendInfo, asked: bool | None) -> bool:
    return info.name != EMULATOR if asked is None else asked


def _find(spelling: str, soc: str | None) -> tuple[Provider, BackendOptions]:
    name, _, argument = spelling.partition(":")
    installed = {entry.name: entry for entry in metadata.entry_points(group="npurig.backends")}
    entry = installed.get(name.strip().lower())
    if entry is None:
        raise BackendUnavailableError(str(unknown_name("backend", name, sorted(installed))))
    return entry.load(), BackendOptions(soc=None if soc is None else find_chip(soc).name, argument=argument)


def _check_chip(info: BackendInfo, soc: str | None) -> None:
    if soc is None:
        return
    asked = find_chip(soc)
    any_member = str(soc).strip().upper().removeprefix("ASCEND") in FAMILIES
    if info.chip.name != asked.name and not (any_member and info.chip.family == asked.family):
        raise BackendUnavailableError(f"{soc} was asked for, but the chip of backend {info.name} is {info.chip.name}")
