"""What the run as a whole reports: the header, the JUnit properties, the summary and the exit status."""

from __future__ import annotations

from collections import Counter

import pytest

from npurig.plugin._cases import uses_npurig
from npurig.plugin._names import CASE_PROPERTY
from npurig.plugin._rig import RIG

_LISTED = 10


class Summary:
    """It works from test reports, which is all that the controller of an xdist run sees."""

    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._rig = config.stash[RIG]
        self._cases: list[str] = []
        self._executed = False
        self._compared = 0
        self._stale = 0
        self._not_compared: list[str] = []
        self._labels: Counter[str] = Counter()
        self._skips: Counter[str] = Counter()
        self._alarms: set[str] = set()

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if self._rig.requested:
            self._rig.info  # noqa: B018 - a backend that cannot run stops the run here, once

    def pytest_report_header(self) -> list[str]:
        return [*self._header(), *self._recorded_cases()] if self._rig.requested else []

    def pytest_report_collectionfinish(self, items: list[pytest.Item]) -> list[str]:
        unannounced = not self._rig.requested and self._config.get_verbosity() >= 0 and any(map(uses_npurig, items))
        return self._header() if unannounced else []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        if report.when == "call" and (not report.skipped or hasattr(report, "wasxfail")):
            self._executed = True
        if report.skipped and isinstance(report.longrepr, tuple) and CASE_PROPERTY in dict(report.user_properties):
            self._skips[report.longrepr[2].removeprefix("Skipped: ")] += 1
        if report.when != "teardown":
            return
        for name, value in report.user_properties:
            if name == CASE_PROPERTY:
                self._cases.append(str(value))
            elif name == "npu.compared":
                self._compared += int(str(value))
            elif name == "npu.not_compared":
                self._not_compared.append(f"{report.nodeid}: {value}")
            elif name == "npu.label":
                self._labels[str(value)] += 1
            elif name == "npu.stale":
                self._stale += 1
            elif name == "npu.alarm":
                self._alarms.add(str(value))

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not (self._cases or self._rig.requested):
            return
        if (self._all_skipped() or self._alarms) and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        # pytest's fixture for these does nothing under xdist, so go to the JUnit writer itself.
        for plugin in self._config.pluginmanager.get_plugins():
            if type(plugin).__name__ == "LogXML":
                for name, value in (self._rig.properties() | {"exit_status": str(int(session.exitstatus))}).items():
                    plugin.add_global_property(f"npu.{name}", value)

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if not self._cases:
            return
        write = terminalreporter.write_line
        terminalreporter.section("npurig")
        write(self._header()[0].removeprefix("npurig: "))
        if self._rig.info.lockstep:
            write(f"lockstep: {self._compared} commands compared, {len(self._not_compared)} not compared")
        if self._stale:
            write(
                f"stale: {self._stale} cases are new or have changed since the recording, and were not run", yellow=True
            )
        for command in self._not_compared[:_LISTED]:
            write(f"  not compared: {command}")
        for label, count in sorted(self._labels.items()):
            write(f"in {count} case{'s' * (count != 1)}: {label}")
        if not terminalreporter.hasopt("s"):  # pytest's own list has a line for each function
            for reason, count in self._skips.most_common():
                write(f"skipped {count}: {reason}")
        for pattern in self._idle_patterns():
            write(f"the profile's pattern {pattern!r} names no case of this run", yellow=True)
        for alarm in sorted(self._alarms):
            write(f"this run fails, because {alarm}", red=True, bold=True)
        if self._all_skipped():
            write(f"nothing was {'replayed' if self._stale else 'executed'}, so this run fails", red=True, bold=True)
            for line in self._recorded_cases():
                write(line)

    def _recorded_cases(self) -> list[str]:
        """For someone who was handed the file alone. Other hosts have their own copies of it."""
        if self._rig.info.name != "replay" or self._rig.hosts:
            return []
        from npurig.device._recording._replay import open_archive

        names = open_archive(self._rig.device.partition(":")[2]).names
        listed = [name if name.isprintable() else repr(name) for name in names[:_LISTED]]
        listed += ["..."] * (len(names) > _LISTED)
        return [f"the recording holds {len(names)} case{'s' * (len(names) != 1)}:", *(f"  {name}" for name in listed)]

    def _idle_patterns(self) -> list[str]:
        """Not an error, since a run may be of a few cases, but a mistyped pattern guards nothing."""
        profile = self._rig.profile
        if profile is None:
            return []
        from npurig._config import names_case

        patterns = [*profile.may_not_skip, *(known.case for known in profile.known_divergences)]
        return [pattern for pattern in patterns if not any(names_case(pattern, case) for case in self._cases)]

    def _all_skipped(self) -> bool:
        executed = self._executed and (self._compared or not self._stale)  # cases with no device vouch for no recording
        return bool(self._cases) and not executed and not self._config.getoption("setuponly", False)

    def _header(self) -> list[str]:
        run = self._rig.properties()
        caveat = f" ({run['caveat']})" if run["caveat"] else ""
        lockstep = ", in lockstep with the emulator" if self._rig.info.lockstep else ""
        return [
            f"npurig: backend {run['backend']}{caveat}, chip {run['chip']}{lockstep}, seed {run['seed']}",
            f"npurig versions: {run['versions']}",
        ]
