"""Commands, results and errors as the plain trees that a recording holds.

Fields at their default are left out, so a command that gains a field in a later release still matches older recordings.
"""

from __future__ import annotations

import functools
import hashlib
import struct
from collections.abc import Callable, Mapping
from pathlib import PurePath
from typing import Any

import msgspec

from npurig.device import commands, errors
from npurig.device.errors import RigError

KIND = "$"
_RESULT_TYPES = {kind.__name__: kind for kind in (commands.Contents, commands.Outcome)}
_PARTS = {name: getattr(commands, name) for name in commands.__all__}
_COMMAND_TYPES = {name: kind for name, kind in _PARTS.items() if isinstance(kind, type)} | {
    "CodeRef": functools.partial(commands.CodeRef, module=""),
    "StartProfiling": functools.partial(commands.StartProfiling, folder=""),
}
MALFORMED = (AttributeError, LookupError, TypeError, ValueError)
"""What using a tree of the wrong shape raises."""


def digest_of(data: bytes | memoryview) -> str:
    return hashlib.sha256(data).hexdigest()


def to_tree(value: Any, name_blob: Callable[[memoryview], str] = digest_of) -> Any:
    if isinstance(value, bytes | memoryview):
        return {KIND: "blob", "sha256": name_blob(memoryview(value))}
    if isinstance(value, float):
        return {KIND: "float", "bits": struct.pack(">d", value).hex()}  # NaN must equal NaN, and -0 differ from 0
    if isinstance(value, int) and not -(2**63) <= value < 2**64:  # the limits of MessagePack
        return hex(value)
    if isinstance(value, msgspec.Struct):
        fields = {name: each for name, each in _portable_fields(value).items() if not _is_default(value, name, each)}
        return {KIND: type(value).__name__, **to_tree(fields, name_blob)}
    if isinstance(value, dict):
        return {key: to_tree(each, name_blob) for key, each in value.items()}
    if isinstance(value, tuple | list):
        return [to_tree(each, name_blob) for each in value]
    return value


def command_from_tree(tree: Any, read_blob: Callable[[str], memoryview]) -> Any:
    """A command or parts of one, to look at. It has no paths and no code, so it cannot be run."""
    return from_tree(tree, read_blob, _COMMAND_TYPES)


def from_tree(tree: Any, read_blob: Callable[[str], memoryview], types: Mapping[str, Any] = _RESULT_TYPES) -> Any:
    """A result. No type but these is ever built."""
    if isinstance(tree, list):
        return tuple(from_tree(each, read_blob, types) for each in tree)
    if not isinstance(tree, dict):
        return tree
    if tree.get(KIND) == "blob":
        return read_blob(tree["sha256"])
    if tree.get(KIND) == "float":
        return struct.unpack(">d", bytes.fromhex(tree["bits"]))[0]
    fields = {name: from_tree(each, read_blob, types) for name, each in tree.items() if name != KIND}
    return types[tree[KIND]](**fields) if KIND in tree else fields


def error_to_tree(error: RigError) -> Any:
    kind = next(base for base in type(error).__mro__ if base.__module__ == errors.__name__)
    fields = {name: value for name, value in vars(error).items() if isinstance(value, str | int | None)}
    return {"kind": kind.__name__, "message": str(error), "fields": fields}


def error_from_tree(tree: Any) -> RigError:
    kind = getattr(errors, tree["kind"], None)
    known = kind if isinstance(kind, type) and issubclass(kind, RigError) else RigError
    error = known.__new__(known, tree["message"])
    vars(error).update(tree["fields"])
    return error


def _portable_fields(value: msgspec.Struct) -> dict[str, Any]:
    """Without the paths and the code of the machine that it ran on."""
    if isinstance(value, commands.CodeRef):
        return {"name": value.name}
    if isinstance(value, commands.StartProfiling):
        return {}
    fields = msgspec.structs.asdict(value)
    if isinstance(value, commands.Source | commands.LoadModel):
        fields["name"] = PurePath(value.name).name
    return fields


@functools.cache
def _defaults(kind: type[msgspec.Struct]) -> dict[str, Any]:
    optional = [field for field in msgspec.structs.fields(kind) if not field.required]
    return {
        field.name: field.default_factory() if callable(field.default_factory) else field.default for field in optional
    }


def _is_default(owner: msgspec.Struct, name: str, value: Any) -> bool:
    defaults = _defaults(type(owner))
    return name in defaults and type(value) is type(defaults[name]) and bool(value == defaults[name])
