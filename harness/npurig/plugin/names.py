"""How a case is named: in reports, and for its random numbers."""

from __future__ import annotations

import os
from pathlib import Path

import pytest

from npurig.files.projects import project_root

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
    return path.relative_to(base_folder(path.parent, config)).as_posix()


def base_folder(folder: Path, config: pytest.Config) -> Path:
    """From where the files in `folder` are named."""
    start = config.invocation_params.dir
    return project_root(folder) or (start if folder.is_relative_to(start) else folder)


def target_of(item: pytest.Item) -> str:
    """The test's file, as `npurig run` takes it from where this run was started."""
    if inside := suite_path(item):
        return f"suite:{inside}"
    return f"./{os.path.relpath(item.path, item.config.invocation_params.dir)}"


def name_case(item: pytest.Item) -> None:
    """Mark the test's reports as npurig's."""
    if (named := (CASE_PROPERTY, case_name(item))) not in item.user_properties:
        item.user_properties.append(named)
