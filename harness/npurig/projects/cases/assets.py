"""An operator's golden, input generator and tolerances. They are the user's Python files, and are run."""

from __future__ import annotations

import random
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any

import numpy as np

from npurig.device.errors import InputError, NotModelledError
from npurig.projects.cases.calling import TensorFlowMode, blaming, call
from npurig.projects.cases.ttk_helpers import stand_ins

_REGISTERS = re.compile(rb"\b__(?:golden|input|spec)__\b")


class Skipped(Exception):
    """Why a row does not run."""


@dataclass(frozen=True)
class Functions:
    golden: Callable[..., Any]
    make_inputs: Callable[..., Any] | None
    tolerances: Mapping[str, Any]
    """By the name of a type."""


class Assets:
    """Only files that register something for the operator are imported, since scripts lie among them."""

    def __init__(self, folders: Sequence[Path], operator: str) -> None:
        self._folders, self._operator = folders, operator
        self._neighbours: dict[str, ModuleType] = {}
        self._tensorflow = TensorFlowMode()
        self._functions: Functions | Skipped | None = None

    def functions(self) -> Functions:
        if self._functions is None:
            try:
                with self.running(0):
                    self._functions = self._load()
            except Skipped as reason:
                self._functions = reason
        if isinstance(self._functions, Skipped):
            raise self._functions.with_traceback(None)
        return self._functions

    def call(self, role: str, function: Callable[..., Any], inputs: Sequence[Any], keywords: Mapping[str, Any]) -> Any:
        code = getattr(function, "__code__", None)
        place = f"{code.co_filename}:{code.co_firstlineno}" if code else self._folders[-1]
        with blaming(f"the {role} of {self._operator}", self._folders, place):
            return call(function, inputs, keywords)

    @contextmanager
    def running(self, seed: int) -> Iterator[None]:
        """The files can import their neighbours, whose names other operators use too. Random numbers are seeded."""
        path, writes, known = list(sys.path), sys.dont_write_bytecode, set(sys.modules)
        states = random.getstate(), np.random.get_state()  # noqa: NPY002
        sys.path[:0], sys.dont_write_bytecode = map(str, self._folders), True
        lent = {name: each for name, each in (stand_ins() | self._neighbours).items() if name not in known}
        sys.modules.update(lent)
        random.seed(seed)
        np.random.seed(seed)  # noqa: NPY002
        if torch := sys.modules.get("torch"):
            torch.default_generator.manual_seed(seed)
        try:
            with np.errstate(all="ignore"), self._tensorflow.kept_apart():
                yield
        except ModuleNotFoundError as error:
            raise Skipped(f"the golden of {self._operator} imports {error.name or error}, which is missing") from None
        finally:
            sys.path[:], sys.dont_write_bytecode = path, writes
            random.setstate(states[0])
            np.random.set_state(states[1])  # noqa: NPY002
            for name in sys.modules.keys() - known:
                file = getattr(sys.modules[name], "__dict__", {}).get("__file__")
                if name in lent or (isinstance(file, str) and Path(file).parent in self._folders):
                    self._neighbours[name] = sys.modules.pop(name)

    def _load(self) -> Functions:
        found: dict[str, Any] = {}
        for path in (each for folder in self._folders for each in sorted(folder.glob("*.py"))):
            code = path.read_bytes()
            if _REGISTERS.search(code) and re.search(rb"""["']%s["']""" % re.escape(self._operator.encode()), code):
                with blaming("importing it", self._folders, path):
                    names = _imported(path, code)
                found = self._registered(path, names) | found
        spec = found.get("spec")
        for hook in ("compare", "pre_compare"):
            if hasattr(spec, hook):
                raise NotModelledError(f"npurig does not call the {hook} of a TestSpec, which {self._operator} has")
        golden = getattr(spec, "golden", None) or found.get("golden")
        if golden is None:
            folders = " or ".join(map(str, self._folders))
            raise Skipped(f"no file in {folders} names a golden for {self._operator} in __golden__ or __spec__")
        if not callable(golden):
            raise NotModelledError(f"npurig calls a golden that is a function, and {self._operator} has {golden!r}")
        make_inputs = getattr(spec, "customize_inputs", None) or found.get("input")
        return Functions(golden, make_inputs, getattr(spec, "tolerance", None) or {})

    def _registered(self, path: Path, names: Mapping[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for each in names.values():
            if isinstance(each, type) and vars(each).get("__spec__") == self._operator:
                found["spec"] = each
        for kind in ("golden", "input", "spec"):
            table = names.get(f"__{kind}__")
            table = table.get("kernel") if kind != "spec" and isinstance(table, dict) else table
            if isinstance(table, dict) and (named := table.get(self._operator)):
                if isinstance(named, str) and named not in names:
                    raise InputError(f"{path}: __{kind}__ names {named}, which the file does not define")
                found[kind] = names[named] if isinstance(named, str) else named
        return found


def _imported(path: Path, code: bytes) -> dict[str, Any]:
    module = ModuleType(f"npurig_asset_{path.stem}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # a dataclass looks its module up
    exec(compile(code, path, "exec", dont_inherit=True), vars(module))
    return vars(module)
