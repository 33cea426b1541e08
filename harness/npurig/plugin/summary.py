"""What the run as a whole reports: the header, the JUnit properties, the summary and the exit status."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator

import pytest

from npurig.plugin.cases import uses_npurig
from npurig.plugin.rig import RIG
from npurig.plugin.tally import Tally

_LISTED = 10
_RAN_TO_THE_END = (pytest.ExitCode.OK, pytest.ExitCode.TESTS_FAILED)


class Summary:
    def __init__(self, config: pytest.Config, tally: Tally) -> None:
        self._config = config
        self._rig = config.stash[RIG]
        self._tally = tally
        self._runs_cases = False
        self._stopped = ""
        self._problems: list[str] = []
        self._warnings = self._rig.warnings

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        if self._rig.requested:
            self._rig.info  # noqa: B018 - a backend that cannot run stops the run here, once

    def pytest_report_header(self) -> list[str]:
        return [*self._header(), *self._recorded_cases()] if self._rig.requested else []

    def pytest_report_collectionfinish(self, items: list[pytest.Item]) -> list[str]:
        unannounced = not self._rig.requested and self._config.get_verbosity() >= 0 and any(map(uses_npurig, items))
        return self._header() if unannounced else []

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self) -> None:
        self._runs_cases = not (self._config.getoption("collectonly") or self._config.getoption("setuponly", False))

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._stopped = str(excinfo.value) or "it was interrupted"

    def pytest_internalerror(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._stopped = f"pytest broke down: {excinfo.exconly()}"

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        rig, tally = self._rig, self._tally
        if not (tally.cases or rig.requested):
            return
        if self._runs_cases and tally.ended < session.testscollected:
            cause = self._stopped or session.shouldfail or "it was cut short"
            rig.unfinished = f"{cause}, with {tally.ended} of {session.testscollected} cases done"
        elif session.exitstatus not in _RAN_TO_THE_END:
            rig.unfinished = self._stopped
        self._problems = [rig.unfinished] if rig.unfinished else self._judge(session) if self._runs_cases else []
        rig.problems += [*self._problems, *self._alarms()]
        if rig.problems and session.exitstatus == pytest.ExitCode.OK:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED
        properties = [*rig.properties().items(), ("exit_status", str(int(session.exitstatus)))]
        properties += [("left_out", str(rig.left_out))] if rig.left_out else []
        properties += [("warning", warning) for warning in self._warnings]
        if self._config.getoption("xmlpath", None):
            # pytest's public fixture for these does nothing under xdist, so go to the JUnit writer itself.
            from _pytest.junitxml import xml_key

            for name, value in properties:
                self._config.stash[xml_key].add_global_property(f"npu.{name}", value)

    def _judge(self, session: pytest.Session) -> list[str]:
        """What fails a run that came to its end, though no case may have failed."""
        from npurig.plugin import patterns

        config, tally = self._config, self._tally
        problems = patterns.forbidden_skips(config, tally)
        if session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            return [*problems, "no case was selected"]
        if session.exitstatus == pytest.ExitCode.OK:
            problems += filter(None, [self._emptiness()])
        if tally.ended == len(tally.cases):  # a case that took its xdist worker with it has left no name
            complaints = self._warnings if patterns.is_narrowed(config) else problems
            complaints += patterns.idle_patterns(config, tally)
            idle = (text for text in self._rig.info.named_cases if not any(text in case for case in tally.cases))
            problems += [f"the backend's settings name the case {text!r}, and this run has none" for text in idle]
            if self._has_recording and not patterns.is_filtered(config):
                problems += self._judge_missing_cases()
        return problems + self._unreplayed_failures()

    def _emptiness(self) -> str | None:
        tally = self._tally
        if not tally.executed or ("selected" in tally.facts and "ran" not in tally.facts):
            if tally.properties["stale"]:
                return "nothing was replayed"
            return "no case that needs a device was executed" if tally.executed else "nothing was executed"
        if self._rig.info.name != "emulator" and "compared" not in tally.facts:
            return f"nothing on {self._rig.info.name} was compared, by lockstep or by assert_close"
        return None

    @property
    def _has_recording(self) -> bool:
        """Other hosts have their own copies of it, and this one may have none."""
        from npurig.files.paths import user_path

        return self._rig.replays and user_path(self._rig.device.partition(":")[2]).is_file()

    def _judge_missing_cases(self) -> list[str]:
        from npurig.plugin.replay import selected_cases

        archive = self._rig.archive()
        failed = {name for name, verdict in archive.verdicts.items() if verdict.status == "failed"}
        missing = selected_cases(self._config, archive) - set(self._tally.cases)
        if others := sorted(missing - failed):
            names = ", ".join(_first_few(others))
            self._warnings.append(f"{len(others)} recorded case(s) are not here to replay: {names}")
        return [f"{name} had failed on the card, and is not here to replay" for name in sorted(missing & failed)]

    def _unreplayed_failures(self) -> list[str]:
        """The emulator alone cannot show that what failed on the card is mended."""
        stale, failed = ({case for case, _ in self._tally.properties[name]} for name in ("stale", "failed_on_card"))
        why = dict.fromkeys(self._tally.skipped_cases, "is now skipped")
        why |= dict.fromkeys(stale, "has changed too much to replay")
        return [f"{name} had failed on the card, and {why[name]}" for name in sorted(failed & why.keys())]

    def _alarms(self) -> list[str]:
        return sorted(set(self._tally.values("alarm")))

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        tally = self._tally
        if not (tally.cases or self._problems):
            return
        write = terminalreporter.write_line
        terminalreporter.section("npurig")
        # With -rs, pytest's own list of skips has a line for each function.
        for line in self._results(with_skips=not terminalreporter.hasopt("s")):
            write(line)
        if stale := len(tally.properties["stale"]):
            write(f"stale: {stale} cases are new or have changed, and ran on the emulator alone", yellow=True)
        for line in _first_few(f"{case} ({why})" for case, why in tally.properties["failed_on_card"]):
            write(f"had failed on the card: {line}", yellow=True)
        for warning in self._warnings:
            write(warning, yellow=True)
        for alarm in self._alarms():
            write(f"this run fails, because {alarm}", red=True, bold=True)
        for problem in self._problems:
            write(f"{problem}, so this run fails", red=True, bold=True)
        if "ran" not in tally.facts:
            for line in self._recorded_cases():
                write(line)

    def _results(self, *, with_skips: bool) -> Iterator[str]:
        tally = self._tally
        yield self._header()[0].removeprefix("npurig: ")
        if self._rig.info.lockstep:
            compared = sum(map(int, tally.values("compared")))
            yield f"lockstep: {compared} commands compared, {len(tally.properties['not_compared'])} not compared"
        for name, words in (("not_compared", "not compared"), ("measured", "known divergence")):
            for case, value in tally.properties[name][:_LISTED]:
                yield f"  {words}: {case}: {value}"
        if accepted := tally.properties["accepted"]:
            yield f"went on past {len(accepted)} accepted finding(s):"
            yield from (f"  accepted: {case}: {value}" for case, value in accepted[:_LISTED])
        for label, count in sorted(Counter(tally.values("label")).items()):
            yield f"in {count} case{'' if count == 1 else 's'}: {label}"
        yield from _first_few(f"{case}: {text}" for case, text in tally.properties["steadiness"])
        if count := self._rig.left_out:
            yield f"left out {count} case(s) that test only npurig: a run on the emulator has them"
        if tally.properties["assumption"]:
            from npurig.plugin.assumptions import summary_lines

            yield from summary_lines(tally, self._rig.info.caveat)
        if with_skips:
            yield from (f"skipped {count}: {reason}" for reason, count in tally.skips.most_common())

    def _recorded_cases(self) -> list[str]:
        """For someone who was handed the file alone. Other hosts have their own copies of it."""
        if not self._rig.replays or self._rig.hosts:
            return []
        archive = self._rig.archive()
        names = archive.tests
        lines = [f"the recording holds {len(names)} case{'s' * (len(names) != 1)}:"]
        lines += [f"  {name}" for name in _first_few(names)]
        if archive.version == 1:
            lines.append("it is of version 1, which does not say which cases failed, or whether the run finished")
        return lines

    def _header(self) -> list[str]:
        run = self._rig.properties()
        caveat = f" ({run['caveat']})" if run["caveat"] else ""
        lockstep = ", in lockstep with the emulator" if self._rig.info.lockstep else ""
        return [
            f"npurig: backend {run['backend']}{caveat}, chip {run['chip']}{lockstep}, seed {run['seed']}",
            f"npurig versions: {run['versions']}",
        ]


def _first_few(texts: Iterable[str]) -> list[str]:
    printable = [text if text.isprintable() else repr(text) for text in texts]
    return printable if len(printable) <= _LISTED else [*printable[:_LISTED], "..."]
