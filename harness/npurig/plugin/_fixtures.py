"""The fixtures."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

import pytest

from npurig.plugin._names import case_name, name_case, name_in_file
from npurig.plugin._rig import CARDS_MARKER, RIG

if TYPE_CHECKING:
    import numpy as np

    from npurig.device._device import Device
    from npurig.device.backend import Backend

DEVICES = pytest.StashKey[list["Device"]]()
SOURCES = pytest.StashKey[dict[str, str]]()
CUT_SHORT = pytest.StashKey[bool]()
"""Set on a test that failed or skipped midway. That explains what it left on the device."""


@pytest.fixture(scope="session")
def _npurig_backends(pytestconfig: pytest.Config) -> Iterator[Callable[[int], list[Backend]]]:
    """The backends for a number of cards. They stay open from test to test."""
    with ExitStack() as stack:
        yield functools.cache(
            lambda count: [stack.enter_context(closing(each)) for each in pytestconfig.stash[RIG].open(count)]
        )


@pytest.fixture
def _npurig_devices(
    request: pytest.FixtureRequest, _npurig_backends: Callable[[int], list[Backend]]
) -> Iterator[list[Device]]:
    from npurig.device._device import Device
    from npurig.plugin._evidence import SourceKeeper

    item: pytest.Item = request.node
    name_case(item)  # a test may have asked for a device only once it was running
    with ExitStack() as stack:
        item.stash[DEVICES] = opened = []
        stack.callback(item.stash.__delitem__, DEVICES)
        sources = item.stash[SOURCES] = {}
        stack.callback(sources.clear)
        for index, backend in enumerate(_npurig_backends(cards_needed(item))):
            case = case_name(item) + (f" (card {index})" if index else "")
            opened.append(
                Device(SourceKeeper(backend, sources), case=case, seed=item.config.stash[RIG].seed, keep_backend=True)
            )
            stack.callback(_finish, item, opened[-1])
        yield opened


def cards_needed(item: pytest.Item) -> int:
    mark = item.get_closest_marker(CARDS_MARKER)
    if mark is None:
        return 1
    if len(mark.args) != 1 or not isinstance(mark.args[0], int) or mark.args[0] < 1:
        from npurig.device.errors import InputError

        raise InputError(f"{CARDS_MARKER} takes one positive number, as in {CARDS_MARKER}(2)")
    return mark.args[0]


def _finish(item: pytest.Item, device: Device) -> None:
    try:
        if item.stash.get(CUT_SHORT, False):
            device._abandon()
        else:
            device.close()
    finally:
        outcome = device.outcome
        item.user_properties += [("npu.compared", outcome.compared)] if device.info.lockstep else []
        item.user_properties += [("npu.not_compared", command) for command in outcome.not_compared]
        item.user_properties += [("npu.label", label) for label in outcome.labels]
        item.user_properties += [("npu.alarm", alarm) for alarm in outcome.alarms]


@pytest.fixture
def device(_npurig_devices: list[Device]) -> Device:
    """The NPU that `--npu-device` selects, with nothing on it. What a test puts there lasts until that test ends."""
    return _npurig_devices[0]


@pytest.fixture
def devices(_npurig_devices: list[Device]) -> list[Device]:
    """As many cards as the test's `npu_cards` marker asks for, leased all or none. `device` is the first."""
    return list(_npurig_devices)


@pytest.fixture(scope="session")
def npu_depth(pytestconfig: pytest.Config) -> int:
    """By how much to multiply a test's random trials: 1, or 10 with `--npu-size nightly`."""
    return pytestconfig.stash[RIG].depth


@pytest.fixture
def rng(request: pytest.FixtureRequest) -> np.random.Generator:
    """Random numbers that depend only on `--npu-seed` and on the names of the test and its file."""
    import numpy as np

    item: pytest.Item = request.node
    digest = hashlib.sha256(f"{item.path.name}::{name_in_file(item)}".encode(errors="backslashreplace")).digest()
    return np.random.default_rng([item.config.stash[RIG].seed, int.from_bytes(digest[:16], "little")])
