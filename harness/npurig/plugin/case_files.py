"""Collecting TTK's kernel case files, with one test for each row."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from npurig.plugin.fixtures import rng_of
from npurig.plugin.rig import as_usage_error

if TYPE_CHECKING:
    from npurig.projects.cases.running import Runner
    from npurig.projects.cases.table import Row
    from npurig.runtime.device import Device


class CaseFiles:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        if (rule := config.getoption("npu_compare")) is not None:
            from npurig.compare.parse import parse_rule

            with as_usage_error():
                parse_rule(rule)

    @cached_property
    def runner(self) -> Runner:
        from npurig.projects.cases.running import DEFAULT_MAX_ELEMENTS, Runner

        option = self._config.getoption
        most = option("npu_max_elements") or DEFAULT_MAX_ELEMENTS
        return Runner(most, option("npu_compare"), option("npu_opbase"), option("npu_include_dir"))

    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        if file_path.suffix.lower() != ".csv":
            return None
        return CaseFile.from_parent(parent, path=file_path, files=self)

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_directory(
        self, path: Path, parent: pytest.Collector
    ) -> Generator[None, pytest.Collector | None, pytest.Collector | None]:
        node = yield
        return Package.from_parent(parent, path=path) if type(node) is pytest.Package else node


class Package(pytest.Package):
    def setup(self) -> None:
        """Rows need no `__init__.py` above them, and those of ops-nn can be imported only once it is built."""
        if any(item.path.is_relative_to(self.path) for item in self.session.items if not isinstance(item, RowItem)):
            super().setup()


class CaseFile(pytest.File):
    def __init__(self, *, files: CaseFiles, **named: Any) -> None:
        super().__init__(**named)
        self._files = files

    def collect(self) -> Iterator[pytest.Item]:
        from npurig.device.errors import InputError
        from npurig.projects.cases.table import looks_like_cases, read_rows

        try:
            is_meant = self.session.isinitpath(self.path) or looks_like_cases(self.path)
            rows = read_rows(self.path) if is_meant else []
        except InputError as error:
            raise self.CollectError(f"npurig: {error}") from None
        if is_meant and not rows:
            pytest.skip(f"{self.path} has no rows below its headings")
        for row in rows:
            yield RowItem.from_parent(self, name=row.name, row=row, runner=self._files.runner)


class RowItem(pytest.Function):
    def __init__(self, *, row: Row, runner: Runner, **named: Any) -> None:
        def run_row(_npurig_devices: list[Device]) -> None:
            from npurig.device.errors import RigError
            from npurig.projects.cases.assets import Skipped

            __tracebackhide__ = True
            try:
                runner.run(_npurig_devices[0], row, rng_of(self))
            except Skipped as reason:
                raise pytest.skip.Exception(str(reason), _use_item_location=True) from None
            except (RigError, AssertionError) as error:
                self._is_explained = isinstance(error, RigError) or hasattr(error, "mismatch")
                raise

        super().__init__(callobj=run_row, **named)
        self._row, self._is_explained = row, False

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self._row.line - 1, self.name

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException]) -> Any:  # type: ignore[override]
        """Only an error in a golden has a traceback worth reading."""
        if self._is_explained and not self.config.getoption("fulltrace"):
            return self._repr_failure_py(excinfo, style="value")
        return super().repr_failure(excinfo)
