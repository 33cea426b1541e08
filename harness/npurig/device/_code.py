"""Users' functions, found again by name. Commands carry a `CodeRef`, never code."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from npurig.device.commands import CodeRef
from npurig.device.errors import InputError

# For each module, its globals (to notice a fresh import) and the functions that it published, in order.
_published: dict[str, tuple[Mapping[str, Any], list[Callable[..., Any]]]] = {}


def publish(name: str, function: Callable[..., Any]) -> CodeRef:
    """Make `function` known. Another process learns it by importing the module whose top level is running now."""
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back is not None:
        frame = frame.f_back
    module, path = frame.f_globals.get("__name__", "__main__"), frame.f_globals.get("__file__")
    owner, functions = _published.get(path or module, (None, []))
    if owner is not frame.f_globals:
        functions = []
        _published[path or module] = frame.f_globals, functions
    functions.append(function)
    return CodeRef(name, len(functions) - 1, module, path)


def resolve(ref: CodeRef) -> Callable[..., Any]:
    key = ref.path or ref.module
    if key not in _published and ref.path and ref.module != "__main__":
        _import_by_path(ref.module, Path(ref.path))
    _, functions = _published.get(key, (None, []))
    if ref.ordinal >= len(functions):
        raise InputError(
            f"{ref.name} is not known in this process. A device that runs in a worker finds it by importing its "
            "module, so define it at the top level of a module other than the main script"
        )
    return functions[ref.ordinal]


def _import_by_path(name: str, path: Path) -> None:
    # The module's own imports expect the folder above its top package on the path, as pytest arranges.
    root = str(path.parents[min(name.count(".") + (path.stem == "__init__"), len(path.parents) - 1)])
    if root not in sys.path:
        sys.path.append(root)
    spec = importlib.util.spec_from_file_location(name, path)
    if spec is None or spec.loader is None:
        raise InputError(f"{path} is not a Python module")
    module = sys.modules[name] = importlib.util.module_from_spec(spec)
    try:
        spec.loader.exec_module(module)
    except Exception as error:
        del sys.modules[name]
        raise InputError(f"importing {path} failed: {error!r}") from error
