"""Changes to a case's verdict: known divergences, stale recordings, and skips that the profile forbids."""

from __future__ import annotations

import re

import pytest

from npurig.config import names_case
from npurig.device.errors import NotModelledError, NotSimulatedError
from npurig.plugin.known import judge
from npurig.plugin.names import case_name
from npurig.plugin.rig import RIG


def revise(item: pytest.Item, report: pytest.TestReport, error: BaseException | None) -> None:
    rig = item.config.stash[RIG]
    if report.failed and isinstance(error, NotSimulatedError):
        report.outcome = "skipped"
        report.longrepr = (str(item.path), (item.location[1] or 0) + 1, re.sub(r"^step \d+, .*: ", "", str(error)))
    if rig.usage.stale:
        _say_stale(item, report, error, rig.usage.stale)
    elif rig.usage.allowances:
        judge(rig.usage, report, error)
    patterns = rig.profile.may_not_skip if rig.profile else []
    if was_skipped(report) and any(names_case(pattern, case_name(item)) for pattern in patterns):
        reason = vars(report).pop("wasxfail", None) or skip_reason(report)
        report.outcome = "failed"
        report.longrepr = f"the profile lists this case under may_not_skip. {reason}"


def was_skipped(report: pytest.TestReport) -> bool:
    """An expected failure counts as run, unless its mark kept it from running."""
    return report.skipped and getattr(report, "wasxfail", "[NOTRUN]").removeprefix("reason: ").startswith("[NOTRUN]")


def skip_reason(report: pytest.TestReport | pytest.CollectReport) -> str:
    return report.longrepr[2] if isinstance(report.longrepr, tuple) else str(report.longrepr)


def _say_stale(item: pytest.Item, report: pytest.TestReport, error: BaseException | None, why: str) -> None:
    """Only a failure stands: the emulator alone cannot pass a case in the recording's name."""
    night = dict(item.user_properties).get("npu.failed_on_card")
    stale = f"stale: {why}" + ("" if night is None else f". It had failed on the card ({night})")
    if report.when == "teardown" or hasattr(report, "wasxfail") or (report.passed and report.when == "setup"):
        return
    if report.failed and not isinstance(error, NotModelledError):
        report.sections.append(("on the emulator alone", stale))
        return
    if report.passed:
        result = "On the emulator alone it passes"
    elif report.skipped:
        result = f"On the emulator alone it skips: {skip_reason(report).removeprefix('Skipped: ')}"
    else:
        result = f"The emulator alone cannot run it: {error}"
    report.outcome = "skipped"
    report.longrepr = (str(item.path), (item.location[1] or 0) + 1, f"{stale}. {result}")
