"""`printf` and `assert`. A card stores each value in eight bytes, and the host reads them by a few conversions."""

from __future__ import annotations

import re
import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from npurig_emulator.ascendc.front import operators
from npurig_emulator.ascendc.front.initializers import Argument
from npurig_emulator.ascendc.front.scope import Context, Entity, Form
from npurig_emulator.ascendc.library.binding import Library
from npurig_emulator.ascendc.place import Place
from npurig_emulator.ascendc.typed import tree, types

_CONVERSION = re.compile(r"(%l{0,2}.?)", re.DOTALL)
_KNOWN = re.compile(r"%(?:l{0,2}[diuxX]|[fFps])")
# How the host reads the eight bytes, and how it writes the number.
_READINGS = {
    **dict.fromkeys("di", ("<q", "d")),
    **dict.fromkeys("fF", ("<f4x", "f")),
    "u": ("<Q", "d"),
    "x": ("<Q", "x"),
    "X": ("<Q", "X"),
    "p": ("<Q", "#x"),
}
_CONTROLS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")

LIBRARY = Library("", "namespace AscendC { using ::printf; using ::assert; using ::ascendc_assert; }")


def _values(arguments: list[Argument], place: Place) -> list[tree.Expr]:
    values = [each for each in arguments if isinstance(each, tree.Expr) and not each.type.is_object]
    if len(values) != len(arguments) or (values and values[0].type is not types.STRING):
        raise place.reject("only a format and numbers can be printed")
    return [operators.cast(v, types.UINT64, place) if isinstance(v.type, types.Pointer) else v for v in values]


def _converted(conversion: str, value: Any, type_: types.Type, place: Place, warn: Callable[[str], None]) -> str:
    if conversion == "%s" and type_ is types.STRING:
        return str(value)
    number = operators.number(types.stored_as(type_))
    if conversion == "%s" or number is None:
        raise place.refuse(f"'{conversion}' with {type_ if type_ is types.STRING else f'a {type_}'}")
    if number.kind == "float":
        stored = struct.pack("<d" if number is types.DOUBLE else "<f4x", float(value))
    else:
        stored = struct.pack("<Q", int(value) % 2**64)
    if number is types.DOUBLE or (number.kind == "float") != (conversion[-1] in "fF"):
        warn(f"'{conversion}' reads the bits of a {type_} without converting it")
    reading, spelling = _READINGS[conversion[-1]]
    return format(struct.unpack(reading, stored)[0], spelling)


def _formatter(given: list[tree.Expr], place: Place) -> Callable[[Sequence[Any]], str]:
    warn = cache(place.warn)  # once, however often the line runs

    def formatted(values: Sequence[Any]) -> str:
        printed, *rest = _CONVERSION.split(values[0])
        unused = list(zip(values[1:], given[1:], strict=True))
        for conversion, following in zip(rest[::2], rest[1::2], strict=True):
            if conversion == "%%":
                printed += "%"
            elif not _KNOWN.fullmatch(conversion):
                warn(f"a card's printf stops at '{conversion}': it takes %d, %i, %u, %x, %f, %s and %p, with no width")
                return f"{printed}{conversion}"
            elif not unused:
                warn(f"printf has no value for '{conversion}', and stops there")
                break
            else:
                value, written = unused.pop(0)
                printed += _converted(conversion, value, written.type, place, warn)
            printed += following
        return printed

    return formatted


def _print(context: Context, place: Place, template: tuple[Entity, ...], arguments: list[Argument]) -> tree.Expr:
    if not arguments:
        raise place.reject("printf needs a format")
    formatted = _formatter(given := _values(arguments, place), place)

    def run(core: Any, *values: Any) -> None:
        print(_CONTROLS.sub("?", formatted(values)), end="")

    return tree.Intrinsic(types.VOID, "printf", run, given, place)


def _assert(context: Context, place: Place, template: tuple[Entity, ...], arguments: list[Argument]) -> tree.Expr:
    if not (arguments and isinstance(condition := arguments[0], tree.Expr)):
        raise place.reject("assert needs a condition")
    formatted = _formatter(given := _values(arguments[1:], place), place)

    def run(core: Any, holds: Any, *message: Any) -> None:
        if not holds:
            raise place.fault("assertion failed" + (f": {formatted(message).strip()}" if message else ""))

    return tree.Intrinsic(types.VOID, "assert", run, [operators.cast(condition, types.BOOL, place), *given], place)


LIBRARY.entity("printf", lambda context: Form(_print))
for _name in ("assert", "ascendc_assert"):
    LIBRARY.entity(_name, lambda context: Form(_assert))
