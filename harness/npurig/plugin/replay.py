"""A run whose device is a recording. A case that has left the recording runs again, on the emulator alone."""

from __future__ import annotations

import os
from functools import cached_property
from pathlib import Path

import pytest
from _pytest.runner import runtestprotocol

from npurig.config import names_case
from npurig.plugin.names import case_name, file_name
from npurig.plugin.rig import RIG
from npurig.plugin.runner import locate, suites_root
from npurig.runtime.recording.archive import Archive


class Replay:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._rig = config.stash[RIG]

    @cached_property
    def _archive(self) -> Archive:
        return self._rig.archive()

    def pytest_collection_modifyitems(self, items: list[pytest.Item]) -> None:
        if self._config.getoption("npu_recorded_only"):
            recorded = set(self._archive.tests)
            items[:] = [item for item in items if case_name(item) in recorded]

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item, nextitem: pytest.Item | None) -> bool:
        item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
        item.user_properties += self._about_the_night(item)
        for report in self._run(item, nextitem):
            item.ihook.pytest_runtest_logreport(report=report)
        item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
        return True

    def _about_the_night(self, item: pytest.Item) -> list[tuple[str, object]]:
        found: list[tuple[str, object]] = []
        if self._archive.unfinished:
            found.append(("npu.alarm", f"the recorded run did not finish: {self._archive.unfinished}"))
        verdict = self._archive.verdicts.get(case_name(item))
        if verdict is not None and verdict.status == "failed":
            found.append(("npu.failed_on_card", verdict.message))
        return found

    def _run(self, item: pytest.Item, nextitem: pytest.Item | None) -> list[pytest.TestReport]:
        properties = list(item.user_properties)
        replayed = runtestprotocol(item, log=False, nextitem=nextitem)
        first = self._rig.usage
        if not first.changed:
            return replayed
        item.user_properties[:] = properties
        item._report_sections.clear()
        self._rig.stale = first.changed
        try:
            alone = runtestprotocol(item, log=False, nextitem=nextitem)
        finally:
            self._rig.stale = ""
        # The recording ends at a divergence that was not yet known that night. Version 1 ends at every one.
        was_stopped = self._archive.version == 1 or "npu.failed_on_card" in dict(properties)
        ends_early = was_stopped and first.known_divergences and not any(report.failed for report in replayed)
        return replayed if ends_early and not any(report.failed for report in alone) else alone


def selected_cases(config: pytest.Config, archive: Archive) -> set[str]:
    """The recorded cases that the run's paths cover, whether or not they still exist."""
    if config.getoption("npu_recorded_only"):
        return set(archive.tests)
    root = suites_root()
    shipped = {name for name, verdict in archive.verdicts.items() if verdict.target.startswith("suite:")}
    selected = set()
    for argument in [locate(root, target) for target in config.getoption("npu_target")] or config.args:
        written, separator, case = argument.partition("::")
        path = Path(os.path.normpath(config.invocation_params.dir / written))
        pattern = file_name(path / "*", config) if path.is_dir() else file_name(path, config) + separator + case
        candidates = shipped if path.is_relative_to(root) else archive.verdicts.keys() - shipped
        selected |= {name for name in candidates if names_case(pattern, name)}
    return selected & set(archive.tests)
