"""Building for this host with the wheel's clang and lld. Neither a compiler nor a header of the system's is used.

`zig cc` would first build its C and C++ libraries, which takes minutes. So the two tools are run directly, and a
library takes the functions of C from the process that loads it.
"""

from __future__ import annotations

import platform
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from npurig.device.errors import BackendUnavailableError
from npurig.toolchain.child import run_tool, wheel
from npurig.toolchain.clang import LIBCXX_MACROS, Result

Language = Literal["c", "c++"]
_ARCHITECTURES = {"x86_64": ("x86_64", "x86"), "aarch64": ("aarch64", "aarch64"), "arm64": ("aarch64", "aarch64")}
"""clang's name for each machine, and that of its folders of headers."""
_STANDARDS = {"c": "gnu11", "c++": "gnu++17"}
GLIBC_MINOR = 17
"""The headers declare only what glibc 2.17 has, which is the oldest that Python's wheels run on."""


def compile_text(subject: str, text: str, language: Language, options: Sequence[str]) -> Result:
    """`options` say what to make, such as `-c` or `-E`. This reads headers from the disk, so it is not cached."""
    with tempfile.TemporaryDirectory(prefix="npurig-") as folder:
        source, output = Path(folder, "source"), Path(folder, "output")
        source.write_text(text, "utf-8")
        words = [*_host_options(language), *options, "-x", language, str(source), "-o", str(output)]
        succeeded, messages = run_tool(subject, "clang", words)
        return Result(succeeded, output.read_bytes() if output.exists() else b"", messages)


def build_library(path: Path, text: str, language: Language = "c", needed: Sequence[Path] = ()) -> None:
    """A shared library, from text of npurig's own. The loader must find those in `needed` by their names."""
    succeeded, code, messages = compile_text(path.name, text, language, ["-c", "-fPIC"])
    if succeeded:
        with tempfile.TemporaryDirectory(prefix="npurig-") as folder:
            compiled = Path(folder, "compiled.o")
            compiled.write_bytes(code)
            options = ["-shared", "--eh-frame-hdr", f"--soname={path.name}"]
            succeeded, messages = run_tool(path.name, "ld.lld", [*options, "-o", path, compiled, *needed])
    if not succeeded:
        raise BackendUnavailableError(f"clang could not build {path.name}:\n{messages}")


def host_target() -> tuple[str, list[str]]:
    """clang's name for this machine, and the folders of the wheel's `lib` that hold its C headers."""
    if platform.machine() not in _ARCHITECTURES:
        raise BackendUnavailableError(f"npurig builds for x86-64 and aarch64, and this host is {platform.machine()}")
    target, family = _ARCHITECTURES[platform.machine()]
    of_libc = (f"{family}-linux-gnu", "generic-glibc", f"{family}-linux-any", "any-linux-any")
    return target, ["include", *(f"libc/include/{each}" for each in of_libc)]


def _host_options(language: Language) -> list[str]:
    target, folders = host_target()
    macros = [f"__GLIBC_MINOR__={GLIBC_MINOR}"]
    if language == "c++":
        folders = ["libcxx/include", "libcxxabi/include", *folders]
        macros += [*LIBCXX_MACROS, "_LIBCPP_HAS_MUSL_LIBC=0"]
    return [
        f"--target={target}-unknown-linux-gnu",
        f"-std={_STANDARDS[language]}",
        "-nostdinc",
        "-fno-crash-diagnostics",
        *(f"-isystem{wheel() / 'lib' / each}" for each in folders),
        *(f"-D{each}" for each in macros),
    ]
