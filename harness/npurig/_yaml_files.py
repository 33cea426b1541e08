"""Reading a versioned YAML file that users type, so that every mistake gets its file and line."""

from __future__ import annotations

import re
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from npurig.device.errors import InputError, unknown_name

_MAX_BYTES = 1_000_000
_MAX_VALUES = 200_000  # aliases can multiply a small file
_NULLS = ("", "~", "null", "Null", "NULL")
_PLAIN_WORDS = {
    "Object missing required field": "it lacks the key",
    "Expected `str` matching regex '\\\\S'": "it is empty",
    "`null`": "nothing",
    "`object`": "a mapping",
    "`array`": "a list, as in [a, b]",
    "Invalid enum value": "there is no such choice as",
}
_T = TypeVar("_T")
_Place = tuple[str | int, ...]


class YamlFile:
    """Scalars are read as text and converted by the type that is asked for, so `950` may be a name and `no` is one."""

    def __init__(self, path: Path, version: int) -> None:
        self._path = path
        self._count = 0
        self._lines: dict[_Place, int] = {(): 1}
        try:
            with path.open("rb") as file:
                data = file.read(_MAX_BYTES + 1)
            if len(data) > _MAX_BYTES:
                raise InputError(f"{path}: it has more than {_MAX_BYTES:,} bytes")
            root = yaml.compose(data, yaml.BaseLoader)
            self._content = None if root is None else self._plain(root, ())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark or error.context_mark
            cause = ", ".join(filter(None, (error.context, error.problem)))
            raise InputError(f"{path}:{mark.line + 1 if mark else 1}: {cause}") from None
        except yaml.YAMLError as error:
            raise InputError(f"{path}: {' '.join(str(error).split())}; save it as UTF-8") from None
        except RecursionError:
            raise InputError(f"{path}: it nests too deeply") from None
        if not isinstance(self._content, dict) or self._content.get("version") != str(version):
            raise self.error(f"this npurig reads files that start with 'version: {version}'", "version")

    def convert(self, kind: type[_T], *place: str | int) -> _T:
        """A key of `kind` that has no value, as when its entries are commented out, takes its default."""
        value: Any = self._content
        for key in place:
            value = value[key]
        if isinstance(value, dict):
            known = _keys_at(kind, [])
            value = {key: each for key, each in value.items() if each is not None or key not in known}
        try:
            return msgspec.convert(value or {}, kind, strict=False)
        except msgspec.ValidationError as error:
            cause, _, where = str(error).partition(" - at `$")
            inside = [key or int(index) for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", where)]
            if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
                hint = unknown_name("key", unknown[1], _keys_at(kind, inside))
                raise self.error(str(hint), *place, *inside, unknown[1]) from None
            for theirs, ours in _PLAIN_WORDS.items():
                cause = cause.replace(theirs, ours)
            name = next((key for key in reversed([*place, *inside]) if isinstance(key, str)), "the file")
            raise self.error(f"{name}: {cause}", *place, *inside) from None

    def error(self, cause: str, *place: str | int) -> InputError:
        while place not in self._lines:
            place = place[:-1]
        return InputError(f"{self._path}:{self._lines[place]}: {cause}")

    def _plain(self, node: yaml.Node, place: _Place) -> Any:
        self._count += 1
        if self._count > _MAX_VALUES:
            raise InputError(f"{self._path}: it has more than {_MAX_VALUES:,} values")
        self._lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(each, (*place, index)) for index, each in enumerate(node.value)]
        if not isinstance(node, yaml.MappingNode):
            return None if node.value in _NULLS and not getattr(node, "style", None) else node.value
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        # Merges come first, so that a mapping's own keys have the last word on their lines.
        for key_node, value_node in sorted(node.value, key=lambda pair: pair[0].value != "<<"):
            key, line = key_node.value, key_node.start_mark.line + 1
            if not isinstance(key, str):
                raise InputError(f"{self._path}:{line}: a key must be text")
            if key in own:
                raise InputError(f"{self._path}:{line}: the key {key!r} is given twice")
            sources = value_node.value if isinstance(value_node, yaml.SequenceNode) else [value_node]
            if key == "<<" and all(isinstance(each, yaml.MappingNode) for each in sources):
                for source in reversed(sources):
                    merged |= self._plain(source, place)
            else:
                self._lines[(*place, key)] = line
                own[key] = self._plain(value_node, (*place, key))
        return merged | own


def _keys_at(kind: Any, place: list[str | int]) -> list[str]:
    described: Any = msgspec.inspect.type_info(kind)
    for key in place:
        fields = {field.name: field.type for field in getattr(described, "fields", ())}
        described = described.item_type if isinstance(key, int) else fields[key]
    return [field.name for field in described.fields]
