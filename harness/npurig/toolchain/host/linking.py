"""Objects to one shared library, with the C++ runtime inside it. C's functions come from the system's glibc."""

from __future__ import annotations

import ctypes
import hashlib
import os
import re
import tempfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

from npurig.device.errors import BackendUnavailableError, CompileError
from npurig.toolchain import cache as store
from npurig.toolchain import native
from npurig.toolchain.child import run_tool
from npurig.toolchain.host import compiling, runtime

ENTRY = "npurig_main"
"""The `extern "C" void (int argc, char** argv)` that one of the objects defines, and that a process starts with."""
_SYSTEM_LIBRARIES = ("libc.so.6", "libm.so.6", "libpthread.so.0", "libdl.so.2", "librt.so.1", "libgcc_s.so.1")
_LOADERS = {"x86_64": "ld-linux-x86-64.so.2", "aarch64": "ld-linux-aarch64.so.1"}
_OPTIONS = (
    "-shared --no-undefined --gc-sections --eh-frame-hdr --as-needed --error-limit=0 --threads=1 -z noexecstack "
    "--wrap=read --wrap=write --wrap=fread --wrap=fwrite"
)
_UNDEFINED = re.compile(r"error: undefined (?:\w+ )?symbol: (.*)")
_OF_THE_RUNTIME = re.compile(r"[^(]*std::|__cxa_|__muloti4")
_RTLD_DI_LINKMAP = 2


class UndefinedSymbolsError(CompileError):
    def __init__(self, subject: str, symbols: list[str]) -> None:
        self.symbols = symbols
        advice = "Name every source file of the program"
        if "main" in symbols:
            advice += ", or run a kernel alone with `npurig kernel run`"
        super().__init__(f"{subject}: no source defines {', '.join(symbols)}. {advice}")


@cache
def _system_libraries() -> list[str]:
    """Their paths, as the loader finds them."""
    paths = []
    for name in (*_SYSTEM_LIBRARIES, _LOADERS[native.host_target()[0]]):
        link_map = ctypes.POINTER(ctypes.c_char_p)()  # its second field is the path
        try:
            handle = ctypes.c_void_p(ctypes.CDLL(name)._handle)
            ctypes.CDLL("libdl.so.2").dlinfo(handle, _RTLD_DI_LINKMAP, ctypes.byref(link_map))
        except OSError:
            raise BackendUnavailableError(f"host code needs glibc and libgcc, and this host has no {name}") from None
        paths.append(os.fsdecode(link_map[1]))
    return paths


def link(subject: str, objects: Sequence[bytes], announce: runtime.Announce) -> bytes:
    system = [(path, Path(path).stat().st_mtime) for path in _system_libraries()]
    key = store.key_of(runtime.key(), _OPTIONS, system, [hashlib.sha256(each).digest() for each in objects])
    if (stored := store.read(key)) is not None:
        return stored
    with tempfile.TemporaryDirectory(prefix="npurig-") as folder:
        output, exports = Path(folder, "host.so"), Path(folder, "exports")
        exports.write_text(f"{{ global: {ENTRY}; local: *; }};")
        inputs: list[Path] = []

        def add(group: Sequence[bytes]) -> None:
            for data in group:
                inputs.append(Path(folder, f"{len(inputs)}.o"))
                inputs[-1].write_bytes(data)

        add(objects)
        for part in runtime.PARTS:
            add(runtime.objects(part, announce))
            words = [*_OPTIONS.split(), f"--version-script={exports}", "-o", str(output), *map(str, inputs)]
            succeeded, messages = run_tool(subject, "ld.lld", [*words, *_system_libraries()], compiling.MAX_SECONDS)
            if succeeded:
                store.write(key, library := output.read_bytes())
                return library
            undefined = _UNDEFINED.findall(messages)
            if not any(map(_OF_THE_RUNTIME.match, undefined)):
                break
    if undefined:
        raise UndefinedSymbolsError(subject, undefined)
    said = (line for line in messages.splitlines() if folder not in line)
    raise CompileError(f"{subject} cannot be linked:\n" + "\n".join(said))
