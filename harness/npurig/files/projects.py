"""The folder from which a project's files have the same names on every machine."""

from __future__ import annotations

import functools
from pathlib import Path


@functools.cache
def project_root(folder: Path) -> Path | None:
    markers = ("pyproject.toml", "setup.py", ".git")
    return next((each for each in (folder, *folder.parents) if any((each / name).exists() for name in markers)), None)
