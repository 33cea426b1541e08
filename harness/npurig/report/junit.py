"""Runs, read from the JUnit files that pytest and the plugin write."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from npurig.device.errors import InputError
from npurig.report.problems import RUN_CASE, problems_of

_PREFIX = "npu."
Status = Literal["passed", "failed", "skipped", "stale", "known"]


@dataclass(frozen=True)
class Case:
    name: str
    junit_name: str
    status: Status
    message: str
    detail: str
    properties: dict[str, list[str]]

    @property
    def suite(self) -> str:
        """The first folder of its file, or the file if it is in none."""
        return self.name.partition("::")[0].partition("/")[0]

    @property
    def steadiness(self) -> str:
        """What running it again showed: steady, flaky or tied to one card."""
        return self.first("steadiness").partition(":")[0]

    def first(self, name: str) -> str:
        return self.properties.get(name, [""])[0]


@dataclass(frozen=True)
class Run:
    host: str
    started: str
    properties: dict[str, str]
    cases: list[Case]
    problems: list[str]
    """What fails the run apart from its cases."""
    warnings: list[str]

    @property
    def passed(self) -> bool:
        """An interrupted or empty run has no failed case, so the exit status counts too."""
        statuses = {case.status for case in self.cases}
        ended_well = self.properties.get("exit_status", "0") == "0" and not self.problems
        return ended_well and bool(statuses & {"passed", "known"}) and "failed" not in statuses

    def reasons(self) -> list[str]:
        """Why it is red, apart from its failed cases."""
        alarms = (alarm for case in self.cases for alarm in case.properties.get("alarm", ()))
        found = list(dict.fromkeys([*self.problems, *alarms]))
        if found or self.passed or any(case.status == "failed" for case in self.cases):
            return found
        status = self.properties.get("exit_status", "unknown")
        return [f"no case failed, but the run was cut short or executed nothing (exit status {status})"]


def titles_of(runs: list[Run]) -> list[str]:
    """The chip, with as much more as it takes to tell the runs apart."""
    titles = [run.properties.get("chip", "unknown chip") for run in runs]
    for details in (
        [run.properties.get("backend", "") for run in runs],
        [run.host for run in runs],
        range(1, len(runs) + 1),
    ):
        kinds = defaultdict(set)
        for title, detail in zip(titles, details, strict=True):
            kinds[title].add(detail)
        titles = [
            f"{title}, {detail}" if len(kinds[title]) > 1 else title
            for title, detail in zip(titles, details, strict=True)
        ]
    return titles


def read_suites(folder: Path, name: str = "junit.xml") -> list[ElementTree.Element]:
    path = folder / name
    try:
        suites = ElementTree.parse(path).findall("testsuite")
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        raise InputError(f"cannot read {path} as a JUnit file: {error}") from None
    if not suites:
        raise InputError(f"{path} holds no <testsuite>, so pytest did not write it")
    return suites


def read_runs(folder: Path, name: str = "junit.xml") -> list[Run]:
    return [_run(suite) for suite in read_suites(folder, name)]


def _run(suite: ElementTree.Element) -> Run:
    # pytest writes a second element for a test that fails and then errs in its teardown.
    elements = defaultdict(list)
    for element in suite.iter("testcase"):
        elements["::".join(filter(None, (element.get("classname"), element.get("name"))))].append(element)
    elements.pop(RUN_CASE, None)
    return Run(
        suite.get("hostname", ""),
        suite.get("timestamp", "")[:19].replace("T", " "),
        {name: values[-1] for name, values in _properties(suite).items()},
        [_case(*each) for each in elements.items()],
        problems_of(suite),
        _properties(suite).get("warning", []),
    )


def _case(junit_name: str, elements: list[ElementTree.Element]) -> Case:
    properties = {name: values for element in elements for name, values in _properties(element).items()}
    problems = [child for element in elements for child in element if child.tag in ("failure", "error")]
    remarks = problems or elements[0].findall("skipped")
    status: Status = "failed" if problems else "skipped" if remarks else "passed"
    if status == "skipped" and "stale" in properties:
        status = "stale"
    elif status == "skipped" and remarks[0].get("type") == "pytest.xfail":
        status = "known"
    return Case(
        properties.get("case", [junit_name])[0],
        junit_name,
        status,
        "\n".join(remark.get("message", "") for remark in remarks),
        "\n".join(remark.text or "" for remark in remarks),
        properties,
    )


def _properties(element: ElementTree.Element) -> dict[str, list[str]]:
    found = defaultdict(list)
    for each in element.findall("properties/property"):
        if each.get("name", "").startswith(_PREFIX):
            found[each.attrib["name"].removeprefix(_PREFIX)].append(each.get("value", ""))
    return dict(found)
