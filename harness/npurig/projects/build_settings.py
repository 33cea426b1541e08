"""The few settings that are read from a project's CMakeLists.txt. CMake itself is not run."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from npurig.device.chips import CHIPS, FAMILIES, find_chip
from npurig.toolchain.text import read_text

_ARCH = re.compile(r'(?:--npu-arch=|\bset\s*\(\s*CMAKE_ASC_ARCHITECTURES\s+"?)dav-(\d+)')
_SOC = re.compile(r'\bset\s*\(\s*SOC_VERSION\s+"?([\w-]+)')
_AUTO_SYNC = re.compile(r"--cce-auto-sync=(?:off|false)\b")


class BuildSettings(NamedTuple):
    soc: str | None = None
    """The chip that it builds for by default, if it names just one."""
    options: tuple[str, ...] = ()
    """For the compiler of kernels."""


def build_settings(sources: Iterable[Path]) -> BuildSettings:
    """From the first CMakeLists.txt that lies beside a source."""
    for path in filter(Path.is_file, (each.parent / "CMakeLists.txt" for each in sources)):
        text = re.sub(r"#.*", "", read_text(path))
        archs, socs = set(map(int, _ARCH.findall(text))), {each.lower() for each in _SOC.findall(text)}
        families = {find_chip(each).arch: each for each in reversed(FAMILIES)}
        chips = [name for name in CHIPS if name.lower() in socs] or [families[each] for each in archs & families.keys()]
        return BuildSettings(chips[0] if len(chips) == 1 else None, tuple(_AUTO_SYNC.findall(text)[:1]))
    return BuildSettings()
