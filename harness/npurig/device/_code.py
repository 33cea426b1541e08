"""Users' functions, found again by name. Commands carry a `CodeRef`, never code."""

from __future__ import annotations

import importlib.util
import sys
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from npurig.device.commands import CodeRef
from npurig.device.errors import InputError

_published: dict[tuple[str, str], Callable[..., Any]] = {}


def publish(name: str, function: Callable[..., Any], module_globals: Mapping[str, Any]) -> CodeRef:
    """Make `function` known. Another process learns it by importing the module that these globals belong to."""
    ref = CodeRef(name, module_globals.get("__name__", "__main__"), module_globals.get("__file__"))
    _published[_key(ref)] = function
    return ref


def resolve(ref: CodeRef) -> Callable[..., Any]:
    if _key(ref) not in _published and ref.path and ref.module != "__main__":
        _import_by_path(ref.module, Path(ref.path))
    if _key(ref) not in _published:
        raise InputError(
            f"{ref.name} is not known in this process. A device that runs in a worker finds it by importing "
            f"{ref.path or ref.module}, so define it at the top level of a module other than the main script"
        )
    return _published[_key(ref)]


def _key(ref: CodeRef) -> tuple[str, str]:
    return ref.path or ref.module, ref.name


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
