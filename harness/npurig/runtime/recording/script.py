"""The text and the files of an extracted test. What comes from a recording enters it only as a literal."""

from __future__ import annotations

import itertools
import keyword
import math
import re
from collections.abc import Callable

import msgspec

from npurig.device.commands import TensorRef
from npurig.device.dtypes import DTYPES, Array

_WIDTH = 116
_OWN_NAMES = "commands device load model module np npurig read start stop find_mismatch here dtypes operators stand_ins"
_RESERVED = (*keyword.kwlist, "bytes", "float", *_OWN_NAMES.split())
_HEAD = """
from pathlib import Path

import numpy as np

import npurig
{imports}

HERE = Path(__file__).parent


def load(name, dtype):
    return np.load(HERE / name).view(DTYPES[dtype])
"""
_READ = """
def read(name):
    return (HERE / name).read_bytes().decode()
"""
_DEFINED_IN = '''
def defined_in(module, folder, kind):
    """A recording holds none of your code, so run this test from your project's root."""
    sys.path.insert(0, str(Path(folder).resolve()))
    return [each for each in vars(importlib.import_module(module)).values() if isinstance(each, kind)]
'''


class Script:
    def __init__(self) -> None:
        self.files: dict[str, Array | bytes | memoryview] = {}
        self.constants: list[str] = []
        self.body: list[str] = []
        self._names = {name.lower() for name in _RESERVED}

    def variable(self, wanted: str) -> str:
        """A new name, which also suits a file on a disk that ignores case."""
        stem = re.sub(r"^(?![A-Za-z])", "x", re.sub(r"\W+", "_", wanted, flags=re.ASCII).strip("_")[:60])
        candidates = itertools.chain([stem], (f"{stem}_{number}" for number in itertools.count(2)))
        name = next(each for each in candidates if each.lower() not in self._names)
        self._names.add(name.lower())
        return name

    def array(self, name: str, array: Array) -> str:
        """Adds the file, and gives the expression that loads it."""
        is_numpy_s = array.dtype.type.__module__ == "numpy"
        self.files[name] = array if is_numpy_s else array.view(f"V{array.itemsize}")
        return f"load({name!r}, {array.dtype.name!r})"

    def file(self, folder: str, wanted: str, data: bytes | memoryview) -> str:
        """Adds a file under the last part of a name, and gives its path."""
        name = re.sub(r"[^\w.-]", "_", wanted.rpartition("/")[2])[-60:].lstrip(".") or "file"
        path = f"{folder}/{name}"
        if path.lower() in map(str.lower, self.files):
            path = f"{folder}/{len(self.files)}/{name}"
        self.files[path] = data
        return path

    def text(self, test: str, remarks: list[str]) -> str:
        body = "".join(f"    {line}\n" for statement in self.body for line in statement.split("\n"))
        constants = "".join(f"\n{each}\n" for each in self.constants)
        code = constants + body
        imports = {
            "from npurig.compare import find_mismatch": "find_mismatch(" in code,
            "from npurig.device import commands": "commands." in code,
            "from npurig.device.dtypes import DTYPES": True,
            "from npurig.kernels import StandIn": ", StandIn)" in code,
        }
        head = _HEAD.format(imports="\n".join(line for line, needed in imports.items() if needed))
        if constants:
            head = f"\nimport importlib\nimport sys{head}\n{_DEFINED_IN}\n{constants}"
        if re.search(r"(?<!\.)\bread\(", body):
            head += f"\n{_READ}"
        comments = "".join(f"# {line if line.isprintable() else ascii(line)}".rstrip() + "\n" for line in remarks)
        return f'"""One command of a recording."""\n\n{comments}{head}\n\ndef {test}(device):\n{body}'


def call(function: str, *arguments: str) -> str:
    return _enclosed(f"{function}(", list(arguments), ")")


def _enclosed(opening: str, parts: list[str], closing: str) -> str:
    line = f"{opening}{', '.join(parts)}{closing}"
    if len(line) <= _WIDTH - 12 and "\n" not in line:
        return line
    return "\n".join([opening, *(f"    {each}" for part in parts for each in f"{part},".split("\n")), closing])


def literal(value: object, tensor: Callable[[TensorRef], str] = repr) -> str:
    """Python for a command or a part of one. `tensor` gives that of a tensor."""
    if isinstance(value, TensorRef):
        return tensor(value)
    if isinstance(value, msgspec.Struct):
        fields = [(field, getattr(value, field.name)) for field in msgspec.structs.fields(value)]
        given = (f"{field.name}={literal(each, tensor)}" for field, each in fields if each != field.default)
        return call(f"commands.{type(value).__name__}", *given)
    if isinstance(value, tuple):
        parts = [literal(each, tensor) for each in value]
        return f"({parts[0]},)" if len(parts) == 1 else _enclosed("(", parts, ")")
    if isinstance(value, memoryview):
        return f"bytes.fromhex({value.hex()!r})"
    if isinstance(value, float) and not math.isfinite(value):
        return f"float({str(value)!r})"
    if value is None or isinstance(value, str | int | float):
        return repr(value)
    raise TypeError(f"no command holds a {type(value).__name__}")


def typed(value: object, dtype: str) -> str:
    """A number, or several, of a C type."""
    kind = DTYPES[dtype].type
    name = f"np.{kind.__name__}" if kind.__module__ == "numpy" and dtype != "bool" else f"DTYPES[{dtype!r}].type"
    return f"np.array({literal(value)}, {name})" if isinstance(value, tuple) else f"{name}({literal(value)})"
