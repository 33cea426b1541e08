"""The commands that come with a failure: for this shell in the terminal, and for any checkout in the report."""

from __future__ import annotations

import os
import shlex
import shutil
import sys
from pathlib import Path

import pytest

from npurig.config import names_case
from npurig.device.errors import AclError, CompileError, Divergence, Finding
from npurig.files.paths import user_path
from npurig.plugin.case_files import RowItem
from npurig.plugin.names import base_folder, case_name, name_in_file, suite_path
from npurig.plugin.rig import RIG

TITLES = {"rerun": "to run it again", "replay": "to reproduce it with no card", "extract": "to take out its command"}
_RUN_FLAGS = {"profile": "capture", "config-profile": "profile"}


class Advice:
    """:param portable: name no path outside the project, and start from its root."""

    def __init__(self, item: pytest.Item, *, portable: bool) -> None:
        self._item = item
        self._rig = item.config.stash[RIG]
        self._portable = portable
        self._start = item.config.invocation_params.dir
        self._base = base_folder(self._start if suite_path(item) else item.path.parent, item.config)

    def commands(self, error: BaseException | None) -> dict[str, str]:
        """By their names in `TITLES`."""
        rig = self._rig
        found = {"rerun": self._rerun()}
        if rig.record is not None and rig.usage.used:
            recording = self._path(rig.record)
            found["replay"] = self._run([("device", f"replay:{recording}")])  # it has the chip, the seed and the size
            if isinstance(error, AclError | CompileError | Divergence | Finding):
                words = ["recording", "extract", recording, case_name(self._item), "-o", "reproducer"]
                found["extract"] = shlex.join([*self._program("npurig"), *words])
        return found

    def _rerun(self) -> str:
        rig, info = self._rig, self._rig.info
        device = f"replay:{self._path(user_path(rig.device.partition(':')[2]))}" if rig.replays else rig.device
        # A card detects its chip, and a colleague's may be another of the family.
        chip = info.chip.family if info.hardware and not info.chip.models_only else info.chip.name
        settings = [("device", device), ("soc", chip), ("seed", str(rig.seed))]
        settings += [("size", rig.size)] if rig.depth > 1 else []
        of_backend = sorted(name for name in os.environ if name.startswith(f"NPURIG_{info.name.upper()}_"))
        variables = [f"{name}={shlex.quote(os.environ[name])}" for name in of_backend if name.isidentifier()]
        return " ".join([*(variables if self._portable else []), self._run(settings)])

    def _run(self, settings: list[tuple[str, str]]) -> str:
        item, profile = self._item, self._profile()
        settings = [*settings, *((name, self._path(path)) for name, path in self._rig.own_files), *profile]
        if suite_path(item):
            flags = [f"--{_RUN_FLAGS.get(name, name)}={value}" for name, value in settings]
            here = ["-n0"] if profile else []  # and not on the profile's hosts
            return shlex.join([*self._program("npurig"), "run", case_name(item), *flags, *here])
        file = os.path.relpath(item.path, self._base if self._portable else self._start)
        flags = [f"--npu-{name}={value}" for name, value in settings]
        flags += self._for_case_files() if isinstance(item, RowItem) else []
        return shlex.join([*self._program("pytest"), f"{file}::{name_in_file(item)}", *flags])

    def _for_case_files(self) -> list[str]:
        option = self._item.config.getoption
        opbase = option("npu_opbase") and self._path(option("npu_opbase"))
        given = {"max-elements": option("npu_max_elements"), "compare": option("npu_compare"), "opbase": opbase}
        folders = [f"--npu-include-dir={self._path(each)}" for each in option("npu_include_dir")]
        return ["--npu-cases", *folders, *(f"--npu-{name}={value}" for name, value in given.items() if value)]

    def _profile(self) -> list[tuple[str, str]]:
        """Only if it bears on the case's verdict, since it also chooses cards that another host may lack."""
        profile, option = self._rig.profile, self._item.config.getoption
        patterns = [*profile.may_not_skip, *(each.case for each in profile.known_divergences)] if profile else []
        if not any(names_case(pattern, case_name(self._item)) for pattern in patterns):
            return []
        name = option("npu_config_profile")
        return [("config", self._path(option("npu_config"))), *([("config-profile", name)] if name else [])]

    def _path(self, path: Path) -> str:
        if not self._portable:
            return str(path)
        whole = Path(os.path.normpath(self._start / path))
        return whole.relative_to(self._base).as_posix() if whole.is_relative_to(self._base) else whole.name

    def _program(self, name: str) -> list[str]:
        if self._portable:  # the tests may import from the project's root, which only `-m` puts on the path
            return ["python", "-m", name] if name == "pytest" and str(self._base) in sys.path else [name]
        found = shutil.which(name)
        is_ours = found and Path(found).parent == Path(sys.executable).parent
        return [name] if is_ours else [sys.executable, "-m", name]
