"""One report from the runs of several chips or hosts."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from npurig._files import user_path
from npurig.device.errors import InputError
from npurig.report._junit import read_suites
from npurig.report._page import write_report
from npurig.report._problems import add_problems, write_junit, write_unfinished


def merge_reports(folders: Sequence[Path], output: Path) -> Path:
    """Write `junit.xml`, with one suite for each run, and `index.html` into `output`. Returns the page's path."""
    inputs, output = list(dict.fromkeys(user_path(folder).resolve() for folder in folders)), user_path(output)
    if any(output.resolve().is_relative_to(folder) for folder in inputs):
        raise InputError(f"{output} lies in a folder that is being merged: choose another")
    root = ElementTree.Element("testsuites", name="npurig")
    try:
        root.extend([suite for folder in inputs for suite in read_suites(folder)])
    except InputError as error:
        if (output / "junit.xml").exists():  # an older verdict must not pass for this one
            write_unfinished(output / "junit.xml")
            add_problems(output / "junit.xml", [f"its parts could not be merged: {error}"])
            write_report(output)
        raise
    write_junit(output / "junit.xml", root)
    return write_report(output)
