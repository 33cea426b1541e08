"""How a case is named: in reports, for its random numbers, and in the command that runs it again."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from npurig.plugin._rig import RIG

SUITES_PACKAGE = "npurig_suites"


def name_in_file(item: pytest.Item) -> str:
    chain = item.listchain()
    files = [index for index, node in enumerate(chain) if isinstance(node, pytest.File)]
    return "::".join(node.name for node in chain[files[-1] + 1 if files else -1 :])


def suite_path(item: pytest.Item) -> str | None:
    """The file's path inside the shipped suites, if it is one of theirs."""
    _, found, inside = item.path.as_posix().rpartition(f"/{SUITES_PACKAGE}/")
    return inside if found else None


def case_name(item: pytest.Item) -> str:
    """The same wherever the suites are installed."""
    return f"{suite_path(item) or item.nodeid.partition('::')[0]}::{name_in_file(item)}"


def rerun_command(item: pytest.Item) -> str:
    rig = item.config.stash[RIG]
    settings = {"device": rig.device, "soc": rig.info.chip.name, "seed": rig.seed}
    if suite_path(item):
        words = [*_program("npurig"), "run", case_name(item), *(f"--{key}={value}" for key, value in settings.items())]
    else:
        target = f"{os.path.relpath(item.path, item.config.invocation_params.dir)}::{name_in_file(item)}"
        words = [*_program("pytest"), target, *(f"--npu-{key}={value}" for key, value in settings.items())]
    return shlex.join(words)


def _program(name: str) -> list[str]:
    """The bare name only if the shell would find this environment's copy."""
    found = shutil.which(name)
    return [name] if found and Path(found).parent == Path(sys.executable).parent else [sys.executable, "-m", name]
