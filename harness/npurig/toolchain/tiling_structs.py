"""The structs that CANN's build generates for a kernel from `BEGIN_TILING_DATA_DEF`, as clang finds them in `op_host`.

The preprocessor gives the fields. The length of an array is a constant of the host's, which clang is made to name in
an error. Neither step needs CANN's headers, nor the C++ library.
"""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

from npurig.toolchain.includes import read_alone
from npurig.toolchain.operator_folder import CHIP_FOLDERS, OperatorFolder, plain_name
from npurig.toolchain.text import COMMENT, sources_under

HEADER = "generated_tiling_data.h"
_MACROS = re.compile(r"TILING_DATA_DEF|REGISTER_TILING_DATA_CLASS")
_LISTING = """
#define BEGIN_TILING_DATA_DEF(name) npurig_note(struct, #name)
#define TILING_DATA_FIELD_DEF(type, name) npurig_note(field, #type #name)
#define TILING_DATA_FIELD_DEF_ARR(type, count, name) npurig_note(array, #type #name __COUNTER__)
#define TILING_DATA_FIELD_DEF_STRUCT(type, name) npurig_note(inner, #type #name)
#define REGISTER_TILING_DATA_CLASS(type, name) npurig_note(register, #type #name)
"""
_COUNTING = "".join(
    f"typedef __{each.upper()}_TYPE__ {each}_t;"
    for each in ("size", *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)))
) + (
    """
namespace std { using ::size_t, ::int32_t, ::uint32_t, ::int64_t, ::uint64_t; }
template <int, long long> struct npurig_count;
#define BEGIN_TILING_DATA_DEF(name)
#define TILING_DATA_FIELD_DEF(type, name)
#define TILING_DATA_FIELD_DEF_ARR(type, count, name) ; static_assert(sizeof(npurig_count<__COUNTER__, (count)>));
#define TILING_DATA_FIELD_DEF_STRUCT(type, name)
#define END_TILING_DATA_DEF
#define REGISTER_TILING_DATA_CLASS(type, name)
"""
)
_NOTE = re.compile(r'npurig_note\((\w+), *"([^"]*)"(?: *"([^"]*)")? *(\d*)\)')
_COUNT = re.compile(r"undefined template 'npurig_count<(\d+), (\d+)>'")

# The emulator has these already. Huawei's compiler leaves them to an operator's build.
_READERS = """
#ifndef GET_TILING_DATA_WITH_STRUCT
#include "kernel_operator.h"
#undef REGISTER_TILING_DEFAULT
#define REGISTER_TILING_DEFAULT(type) using RegisteredTilingData = type
#undef TILING_KEY_IS
#define TILING_KEY_IS(key) (TILING_KEY_VAR == (key))
#define GET_TILING_DATA_WITH_STRUCT(type, name, from) type name; \\
    for (uint32_t npurig_at = 0; npurig_at < sizeof(name); npurig_at++) \\
        ((uint8_t*)&name)[npurig_at] = ((__gm__ uint8_t*)(from))[npurig_at]
#define GET_TILING_DATA(name, from) GET_TILING_DATA_WITH_STRUCT(RegisteredTilingData, name, from)
#define GET_TILING_DATA_MEMBER(type, member, name, from) \\
    GET_TILING_DATA_WITH_STRUCT(decltype(((type*)0)->member), name, (from) + __builtin_offsetof(type, member))
#define __tiling_data_ptr__ __gm__ const
#define GET_TILING_DATA_PTR_WITH_STRUCT(type, name, from) auto name = (__gm__ type*)(from)
#define COPY_TILING_WITH_STRUCT(type, from, name) \\
    GET_TILING_DATA_WITH_STRUCT(type, npurig_##name, (__gm__ uint8_t*)from); const type* name = &npurig_##name;
#define COPY_TILING_WITH_ARRAY(type, count, from, name) using npurig_array_##name = type[count]; \\
    COPY_TILING_WITH_STRUCT(npurig_array_##name, from, name)
#endif
"""


@dataclass
class _Struct:
    members: list[str] = field(default_factory=list)
    inner: list[str] = field(default_factory=list)


@dataclass
class _Found:
    structs: dict[str, _Struct] = field(default_factory=dict)
    registered: dict[str, str] = field(default_factory=dict)
    """The struct for each `Operator` or `Operator_KEY`."""


def tiling_header(
    folder: OperatorFolder | None, kernel: str, texts: Mapping[str, str], options: tuple[str, ...] = ()
) -> str:
    """For every chip. `kernel` is the operator's type, or else the name of the kernel's file."""
    code = re.sub(COMMENT, "", "\n".join(texts.values()))
    if folder is None:
        return readers(code)
    headers = sources_under(folder.home / "op_host", ".h", ".hpp")
    present = {folder.chip_folder(each) for each in (*headers, *folder.own_sources)}
    variants = {
        arch: generated_structs(folder, kernel, code, arch, options)
        for arch in (*(arch for arch, names in CHIP_FOLDERS.items() if present & set(names)), None)
    }
    text = variants.pop(None)
    for arch, own in variants.items():
        if own != text:
            text = f"#if defined(__NPU_ARCH__) && __NPU_ARCH__ == {arch}\n{own}#else\n{text}#endif\n"
    return readers(code) + text


def readers(code: str) -> str:
    """For a kernel that uses them, and has none of its own."""
    uses_them = "GET_TILING_DATA" in code or "COPY_TILING_WITH_" in code
    return _READERS if uses_them and not re.search(r"\bdefine\s+GET_TILING_DATA\b", code) else ""


def generated_structs(
    folder: OperatorFolder, kernel: str, code: str, arch: int | None, options: tuple[str, ...]
) -> str:
    """The operator's own, and any other that the kernel's `code` names and does not define."""
    entries = re.findall(r"\b__global__\b[^;{}()]*?(\w+)\s*\(", code)
    names = [plain_name(each) for each in (Path(kernel).stem.removesuffix("_apt"), *entries)]
    operator = next((each for name in names for each in folder.types if plain_name(each) == name), None)
    units = [_scan(*each, options) for each in _units(folder, operator, arch)]
    listed = {name.partition("_")[0] for unit in units for name, to in unit.registered.items() if name != f"{to}Op"}
    operator = operator or next((each for name in names for each in sorted(listed) if plain_name(each) == name), None)
    if operator is None and len(listed) == 1:
        (operator,) = listed
    own = re.compile(rf"{operator}(?:_(\d+))?")
    structs: dict[str, _Struct] = {}
    by_key: dict[str | None, str] = {}
    for unit in sorted(units, key=lambda unit: not any(map(own.fullmatch, unit.registered))):
        structs = unit.structs | structs
        by_key = {found[1]: to for name, to in unit.registered.items() if (found := own.fullmatch(name))} | by_key
    defined = set(re.findall(r"\b(?:struct|class)\s+(\w+)\s*[{:]", code))
    wanted = sorted({*by_key.values(), *re.findall(r"\w+", code)} & structs.keys())
    text = "".join(dict.fromkeys(each for name in wanted for each in _declared(name, structs, defined)))
    usable = {key: name for key, name in by_key.items() if name in structs and name not in defined}
    return text and f'#include "kernel_operator.h"\n#include "kernel_tiling/kernel_tiling.h"\n{text}{_alias(usable)}'


def _declared(name: str, structs: Mapping[str, _Struct], skipped: set[str]) -> Iterator[str]:
    if name in structs and name not in skipped:
        for inner in structs[name].inner:
            yield from _declared(inner, structs, skipped | {name})
        yield f"struct alignas(8) {name} {{ {' '.join(structs[name].members)} }};\n"


def _alias(by_key: Mapping[str | None, str]) -> str:
    """The struct that is registered for a tiling key goes before the operator's own."""
    default = f"using RegisteredTilingData = {by_key[None]};\n" if None in by_key else ""
    if by_key.keys() <= {None}:
        return default
    lines = [f"template <uint64_t> struct npurig_tiling {{ using type = {by_key.get(None, 'void')}; }};"]
    lines += [f"template <> struct npurig_tiling<{key}ull> {{ using type = {by_key[key]}; }};" for key in by_key if key]
    lines += ["#ifdef TILING_KEY_VAR", "using RegisteredTilingData = npurig_tiling<TILING_KEY_VAR>::type;", "#else"]
    return "\n".join([*lines, f"{default}#endif\n"])


def _units(folder: OperatorFolder, operator: str | None, arch: int | None) -> Iterator[tuple[str, dict[str, str]]]:
    """The chip's own files first. A header counts by itself only if no source includes it."""
    of_chip = CHIP_FOLDERS.get(arch or 0, ())
    headers = sources_under(folder.home / "op_host", ".h", ".hpp")
    headers = sorted(
        (each for each in headers if folder.chip_folder(each) in (None, *of_chip)),
        key=lambda each: folder.chip_folder(each) is None,
    )
    seen: set[str] = set()
    for path in (*reversed(folder.host_sources(operator, arch)), *headers):
        texts = folder.includes.texts(path)
        if new := {name for name in texts.keys() - seen if _MACROS.search(texts[name])}:
            yield next(iter(texts)), texts
            seen |= new


def _scan(main: str, texts: Mapping[str, str], options: tuple[str, ...]) -> _Found:
    notes = _NOTE.findall(read_alone(main, texts, _LISTING, [*options, "-E", "-P"]).output.decode(errors="replace"))
    counts = {}
    if any(kind == "array" for kind, *_ in notes):
        counts = dict(_COUNT.findall(read_alone(main, texts, _COUNTING, [*options, "-fsyntax-only"]).messages))
    found, struct = _Found(), _Struct()
    for kind, first, second, number in notes:
        if kind == "struct":
            struct = found.structs[first] = _Struct()
        elif kind == "register":
            found.registered[first] = second
        elif kind == "array":  # a length that clang could not work out makes the kernel's use of it fail
            struct.members.append(f"{first} {second}[{counts.get(number, f'length_of_{second}')}];")
        elif kind == "inner":
            struct.inner.append(inner := first.removeprefix("optiling::"))
            struct.members.append(f"alignas(8) {inner} {second};")
        else:
            struct.members.append(f"{first} {second};")
    return found
