"""The hooks around one case: what it needs, which error it reports, and how to run it again."""

from __future__ import annotations

import socket
import traceback
from collections.abc import Generator
from types import TracebackType

import pytest

from npurig.plugin.fixtures import CUT_SHORT, DEVICES, begin_case, cards_needed
from npurig.plugin.names import suite_path, target_of
from npurig.plugin.recording import RECORDED_CASES, TARGET, hand_over
from npurig.plugin.rig import ASSUMPTION_MARKER, MARKER, RIG
from npurig.plugin.tally import FACTS

_BAD_MARK = pytest.StashKey[str]()
_OWN_PACKAGES = ("npurig", "npurig_emulator", "contextlib")


def uses_npurig(item: pytest.Item) -> bool:
    # A project's own fixture may be called `device` too, so look for the one that only ours depends on.
    return (
        item.config.stash[RIG].requested
        or "_npurig_devices" in getattr(item, "fixturenames", ())
        or CUT_SHORT in item.stash
        or item.get_closest_marker(MARKER) is not None
        or suite_path(item) is not None
    )


@pytest.hookimpl(wrapper=True)
def pytest_runtest_setup(item: pytest.Item) -> Generator[None, None, None]:
    if uses_npurig(item):
        begin_case(item)
        _skip_if_lacking(item)
    return (yield)


def _skip_if_lacking(item: pytest.Item) -> None:
    from npurig.device.errors import InputError
    from npurig.runtime.needs import missing

    info = item.config.stash[RIG].info
    marks = list(item.iter_markers(MARKER))
    try:
        if any(mark.kwargs or not mark.args for mark in marks):
            raise InputError(
                f'{MARKER} takes one or more needs by position, as in {MARKER}("register-api", "bfloat16")'
            )
        lacking = missing(info, [need for mark in marks for need in mark.args])
        cards = cards_needed(item)
    except InputError as error:
        item.stash[_BAD_MARK] = f"npurig: {error}"
        return
    if lacking:
        item.add_marker(pytest.mark.skip(reason=f"{info.chip.name} lacks {' and '.join(lacking)}"))
    if info.chip.models_only and not (suite_path(item) or "kernel_loading/").startswith("kernel_loading/"):
        item.add_marker(pytest.mark.skip(reason=f"{info.chip.name} is modelled for offline models only"))
    if info.cards is not None and cards > info.cards:
        item.add_marker(pytest.mark.skip(reason=f"needs {cards} cards, and the backend has {info.cards}"))


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item: pytest.Item) -> Generator[None, None, None]:
    if _BAD_MARK in item.stash:
        pytest.fail(item.stash[_BAD_MARK], pytrace=False)
    try:
        yield
    except Exception as error:
        causes = [device.callback_error for device in item.stash.get(DEVICES, []) if device.callback_error]
        if not causes or error in causes or isinstance(error, AssertionError):
            raise
        raise causes[0] from error  # the framework's own error says only that a callback failed
    for device in item.stash.get(DEVICES, []):
        if not device.closed:
            device.synchronize()  # so that a fault in work that nothing waited for fails this test


@pytest.hookimpl(wrapper=True, tryfirst=True)  # outermost, so that it sees what became of an xfail
def pytest_runtest_makereport(
    item: pytest.Item, call: pytest.CallInfo[None]
) -> Generator[None, pytest.TestReport, pytest.TestReport]:
    debugging = item.config.getoption("fulltrace") or item.config.getoption("usepdb", False)
    if call.excinfo is not None and uses_npurig(item) and not debugging:
        _hide_own_frames(call.excinfo.value)
    report = yield
    rig = item.config.stash[RIG]
    if rig.record is not None and report.when == "setup":
        vars(report)[TARGET] = target_of(item)
    if CUT_SHORT in item.stash:
        _conclude(item, report, call.excinfo.value if call.excinfo else None)
    if rig.recorded_cases and report.when == "teardown":
        vars(report)[RECORDED_CASES] = hand_over(rig)
    return report


def _conclude(item: pytest.Item, report: pytest.TestReport, error: BaseException | None) -> None:
    from npurig.plugin.verdicts import revise, was_skipped

    usage = item.config.stash[RIG].usage
    item.stash[CUT_SHORT] |= not report.passed
    usage.settled |= not report.passed and not was_skipped(report)
    usage.called |= report.when == "call" and not was_skipped(report)
    if isinstance(error, Exception) and item.config.stash[RIG].record:
        usage.errors += traceback.format_exception_only(error)
    revise(item, report, error)
    if item.get_closest_marker(ASSUMPTION_MARKER):
        from npurig.plugin.assumptions import settle

        settle(item, report, error)
    if report.failed:
        _explain(item, report, error)
    if report.when == "teardown":
        _account(item, report)


def _account(item: pytest.Item, report: pytest.TestReport) -> None:
    """What became of the case on the run's devices."""
    from npurig.plugin.known import measurements

    rig = item.config.stash[RIG]
    usage = rig.usage
    found: list[tuple[str, object]] = [("npu.stale", usage.stale)] if usage.stale else []
    found += [("npu.measured", each) for each in measurements(usage)]
    for outcome in usage.outcomes:
        found += [("npu.compared", outcome.compared)] if rig.info.lockstep else []
        found += [("npu.not_compared", command) for command in outcome.not_compared]
        found += [("npu.accepted", f"{acceptance} ({finding})") for acceptance, finding in outcome.accepted]
        found += [("npu.label", label) for label in outcome.labels]
        found += [("npu.alarm", alarm) for alarm in outcome.alarms]
    report.user_properties += found
    facts = {
        "selected": usage.used or "_npurig_devices" in getattr(item, "fixturenames", ()),
        "ran": usage.used and usage.called and not usage.stale,
        "compared": usage.compared_anything,
    }
    vars(report)[FACTS] = [name for name, holds in facts.items() if holds]


def _hide_own_frames(error: BaseException) -> None:
    """Our errors name their own cause and place. Any other is a bug of ours, whose frames are needed."""
    from npurig.device.errors import RigError

    link, last_of_others = error.__traceback__, None
    while link is not None:
        if _package_of(link) not in _OWN_PACKAGES:
            last_of_others = link
        link = link.tb_next
    if isinstance(error, RigError) and last_of_others and _package_of(last_of_others) not in ("pluggy", "_pytest"):
        last_of_others.tb_next = None


def _package_of(link: TracebackType) -> str:
    return str(link.tb_frame.f_globals.get("__name__", "npurig")).partition(".")[0]  # compiled kernels have no name


def _explain(item: pytest.Item, report: pytest.TestReport, error: BaseException | None) -> None:
    from npurig.plugin.advice import TITLES, Advice
    from npurig.plugin.evidence import evidence

    report.sections += [(TITLES[name], text) for name, text in Advice(item, portable=False).commands(error).items()]
    found = [(f"npu.{name}", text) for name, text in Advice(item, portable=True).commands(error).items()]
    found += evidence(error, item.config.stash[RIG].usage.sources)
    found.append(("npu.host", socket.gethostname()))
    # JUnit takes its properties from the teardown's report, which is this one or is yet to be made from the item.
    item.user_properties += found
    report.user_properties += found
