"""The Ascend C library. Each module here has a `LIBRARY`, and is found without being listed anywhere."""

from __future__ import annotations

import importlib
import pkgutil

from npurig_emulator.ascendc.front.scope import Compilation


def install(compilation: Compilation) -> None:
    found = [each.name for each in pkgutil.walk_packages(__path__, f"{__name__}.")]
    for module in map(importlib.import_module, found):
        if hasattr(getattr(module, "LIBRARY", None), "install"):
            module.LIBRARY.install(compilation)
