"""Finding a backend by name, and putting the wrappers around it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from importlib import metadata
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

import msgspec

from npurig.device.backend import Backend, BackendInfo, BackendOptions, Provider
from npurig.device.chips import FAMILIES, Chip, find_chip
from npurig.device.errors import BackendUnavailableError, InputError, unknown_name
from npurig.device.lockstep import Lockstep
from npurig.runtime.device import Device

if TYPE_CHECKING:
    from npurig.runtime.recording.archive import RecordedCase

EMULATOR = "emulator"


class Run(Protocol):
    """A run of the plugin. A device that is opened with no name during one is the run's."""

    device: str

    @property
    def chip(self) -> Chip: ...

    @property
    def seed(self) -> int: ...

    def open(self, count: int, lockstep: bool | None) -> list[Backend]: ...

    def watch(self, backends: list[Backend]) -> list[Backend]:
        """So that what is done on them counts for the run's verdict."""

    def opened(self, device: Device) -> None: ...


current_run: Run | None = None


def open_device(
    name: str | None = None,
    *,
    soc: str | None = None,
    lockstep: bool | None = None,
    seed: int | None = None,
    record: str | os.PathLike[str] | None = None,
) -> Device:
    """Open a device, for a `with` block. Nothing falls back to the emulator.

    :param name: by default, the backend of the run that this is part of, with its chip and seed, or else the emulator.
    :param soc: the chip or family to emulate. A card detects its own, and fails if this contradicts it.
    :param lockstep: whether each command is checked against the emulator. By default, on all but the emulator.
    :param record: a file that keeps the block's commands and results, for `open_device("replay:FILE")`.
    """
    (backend,), seed = _open_for_user(name, 1, soc, lockstep, seed, record)
    try:
        device = Device(backend, seed=seed)
    except BaseException:
        backend.close()
        raise
    if current_run is not None and name is None:
        current_run.opened(device)
    return device


@contextmanager
def open_devices(
    name: str | None = None,
    count: int = 2,
    *,
    soc: str | None = None,
    lockstep: bool | None = None,
    seed: int | None = None,
    record: str | os.PathLike[str] | None = None,
) -> Iterator[list[Device]]:
    """Like `open_device`, for several cards. They are leased all or none."""
    with ExitStack() as stack:
        backends, seed = _open_for_user(name, count, soc, lockstep, seed, record)
        for backend in backends:
            stack.callback(backend.close)
        yield [
            stack.enter_context(Device(backend, case=f"(card {index})" if index else "", seed=seed, keep_backend=True))
            for index, backend in enumerate(backends)
        ]


def _open_for_user(
    name: str | None,
    count: int,
    soc: str | None,
    lockstep: bool | None,
    seed: int | None,
    record: str | os.PathLike[str] | None,
) -> tuple[list[Backend], int]:
    """The backends, and the seed for their devices."""
    if not isinstance(count, int) or count < 1:
        raise InputError(f"the number of cards must be a positive integer, not {count!r}")
    run = current_run
    if run is not None and name is None:
        name, soc, seed = run.device, soc or run.chip.name, run.seed if seed is None else seed
        if record is None and names_chip(soc, run.chip):
            return run.open(count, lockstep), seed
    name, seed = EMULATOR if name is None else name, seed or 0
    backends = open_backends(name, count, soc=soc, lockstep=lockstep, sink=_sink(record, name, soc, seed))
    info = backends[0].info
    if run is not None and name == run.device and info.name != EMULATOR:
        backends = run.watch(backends)
    return backends, seed if info.seed is None else info.seed


def _sink(
    record: str | os.PathLike[str] | None, name: str, soc: str | None, seed: int
) -> Callable[[RecordedCase], None] | None:
    if record is None:
        return None
    from npurig.runtime.recording.archive import ArchiveWriter
    from npurig.runtime.recording.recorder import origin_of

    writer = ArchiveWriter(Path(record), origin_of(describe_backend(name, soc=soc), seed=seed, size="default"))
    return lambda recorded: writer.add(recorded if recorded.case.failures else recorded.for_replay_only())


def open_backend(name: str, *, soc: str | None = None, lockstep: bool | None = None) -> Backend:
    return open_backends(name, 1, soc=soc, lockstep=lockstep)[0]


def open_backends(
    name: str,
    count: int,
    *,
    soc: str | None = None,
    lockstep: bool | None = None,
    sink: Callable[[RecordedCase], None] | None = None,
) -> list[Backend]:
    provider, options = _find(name, soc)
    with ExitStack() as unless_opened:
        if count > 1 and provider.open_group is not None:
            backends = [unless_opened.enter_context(closing(each)) for each in provider.open_group(options, count)]
        else:
            backends = [unless_opened.enter_context(closing(provider.open(options))) for _ in range(count)]
        check_chip(backends[0].info, soc)
        if sink is not None:
            from npurig.runtime.recording.recorder import Recorder, Witness

            recorders = [Recorder(each, sink) for each in backends]
            backends = [Witness(_with_control(each), each) for each in recorders]  # replay needs the read-backs
        elif _in_lockstep(backends[0].info, lockstep) and not backends[0].info.lockstep:
            backends = [_with_control(each) for each in backends]
        unless_opened.pop_all()
        return backends


def _with_control(subject: Backend) -> Lockstep:
    return Lockstep(subject, open_backend(EMULATOR, soc=subject.info.chip.name))


def describe_backend(name: str, *, soc: str | None = None, lockstep: bool | None = None) -> BackendInfo:
    """What `open_backend` would give, or the error that it would raise."""
    provider, options = _find(name, soc)
    info = provider.describe(options)
    check_chip(info, soc)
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


def check_chip(info: BackendInfo, soc: str | None) -> None:
    if soc is not None and not names_chip(soc, info.chip):
        raise BackendUnavailableError(f"{soc} was asked for, but the chip of backend {info.name} is {info.chip.name}")
