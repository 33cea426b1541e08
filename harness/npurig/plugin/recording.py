"""Recording a run. Each recorded case rides on its report to the one process that writes the file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from npurig.plugin.names import CASE_PROPERTY
from npurig.plugin.rig import RIG, Rig, as_usage_error

if TYPE_CHECKING:
    from npurig.runtime.recording.archive import ArchiveWriter, Verdict

RECORDED_CASES = "npurig_recorded_cases"
TARGET = "npurig_target"
_MAX_MESSAGE = 300


def hand_over(rig: Rig) -> list[bytes]:
    """What the case that has just ended recorded. Only one that failed, or is known to, keeps all of its inputs."""
    import msgspec

    from npurig.runtime.recording.archive import RecordedCase

    usage, encoded = rig.usage, []
    for whole in rig.recorded_cases:
        kept = whole if usage.settled or usage.known_divergences else whole.for_replay_only()
        failures = kept.case.failures
        failures[:] = [each for each in failures if any(each.message in text for text in usage.errors)]  # not expected
        blobs = {digest: data for digest, data in (kept.blobs | kept.spare).items() if digest not in rig.sent_blobs}
        rig.sent_blobs.update(blobs)
        encoded.append(msgspec.msgpack.encode(RecordedCase(kept.case, blobs)))
    rig.recorded_cases.clear()
    return encoded


class Recording:
    def __init__(self, config: pytest.Config, path: Path) -> None:
        self._rig = config.stash[RIG]
        self._path = path
        self._writer: ArchiveWriter | None = None
        self._running: dict[str, list[pytest.TestReport]] = {}
        self._count = 0
        self._broken = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        from npurig.runtime.recording.archive import ArchiveWriter
        from npurig.runtime.recording.recorder import origin_of

        with as_usage_error():
            origin = origin_of(self._rig.info, seed=self._rig.seed, size=self._rig.size)
            self._writer = ArchiveWriter(self._path, origin)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        import msgspec

        from npurig.device.errors import InputError
        from npurig.runtime.recording.archive import RecordedCase

        if self._writer is None or self._broken:
            return
        self._running.setdefault(report.nodeid, []).append(report)
        try:
            for recorded in vars(report).pop(RECORDED_CASES, ()):  # pytest keeps every report until the end
                self._writer.add(msgspec.msgpack.decode(recorded, type=RecordedCase))
                self._count += 1
            if report.when not in ("setup", "call"):  # its teardown, or the loss of its xdist worker
                self._writer.add_verdict(_verdict(self._running.pop(report.nodeid)))
        except InputError as error:
            self._broken = True
            pytest.exit(f"npurig: {error}", pytest.ExitCode.USAGE_ERROR)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        from npurig.device.errors import InputError

        if self._writer is not None and not self._broken:
            try:
                self._writer.finish(self._rig.unfinished)
            except InputError as error:
                self._rig.problems.append(str(error))
                session.exitstatus = pytest.ExitCode.USAGE_ERROR
                session.config.get_terminal_writer().line(f"\nnpurig: {error}", red=True)

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._writer is not None and self._writer.has_written:
            terminalreporter.write_line(f"recorded {self._count} cases in {self._path}")
        else:
            terminalreporter.write_line(f"recorded nothing, so {self._path} is left as it was")


def _verdict(reports: list[pytest.TestReport]) -> Verdict:
    from npurig.runtime.recording.archive import Verdict

    name = str(dict(reports[0].user_properties).get(CASE_PROPERTY, reports[0].nodeid))
    target = getattr(reports[0], TARGET, "")
    for report in reports:
        if report.failed:
            text = getattr(getattr(report.longrepr, "reprcrash", None), "message", None) or str(report.longrepr)
            line = text.strip().partition("\n")[0][:_MAX_MESSAGE]
            steadiness = str(dict(reports[-1].user_properties).get("npu.steadiness", ""))
            return Verdict(name, target, "failed", line.encode(errors="backslashreplace").decode(), steadiness)
    if any(report.skipped and hasattr(report, "wasxfail") for report in reports):
        return Verdict(name, target, "known")
    return Verdict(name, target, "skipped" if any(report.skipped for report in reports) else "passed")
