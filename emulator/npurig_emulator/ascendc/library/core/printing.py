"""`printf` and `assert`. A card stores each value in eight bytes, and the host reads them by a few conversions."""

from __future__ import annotations

import itertools
import re
import struct
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from npurig_emulator.ascendc.hardware.stack import number_of
from npurig_emulator.ascendc.library import types
from npurig_emulator.ascendc.library.binding import Library, Run, Site, Slot
from npurig_emulator.ascendc.place import Place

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

LIBRARY = Library(
    "",
    helpers="""
    template <class C, class... Values> void ascendc_assert(const C& holds, Values... message) {
        if (!holds) _assertion_failed(message...);
    }
    template <class C, class... Values> void assert(const C& holds, Values... message) {
        if (!holds) _assertion_failed(message...);
    }
    namespace AscendC { using ::printf; using ::assert; using ::ascendc_assert; }
    """,
)


def _text(characters: Slot) -> str:
    codes = itertools.takewhile(bool, map(characters.get, itertools.count()))
    return bytes(code % 256 for code in codes).decode(errors="replace")


def _is_string(type_: types.Type) -> bool:
    return isinstance(type_, types.Pointer) and type_.space == "stack" and type_.to is types.SCALARS["int8_t"]


def _converted(conversion: str, value: Any, type_: types.Type, place: Place, warn: Callable[[str], None]) -> str:
    if conversion == "%s" and _is_string(type_):
        return _text(value)
    number = types.stored_as(type_)
    if isinstance(type_, types.Pointer) and not _is_string(type_):
        value, number = number_of(value[:2] if isinstance(value, Slot) else value), types.SCALARS["uint64_t"]
    if conversion == "%s" or not isinstance(number, types.Scalar) or number.kind == "raw":
        raise place.not_modelled(f"'{conversion}' with {'a string' if _is_string(type_) else f'a {type_}'}")
    if number.kind == "float":
        stored = struct.pack("<d" if number is types.DOUBLE else "<f4x", float(value))
    else:
        stored = struct.pack("<Q", int(value) % 2**64)
    if number is types.DOUBLE or (number.kind == "float") != (conversion[-1] in "fF"):
        warn(f"'{conversion}' reads the bits of a {type_} without converting it")
    reading, spelling = _READINGS[conversion[-1]]
    return format(struct.unpack(reading, stored)[0], spelling)


def _formatter(site: Site) -> Callable[[Sequence[Any]], str]:
    given, place = site.parameters, site.place
    if any(isinstance(each, types.Record) for each in given) or (given and not _is_string(given[0])):
        raise place.compile_error("only a format and numbers can be printed")
    warn = cache(place.warn)  # once, however often the line runs

    def formatted(values: Sequence[Any]) -> str:
        printed, *rest = _CONVERSION.split(_text(values[0]))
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
                value, type_ = unused.pop(0)
                printed += _converted(conversion, value, type_, place, warn)
            printed += following
        return printed

    return formatted


@LIBRARY.call("template <class... Values> int printf(const char* format, Values... values) __npurig_preferred")
def _print(site: Site) -> Run:
    formatted = _formatter(site)

    def run(core: Any, *values: Any) -> int:
        print(_CONTROLS.sub("?", formatted(values)), end="")
        return 0

    return run


@LIBRARY.call("template <class... Values> void _assertion_failed(Values... message)")
def _fail(site: Site) -> Run:
    formatted = _formatter(site)

    def run(core: Any, *message: Any) -> None:
        raise site.place.fault("assertion failed" + (f": {formatted(message).strip()}" if message else ""))

    return run
