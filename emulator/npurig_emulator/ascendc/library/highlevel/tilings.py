"""The tiling structs that host code fills for high-level calls, and reading any struct's fields by name."""

from __future__ import annotations

from collections.abc import Callable
from importlib import resources
from types import SimpleNamespace
from typing import Any

from npurig_emulator.ascendc.hardware import stack
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Library, Site, Slot

LIBRARY = Library(
    "", resources.files("npurig").joinpath("projects/include/kernel_tiling/vector_tilings.h").read_text("utf-8")
)


class _Fields:
    """Of a struct that is passed by reference. Kernels leave unset the fields that a call does not read."""

    def __init__(self, fields: dict[str, types.Field], slot: Slot) -> None:
        self._fields, self._slot = fields, slot

    def __getattr__(self, name: str) -> Any:
        field = self._fields[name]
        is_float = field.type is types.FLOAT
        kind = _FLOAT_KIND if is_float else stack.integer_kind(field.type.size)
        value = self._slot.cells[(self._slot.offset + field.offset) * stack.KINDS + kind]
        return value - (1 << 32) if str(field.type) == "int32_t" and value >> 31 else value


_FLOAT_KIND = next(kind for kind, dtype in stack.FLOATS.items() if dtype == types.FLOAT.dtype)


def parameter(site: Site, index: int) -> types.Type:
    """Without its reference."""
    found = site.parameters[index]
    return found.to if isinstance(found, types.Pointer) else found


def by_name(site: Site, struct: str) -> Callable[[Slot | list[Any]], Any]:
    """What gives an argument attributes. `struct` is how the name of its type ends."""
    listed = (parameter(site, index) for index in range(len(site.parameters)))
    record = next(each for each in listed if isinstance(each, types.Record) and each.name.endswith(struct))
    fields = {field.name: field for field in record.fields}

    def named(argument: Slot | list[Any]) -> Any:
        if isinstance(argument, Slot):
            return _Fields(fields, argument)
        return SimpleNamespace(**dict(zip(fields, argument, strict=True)))

    return named
