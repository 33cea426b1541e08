"""However a run ends, its JUnit file says so and its processes go."""

from __future__ import annotations

import os
from collections.abc import Generator, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pytest

from npurig.plugin.rig import RIG, as_usage_error, is_requested
from npurig.signals import interruptible


def _junit_file(options: Any) -> Path | None:
    """As pytest reads the option. A pipe or a device holds no older verdict."""
    if not getattr(options, "xmlpath", None) or options.help or options.version:
        return None
    path = Path(os.path.expandvars(options.xmlpath)).expanduser().absolute()
    return None if path.exists() and not path.is_file() else path


@contextmanager
def red_if_it_fails(options: Any) -> Iterator[None]:
    """For the steps before pytest's own JUnit writer exists."""
    try:
        yield
    except Exception as error:
        if is_requested(options) and (junit := _junit_file(options)):
            from npurig.report.problems import add_problems, write_unfinished

            write_unfinished(junit, options.npu_soc)
            add_problems(junit, [could_not_run(error)])
        raise


def could_not_run(error: Exception) -> str:
    text = "; ".join(map(str, error.args)) if isinstance(error, pytest.UsageError) else str(error)
    return f"it could not run: {text.removeprefix('npurig: ').strip()}"


@pytest.hookimpl(wrapper=True)
def pytest_cmdline_main(config: pytest.Config) -> Generator[None, int, int]:
    junit = None if hasattr(config, "workerinput") else _junit_file(config.option)
    problems: list[str] = []
    try:
        if not is_requested(config.option):
            return (yield)
        from npurig.report.problems import write_unfinished

        with interruptible() as interruption:
            if junit is not None:
                with as_usage_error():
                    write_unfinished(junit, config.option.npu_soc)
            try:
                return (yield)
            except Exception as error:
                problems.append(could_not_run(error))
                raise
            finally:
                problems += filter(None, [interruption.reason])
    finally:
        problems += config.stash[RIG].problems if RIG in config.stash else []
        if junit is not None and problems:
            from npurig.report.problems import add_problems

            add_problems(junit, problems)


class LocalWorkers:
    """xdist lets its workers finish their tests when the controller alone is told to stop."""

    def __init__(self) -> None:
        self._processes: list[Any] = []

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_newgateway(self, gateway: Any) -> None:
        if gateway.spec.popen and not gateway.spec.via:
            self._processes.append(gateway._io.popen)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        if excinfo.type is KeyboardInterrupt:  # not pytest's subclasses, which stop a run between tests
            for process in self._processes:
                process.terminate()
