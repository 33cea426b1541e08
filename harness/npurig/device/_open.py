"""Finding a backend by name, and putting the wrappers around it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec

from npurig.device._device import Device
from npurig.device.backend import Backend, BackendInfo, BackendOptions, Provider
from npurig.device.chips import FAMILIES, Chip, find_chip
from npurig.device.errors import BackendUnavailableError, InputError, unknown_name
from npurig.device.lockstep import Lockstep

if TYPE_CHECKING:
    from npurig.device._recording._archive import Take

EMULATOR = "emulator"


def open_device(
    name: str = EMULATOR,
    *,
    soc: str | None = None,
    lockstep: bool | None = None,
    seed: int = 0,
    record: str | os.PathLike[str] | None = None,
) -> Device:
    """Open a device, for a `with` block. Nothing falls back to the emulator.

    :param soc: the chip or family to emulate. A card detects its own, and fails if this contradicts it.
    :param lockstep: whether each command is checked against the emulator. By default, on all but the emulator.
    :param record: a file that keeps the block's commands and results, for `open_device("replay:FILE")`.
    """
    (backend,) = open_backends(name, 1, soc=soc, lockstep=lockstep, sink=_sink(record, name, soc, seed))
    try:
        return Device(backend, seed=_seed(backend, seed))
    except BaseException:
        backend.close()
        raise


@contextmanager
def open_devices(
    name: str = EMULATOR,
    count: int = 2,
    *,
    soc: str | None = None,
    lockstep: bool | None = None,
    seed: int = 0,
    record: str | os.PathLike[str] | None = None,
) -> Iterator[list[Device]]:
    """Like `open_device`, for several cards. They are leased all or none."""
    with ExitStack() as stack:
        backends = open_backends(name, count, soc=soc, lockstep=lockstep, sink=_sink(record, name, soc, seed))
        for backend in backends:
            stack.callback(backend.close)
        yield [
            stack.enter_context(
                Device(backend, case=f"(card {index})" if index else "", seed=_seed(backend, seed), keep_backend=True)
            )
            for index, backend in enumerate(backends)
        ]


def _seed(backend: Backend, asked: int) -> int:
    return asked if backend.info.seed is None else backend.info.seed


def _sink(
    record: str | os.PathLike[str] | None, name: str, soc: str | None, seed: int
) -> Callable[[Take], None] | None:
    if record is None:
        return None
    from npurig.device._recording._archive import ArchiveWriter
    from npurig.device._recording._recorder import origin_of

    return ArchiveWriter(Path(record), origin_of(describe_backend(name, soc=soc), seed=seed, size="default")).add


def open_backend(name: str, *, soc: str | None = None, lockstep: bool | None = None) -> Backend:
    return open_backends(name, 1, soc=soc, lockstep=lockstep)[0]


def open_backends(
    name: str,
    count: int,
    *,
    soc: str | None = None,
    lockstep: bool | None = None,
    sink: Callable[[Take], None] | None = None,
) -> list[Backend]:
    if not isinstance(count, int) or count < 1:
        raise InputError(f"the number of cards must be a positive integer, not {count!r}")
    provider, options = _find(name, soc)
    with ExitStack() as unless_opened:
        if count > 1 and provider.open_group is not None:
            backends = [unless_opened.enter_context(closing(each)) for each in provider.open_group(options, count)]
        else:
            backends = [unless_opened.enter_context(closing(provider.open(options))) for _ in range(count)]
        _check_chip(backends[0].info, soc)
        if sink is not None:
            from npurig.device._recording._recorder import Recorder

            backends, lockstep = [Recorder(each, sink) for each in backends], True  # replay needs the read-backs
        if _in_lockstep(backends[0].info, lockstep) and not backends[0].info.lockstep:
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
    return info.lockstep or (info.name != EMULATOR if asked is None else asked)


def _find(spelling: str, soc: str | None) -> tuple[Provider, BackendOptions]:
    name, _, argument = spelling.partition(":")
    installed = {entry.name: entry for entry in metadata.entry_points(group="npurig.backends")}
    entry = installed.get(name.strip().lower())
    if entry is None:
        if Path(spelling).is_file():
            raise BackendUnavailableError(f"{spelling} is a file. To replay it, the device is replay:{spelling}")
        raise BackendUnavailableError(str(unknown_name("backend", name, sorted(installed))))
    return entry.load(), BackendOptions(soc=None if soc is None else find_chip(soc).name, argument=argument)


def names_chip(name: str, chip: Chip) -> bool:
    """Whether `name` is this chip's, or its family's."""
    named = find_chip(name)
    any_member = str(name).strip().upper().removeprefix("ASCEND") in FAMILIES
    return chip.name == named.name or (any_member and chip.family == named.family)


def _check_chip(info: BackendInfo, soc: str | None) -> None:
    if soc is not None and not names_chip(soc, info.chip):
        raise BackendUnavailableError(f"{soc} was asked for, but the chip of backend {info.name} is {info.chip.name}")
