"""One report from the runs of several chips or hosts."""

from __future__ import annotations

from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

from npurig.device.errors import InputError
from npurig.files.paths import user_path
from npurig.report.changes import read_previous
from npurig.report.junit import read_suites
from npurig.report.page import write_page
from npurig.report.problems import failed_run, write_junit


def merge_reports(folders: Sequence[Path], output: Path, previous: Path | None = None) -> Path:
    """Write `junit.xml`, with one suite for each run, and `index.html` into `output`. Returns the page's path.

    A folder with no report becomes a failed run on the page, and then raises `InputError`.
    `previous` is as in `write_report`.
    """
    inputs, output = list(dict.fromkeys(user_path(folder).resolve() for folder in folders)), user_path(output)
    if any(output.resolve().is_relative_to(folder) for folder in inputs):
        raise InputError(f"{output} lies in a folder that is being merged: choose another")
    earlier = None if previous is None else read_previous(previous)  # it may be the one that is replaced
    root = ElementTree.Element("testsuites", name="npurig")
    errors = []
    for folder in inputs:
        try:
            root.extend(read_suites(folder))
        except InputError as error:
            errors.append(error)
            root.append(failed_run(f"this part could not be merged: {error}"))
    if errors and len(errors) == len(inputs) and not (output / "junit.xml").exists():
        raise errors[0]  # there is nothing to show, and no older verdict to replace
    write_junit(output / "junit.xml", root)
    page = write_page(output, earlier)
    if errors:
        raise errors[0]
    return page
