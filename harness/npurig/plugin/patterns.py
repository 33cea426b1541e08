"""The profile's patterns against the run as a whole: modules that skip at import, and patterns that name nothing."""

from __future__ import annotations

import re
from collections.abc import Generator
from pathlib import Path

import pytest

from npurig.config import Profile, names_case
from npurig.plugin.known import entries_for_chip
from npurig.plugin.names import file_name
from npurig.plugin.rig import RIG
from npurig.plugin.tally import SKIPPED_PATTERNS, Tally

_NARROWING = re.compile(r"-[qvsxl]*[km]|--(deselect|ignore|lf|last-failed|sw|stepwise)")


class SkippedModules:
    """Their cases are never collected, so their report says which patterns would have named one."""

    def __init__(self, profile: Profile) -> None:
        self._patterns = [*profile.may_not_skip, *(known.case for known in profile.known_divergences)]

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        if report.skipped:
            files = sorted(collector.path.rglob("*.py")) if collector.path.is_dir() else [collector.path]
            vars(report)[SKIPPED_PATTERNS] = {
                pattern: name
                for file in files
                for name in [file_name(file, collector.config)]
                for pattern in self._patterns
                if _names_a_case_in(pattern, name, file)
            }
        return report


def _names_a_case_in(pattern: str, name: str, file: Path) -> bool:
    defined = re.findall(r"\b(?:def|class)\s+(\w+)", file.read_text("utf-8", errors="replace"))
    of_file, separator, inside = pattern.partition("[")[0].partition("::")
    if not separator:
        return any(names_case(of_file, case) for case in [name, *(f"{name}::{each}" for each in defined)])
    return names_case(of_file, name) and any(names_case(inside.rpartition("::")[2], each) for each in defined)


def forbidden_skips(config: pytest.Config, tally: Tally) -> list[str]:
    profile = config.stash[RIG].profile
    found = (tally.skipped_modules.get(pattern) for pattern in (profile.may_not_skip if profile else []))
    return [
        f"the profile lists {file} under may_not_skip, and it was skipped at import ({reason})"
        for file, reason in dict.fromkeys(filter(None, found))
    ]


def idle_patterns(config: pytest.Config, tally: Tally) -> list[str]:
    rig = config.stash[RIG]
    patterns = [*(rig.profile.may_not_skip if rig.profile else []), *(each.case for each in entries_for_chip(rig))]
    return [
        f"the profile's pattern {pattern!r} names no case of this run"
        for pattern in dict.fromkeys(patterns)
        if pattern not in tally.skipped_modules and not any(names_case(pattern, case) for case in tally.cases)
    ]


def is_filtered(config: pytest.Config) -> bool:
    return any(_NARROWING.match(str(word)) for word in config.invocation_params.args)


def is_narrowed(config: pytest.Config) -> bool:
    """Whether the command line chose some cases, so that the profile may rightly name others."""
    has_paths = config.args_source == pytest.Config.ArgsSource.ARGS or bool(config.getoption("npu_target"))
    return is_filtered(config) or (has_paths and not config.getoption("npu_whole_profile"))
