"""Starting pytest on the shipped suites, on users' own tests, or on both."""

from __future__ import annotations

import os
from collections.abc import Sequence
from pathlib import Path

import pytest

from npurig._files import package_folder
from npurig.device.errors import InputError, unknown_name
from npurig.plugin._names import SUITES_PACKAGE

SUITES = ("embedding", "kernel_loading", "microapi", "profiling")


def pytest_arguments(targets: Sequence[str], workers: str | None, hosts: Sequence[str]) -> list[str]:
    """A target is a suite, a file or case in one (`embedding/test_dense.py::test_x`), or a path."""
    root = suites_root()
    targets = targets or [f"suite:{suite}" for suite in SUITES]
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


def run_pytest(arguments: list[str]) -> int:
    return int(pytest.main(arguments))


def suites_root() -> Path:
    return package_folder(SUITES_PACKAGE)


def locate(root: Path, target: str) -> str:
    path, separator, case = target.removeprefix("suite:").partition("::")
    first, _, rest = path.partition("/")
    suite = first.lower().replace("-", "_")
    if suite in SUITES and (root / suite / rest).exists():
        if not target.startswith("suite:") and _holds_other_tests(Path(path), root):
            raise InputError(f"{path} is both a suite and a path here: write ./{path} for yours, or suite:{path}")
        return f"{root / suite / rest}{separator}{case}"
    if Path(path).suffix.lower() in (".asc", ".cpp", ".cc", ".cce", ".h"):
        raise InputError(f"{path} is kernel source, not a test: use `npurig kernel run` or `npurig kernel check`")
    if path and Path(path).exists():
        return target
    raise unknown_name("suite or path", target, SUITES)


def _holds_other_tests(path: Path, root: Path) -> bool:
    return not path.resolve().is_relative_to(root.resolve()) and (path.is_file() or any(path.rglob("*test*.py")))
