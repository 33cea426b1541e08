"""Keeping the shipped cases that test only npurig out of a run on any backend but the emulator."""

from __future__ import annotations

from typing import Any

import pytest

from npurig.config import names_case
from npurig.plugin.names import case_name, suite_path
from npurig.plugin.rig import OWN_FILES_MARKER, RIG, SELF_TEST_MARKER

_OUTPUT = "npurig_left_out"


class LeftOut:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._rig = config.stash[RIG]

    @pytest.hookimpl(trylast=True)  # so that only what the command line has selected is counted
    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        candidates = list(filter(_tests_only_npurig, items))
        if not candidates or self._rig.info.name == "emulator":
            return
        left_out = dict.fromkeys(self._not_asked_for(candidates))
        items[:] = [item for item in items if item not in left_out]
        self._config.hook.pytest_deselected(items=list(left_out))
        self._rig.left_out = getattr(self._config, "workeroutput", {})[_OUTPUT] = len(left_out)

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        """Each of xdist's workers has left out the same cases."""
        self._rig.left_out = getattr(node, "workeroutput", {}).get(_OUTPUT, self._rig.left_out)

    def _not_asked_for(self, items: list[pytest.Item]) -> list[pytest.Item]:
        """A case stays if the profile names it, or the recording holds it."""
        rig, profile = self._rig, self._rig.profile
        patterns = [*profile.may_not_skip, *(known.case for known in profile.known_divergences)] if profile else []
        recorded = set(rig.archive().tests if rig.replays else ())
        return [
            item
            for item, name in zip(items, map(case_name, items), strict=True)
            if name not in recorded and not any(names_case(pattern, name) for pattern in patterns)
        ]


def _tests_only_npurig(item: pytest.Item) -> bool:
    if suite_path(item) is None or item.get_closest_marker(OWN_FILES_MARKER):
        return False
    has_device = "_npurig_devices" in getattr(item, "fixturenames", ())
    return not has_device or item.get_closest_marker(SELF_TEST_MARKER) is not None
