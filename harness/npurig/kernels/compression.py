"""Attribute compression. From ATC 7.0 on, the names and strings in ops and their descriptors are table indexes."""

from __future__ import annotations

from typing import Any

from npurig.kernels.graph import Attrs, list_attr
from npurig.kernels.problems import quoted

_VERSION = "om_compress_version"
_NAMES = "attr_name_enum"
_STRINGS = "attr_value_enum"
_HOLDS_STRINGS = "attrs_use_string_value"
_NOT_COMPRESSED = -1
_BASE = 127


class AttrError(Exception):
    """An attribute that GE could not read. Callers add the place, and the model turns it into a `ModelError`."""


def _key(index: int) -> str:
    """NUL, then the digits of `index`, lowest first, each plus one."""
    key = "\0"
    while True:
        index, digit = divmod(index, _BASE)
        key += chr(digit + 1)
        if not index:
            return key


class Expander:
    """Undoes the compression, with the tables in a model's attributes."""

    def __init__(self, model_attrs: Attrs) -> None:
        names = list_attr(model_attrs, _NAMES, str)
        strings = list_attr(model_attrs, _STRINGS, str)
        holds_strings = list_attr(model_attrs, _HOLDS_STRINGS, bool)
        if names is None or strings is None or holds_strings is None or len(names) != len(holds_strings):
            raise AttrError("the tables of compressed attributes are missing or differ in length")
        self._names = {_key(index): entry for index, entry in enumerate(zip(names, holds_strings, strict=True))}
        self._strings = dict(enumerate(strings))

    def expand(self, attrs: Attrs) -> Attrs:
        expanded = {}
        for key, value in attrs.items():
            if key in self._names:
                name, holds_strings = self._names[key]
                expanded[name] = self._look_up(name, value) if holds_strings else value
            elif key[:1] in ("", "\0"):
                raise AttrError(f"the attribute key {quoted(key)} is not among the {len(self._names)} known names")
            else:
                expanded[key] = value
        return expanded

    def _look_up(self, name: str, value: Any) -> Any:
        if type(value) is tuple:
            return tuple([self._look_up(name, index) for index in value])
        if type(value) is not int or value not in self._strings:
            raise AttrError(f"attribute {quoted(name)} is no index into the table of {len(self._strings)} strings")
        return self._strings[value]


def expander_for(model_attrs: Attrs) -> Expander | None:
    """None if the model is not compressed."""
    version = model_attrs.get(_VERSION)
    return Expander(model_attrs) if type(version) is int and version != _NOT_COMPRESSED else None


class Compressor:
    """Compresses attributes, and gathers the tables that the model must then carry."""

    def __init__(self) -> None:
        self._names: dict[tuple[str, bool], int] = {}
        self._strings: dict[str, int] = {}

    def compress(self, attrs: Attrs) -> Attrs:
        compressed = {}
        for name, value in attrs.items():
            holds_strings = isinstance(value, str) or bool(list_attr(attrs, name, str))
            key = _key(self._names.setdefault((name, holds_strings), len(self._names)))
            compressed[key] = self._index(value) if holds_strings else value
        return compressed

    def _index(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._strings.setdefault(value, len(self._strings))
        return [self._index(item) for item in value]

    def model_attrs(self) -> Attrs:
        if not self._names:
            return {}
        names, holds_strings = zip(*self._names, strict=True)
        # An empty list has no element type to be written with, and GE insists on a list of strings.
        return {_VERSION: 1, _NAMES: names, _STRINGS: list(self._strings) or [""], _HOLDS_STRINGS: holds_strings}
