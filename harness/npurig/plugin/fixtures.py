"""The fixtures."""

from __future__ import annotations

import functools
import hashlib
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from typing import TYPE_CHECKING

import pytest

from npurig.plugin.names import case_name, name_case, name_in_file
from npurig.plugin.rig import CARDS_MARKER, RIG

if TYPE_CHECKING:
    import numpy as np

    from npurig.device.backend import Backend
    from npurig.runtime.device import Device

DEVICES = pytest.StashKey[list["Device"]]()
CUT_SHORT = pytest.StashKey[bool]()
"""Each of npurig's cases has it: whether it failed or skipped midway, which explains what it left on the device."""


@pytest.fixture(scope="session", name="_npurig_backends")  # the underscore hides it from --fixtures
def backends_of_run(pytestconfig: pytest.Config) -> Iterator[Callable[[int], list[Backend]]]:
    """The backends for a number of cards. They stay open from test to test."""
    rig = pytestconfig.stash[RIG]
    with ExitStack() as stack:

        @functools.cache
        def backends(count: int, stale: bool) -> list[Backend]:
            return [stack.enter_context(closing(each)) for each in rig.open(count)]

        yield lambda count: backends(count, bool(rig.stale))


@pytest.fixture(name="_npurig_devices")
def devices_of_case(
    request: pytest.FixtureRequest, _npurig_backends: Callable[[int], list[Backend]]
) -> Iterator[list[Device]]:
    from npurig.plugin.watcher import Watcher
    from npurig.runtime.device import Device

    item: pytest.Item = request.node
    rig = item.config.stash[RIG]
    if CUT_SHORT not in item.stash:  # it has asked for a device only once it was running
        begin_case(item)
    with ExitStack() as stack:
        item.stash[DEVICES] = opened = []
        stack.callback(item.stash.__delitem__, DEVICES)
        for index, backend in enumerate(_npurig_backends(cards_needed(item))):
            case = case_name(item) + (f" (card {index})" if index else "")
            opened.append(Device(Watcher(backend, rig), case=case, seed=rig.seed, keep_backend=True))
            stack.callback(_finish, item, opened[-1])
        yield opened


def begin_case(item: pytest.Item) -> None:
    """Make the test one of npurig's."""
    from npurig.plugin.known import allowances_for
    from npurig.plugin.usage import Usage

    rig = item.config.stash[RIG]
    name_case(item)
    item.stash[CUT_SHORT] = False
    rig.usage = Usage(allowances_for(rig, case_name(item)), stale=rig.stale)


def cards_needed(item: pytest.Item) -> int:
    mark = item.get_closest_marker(CARDS_MARKER)
    if mark is None:
        return 1
    if len(mark.args) != 1 or not isinstance(mark.args[0], int) or mark.args[0] < 1:
        from npurig.device.errors import InputError

        raise InputError(f"{CARDS_MARKER} takes one positive number, as in {CARDS_MARKER}(2)")
    return mark.args[0]


def _finish(item: pytest.Item, device: Device) -> None:
    if item.stash[CUT_SHORT]:
        device.context.abandon()
    else:
        device.close()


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
    return rng_of(request.node)


def rng_of(item: pytest.Item) -> np.random.Generator:
    import numpy as np

    digest = hashlib.sha256(f"{item.path.name}::{name_in_file(item)}".encode(errors="backslashreplace")).digest()
    return np.random.default_rng([item.config.stash[RIG].seed, int.from_bytes(digest[:16], "little")])
