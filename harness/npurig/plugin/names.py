"""How a case is named: in reports, for its random numbers, and in the command that runs it again."""

from __future__ import annotations

import functools
import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from npurig.plugin.rig import RIG

SUITES_PACKAGE = "npurig_suites"
CASE_PROPERTY = "npu.case"


def name_in_file(item: pytest.Item) -> str:
    chain = item.listchain()
    files = [index for index, node in enumerate(chain) if isinstance(node, pytest.File)]
    return "::".join(node.name for node in chain[files[-1] + 1 if files else -1 :])


def suite_path(item: pytest.Item) -> str | None:
    """The file's path inside the shipped suites, if it is one of theirs."""
    return _inside_suites(item.path)


def _inside_suites(path: Path) -> str | None:
    _, found, inside = path.as_posix().rpartition(f"/{SUITES_PACKAGE}/")
    return inside if found else None


def case_name(item: pytest.Item) -> str:
    return f"{file_name(item.path, item.config)}::{name_in_file(item)}"


def file_name(path: Path, config: pytest.Config) -> str:
    """The same wherever the suites are installed or a project is checked out, and wherever pytest is started."""
    if inside := _inside_suites(path):
        return inside
    start = config.invocation_params.dir
    base = project_root(path.parent) or (start if path.is_relative_to(start) else path.parent)
    return path.relative_to(base).as_posix()


def target_of(item: pytest.Item) -> str:
    """The test's file, as `npurig run` takes it from where this run was started."""
    if inside := suite_path(item):
        return f"suite:{inside}"
    return f"./{os.path.relpath(item.path, item.config.invocation_params.dir)}"


@functools.cache
def project_root(folder: Path) -> Path | None:
    markers = ("pyproject.toml", "setup.py", ".git")
    return next((each for each in (folder, *folder.parents) if any((each / name).exists() for name in markers)), None)


def name_case(item: pytest.Item) -> None:
    """Mark the test's reports as npurig's."""
    if (named := (CASE_PROPERTY, case_name(item))) not in item.user_properties:
        item.user_properties.append(named)


def rerun_command(item: pytest.Item, *, replay: Path | None = None) -> str:
    """With `replay`, for another machine, on which the recording supplies the chip, the seed and the size."""
    rig = item.config.stash[RIG]
    settings: list[tuple[str, object]] = [("device", f"replay:{replay}" if replay else rig.device), *rig.own_files]
    if not replay:
        settings += [("soc", rig.info.chip.name), ("seed", rig.seed), *([("size", rig.size)] if rig.depth > 1 else [])]
    if suite_path(item):
        flags = [f"--{'capture' if key == 'profile' else key}={value}" for key, value in settings]
        return shlex.join([*(["npurig"] if replay else _program("npurig")), "run", case_name(item), *flags])
    target = f"{os.path.relpath(item.path, item.config.invocation_params.dir)}::{name_in_file(item)}"
    flags = [f"--npu-{key}={value}" for key, value in settings]
    return shlex.join([*(["pytest"] if replay else _program("pytest")), target, *flags])


def _program(name: str) -> list[str]:
    """The bare name only if the shell would find this environment's copy."""
    found = shutil.which(name)
    return [name] if found and Path(found).parent == Path(sys.executable).parent else [sys.executable, "-m", name]
