"""Operator projects, with `op_kernel` and `op_host` folders, as CANN's build lays them out."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator
from pathlib import Path


def kernel_folder(path: Path) -> Path | None:
    """The `op_kernel` folder of the operator project that a file belongs to."""
    for folder in (*path.parents, *path.resolve().parents):
        if folder.name == "op_kernel":
            return folder
    return None


def candidates(written: str, includer: Path, main: Path) -> Iterator[Path]:
    """Where else the build would find a header."""
    if home := kernel_folder(includer):
        yield from (folder / written for folder in (home, main.parent))
        # CANN's build installs every NAME/op_kernel as NAME, side by side, and kernels include them so.
        name, _, rest = re.sub(r"^(\.\.?/)+", "", written).partition("/")
        for above in home.resolve().parents[1:3] if rest and written.startswith("..") else ():
            groups = sorted(filter(os.path.isdir, above.glob("*")))
            yield from (group / name / "op_kernel" / rest for group in (above, *groups))
