"""Converting what a user typed to a type. msgspec decides, and if it refuses we find the part and say why."""

from __future__ import annotations

from collections.abc import Iterator
from types import UnionType
from typing import Any, TypeVar, get_args, get_origin

import msgspec
from msgspec import inspect

from npurig.device.errors import unknown_name

Place = tuple[str | int, ...]
"""The keys and indices that lead to a value."""
_T = TypeVar("_T", bound=msgspec.Struct)


class ConversionError(Exception):
    def __init__(self, cause: str, place: Place) -> None:
        super().__init__(cause)
        self.cause, self.place = cause, place


def convert(value: Any, kind: type[_T], place: Place) -> _T:
    """A key of `kind` that has no value, as when its entries are commented out, takes its default."""
    if isinstance(value, dict):
        optional = [field.name for field in msgspec.structs.fields(kind) if not field.required]
        value = {key: each for key, each in value.items() if each is not None or key not in optional}
    converted: _T = _convert(value, kind, place)
    return converted


def _convert(value: Any, kind: Any, place: Place) -> Any:
    try:
        return msgspec.convert(value, kind, strict=False)
    except msgspec.ValidationError:
        for key, inner in _parts(value, kind, place):
            _convert(value[key], inner, (*place, key))
    if value == {} or (isinstance(value, str) and not value.strip()):
        raise _refusal("it is empty", place)
    shapes = {type(None): "nothing", list: "a list", dict: "a mapping"}
    raise _refusal(f"Expected {_in_words(inspect.type_info(kind))}, got {shapes.get(type(value), repr(value))}", place)


def _parts(value: Any, kind: Any, place: Place) -> Iterator[tuple[str | int, Any]]:
    """The keys or indices of a value that has the right shape, each with its type."""
    for choice in get_args(kind) if isinstance(kind, UnionType) else [kind]:
        if isinstance(value, list) and get_origin(choice) is list:
            yield from ((index, get_args(choice)[0]) for index in range(len(value)))
        elif isinstance(value, dict) and get_origin(choice) is dict:
            yield from ((key, get_args(choice)[1]) for key in value)
        elif isinstance(value, dict) and isinstance(inspect.type_info(choice), inspect.StructType):
            fields = {field.name: field for field in msgspec.structs.fields(choice)}
            for key in value:
                if key not in fields:
                    raise ConversionError(str(unknown_name("key", key, fields)), (*place, key))
                yield key, fields[key].type
            for key, field in fields.items():
                if field.required and key not in value:
                    raise _refusal(f"it lacks the key `{key}`", place)


def _in_words(kind: inspect.Type) -> str:
    match kind:
        case inspect.UnionType():
            return " or ".join(_in_words(each) for each in kind.types if not isinstance(each, inspect.NoneType))
        case inspect.LiteralType():
            return " or ".join(map(repr, kind.values))
        case inspect.IntType() | inspect.FloatType():
            bounds = {"from": kind.ge, "above": kind.gt, "up to": kind.le, "below": kind.lt}
            noun = "a whole number" if isinstance(kind, inspect.IntType) else "a number"
            return " ".join([noun, *(f"{word} {bound}" for word, bound in bounds.items() if bound is not None)])
        case inspect.ListType():
            return "a list, as in [a, b]"
        case inspect.StrType():
            return "text"
    return "a mapping"


def _refusal(cause: str, place: Place) -> ConversionError:
    name = next((key for key in reversed(place) if isinstance(key, str)), None)
    return ConversionError(f"{name}: {cause}" if name else cause, place)
