"""The device that ops and layers bind when they are built."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from typing import NamedTuple

from npurig.device.errors import InputError
from npurig.embedding.inputs import as_devices
from npurig.runtime.device import Device


class Selection(NamedTuple):
    devices: tuple[Device, ...]
    ranks: int | None


SELECTED: ContextVar[Selection | None] = ContextVar("npurig.tensorflow.selected", default=None)


@contextmanager
def use_device(device: Device | Sequence[Device], *, ranks: int | None = None) -> Iterator[None]:
    """Ops and layers that this thread builds or loads in the block run on `device`, also after the block.

    :param device: a device, or one for each rank of a table. Other ops run on the first.
    :param ranks: over how many ranks the layers' tables are sharded, if ranks share devices.
    """
    with selecting(Selection(as_devices("use_device", device), ranks)):
        yield


@contextmanager
def selecting(selection: Selection | None) -> Iterator[None]:
    token = SELECTED.set(selection)
    try:
        yield
    finally:
        SELECTED.reset(token)


def current_selection() -> Selection:
    selection = SELECTED.get()
    if selection is None:
        raise InputError("no device is selected. Build or load this inside `with npurig.tensorflow.use_device(device)`")
    return selection


def selected_device() -> Device:
    """Where a symbol that is being called should run."""
    return current_selection().devices[0]
