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
from yaml.constructor import ConstructorError, SafeConstructor

from npurig.device.errors import InputError
from npurig.files.conversion import ConversionError, Place, convert
from npurig.files.paths import user_path

_MAX_BYTES = 1_000_000
_MAX_VALUES = 400_000  # keys included; aliases can multiply a small file
_NULLS = ("", "~", "null", "Null", "NULL")
_LOOK_ALIKES = re.compile("[\\u00a0\\u3000\\uff0c\\uff1a]")
_T = TypeVar("_T", bound=msgspec.Struct)


class YamlFile:
    """Scalars are read as text and converted by the type that is asked for, so `950` may be a name and `no` is one.

    `version` is the newest one that is read.
    If `text` is given, `path` is only what errors call it. A place is the keys and indices that lead to a value.
    """

    def __init__(self, path: Path, version: int, text: str | None = None) -> None:
        self._path = path
        self._mappings = _Mappings()
        self._lines: dict[Place, int] = {(): 1}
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
        value: Any = self._content
        for key in place:
            value = value[key]
        try:
            return convert(value or {}, kind, place)
        except ConversionError as error:
            raise self.error(error.cause, *error.place) from None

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

    def _plain(self, node: yaml.Node, place: Place) -> Any:
        self._mappings.count(1, node)
        self._lines.setdefault(place, node.start_mark.line + 1)
        if isinstance(node, yaml.SequenceNode):
            return [self._plain(each, (*place, index)) for index, each in enumerate(node.value)]
        if isinstance(node, yaml.MappingNode):
            self._mappings.flatten_mapping(node)
            self._lines |= {(*place, key.value): key.start_mark.line + 1 for key, _ in node.value}
            return {key.value: self._plain(value, (*place, key.value)) for key, value in node.value}
        return None if node.value in _NULLS and not getattr(node, "style", None) else node.value


class _Mappings(SafeConstructor):
    """PyYAML's merging of `<<`, with the checks that it lacks."""

    _values = 0

    def flatten_mapping(self, node: yaml.MappingNode) -> None:
        keys: set[str] = set()
        for key, _ in node.value:
            if not isinstance(key.value, str):
                raise ConstructorError(problem="a key must be text", problem_mark=key.start_mark)
            if key.value in keys:
                raise ConstructorError(problem=f"the key {key.value!r} is given twice", problem_mark=key.start_mark)
            if key.value == "<<":
                key.tag = "tag:yaml.org,2002:merge"
            else:
                keys.add(key.value)
        super().flatten_mapping(node)
        # Only the last of each key counts, and an alias may bring this node here again.
        node.value = list({key.value: (key, value) for key, value in node.value}.values())
        self.count(len(node.value), node)

    def count(self, values: int, node: yaml.Node) -> None:
        self._values += values
        if self._values > _MAX_VALUES:
            raise ConstructorError(problem=f"it has more than {_MAX_VALUES:,} values", problem_mark=node.start_mark)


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
