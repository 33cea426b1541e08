"""Finding a backend by name, and putting the wrappers around it."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib import metadata

import msgspec

from npurig.device._device import Device
from npurig.device.backend import Backend, BackendInfo, BackendOptions, Provider
from npurig.device.chips import FAMILIES, find_chip
from npurig.device.errors import BackendUnavailableError, InputError, unknown_name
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


@contextmanager
def open_devices(
    name: str = EMULATOR, count: int = 2, *, soc: str | None = None, lockstep: bool | None = None, seed: int = 0
) -> Iterator[list[Device]]:
    """Open several cards for a `with` block. They are leased all or none."""
    with ExitStack() as stack:
        backends = [
            stack.enter_context(closing(each)) for each in open_backends(name, count, soc=soc, lockstep=lockstep)
        ]
        yield [stack.enter_context(Device(backend, seed=seed, keep_backend=True)) for backend in backends]


def open_backend(name: str, *, soc: str | None = None, lockstep: bool | None = None) -> Backend:
    return open_backends(name, 1, soc=soc, lockstep=lockstep)[0]


def open_backends(name: str, count: int, *, soc: str | None = None, lockstep: bool | None = None) -> list[Backend]:
    if not isinstance(count, int) or count < 1:
        raise InputError(f"the number of cards must be a positive integer, not {count!r}")
    provider, options = _find(name, soc)
    with ExitStack() as unless_opened:
        if count > 1 and provider.open_group is not None:
            backends = [unless_opened.enter_context(closing(each)) for each in provider.open_group(options, count)]
        else:
            backends = [unless_opened.enter_context(closing(provider.open(options))) for _ in range(count)]
        _check_chip(backends[0].info, soc)
        if _in_lockstep(backends[0].info, lockstep):
            backends = [Lockstep(each, open_backend(EMULATOR, soc=each.info.chip.name)) for each in backends]
        unless_opened.pop_all()
        return backends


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
