"""Rendering the report."""

from __future__ import annotations

from collections import Counter, defaultdict
from pathlib import Path

import jinja2

from npurig._files import atomic_path
from npurig.report._junit import read_run


def write_report(folder: Path, *, exit_status: int) -> Path:
    """Make `index.html`, one self-contained file, from the `junit.xml` in `folder`.

    The verdict follows pytest's `exit_status`, because an interrupted or empty run has no failed case.
    """
    run = read_run(folder / "junit.xml")
    suites: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for case in run.cases:
        suites[case.suite][case.status] += 1
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("npurig.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("_index.html.jinja").render(
        run=run,
        exit_status=exit_status,
        totals=Counter(case.status for case in run.cases),
        suites=sorted(suites.items()),
        failures=[case for case in run.cases if case.status == "failed"],
        skips=Counter(case.message for case in run.cases if case.status == "skipped").most_common(),
        labels=Counter(label for case in run.cases for label in case.properties.get("label", ())).most_common(),
        not_compared=[(case.name, each) for case in run.cases for each in case.properties.get("not_compared", ())],
    )
    with atomic_path(folder / "index.html") as draft:
        draft.write_text(page, encoding="utf-8")
    return folder / "index.html"
