"""The fixtures."""

from __future__ import annotations

import hashlib
from collections.abc import Iterator
from contextlib import closing
from typing import TYPE_CHECKING

import pytest

from npurig.plugin._names import case_name, name_case, name_in_file
from npurig.plugin._rig import RIG

if TYPE_CHECKING:
    import numpy as np

    from npurig.device._device import Device
    from npurig.device.backend import Backend

DEVICE = pytest.StashKey["Device"]()
CUT_SHORT = pytest.StashKey[bool]()
"""Set on a test that failed or skipped midway. That explains what it left on the device."""


@pytest.fixture(scope="session")
def _npurig_backend(pytestconfig: pytest.Config) -> Iterator[Backend]:
    with closing(pytestconfig.stash[RIG].open()) as backend:
        yield backend


@pytest.fixture
def device(request: pytest.FixtureRequest, _npurig_backend: Backend) -> Iterator[Device]:
    """The NPU that `--npu-device` selects, with nothing on it. What a test puts there lasts until that test ends."""
    from npurig.device._device import Device

    item: pytest.Item = request.node
    opened = Device(_npurig_backend, case=case_name(item), seed=item.config.stash[RIG].seed, keep_backend=True)
    item.stash[DEVICE] = opened
    name_case(item)  # a test may have asked for this fixture only once it was running
    yield opened
    del item.stash[DEVICE]
    try:
        if item.stash.get(CUT_SHORT, False):
            opened._abandon()
        else:
            opened.close()
    finally:
        outcome = opened.outcome
        item.user_properties += [("npu.compared", outcome.compared)] if opened.info.lockstep else []
        item.user_properties += [("npu.not_compared", command) for command in outcome.not_compared]
        item.user_properties += [("npu.label", label) for label in outcome.labels]


@pytest.fixture
def rng(request: pytest.FixtureRequest) -> np.random.Generator:
    """Random numbers that depend only on `--npu-seed` and on the names of the test and its file."""
    import numpy as np

    item: pytest.Item = request.node
    digest = hashlib.sha256(f"{item.path.name}::{name_in_file(item)}".encode(errors="backslashreplace")).digest()
    return np.random.default_rng([item.config.stash[RIG].seed, int.from_bytes(digest[:16], "little")])
