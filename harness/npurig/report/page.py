"""Rendering the report."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from pathlib import Path

import jinja2

from npurig.files.paths import atomic_path, user_path
from npurig.report.assumptions import assumptions_of
from npurig.report.changes import Previous, changes_between, read_previous
from npurig.report.figures import excerpt_of, heat_map_of
from npurig.report.junit import Case, read_runs, titles_of

_DETAILED_FAILURES = 100
_LISTED_REMARKS = 30
_MAX_MESSAGE = 400


def write_report(folder: Path, previous: Path | None = None) -> Path:
    """Make `index.html`, one self-contained file, from the `junit.xml` in `folder`.

    :param previous: an earlier report, so that the page says what has changed since.
    """
    return write_page(folder, None if previous is None else read_previous(previous))


def write_page(folder: Path, previous: Previous | None) -> Path:
    folder = user_path(folder)
    runs = read_runs(folder)
    titles = titles_of(runs)
    cases = [(index, case) for index, run in enumerate(runs) for case in run.cases]
    matrix: defaultdict[str, list[Counter[str]]] = defaultdict(lambda: [Counter() for _ in runs])
    for index, case in cases:
        matrix[case.suite][index][case.status] += 1
    failures = [(titles[index], case) for index, case in cases if case.status == "failed"]

    def tally(texts: Callable[[Case], Iterable[str]]) -> list[tuple[tuple[str, str], int]]:
        return Counter((titles[index], text) for index, case in cases for text in texts(case)).most_common()

    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("npurig.report", "template"), autoescape=True, undefined=jinja2.StrictUndefined
    )
    page = environment.get_template("index.html.jinja").render(
        passed=all(run.passed for run in runs),
        runs=list(zip(titles, runs, strict=True)),
        previous=previous,
        changes=changes_between(previous.runs, runs) if previous and previous.runs else [],
        steadiness=Counter(case.steadiness for _, case in failures if case.steadiness),
        totals=Counter(case.status for _, case in cases),
        matrix=sorted(matrix.items()),
        assumptions=[assumptions_of(run) for run in runs],
        failure_count=len(failures),
        failures=[(*each, heat_map_of(each[1]), excerpt_of(each[1])) for each in failures[:_DETAILED_FAILURES]],
        problems=[(title, text) for title, run in zip(titles, runs, strict=True) for text in run.reasons()],
        failed_on_card=tally(lambda case: _named(case, "failed_on_card")),
        measured=tally(lambda case: _named(case, "measured")),
        accepted=tally(lambda case: _named(case, "accepted")),
        labels=tally(lambda case: case.properties.get("label", ())),
        not_compared=tally(lambda case: _named(case, "not_compared")),
        skips=tally(lambda case: [case.message] if case.status in ("skipped", "stale", "known") else []),
        listed=_LISTED_REMARKS,
        # As data, of which the page shows a screenful at a time.
        rows=[(case.name, case.suite, index, case.status, _brief(case), case.first("rerun")) for index, case in cases],
    )
    with atomic_path(folder / "index.html") as draft:
        draft.write_text(page, encoding="utf-8")
    return folder / "index.html"


def _brief(case: Case) -> str:
    return (f"[{case.steadiness}] {case.message}" if case.steadiness else case.message)[:_MAX_MESSAGE]


def _named(case: Case, name: str) -> list[str]:
    return [f"{case.name}: {each}" for each in case.properties.get(name, ())]
