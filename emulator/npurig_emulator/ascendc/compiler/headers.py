"""How clang is set up to stand for Huawei's compiler: its target, its macros, and our header, precompiled."""

from __future__ import annotations

from functools import cache
from typing import Literal

from npurig.toolchain import clang
from npurig_emulator.ascendc.library.catalogue import catalogue

Side = Literal["VEC", "CUBE"]
OWN_HEADER = "/npurig/library.h"
SYSTEM_FOLDERS = (
    "libcxx/include",
    "libcxxabi/include",
    "include",
    "libc/include/aarch64-linux-musl",
    "libc/include/generic-musl",
)
_CCE_VERSIONS = {3510: "310", 2201: "220", 2002: "200", 3002: "300"}
# As an option, this would be copied for each pragma of libc++'s, and double the time of a run.
_WARNINGS = '#pragma clang diagnostic ignored "-Weverything"\n#pragma clang diagnostic warning "-Wundef"\n'
_CHECKS = "array-bounds,return"
_LANGUAGE = (
    # No code is made for this target. It has both 16-bit floats, and lets a pointer lose its address space.
    "-triple nvptx64-unknown-unknown -x c++ -std=c++17 -nostdsysteminc -nobuiltininc -fgnuc-version=4.2.1 "
    "-fno-rtti -fno-threadsafe-statics -ffp-contract=off -relaxed-aliasing -fstrict-flex-arrays=2 -fbracket-depth 1024 "
    # Huawei's compiler is an older clang, and real kernels lean on what it lets pass.
    "-fdelayed-template-parsing -fno-relaxed-template-template-args "
    # So a constructor is one function, and not one that calls another.
    "-mconstructor-aliases "
    # Only with -O1 does clang mark where a variable's lifetime starts.
    f"-O1 -disable-llvm-passes -debug-info-kind=limited -fsanitize={_CHECKS} -fsanitize-trap={_CHECKS} "
    "-disable-free -disable-llvm-verifier -fno-caret-diagnostics -ftemplate-backtrace-limit=0 "
    "-ferror-limit 200 -fdebug-compilation-dir=/"
)


@cache
def arguments(arch: int, side: Side) -> tuple[str, ...]:
    version = _CCE_VERSIONS[arch]
    macros = ["__CCE__", "__CCE_IS_AICORE__", "__NPU_DEVICE__", f"__NPU_ARCH__={arch}", f"__CCE_AICORE__={version}"]
    if arch in (3510, 2201):
        macros += [f"__DAV_C{version}__", f"__DAV_C{version}_{side}__", f"__DAV_{side}__"]
    macros += ["_GNU_SOURCE", "_LIBCPP_HAS_MUSL_LIBC=1", *clang.LIBCXX_MACROS]
    folders = [word for each in SYSTEM_FOLDERS for word in ("-internal-isystem", f"{clang.LIBRARIES}/{each}")]
    return (
        *_LANGUAGE.split(),
        *folders,
        "-U__NVPTX__",
        "-U__PTX__",
        "-U__CUDA_ARCH__",
        *(f"-D{each}" for each in macros),
    )


@cache
def precompiled(arch: int, side: Side, threads: bool = False) -> clang.Precompiled:
    # Were its own templates left unparsed, every run would load them all.
    words = [each for each in arguments(arch, side) if each != "-fdelayed-template-parsing"]
    text = catalogue(threads).header + _WARNINGS
    return clang.Precompiled([*words, "-w", "-fpch-instantiate-templates", OWN_HEADER], {OWN_HEADER: text})


@cache
def macros(arch: int, side: Side, threads: bool = False) -> str:
    """All that our header defines, for preprocessing a source without it."""
    words = [*arguments(arch, side), "-E", "-dM", OWN_HEADER]
    return clang.run("npurig's own headers", words, {OWN_HEADER: catalogue(threads).header}).output.decode()
