"""The macros that an operator's build gives a kernel. C++ would take a missing one for 0 in `#if`, and say nothing."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping

from npurig.toolchain.operator_entry import WHOLE_BUILD
from npurig.toolchain.tensor_types import FORMAT_MACROS, TENSOR_TYPES

UNSET = "__npurig_unset_"
"""Before the name of one that an `#if` needs and that nobody gave. clang names it if that `#if` is reached."""
_TYPES = {
    each.constant.removeprefix("DT_"): each.spelling for each in TENSOR_TYPES.values() if each.spelling != "unknown"
}
_ORIGINALS = {spelling: f"DT_{name}" for name, spelling in _TYPES.items()} | {
    "int": "DT_INT32",
    "float16_t": "DT_FLOAT16",
}
_FORMATS = {name: str(number) for name, number in FORMAT_MACROS.items()}
"""Macros in an operator's build only. Elsewhere they are an enum's values, so they are defined only when needed."""
_CONDITION = re.compile(r"^[ \t]*#[ \t]*(?:el)?if\b((?:.*\\\n)*.*)", re.MULTILINE)
_ADVICE = {"ORIG_DTYPE_": "DT_FLOAT", "DTYPE_": "float", "FORMAT_": "FORMAT_ND", "TILING_KEY_VAR": "1"}


def advice(name: str) -> str | None:
    """For a name that is not defined, if it is one of these."""
    if name == "RegisteredTilingData":
        return "GET_TILING_DATA needs REGISTER_TILING_DEFAULT(YourStruct) before it"
    if name in _FORMATS or name.startswith("FORMAT_FRACTAL_"):
        return None
    examples = [example for start, example in _ADVICE.items() if name.startswith(start)]
    return f"an operator's build defines it, so pass it, as in -D {name}={examples[0]}" if examples else None


def advice_for_condition(name: str, defines: Mapping[str, str]) -> str | None:
    """For a name that an `#if` reads and that is not defined, unless CANN's build would take it for 0 as well."""
    return None if WHOLE_BUILD in defines else advice(name)


def misspelt(value: str, defines: Mapping[str, str]) -> str | None:
    """For a name that an `#if` took for 0, if it was given as the value of one of these."""
    for name in (name for name, given in defines.items() if given == value):
        if name.startswith(("ORIG_DTYPE_", "FORMAT_")) and not value.startswith(UNSET):
            example = _ADVICE["FORMAT_" if name.startswith("FORMAT_") else "ORIG_DTYPE_"]
            return f"-D {name}={value}: this #if needs a value such as {example}"
    return None


def completed(given: Mapping[str, str], texts: Iterable[str]) -> dict[str, str]:
    """With `DTYPE_X` and `ORIG_DTYPE_X` each derived from the other, and a mark for what an `#if` still lacks."""
    whole, defines = "\n".join(texts), dict(given)
    own = set(re.findall(r"^[ \t]*#[ \t]*define[ \t]+(\w+)", whole, re.MULTILINE))
    for name, value in given.items():
        if name.startswith("DTYPE_") and value in _ORIGINALS:
            defines.setdefault(f"ORIG_{name}", _ORIGINALS[value])
        elif name.startswith("ORIG_DTYPE_") and value.removeprefix("DT_") in _TYPES:
            defines.setdefault(name.removeprefix("ORIG_"), _TYPES[value.removeprefix("DT_")])
    conditions = _CONDITION.findall(whole)
    for condition in conditions:
        # `defined(X) && X == 1` would pass by without reading X, though a build always defines it.
        read = re.sub(r"\bdefined\s*\(?\s*\w+", "", condition).replace("TILING_KEY_IS", "TILING_KEY_VAR")
        for name in re.findall(r"\b(?:ORIG_DTYPE_\w+|FORMAT_\w+|TILING_KEY_VAR\b)", read):
            if name not in own and advice_for_condition(name, given):
                defines.setdefault(name, UNSET + name)
    if any(re.search(r"\bFORMAT_", each) for each in (*defines, *conditions)):
        named = set(re.findall(r"\bFORMAT_\w+", " ".join([whole, *given.values()])))
        defines = {name: number for name, number in _FORMATS.items() if name in named} | defines
    return defines
