"""Recording a run. Each test's take rides on its report to the one process that writes the file."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING

import pytest

from npurig.plugin._rig import RIG, as_usage_error

if TYPE_CHECKING:
    from npurig.device._recording._archive import ArchiveWriter

TAKES = "npurig_takes"


class Recording:
    def __init__(self, config: pytest.Config, path: Path) -> None:
        self._rig = config.stash[RIG]
        self._path = path
        self._writer: ArchiveWriter | None = None
        self._count = 0

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionstart(self) -> None:
        from npurig.device._recording._archive import ArchiveWriter
        from npurig.device._recording._recorder import origin_of

        with as_usage_error():
            origin = origin_of(self._rig.info, seed=self._rig.seed, size=self._rig.size)
            self._writer = ArchiveWriter(self._path, origin)

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        import msgspec

        from npurig.device._recording._archive import Take
        from npurig.device.errors import InputError

        assert self._writer is not None
        for take in vars(report).pop(TAKES, ()):  # pytest keeps every report until the end
            try:
                self._writer.add(msgspec.msgpack.decode(take, type=Take))
            except InputError as error:
                pytest.exit(f"npurig: {error}", pytest.ExitCode.USAGE_ERROR)
            self._count += 1

    @pytest.hookimpl(trylast=True)
    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        terminalreporter.write_line(f"recorded {self._count} cases in {self._path}")
