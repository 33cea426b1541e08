"""Reading a versioned YAML file that users type, so that every mistake gets its file and line."""

from __future__ import annotations

import re
import unicodedata
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import yaml

from npurig.device.errors import InputError, unknown_name
from npurig.files.paths import user_path

_MAX_BYTES = 1_000_000
_MAX_VALUES = 200_000  # aliases can multiply a small file
_NULLS = ("", "~", "null", "Null", "NULL")
_LOOK_ALIKES = re.compile("[\\u00a0\\u3000\\uff0c\\uff1a]")
_PLAIN_WORDS = {
    "Object missing required field": "it lacks the key",
    "Expected `str` matching regex '\\\\S'": "it is empty",
    "`null`": "nothing",
    "`str`": "text",
    "`object`": "a mapping",
    "`array`": "a list, as in [a, b]",
    "Invalid enum value": "there is no such choice as",
}
_T = TypeVar("_T")
_Place = tuple[str | int, ...]


class YamlFile:
    """Scalars are read as text and converted by the type that is asked for, so `950` may be a name and `no` is one.

    `version` is the newest one that is read.
    If `text` is given, `path` is only what errors call it. A place is the keys and indices that lead to a value.
    """

    def __init__(self, path: Path, version: int, text: str | None = None) -> None:
        self._path = path
        self._count = 0
        self._lines: dict[_Place, int] = {(): 1}
        try:
            data = _first_bytes(path) if text is None else text.encode(errors="surrogatepass")
            if len(data) > _MAX_BYTES:
                raise InputError(f"{path}: it has more than {_MAX_BYTES:,} bytes")
            root = yaml.compose(data, yaml.BaseLoader)
            self._content = None if root is None else self._plain(root, ())
        except OSError as error:
            raise InputError(f"{path}: {error.strerror}") from None
        except yaml.MarkedYAMLError as error:
            raise InputError(f"{path}:{_malformed(error)}") from None
        except yaml.reader.ReaderError as error:
            raise InputError(f"{path}:{_unreadable(data, error)}; save the file as UTF-8") from None
        except RecursionError:
            raise InputError(f"{path}: it nests too deeply") from None
        readable = [str(each) for each in range(1, version + 1)]
        if not isinstance(self._content, dict) or self._content.get("version") not in readable:
            raise self.error(f"this npurig reads files that start with 'version: {version}'", "version")

    def convert(self, kind: type[_T], *place: str | int) -> _T:
        """A key of `kind` that has no value, as when its entries are commented out, takes its default."""
        value: Any = self._content
        for key in place:
            value = value[key]
        if isinstance(value, dict):
            optional = [field.name for field in _fields_at(kind, []) if not field.required]
            value = {key: each for key, each in value.items() if each is not None or key not in optional}
        try:
            return msgspec.convert(value or {}, kind, strict=False)
        except msgspec.ValidationError as error:
            cause, _, where = str(error).partition(" - at `$")
            inside = [key or int(index) for key, index in re.findall(r"\.(\w+)|\[(\d+)\]", where)]
            if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
                hint = unknown_name("key", unknown[1], [field.name for field in _fields_at(kind, inside)])
                raise self.error(str(hint), *place, *inside, unknown[1]) from None
            for theirs, ours in _PLAIN_WORDS.items():
                cause = cause.replace(theirs, ours)
            name = next((key for key in reversed([*place, *inside]) if isinstance(key, str)), None)
            raise self.error(f"{name}: {cause}" if name else cause, *place, *inside) from None

    def error(self, cause: str, *place: str | int) -> InputError:
        while place not in self._lines:
            place = place[:-1]
        if found := _LOOK_ALIKES.search(cause):
            cause += f"; note the {unicodedata.name(found[0]).lower()}"
        return InputError(f"{self._path}:{self._lines[place]}: {cause}")

    @contextmanager
    def at(self, *place: str | int, what: str = "") -> Iterator[None]:
        """Gives an `InputError` that is raised inside the file and the line of a place."""
        try:
            yield
        except InputError as error:
            raise self.error(f"{what}: {error}" if what else str(error), *place) from None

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


def _first_bytes(path: Path) -> bytes:
    with user_path(path).open("rb") as file:
        return file.read(_MAX_BYTES + 1)


def _malformed(error: yaml.MarkedYAMLError) -> str:
    """The line and the cause. A character that only looks like YAML's punctuation is noticed up to a line later."""
    cause, mark = ", ".join(filter(None, (error.context, error.problem))), error.problem_mark or error.context_mark
    line = mark.line + 1 if mark else 1
    if repr("\t") in cause:
        return f"{line}: YAML takes spaces here, not a tab"
    for number, text in enumerate(((mark and mark.buffer) or "").splitlines()[:line], 1):
        if number >= line - 1 and (found := _LOOK_ALIKES.search(text.partition("#")[0])):
            cause += f"; line {number} has a {unicodedata.name(found[0]).lower()}"
    return f"{line}: {cause}"


def _unreadable(data: bytes, error: yaml.reader.ReaderError) -> str:
    """The line and the cause. PyYAML counts bytes if it cannot decode them, and characters if it forbids one."""
    if error.encoding != "unicode":
        return f"{data.count(10, 0, error.position) + 1}: this line is not {error.encoding.upper()} text"
    line = data.decode(errors="replace").count("\n", 0, error.position) + 1
    return f"{line}: YAML does not allow the character U+{error.character:04X}"


def _fields_at(kind: Any, place: list[str | int]) -> list[msgspec.inspect.Field]:
    described: Any = msgspec.inspect.type_info(kind)
    for key in place:
        fields = {field.name: field.type for field in getattr(described, "fields", ())}
        described = described.item_type if isinstance(key, int) else fields[key]
    return list(described.fields)
