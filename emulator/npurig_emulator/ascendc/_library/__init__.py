"""The Ascend C library. Each module here has a `LIBRARY`, and is found without being listed anywhere."""

from __future__ import annotations

import importlib
import pkgutil

from npurig_emulator.ascendc._front.scope import Compilation


def install(compilation: Compilation) -> None:
    for found in pkgutil.iter_modules(__path__):
        if not found.name.startswith("_"):
            importlib.import_module(f"{__name__}.{found.name}").LIBRARY.install(compilation)
