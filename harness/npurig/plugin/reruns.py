"""Running a case that failed on a card again, to tell a steady failure from a flaky one and from a bad card."""

from __future__ import annotations

import time
from collections.abc import Generator, Iterable
from dataclasses import dataclass
from typing import Any

import pytest
from _pytest.runner import runtestprotocol

from npurig.plugin.rig import RIG
from npurig.plugin.verdicts import was_skipped
from npurig.runtime.worker.placement import Placement, placing

_PATIENCE_SECONDS = 300  # longer than another worker's turn on a card
_PATIENCE_WHEN_BLOCKED = 5


@dataclass
class _Attempt:
    placement: Placement
    failed: bool = False
    skipped: bool = False
    timed_out: bool = False

    @property
    def counts(self) -> bool:
        return bool(self.placement.used) and not self.skipped

    @property
    def cards(self) -> str:
        numbers = sorted(self.placement.used)
        return f"card{'s' if len(numbers) > 1 else ''} {' and '.join(map(str, numbers))}"


class Reruns:
    """The first attempt is reported and recorded as it was. The others only add a property to its last report."""

    def __init__(self, config: pytest.Config) -> None:
        self._rig = config.stash[RIG]
        self._limit: int = config.getoption("npu_rerun_limit")
        self._rerun = 0
        self._patience = _PATIENCE_SECONDS
        self._attempt = _Attempt(Placement())
        self._next_item: pytest.Item | None = None

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, nextitem: pytest.Item | None) -> Generator[None, object, object]:
        self._attempt, self._next_item = _Attempt(Placement()), nextitem
        with placing(self._attempt.placement):
            return (yield)

    @pytest.hookimpl(wrapper=True, tryfirst=True)  # outside the hook that revises verdicts
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        attempt = self._attempt
        attempt.failed |= report.failed
        attempt.skipped |= was_skipped(report)
        attempt.timed_out |= call.excinfo is not None and call.excinfo.exconly().startswith("Failed: Timeout")
        ended_red = report.when == "teardown" and attempt.failed and attempt.counts
        if ended_red and not self._rig.rerunning and not self._rig.info.simulated:
            report.user_properties.append(("npu.steadiness", self._examine(item, attempt)))
        return report

    def _examine(self, item: pytest.Item, first: _Attempt) -> str:
        if first.timed_out:
            return f"not run again: it failed on {first.cards}, and pytest-timeout would not stop a second hang"
        if self._rerun >= self._limit:
            return f"not run again: it failed on {first.cards}, past the limit of {self._limit} cases (--rerun-limit)"
        self._rerun += 1
        cards = frozenset(first.placement.used)
        has_others = (self._rig.info.cards or 0) >= 2 * len(cards)
        same: list[_Attempt] = []
        other: list[_Attempt] = []
        for _ in range(2):  # a flaky case can look like a bad card by chance, so that verdict takes two rounds
            same += self._run(item, Placement(fresh=True, only=cards, patience=self._patience))
            if has_others:
                other += self._run(item, Placement(fresh=True, avoid=cards, patience=self._patience))
            if (verdict := _verdict(same, other)) != _TIED:
                break
        missed = [] if same else [f"{first.cards} could not be used again"]
        if not other:
            missed.append("no other card could be used" if has_others else "there is no other card")
        return "; ".join([f"{verdict}: it {_outcomes([first, *same, *other])}", *missed])

    def _run(self, item: Any, placement: Placement) -> list[_Attempt]:
        """The attempt, unless it got no card or skipped."""
        self._attempt = attempt = _Attempt(placement)
        properties, began = list(item.user_properties), time.monotonic()
        item._request = False  # as pytest leaves it after a test, so that it makes the fixtures anew
        self._rig.rerunning = True
        try:
            with placing(placement):
                runtestprotocol(item, log=False, nextitem=self._next_item)
        finally:
            self._rig.rerunning = False
            item.user_properties[:] = properties
        if not placement.used and time.monotonic() - began > self._patience:
            self._patience = _PATIENCE_WHEN_BLOCKED  # another job may keep that card all night
        return [attempt] if attempt.counts else []


_TIED = "tied to one card"


def _verdict(same: list[_Attempt], other: list[_Attempt]) -> str:
    if not same and not other:
        return "not run again"
    if all(each.failed for each in (*same, *other)):
        return "steady"
    if all(each.failed for each in same) and not any(each.failed for each in other):
        return _TIED
    return "flaky"


def _outcomes(attempts: Iterable[_Attempt]) -> str:
    """Such as `failed 1 of 2 on card 0, and 0 of 1 on card 1`."""
    by_cards: dict[str, list[bool]] = {}
    for attempt in attempts:
        by_cards.setdefault(attempt.cards, []).append(attempt.failed)
    return "failed " + ", and ".join(f"{sum(runs)} of {len(runs)} on {cards}" for cards, runs in by_cards.items())
