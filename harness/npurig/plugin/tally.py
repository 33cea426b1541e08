"""What a run's reports add up to. They are all that the controller of an xdist run sees."""

from __future__ import annotations

from collections import Counter, defaultdict

import pytest

from npurig.plugin.names import CASE_PROPERTY

FACTS = "npurig_facts"
"""On a teardown's report: which of `selected`, `ran` and `compared` hold for the case and the run's devices."""
SKIPPED_PATTERNS = "npurig_skipped_patterns"


class Tally:
    def __init__(self) -> None:
        self.cases: list[str] = []
        self.ended = 0
        self.executed = False
        self.facts: set[str] = set()
        self.skips: Counter[str] = Counter()
        self.skipped_cases: set[str] = set()
        self.skipped_modules: dict[str, tuple[str, str]] = {}
        """For a pattern of the profile, the file and why it was skipped."""
        self.properties: defaultdict[str, list[tuple[str, str]]] = defaultdict(list)
        """For each name, the cases that have it, with its value."""

    def values(self, name: str) -> list[str]:
        return [value for _, value in self.properties[name]]

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if isinstance(report.longrepr, tuple | list):
            for pattern, file in getattr(report, SKIPPED_PATTERNS, {}).items():
                self.skipped_modules[pattern] = file, report.longrepr[2].removeprefix("Skipped: ")

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        case = dict(report.user_properties).get(CASE_PROPERTY)
        if report.when == "call" and (not report.skipped or hasattr(report, "wasxfail")):
            self.executed = True
        if report.skipped and isinstance(report.longrepr, tuple) and case:
            self.skips[report.longrepr[2].removeprefix("Skipped: ")] += 1
            self.skipped_cases.add(str(case))
        if report.when in ("setup", "call"):
            return
        self.ended += 1  # in its teardown, or with its xdist worker
        if case:
            self.cases.append(str(case))
            self.facts.update(getattr(report, FACTS, ()))
            for name, value in report.user_properties:
                self.properties[name.removeprefix("npu.")].append((str(case), str(value)))
