"""The verdicts of the cases that settle an assumption about cards."""

from __future__ import annotations

from typing import NamedTuple

from npurig.report.junit import Run

HELD, BROKEN, UNTRIED = "held", "did not hold", "could not be tried"
_STYLES = {BROKEN: "failed", UNTRIED: "skipped", HELD: "passed"}


class Assumption(NamedTuple):
    case: str
    verdict: str
    why: str
    style: str


def assumptions_of(run: Run) -> list[Assumption]:
    """Those that did not hold come first."""
    found = [(case.name.partition("::")[2], *case.first("assumption").partition(": ")) for case in run.cases]
    return [
        Assumption(name, verdict, why, style)
        for wanted, style in _STYLES.items()
        for name, verdict, _, why in sorted(found)
        if verdict == wanted
    ]
