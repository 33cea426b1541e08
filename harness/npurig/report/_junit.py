"""A run, read from the JUnit file that pytest and the plugin wrote."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path
from typing import Literal
from xml.etree import ElementTree

from npurig.device.errors import InputError

_PREFIX = "npu."


@dataclass(frozen=True)
class Case:
    name: str
    status: Literal["passed", "failed", "skipped"]
    message: str
    detail: str
    properties: dict[str, list[str]]

    @property
    def suite(self) -> str:
        """The first folder of its file, or the file if it is in none."""
        return self.name.partition("::")[0].partition("/")[0]


@dataclass(frozen=True)
class Run:
    started: str
    properties: dict[str, str]
    cases: list[Case]


def read_run(path: Path) -> Run:
    try:
        suite = ElementTree.parse(path).find("testsuite")
    except (OSError, ElementTree.ParseError) as error:
        raise InputError(f"cannot read {path}: {error}") from None
    if suite is None:
        raise InputError(f"{path} holds no <testsuite>, so pytest did not write it")
    properties = {name: values[-1] for name, values in _properties(suite).items()}
    # pytest writes a second element for a test that fails and then errs in its teardown.
    elements = defaultdict(list)
    for element in suite.iter("testcase"):
        elements["::".join(filter(None, (element.get("classname"), element.get("name"))))].append(element)
    return Run(suite.get("timestamp", ""), properties, [_case(*each) for each in elements.items()])


def _case(junit_name: str, elements: list[ElementTree.Element]) -> Case:
    properties = {name: values for element in elements for name, values in _properties(element).items()}
    name = properties.get("case", [junit_name])[0]
    problems = [child for element in elements for child in element if child.tag in ("failure", "error")]
    remarks = problems or elements[0].findall("skipped")
    return Case(
        name,
        "failed" if problems else "skipped" if remarks else "passed",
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
