"""What fails a run apart from its cases. In JUnit it is one more case, so that any viewer shows the run as red."""

from __future__ import annotations

import re
import socket
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from xml.etree import ElementTree

from npurig.files.paths import atomic_path

RUN_CASE = "npurig run"
UNFINISHED = "it has left no results: it is still running, or it was killed"
_NOT_XML = re.compile("[^\t\n\x20-\ud7ff\ue000-\ufffd\U00010000-\U0010ffff]")


def write_unfinished(junit: Path, chip: str | None = None) -> None:
    """What stands until the run ends, so that an older verdict never passes for this one's."""
    write_junit(junit, _unfinished(chip))


def is_unfinished(junit: Path) -> bool:
    return any(UNFINISHED in problems_of(suite) for suite in _read(junit))


def add_problems(junit: Path, problems: Sequence[str]) -> None:
    """They explain each run of the file that left no results, or else the last run."""
    root = _read(junit)
    unfinished = [suite for suite in root if UNFINISHED in problems_of(suite)]
    for suite in unfinished or root[-1:]:
        earlier = [each for each in problems_of(suite) if each != UNFINISHED]
        _set_problems(suite, [*earlier, *problems])
    write_junit(junit, root)


def failed_run(problem: str) -> ElementTree.Element:
    """The suite of a run of which nothing else is known."""
    [suite] = _unfinished(None)
    _set_problems(suite, [problem])
    return suite


def problems_of(suite: ElementTree.Element) -> list[str]:
    return [error.get("message", "") for error in suite.findall(f"testcase[@name='{RUN_CASE}']/error")]


def _set_problems(suite: ElementTree.Element, problems: Sequence[str]) -> None:
    case = suite.find(f"testcase[@name='{RUN_CASE}']")
    if case is None:
        case = ElementTree.SubElement(suite, "testcase", classname="", name=RUN_CASE, time="0")
        for count in ("tests", "errors"):
            suite.set(count, str(int(suite.get(count, 0)) + 1))
    case[:] = []
    for problem in dict.fromkeys(_NOT_XML.sub("?", each) for each in problems):
        ElementTree.SubElement(case, "error", message=problem).text = problem


def _unfinished(chip: str | None) -> ElementTree.Element:
    root = ElementTree.Element("testsuites", name="npurig")
    started = datetime.now().astimezone().isoformat()
    suite = ElementTree.SubElement(root, "testsuite", name="pytest", hostname=socket.gethostname(), timestamp=started)
    suite.attrib |= {"failures": "0", "skipped": "0"}
    if chip is not None:
        ElementTree.SubElement(ElementTree.SubElement(suite, "properties"), "property", name="npu.chip", value=chip)
    _set_problems(suite, [UNFINISHED])
    return root


def _read(junit: Path) -> ElementTree.Element:
    try:
        return ElementTree.parse(junit).getroot()
    except (FileNotFoundError, ElementTree.ParseError):  # pytest was stopped while it wrote
        return _unfinished(None)


def write_junit(junit: Path, root: ElementTree.Element) -> None:
    with atomic_path(junit) as draft:
        ElementTree.ElementTree(root).write(draft, encoding="utf-8", xml_declaration=True)
