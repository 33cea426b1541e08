"""Starting pytest on the shipped suites, on users' own tests, or on both."""

from __future__ import annotations

import os
from collections.abc import Generator, Sequence
from pathlib import Path

import pytest

from npurig.device.errors import InputError, unknown_name
from npurig.files.paths import package_folder, user_path
from npurig.files.projects import project_root
from npurig.plugin.ending import could_not_run
from npurig.plugin.names import SUITES_PACKAGE

DEFAULT_SUITES = ("embedding", "kernel_loading", "microapi", "profiling")
SUITES = (*DEFAULT_SUITES, "contract")


def pytest_arguments(targets: Sequence[str], workers: str | None, hosts: Sequence[str]) -> list[str]:
    """A target is a suite, a file or case in one (`embedding/test_dense.py::test_x`), or a path."""
    root = suites_root()
    targets = targets or [f"suite:{suite}" for suite in DEFAULT_SUITES]
    paths = [locate(root, target) for target in targets]
    own = [path for path in paths if not Path(path).is_relative_to(root)]
    # The suites alone must run the same from any folder, whatever pytest configuration lies around.
    words = [] if own else [f"--config-file={os.devnull}", "-p", "no:cacheprovider"]
    if hosts:
        return [
            *words,
            "--dist=load",
            *(f"--tx={host}" for host in hosts),
            *(f"--npu-target={each}" for each in targets),
        ]
    words += [] if own else [f"--rootdir={root}", f"--confcutdir={root}"]
    words += [] if workers is None else [f"--numprocesses={workers}"]
    return [*own, *(path for path in paths if path not in own), *words]  # the first path picks the configuration


def recorded_targets(device: str, hosts: Sequence[str]) -> list[str]:
    """For a replay, the recorded cases' files that are here. The plugin names a recording that cannot be read."""
    backend, _, file = device.partition(":")
    if backend.strip().lower() != "replay" or (hosts and not user_path(file).is_file()):
        return []
    from npurig.runtime.recording.replay import open_archive

    try:
        archive = open_archive(file)
    except InputError:
        return []
    targets = {name: verdict.target for name, verdict in archive.verdicts.items()}
    files = dict.fromkeys((name.partition("::")[0], targets.get(name, "")) for name in archive.tests)
    found = [target for each in files if (target := _find_recorded(*each))]
    if not found:
        held = ", ".join(repr(name) for name, _ in list(files)[:10])
        raise InputError(f"none of the test files that {file} recorded is here ({held}): run it in their project")
    return list(dict.fromkeys(found))


def _find_recorded(name: str, target: str) -> str | None:
    """Version 1 has no `target`, so it does not say whether a file is one of the suites'."""
    if not target.startswith("./") and (suites_root() / name).is_file():
        return f"suite:{name}"
    if target.startswith("suite:"):
        return None
    candidates = [Path(target), (project_root(Path.cwd()) or Path.cwd()) / name, Path(name)]
    return next((f"./{os.path.relpath(path)}" for path in candidates if path.is_file()), None)


def run_pytest(arguments: list[str], problems: list[str]) -> int:
    """`problems` gets what pytest refuses in the arguments, which is before any installed plugin can report it."""

    class Refusals:
        @pytest.hookimpl(wrapper=True)
        def pytest_cmdline_parse(self) -> Generator[None, pytest.Config, pytest.Config]:
            try:
                return (yield)
            except Exception as error:
                problems.append(could_not_run(error))
                raise

    return int(pytest.main(arguments, [Refusals(), _ShortPaths()]))


class _ShortPaths:
    def pytest_sessionstart(self, session: pytest.Session) -> None:
        """Show the suites' files as they are named, and not by the way to where they are installed."""
        reporter = session.config.pluginmanager.get_plugin("terminalreporter")
        if reporter is not None and session.config.rootpath == suites_root():
            reporter.startpath = suites_root()


def suites_root() -> Path:
    return package_folder(SUITES_PACKAGE)


def locate(root: Path, target: str) -> str:
    if target.startswith("~"):
        target = str(user_path(target.partition("::")[0])) + "".join(target.partition("::")[1:])
    path, separator, case = target.removeprefix("suite:").partition("::")
    first, _, rest = path.partition("/")
    suite = first.lower().replace("-", "_")
    if suite in SUITES and (root / suite / rest).exists():
        if not target.startswith("suite:") and _holds_other_tests(Path(path), root):
            raise InputError(f"{path} is both a suite and a path here: write ./{path} for yours, or suite:{path}")
        return f"{root / suite / rest}{separator}{case}"
    if Path(path).suffix.lower() in (".asc", ".cpp", ".cc", ".cce", ".h"):
        raise InputError(f"{path} is source, not a test: use `npurig exec`, or `npurig kernel run` if it has no main")
    if Path(path).suffix.lower() == ".npurec":
        raise InputError(f"{path} is a recording, not a test: replay it with --device replay:{path}")
    if Path(path).suffix.lower() == ".om":
        raise InputError(f"{path} is a model, not a test: give it with --model, or use `npurig model run`")
    if path and Path(path).exists():
        return target
    raise unknown_name("suite or path", target, SUITES)


def _holds_other_tests(path: Path, root: Path) -> bool:
    return not path.resolve().is_relative_to(root.resolve()) and (path.is_file() or any(path.rglob("*test*.py")))
