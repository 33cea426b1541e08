"""The tensors that a row describes. Each of its columns has one entry for each, or one for all."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias

from npurig.device.dtypes import resolve_dtype
from npurig.device.errors import InputError
from npurig.projects.cases.table import Row
from npurig.toolchain.tensor_types import TENSOR_TYPES

Shape: TypeAlias = tuple[int, ...]


@dataclass(frozen=True)
class Described:
    shape: Shape
    dtype: str
    format: str
    original_shape: Shape
    original_format: str


class Side:
    """A row's inputs, or its outputs. `flat` has None for a tensor that is left out."""

    def __init__(self, row: Row, side: Literal["input", "output"]) -> None:
        self._row = row
        dtypes = row.value(f"{side}_dtypes", ())
        count = len(dtypes) if is_sequence(dtypes) else 1
        self._entries = _shapes(row, f"{side}_shapes", count)
        shapes = flattened(self._entries)
        originals = flattened(_shapes(row, f"{side}_ori_shapes", count))
        columns = zip(
            shapes,
            originals if len(originals) == len(shapes) else shapes,
            *(self.spread(f"{side}_{name}", _is_name) for name in ("dtypes", "formats", "ori_formats")),
            strict=True,
        )
        self.flat: list[Described | None] = []
        for shape, original, dtype, layout, original_layout in columns:
            if shape is None:
                self.flat.append(None)
                continue
            layout = layout or (original_layout if side == "output" else None) or "ND"
            original = shape if original is None else original
            dtype = _dtype(row, f"{side}_dtypes", dtype)
            self.flat.append(Described(shape, dtype, layout, original, original_layout or layout))

    @property
    def largest(self) -> int:
        """The elements of its largest tensor or list."""
        return max((sum(math.prod(each or ()) for each in flattened([entry])) for entry in self._entries), default=0)

    def nested(self, flat: Iterable[Any]) -> list[Any]:
        """One entry for each input or output, which is a list where the row has one."""
        values = iter(flat)
        return [[next(values) for _ in entry] if isinstance(entry, list) else next(values) for entry in self._entries]

    def spread(self, column: str, is_one: Callable[[Any], bool]) -> list[Any]:
        """The column's value for each of `flat`, or None where it has none."""
        counts = [len(entry) if isinstance(entry, list) else 1 for entry in self._entries]

        def each_of(value: Any, count: int) -> list[Any]:
            if value is None or is_one(value):
                return [value] * count
            if not is_sequence(value):
                raise self._row.error(column, f"{value!r} has no meaning there")
            return list(value) * count if len(value) == 1 else [*value, *[None] * count][:count]

        value = self._row.value(column)
        if is_sequence(value) and len(value) == sum(counts):
            counts = [1] * sum(counts)
        entries = zip(each_of(value, len(counts)), counts, strict=True)
        found = [each for entry, count in entries for each in each_of(entry, count)]
        if not all(each is None or is_one(each) for each in found):
            raise self._row.error(column, "it is nested more deeply than the shapes")
        return found


def is_sequence(value: Any) -> bool:
    return isinstance(value, tuple | list)


def are_numbers(value: Any) -> bool:
    """As a range or a pair of tolerances is, in which None asks for the default."""
    return is_sequence(value) and bool(value) and all(isinstance(each, int | float | None) for each in value)


def flattened(entries: Sequence[Any]) -> list[Any]:
    return [each for entry in entries for each in (entry if isinstance(entry, list) else [entry])]


def _is_name(value: Any) -> bool:
    return isinstance(value, str)


def _dtype(row: Row, column: str, written: str | None) -> str:
    if written is None:
        raise row.error(column, "a tensor that has a shape has no type")
    name = written.strip().lower()
    name = {"c32": "complex32", "c64": "complex64", "c128": "complex128"}.get(name, name)
    try:
        return name if name in TENSOR_TYPES else resolve_dtype(name).name
    except InputError as error:
        raise row.error(column, str(error)) from None


def _shapes(row: Row, column: str, dtypes: int) -> list[Shape | list[Shape | None] | None]:
    def shape(value: Any) -> Shape | None:
        if value is None:
            return None
        sizes = tuple(value) if is_sequence(value) else (value,)
        if not all(type(each) is int and each >= 0 for each in sizes):
            raise row.error(column, f"{value!r} is no shape")
        return sizes

    value = row.value(column, ())
    # Python takes ((8, 4)) for (8, 4), and ((8), (4)) too. The count of types tells the two apart.
    if not is_sequence(value) or (value and all(type(each) is int for each in value) and len(value) != dtypes):
        value = [value]
    return [
        list(map(shape, entry)) if is_sequence(entry) and any(map(is_sequence, entry)) else shape(entry)
        for entry in value
    ]
