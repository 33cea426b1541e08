"""What a case of the contract says of the assumption that it settles."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator

import pytest

from npurig.plugin.tally import Tally
from npurig.plugin.verdicts import skip_reason, was_skipped
from npurig.report.assumptions import BROKEN, HELD, UNTRIED

_VERDICT = pytest.StashKey[str]()


def settle(item: pytest.Item, report: pytest.TestReport, error: BaseException | None) -> None:
    """The first phase that does not pass decides. A case whose device did not open has tried nothing."""
    if not report.passed and _VERDICT not in item.stash:
        tried = report.when != "setup" and not was_skipped(report)
        why = skip_reason(report).removeprefix("Skipped: ") if error is None or was_skipped(report) else str(error)
        first_line = why.strip().partition("\n")[0] or type(error).__name__
        item.stash[_VERDICT] = f"{BROKEN if tried else UNTRIED}: {first_line}"
    if report.when == "teardown":
        report.user_properties.append(("npu.assumption", item.stash.get(_VERDICT, HELD)))


def summary_lines(tally: Tally, caveat: str) -> Iterator[str]:
    lines = defaultdict(list)
    for case, text in tally.properties["assumption"]:
        verdict, separator, why = text.partition(": ")
        lines[verdict].append(f"  {verdict}: {case.partition('::')[2]}{separator}{why}")
    counts = ", ".join(f"{len(lines[verdict])} {verdict}" for verdict in (HELD, BROKEN, UNTRIED))
    yield f"assumptions: {counts}" + (f" ({caveat})" if caveat else "")
    for verdict in (HELD, UNTRIED, BROKEN):
        yield from sorted(lines[verdict])
