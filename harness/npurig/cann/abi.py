"""Checking the table against Huawei's headers, by static assertions. Loopback alone would repeat its mistakes."""

from __future__ import annotations

import ctypes
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from npurig.cann import declarations
from npurig.device.errors import BackendUnavailableError
from npurig.runtime.operators import BUILTIN_OPERATORS
from npurig.toolchain import clang, native

_HEADERS = ("acl/acl.h", "acl/acl_prof.h", "acl/acl_rt_compile.h", "aclnn/acl_meta.h")
_MARK = "npurig-abi: "

# `const` makes no difference to a call, and has changed between releases.
_PRELUDE = """
#include <cstddef>
#include <type_traits>
template <class T> struct Plain { using type = T; };
template <class T> struct Plain<const T> : Plain<T> {};
template <class T> struct Plain<T *> { using type = typename Plain<T>::type *; };
template <class R, class... A> struct Plain<R(A...)> {
    using type = typename Plain<R>::type(typename Plain<A>::type...);
};
template <class T> constexpr char kind = std::is_pointer<T>::value ? 'P' : std::is_floating_point<T>::value ? 'f'
    : std::is_enum<T>::value || std::is_signed<T>::value ? 'i' : std::is_unsigned<T>::value ? 'u' : '?';
"""
_KIND_OF_LETTER = {"P": "P", "f": "f", "d": "f", **dict.fromkeys("bhilq", "i"), **dict.fromkeys("?BHILQ", "u")}


@dataclass(frozen=True)
class AbiReport:
    checked: tuple[str, ...]
    wrong: tuple[str, ...]
    uncovered: tuple[str, ...]
    """What these headers do not declare."""


def check_abi(folders: Sequence[Path]) -> AbiReport:
    """`folders` are include folders: one of them holds `acl/acl.h`."""
    if not any((folder / _HEADERS[0]).is_file() for folder in folders):
        raise BackendUnavailableError(f"there is no {_HEADERS[0]} in {', '.join(map(str, folders))}")
    operators = operator_declarations()
    headers = [name for name in _HEADERS if any((folder / name).is_file() for folder in folders)]
    headers += _operator_headers(folders, [each.name for each in operators])
    includes = "".join(f'#include "{header}"\n' for header in headers)
    expanded = _compile(folders, includes, "-E", "-dD")
    declared = set(re.findall(r"\w+", expanded.output.decode(errors="replace")))
    claims = list(_claims([*declarations.FUNCTIONS.values(), *operators]))
    covered = [claim for claim in claims if claim[0] in declared]
    assertions = "".join(f'static_assert({condition}, "{_MARK}{text}");\n' for _, condition, text in covered)
    done = _compile(folders, includes + _PRELUDE + assertions, "-fsyntax-only")
    wrong = re.findall(rf'error:.*{_MARK}([^"\n]*)', done.messages)
    if not done.succeeded and not wrong:
        raise BackendUnavailableError(f"the ABI check does not compile against these headers:\n{done.messages[:2000]}")
    names = dict.fromkeys(name for name, _, _ in claims)
    return AbiReport(
        checked=tuple(name for name in names if name in declared),
        wrong=tuple(wrong),
        uncovered=tuple(name for name in names if name not in declared),
    )


def operator_declarations() -> list[declarations.Declaration]:
    definitions = (operator._definition for operator in BUILTIN_OPERATORS.values())
    return [
        phase
        for each in definitions
        if each.route == "aclnn"
        for phase in declarations.operator_declarations(each.symbol, tuple(one.ctype for one in each.parameters))
    ]


def _operator_headers(folders: Sequence[Path], names: list[str]) -> list[str]:
    wanted = re.compile(rf"\b({'|'.join(names)})\s*\(".encode())
    paths = (path for folder in folders for path in sorted(folder.glob("aclnnop/*.h")))
    return [f"aclnnop/{path.name}" for path in paths if wanted.search(path.read_bytes())]


def _claims(functions: list[declarations.Declaration]) -> Iterator[tuple[str, str, str]]:
    """Each is the name that it is about, a C++ condition, and what to say if that is false."""
    for each in functions:
        signature = f"{each.result}({', '.join(each.parameters)})"
        condition = f"std::is_same<Plain<decltype({each.name})>::type, {signature}>::value"
        yield each.name, condition, f"{each.name} is not {signature}"
    for name, ctype in declarations.SCALARS.items():
        condition = f"sizeof({name}) == {ctypes.sizeof(ctype)} && kind<{name}> == '{_KIND_OF_LETTER[ctype._type_]}'"
        yield name, condition, f"{name} is not passed as {ctype.__name__}"
    for name, value in declarations.CONSTANTS.items():
        yield name, f"{name} == {value}", f"{name} is not {value}"
    for name, struct in declarations.STRUCTS.items():
        yield name, f"sizeof({name}) == {ctypes.sizeof(struct)}", f"{name} is not {ctypes.sizeof(struct)} bytes long"
        for member, *_ in struct._fields_:
            offset, size = getattr(struct, member).offset, getattr(struct, member).size
            condition = f"offsetof({name}, {member}) == {offset} && sizeof({name}::{member}) == {size}"
            yield name, condition, f"{name}.{member} is not {size} bytes at offset {offset}"


def _compile(folders: Sequence[Path], text: str, *options: str) -> clang.Result:
    words = ["-w", "-ferror-limit=0", *options, *(f"-I{folder}" for folder in folders)]
    return native.compile_text("the ABI check", text, "c++", words)
