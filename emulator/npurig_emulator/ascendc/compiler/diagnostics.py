"""What each of clang's errors means for the user."""

from __future__ import annotations

import difflib
import re
import unicodedata
from collections.abc import Iterable

from npurig.device.errors import RigError
from npurig.toolchain.messages import UNKNOWN_NAME, Message, ascend_c_names
from npurig_emulator.ascendc.compiler import build_macros
from npurig_emulator.ascendc.compiler.headers import OWN_HEADER
from npurig_emulator.ascendc.place import Place

_NO_SUCH_FORM = re.compile(
    r"no matching (?:member )?(?:function for call to|constructor for initialization of) '(.*?)'"
    r"|call to .*?'(\w+)' is ambig"
)
_FOREIGN_CHARACTER = re.compile(r"(?:unexpected )?character <U\+(\w+)>")
_OTHER_USE = re.compile(
    r"<overloaded function type>|address of overloaded function|too (?:many|few) (?:template )?arguments"
    r"|incomplete (?:return )?type|implicit instantiation of undefined template"
)
"""Errors that may come from a signature of ours that is not quite Huawei's."""


def _concerns_the_library(error: Message) -> bool:
    """For the address of a function, clang does not say which overloads it saw."""
    is_ours = "AscendC::" in error.text or any(note.file == OWN_HEADER for note in error.notes)
    return is_ours or "<overloaded function type>" in error.text


def _is_in_ascend_c(error: Message) -> bool:
    """Whether Huawei's library has the unknown name, where the source looks for it."""
    found, names = UNKNOWN_NAME.match(error.text), ascend_c_names()
    assert found
    name, is_namespace, owner = found.groups()
    if owner and not is_namespace:
        return owner.startswith("AscendC::") and not names.isdisjoint({name, f".{name}"})
    if not owner and error.text.endswith(f"did you mean 'AscendC::{name}'?"):
        return False
    return name in names


def without_echoes(errors: list[Message]) -> list[Message]:
    """In `AscendC::Unknown tiling;`, clang blames the variable first, since a namespace has that name."""
    echoed = {(each.file, each.line) for each in errors if each.unknown_name == "tiling"}
    causes = [each for each in errors if each.unknown_name not in (None, "tiling")]
    lines = echoed & {(each.file, each.line) for each in causes}
    return [each for each in errors if each in causes or (each.file, each.line) not in lines]


def _nearest(name: str, words: Iterable[str]) -> str | None:
    """clang offers nothing for the shortest names."""
    others = sorted(set(words) - {name})
    same_letters = [each for each in others if sorted(each.lower()) == sorted(name.lower())]
    return next(iter(same_letters or difflib.get_close_matches(name, others, 1, 0.8)), None)


def explained(error: Message, place: Place, words: Iterable[str] = ()) -> RigError:
    """A `CompileError` in clang's words, unless Huawei's compiler, with its larger library, might take the code.

    `words` are those of the source, one of which an unknown name may have been meant for.
    """
    if found := _FOREIGN_CHARACTER.match(error.text):
        character = unicodedata.name(chr(int(found[1], 16)), f"character U+{found[1]}").lower()
        return place.compile_error(f"this line has a {character}, which C++ allows only in comments and strings")
    if name := (error.unknown_name or "").removeprefix(build_macros.UNSET):
        if hint := build_macros.advice(name):
            return place.not_modelled(f"'{name}'", f", and the source does not define it; {hint}")
        if _is_in_ascend_c(error):
            return place.not_modelled(f"'{name}'")
        if error.text == f"use of undeclared identifier '{name}'":
            if near := _nearest(name, words):
                return place.compile_error(f"{error.text}; did you mean '{near}'?")
            if name.isupper():
                return place.compile_error(f"{error.text}; if your build defines it, pass -D {name}=VALUE")
    if error.text == "automatic variable qualified with an address space":
        return place.likely_mistake(error.text, "a local array in L1 or L0, which the C API allows")
    form = _NO_SUCH_FORM.match(error.text)
    if form and form[1] != "printf" and any(note.file == OWN_HEADER for note in error.notes):  # it has just one form
        return place.likely_mistake(error.text, f"this form of '{form[1] or form[2]}'")
    if _OTHER_USE.search(error.text) and _concerns_the_library(error):
        return place.likely_mistake(error.text, "this use of Ascend C")
    return place.compile_error(error.text)
