"""The profile's known divergences: which of them a case has, and what they make of its verdict."""

from __future__ import annotations

import math

import pytest

from npurig.config import KnownDivergence, names_case
from npurig.device.errors import Divergence, StaleRecordingError
from npurig.device.lockstep.allowances import Allowance, allowance_for, measurement
from npurig.plugin.rig import Rig
from npurig.plugin.usage import Usage
from npurig.runtime.opening import names_chip

_LISTED = 20


def entries_for_chip(rig: Rig) -> list[KnownDivergence]:
    entries = rig.profile.known_divergences if rig.profile else []
    return [each for each in entries if not each.chips or any(names_chip(name, rig.info.chip) for name in each.chips)]


def allowances_for(rig: Rig, case: str) -> tuple[Allowance, ...]:
    if not rig.info.lockstep or rig.stale:
        return ()
    return tuple(
        Allowance(reason=each.reason, command=each.command, max_ulp=math.inf if each.max_ulp == "any" else each.max_ulp)
        for each in entries_for_chip(rig)
        if names_case(each.case, case)
    )


def judge(usage: Usage, report: pytest.TestReport, error: BaseException | None) -> None:
    """For a case that has allowances."""
    if report.skipped or (report.passed and report.when != "call"):
        return
    if isinstance(error, Divergence):
        if allowance_for(error, usage.allowances) is None:
            _refuse(report, measurement(error))
            return
        usage.tolerated.append([error])
    elif report.passed and not usage.known_divergences:
        report.outcome = "failed"
        report.longrepr = f"this case no longer diverges, so remove its entry: {usage.allowances[0].reason}"
        return
    elif report.failed and not _follows_from_known(usage, error):
        if usage.known_divergences and isinstance(error, AssertionError):
            advice = "An entry covers an `assert_close` within its bound, and any assertion only with `max_ulp: any`."
            report.sections.append(("after a known divergence", f"{measurements(usage)[0]}\n{advice}"))
        return
    reasons = dict.fromkeys(each.reason for each in _applied(usage))
    report.outcome = "skipped"
    report.wasxfail = f"{measurements(usage)[0]}; known divergence: {'; '.join(reasons)}"


def measurements(usage: Usage) -> list[str]:
    """The largest first."""
    found = sorted(usage.known_divergences, key=lambda each: -each.mismatch.largest_ulp if each.mismatch else -math.inf)
    return [measurement(each) for each in found[:_LISTED]]


def _applied(usage: Usage) -> list[Allowance]:
    return [each for each in usage.allowances if any(map(each.covers, usage.known_divergences))]


def _follows_from_known(usage: Usage, error: BaseException | None) -> bool:
    """The case got the subject's values, so its own assertion may trip over the same difference."""
    if isinstance(error, StaleRecordingError):
        return bool(usage.changed and usage.known_divergences)  # it runs again, on the emulator alone
    if not isinstance(error, AssertionError) or not usage.known_divergences:
        return False
    # A plain `assert` measures nothing, so only an entry with no bound covers it.
    return any(each.bounds(getattr(error, "mismatch", None)) for each in _applied(usage))


def _refuse(report: pytest.TestReport, measured: str) -> None:
    advice = "To accept it, give an entry this `command` and a `max_ulp` that covers it."
    report.sections.append(("more than the known divergence", f"{measured}\n{advice}"))
