"""Host C++ to objects, on files that exist only for clang. Every result is cached by its inputs."""

from __future__ import annotations

import re
import sys
from collections.abc import Mapping, Sequence
from functools import cache
from importlib import resources

from npurig.device.errors import BackendUnavailableError
from npurig.toolchain import clang, native

MAX_SECONDS = 120
"""Of CPU time, for one run of clang or of the linker."""
OWN_FOLDER = "/npurig/host"
_PRELUDE = f"{OWN_FOLDER}/prelude.h"
_MACROS = f"{OWN_FOLDER}/macros.h"
_PROCESSORS = {
    "x86_64": "-target-cpu x86-64",
    "aarch64": "-target-cpu generic -target-feature +neon -target-feature +fp-armv8 -target-abi aapcs -fno-signed-char",
}
# Unoptimised, so that a mistake happens at its own line, and the build is quick.
_LANGUAGE = (
    "-x c++ -std=gnu++17 -nostdsysteminc -nobuiltininc -fgnuc-version=4.2.1 -fcxx-exceptions -fexceptions -O0 "
    "-mrelocation-model pic -pic-level 2 -funwind-tables=2 -mconstructor-aliases -ffunction-sections -fdata-sections "
    "-fmath-errno -ffp-contract=off -fno-strict-return -disable-free -disable-llvm-verifier -discard-value-names "
    "-w -fno-caret-diagnostics -fno-spell-checking -ferror-limit 200 -fdebug-compilation-dir=/"
)
# Host code is usually written for g++, which only warns of these.
_LENIENCE = (
    "-Wno-c++11-narrowing -Wno-register -Wno-reserved-user-defined-literal -Wno-non-pod-varargs "
    "-Wno-missing-template-arg-list-after-template-kw"
)
_LINE_TABLES = ("-debug-info-kind=line-tables-only", "-dwarf-version=4")
_LIBCXX = "HAS_THREADS HAS_MONOTONIC_CLOCK HAS_FILESYSTEM HAS_RANDOM_DEVICE HAS_TERMINAL"
"""What the host has, and a kernel has not."""


@cache
def own_file(name: str) -> str:
    return resources.files(__package__).joinpath(name).read_text("utf-8")


def system_folders() -> list[str]:
    return ["libcxx/include", "libcxxabi/include", *native.host_target()[1]]


def arguments() -> list[str]:
    if sys.platform != "linux":
        raise BackendUnavailableError(f"npurig runs host code on Linux, and this is {sys.platform}")
    target, _ = native.host_target()
    macros = {name: value or "1" for name, _, value in (each.partition("=") for each in clang.LIBCXX_MACROS)}
    macros |= {f"_LIBCPP_{each}": "1" for each in _LIBCXX.split()}
    macros |= {"_LIBCPP_HAS_MUSL_LIBC": "0", "__GLIBC_MINOR__": str(native.GLIBC_MINOR)}
    return [
        *f"-triple {target}-unknown-linux-gnu {_PROCESSORS[target]} {_LANGUAGE} {_LENIENCE}".split(),
        *(word for each in system_folders() for word in ("-internal-isystem", f"{clang.LIBRARIES}/{each}")),
        *(f"-D{name}={value}" for name, value in macros.items()),
    ]


def _prelude_files() -> dict[str, str]:
    return {f"{OWN_FOLDER}/{name}": own_file(name) for name in ("prelude.h", "channel.h")}


@cache
def prelude() -> clang.Precompiled:
    return clang.Precompiled([*arguments(), "-fpch-instantiate-templates", _PRELUDE], _prelude_files(), MAX_SECONDS)


def longer_prelude(header: str, files: Mapping[str, str], options: Sequence[str]) -> clang.Precompiled:
    """The prelude, and then `header`, which is one of `files`."""
    both = f"{OWN_FOLDER}/longer_prelude.h"
    texts = {**_prelude_files(), **files, both: f'#include "{_PRELUDE}"\n#include "{header}"\n'}
    return clang.Precompiled([*arguments(), *options, "-fpch-instantiate-templates", both], texts, MAX_SECONDS)


@cache
def _prelude_macros() -> str:
    words = [*arguments(), "-E", "-dM", _PRELUDE]
    return clang.run("npurig's own headers", words, _prelude_files()).output.decode()


def compile_object(
    subject: str,
    main: str,
    files: Mapping[str, str],
    options: Sequence[str] = (),
    precompiled: clang.Precompiled | None = None,
) -> clang.Result:
    """`files` has each text by its absolute path, and `main` is one of them. The prelude comes before it."""
    words = [*arguments(), *_LINE_TABLES, *options, "-emit-obj", main]
    return clang.run(subject, words, files, precompiled or prelude(), MAX_SECONDS)


def preprocess(subject: str, main: str, files: Mapping[str, str], options: Sequence[str] = ()) -> clang.Result:
    """Without the prelude's text, for `compile_preprocessed`."""
    words = [*arguments(), "-include", _MACROS, *options, "-E", main]
    return clang.run(subject, words, {**files, _MACROS: _prelude_macros()}, None, MAX_SECONDS)


def compile_preprocessed(subject: str, path: str, text: str) -> clang.Result:
    """Messages name `path` and the lines of `text`. The line table follows the text's markers."""
    # The prelude's macros would apply a second time, to such names as `sa_handler`.
    names = set(re.findall(r"^#define (\w+)", _prelude_macros(), re.MULTILINE)) & set(re.findall(r"\w+", text))
    undo = f"{OWN_FOLDER}/undo.h"
    files = {path: text, undo: "".join(f"#undef {name}\n" for name in sorted(names))}
    return compile_object(subject, path, files, ["-include", undo, "-fno-diagnostics-use-presumed-location"])
