"""Users' functions, found again by name. Commands carry a `CodeRef`, never code."""

from __future__ import annotations

import functools
import hashlib
import importlib.util
import sys
import uuid
from collections.abc import Callable, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from types import CellType, CodeType, FunctionType
from typing import Any

import numpy as np

from npurig.device.commands import CodeRef
from npurig.device.errors import InputError

_Function = Callable[..., Any]
_PLAIN = (bool, int, float, complex, str, bytes, type(None), np.generic, np.dtype)
_DEEPEST_LOOK = 4

_by_token: dict[str, _Function] = {}
# For each module, its globals (to notice a fresh import) and the functions that it published.
_published: dict[str, tuple[Mapping[str, Any], list[CodeRef]]] = {}


def publish(name: str, function: _Function) -> CodeRef:
    """Make `function` known. Another process learns it by importing the module whose top level is running now."""
    frame = sys._getframe()
    while frame.f_code.co_name != "<module>" and frame.f_back is not None:
        frame = frame.f_back
    module, path = frame.f_globals.get("__name__", "__main__"), frame.f_globals.get("__file__")
    owner, refs = _published.get(path or module, (None, []))
    if owner is not frame.f_globals:
        refs = []
        _published[path or module] = frame.f_globals, refs
    likeness = hashlib.sha256(repr(_traits(function)).encode()).hexdigest()
    refs.append(CodeRef(name, module, path, likeness, uuid.uuid4().hex))
    _by_token[refs[-1].token] = function
    return refs[-1]


def resolve(ref: CodeRef) -> _Function:
    if ref.token in _by_token:
        return _by_token[ref.token]
    key = ref.path or ref.module
    if key not in _published and ref.path and ref.module != "__main__":
        _import_by_path(ref.module, Path(ref.path))
    named = [each for each in _published.get(key, (None, []))[1] if each.name == ref.name]
    if not named:
        raise InputError(
            f"{ref.name} is not known in this process. A device that runs in a worker finds it by importing its "
            "module, so define it at the top level of a module other than the main script"
        )
    alike = [each for each in named if each.likeness == ref.likeness] or named
    first, *others = (_by_token[each.token] for each in alike)
    if any(other != first for other in others):
        raise InputError(
            f"{key} has {len(alike)} functions that are {ref.name}, and a device that runs in a worker cannot tell "
            "them apart. Give each a name, or a `def`, of its own"
        )
    return first


def _traits(value: Any, depth: int = 0) -> object:
    """What is the same of a function in every process: its code, and the plain values that it has captured."""
    if isinstance(value, _PLAIN):
        return value
    parts: Iterable[Any] = ()
    if isinstance(value, FunctionType):
        parts = value.__code__, value.__defaults__, value.__kwdefaults__, *(value.__closure__ or ())
    elif isinstance(value, CodeType):
        parts = value.co_firstlineno, value.co_code, value.co_names, value.co_consts
    elif isinstance(value, CellType):
        with suppress(ValueError):  # it may still be empty
            return _traits(value.cell_contents, depth)
    elif isinstance(value, functools.partial):
        parts = value.func, value.args, value.keywords
    elif isinstance(value, tuple):
        parts = value
    elif isinstance(value, dict):
        parts = [value[key] for key in sorted(value, key=str)]
    inner = [_traits(part, depth + 1) for part in parts] if depth < _DEEPEST_LOOK else []
    return getattr(value, "__name__", type(value).__name__), inner


def import_folder(name: str, path: Path) -> Path:
    """The folder above a module's top package."""
    return path.parents[min(name.count(".") + (path.stem == "__init__"), len(path.parents) - 1)]


def _import_by_path(name: str, path: Path) -> None:
    root = str(import_folder(name, path))  # the module's own imports expect it on the path, as pytest arranges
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
