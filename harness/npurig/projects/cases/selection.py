"""The rows that do not run, each with its reason."""

from __future__ import annotations

import importlib.util
import re
from collections.abc import Iterable

from npurig.device.chips import Chip
from npurig.projects.cases.assets import Skipped
from npurig.projects.cases.narrow_types import NARROW
from npurig.projects.cases.table import Row
from npurig.projects.cases.tensors import Described
from npurig.projects.operators.definition import compute_units
from npurig.toolchain.operator_folder import CHIP_FOLDERS

_ENABLED = {"": True, "1": True, "true": True, "0": False, "false": False}


def skip_unless_types_installed(tensors: Iterable[Described | None]) -> None:
    for each in tensors:
        if each and each.dtype in NARROW and not importlib.util.find_spec(NARROW[each.dtype]):
            raise Skipped(f"a tensor of {each.dtype} needs the package {NARROW[each.dtype]}, which is missing")


def skip_unless_meant_for(row: Row, chip: Chip) -> None:
    enabled = _ENABLED.get(re.sub(r"[.,]0+$", "", row.text("is_enabled").lower()))
    if enabled is None:
        raise row.error("is_enabled", "write True or False")
    if not enabled:
        raise Skipped("the row's is_enabled is false")
    names = re.findall(r"-?\w+", row.text("soc_series"))
    wanted = [each for each in names if not each.startswith("-") and each.lower() != "none"]
    units = compute_units(chip)
    if any(each.lower().removeprefix("-") in units for each in names if each.startswith("-")):
        raise Skipped(f"the row's soc_series excludes {chip.name}")
    if wanted and not any(each.lower() in units for each in wanted):
        raise Skipped(f"the row is for {' and '.join(wanted)}, not for {chip.name}")
    folder = row.path.parent.name
    if not wanted and re.fullmatch(r"arch\d+", folder) and folder not in CHIP_FOLDERS.get(chip.arch or 0, ()):
        raise Skipped(f"the rows in {folder} are not for {chip.name}")
