"""A report folder that is red from the start of a run until that run has earned something else."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from npurig.device.chips import CHIPS
from npurig.device.errors import InputError
from npurig.report.changes import read_previous
from npurig.report.junit import read_runs
from npurig.report.page import write_page, write_report
from npurig.report.problems import add_problems, is_unfinished, write_unfinished
from npurig.signals import interruptible


def start_report(folder: Path, chip: str | None = None) -> None:
    (folder / "index.html").unlink(missing_ok=True)  # first, since a full disk may refuse the rest
    write_unfinished(folder / "junit.xml", chip)
    write_report(folder)


@contextmanager
def reporting(folder: Path | None, previous: Path | None = None) -> Iterator[list[str]]:
    """The block writes `junit.xml`, and the page follows. The report names an error or a signal that ends the block.

    What the block puts in the list is reported if nothing else says why there are no results.
    """
    with interruptible() as interruption:
        if folder is None:
            if previous is not None:
                raise InputError("--previous adds to the page, so it needs --report")
            yield []
            return
        earlier = None if previous is None else read_previous(previous)  # it may be the one that is replaced
        _remove_reports_by_chip(folder)
        start_report(folder)
        problems: list[str] = []
        last_resort: list[str] = []
        try:
            yield last_resort
        except Exception as error:
            problems.append(f"it could not run: {error}")
            raise
        finally:
            if interruption.reason:
                problems.append(interruption.reason)
            if not problems and is_unfinished(folder / "junit.xml"):
                problems = last_resort
            if problems:
                add_problems(folder / "junit.xml", problems)
            write_page(folder, earlier)


def _remove_reports_by_chip(folder: Path) -> None:
    """The parts of the matrix that is being replaced."""
    with suppress(InputError):
        runs = read_runs(folder)
        for chip in {run.properties.get("chip", "") for run in runs} & set(CHIPS) if len(runs) > 1 else ():
            for name in ("junit.xml", "index.html"):
                (folder / chip / name).unlink(missing_ok=True)
