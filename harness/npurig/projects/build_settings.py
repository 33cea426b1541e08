"""The chip that a project's CMakeLists.txt builds for. CMake itself is not run."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

from npurig.device.chips import CHIPS, FAMILIES, find_chip
from npurig.toolchain.text import read_text

_ARCH = re.compile(r'(?:--npu-arch=|\bset\s*\(\s*CMAKE_ASC_ARCHITECTURES\s+"?)dav-(\d+)')
_SOC = re.compile(r'\bset\s*\(\s*SOC_VERSION\s+"?([\w-]+)')


def default_soc(sources: Iterable[Path]) -> str | None:
    """From the first CMakeLists.txt that lies beside a source, if it names just one."""
    for path in filter(Path.is_file, (each.parent / "CMakeLists.txt" for each in sources)):
        text = re.sub(r"#.*", "", read_text(path))
        archs, socs = set(map(int, _ARCH.findall(text))), {each.lower() for each in _SOC.findall(text)}
        families = {find_chip(each).arch: each for each in reversed(FAMILIES)}
        chips = [name for name in CHIPS if name.lower() in socs] or [families[each] for each in archs & families.keys()]
        return chips[0] if len(chips) == 1 else None
    return None
