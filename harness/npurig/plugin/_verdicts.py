"""Changes to a case's verdict: stale recordings, known divergences, and skips that the profile forbids."""

from __future__ import annotations

import pytest

from npurig.plugin._names import case_name
from npurig.plugin._rig import RIG


def expect_known_divergence(item: pytest.Item) -> None:
    rig = item.config.stash[RIG]
    if rig.profile is None or not rig.info.lockstep:
        return
    from npurig._config import names_case
    from npurig.device._open import names_chip
    from npurig.device.errors import Divergence

    for known in rig.profile.known_divergences:
        on_this_chip = not known.chips or any(names_chip(name, rig.info.chip) for name in known.chips)
        if on_this_chip and names_case(known.case, case_name(item)):
            item.add_marker(
                pytest.mark.xfail(reason=f"known divergence: {known.reason}", raises=Divergence, strict=True)
            )


def revise(item: pytest.Item, report: pytest.TestReport, error: BaseException | None) -> None:
    """For a report that did not pass."""
    from npurig.device.errors import StaleRecordingError

    while error is not None and not isinstance(error, StaleRecordingError):
        error = error.__cause__ or error.__context__
    if error is not None and report.when != "teardown":
        report.outcome = "skipped"
        report.longrepr = (str(item.path), (item.location[1] or 0) + 1, f"stale: {error}")
        for properties in (item.user_properties, report.user_properties):
            properties.append(("npu.stale", str(error)))
    if report.skipped and not hasattr(report, "wasxfail") and _may_not_skip(item):
        reason = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longrepr
        report.outcome = "failed"
        report.longrepr = f"the profile lists this case under may_not_skip. {reason}"


def _may_not_skip(item: pytest.Item) -> bool:
    profile = item.config.stash[RIG].profile
    if profile is None:
        return False
    from npurig._config import names_case

    return any(names_case(pattern, case_name(item)) for pattern in profile.may_not_skip)
