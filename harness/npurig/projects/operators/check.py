"""Which operators can run on a chip, and what stops each of the others."""

from __future__ import annotations

import itertools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from npurig.device.errors import InputError, RigError, UnsupportedError
from npurig.files.paths import walk
from npurig.projects.operators.project import OperatorProject, load_operator
from npurig.runtime.device import Device
from npurig.toolchain.operator_folder import OperatorFolder

DEFAULT_KEYS = 4


@dataclass
class Verdict:
    path: str
    operator: str
    state: Literal["ok", "partly", "blocked", "other-chip"] = "blocked"
    stage: Literal["host", "kernel"] = "host"
    """How far the check came."""
    keys: list[int] = field(default_factory=list)
    """The tiling keys whose kernels compiled."""
    obstacles: list[str] = field(default_factory=list)


def operator_folders(paths: Sequence[Path]) -> list[Path]:
    for path in paths:
        if not path.is_dir():
            raise InputError(f"{path}: {'not a folder' if path.exists() else 'no such folder'}")
    hosts = (each for path in paths for each in (path, *walk(path)) if each.name == "op_host")
    return sorted({each.parent for each in hosts if (each.parent / "op_kernel").is_dir()})


def check_operators(device: Device, paths: Sequence[Path], most_keys: int, **settings: Any) -> Iterator[Verdict]:
    """`settings` are those of `load_operator`."""
    for home in operator_folders(paths):
        try:
            names = list(OperatorFolder(home).types)
        except InputError as error:
            yield Verdict(str(home), home.name, obstacles=[str(error)])
            continue
        for name in names:
            verdict, operator = Verdict(str(home), name), load_operator(home, name, **settings)
            try:
                _check(device, operator, most_keys, verdict)
            except RigError as error:
                is_for_others = isinstance(error, UnsupportedError) and verdict.stage == "host"
                verdict.state, verdict.obstacles = "other-chip" if is_for_others else "blocked", [str(error)]
            yield verdict


def _check(device: Device, operator: OperatorProject, most_keys: int, verdict: Verdict) -> None:
    definition, _, kernels = operator.built(device.chip)
    verdict.stage = "kernel"
    column = definition.columns[0]
    for key in itertools.islice(kernels.keys(column).examples(), most_keys):
        try:
            device.compile(kernels.kernel(column, key).source)
            verdict.keys.append(key)
        except RigError as error:
            verdict.obstacles = list(dict.fromkeys([*verdict.obstacles, str(error)]))
    if verdict.keys:
        verdict.state = "partly" if verdict.obstacles else "ok"
    elif not verdict.obstacles:
        verdict.obstacles = [f"{kernels.path}: ASCENDC_TPL_SEL selects no kernel"]
