"""One report from the runs of several chips or hosts."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from npurig._files import atomic_path
from npurig.device.errors import InputError
from npurig.report._junit import read_suites
from npurig.report._page import write_report


def merge_reports(folders: Sequence[Path], output: Path) -> Path:
    """Write `junit.xml`, with one suite for each run, and `index.html` into `output`. Returns the page's path."""
    inputs = list(dict.fromkeys(folder.resolve() for folder in folders))
    if any(output.resolve().is_relative_to(folder) for folder in inputs):
        raise InputError(f"{output} lies in a folder that is being merged: choose another")
    root = ElementTree.Element("testsuites", name="npurig")
    root.extend([suite for folder in inputs for suite in read_suites(folder)])
    with atomic_path(output / "junit.xml") as draft:
        ElementTree.ElementTree(root).write(draft, encoding="utf-8", xml_declaration=True)
    return write_report(output)
