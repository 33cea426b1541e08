"""Building the stand-in installation: C functions with CANN's signatures, which pass their arguments to Python."""

from __future__ import annotations

import hashlib
import os
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import filelock

from npurig.cann.declarations import ENUMS, FUNCTIONS, HANDLES, STATUSES, Declaration, ctype_of, operator_declarations
from npurig.device.commands import Definition
from npurig.device.errors import BackendUnavailableError
from npurig.runtime.operators import BUILTIN_OPERATORS
from npurig.toolchain import cache, child, native

CORE = "driver/lib64/driver/libnpurig_loopback.so"
"""It stands where the driver would, so the others load only if the worker's environment is right."""
MAX_BUILDS = 256
"""How many are kept. Each release of CANN and each custom operator has one, and the longest unused goes first."""
_CHECKSUM = "checksum"

_CORE_SOURCE = """
#include <stdint.h>
int64_t (*npurig_loopback_dispatch)(const char *name, const void *arguments, int count);
"""

# The C compiler, and not the backend's table of ctypes, decides how each argument is read from its register.
_PRELUDE = """
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
extern int64_t (*npurig_loopback_dispatch)(const char *name, const void *arguments, int count);
typedef struct { uint32_t x, y, z; } dim3;
typedef struct { int64_t letter; union { int64_t i; uint64_t u; double d; } as; } slot;
static inline slot from_signed(int64_t x) { return (slot){'q', {.i = x}}; }
static inline slot from_unsigned(uint64_t x) { return (slot){'Q', {.u = x}}; }
static inline slot from_real(double x) { return (slot){'d', {.d = x}}; }
static inline slot from_pointer(void *x) { return from_unsigned((uintptr_t)x); }
#define SLOT(x) _Generic((x), void *: from_pointer, float: from_real, double: from_real, int8_t: from_signed, \\
    int16_t: from_signed, int32_t: from_signed, int64_t: from_signed, default: from_unsigned)(x)
"""
_STUB_STATUS = 100039  # with no emulator attached, these libraries are what CANN calls stubs

_COMPILER = '#!/bin/sh\nexec "$_NPURIG_LOOPBACK_PYTHON" -m npurig_emulator.loopback.toolchain "$@"\n'
_LINKER = """#!/bin/sh
# Byte 16 of an ELF file is 2 once it is linked.
[ "$1 $2 $6" = "-m aicorelinux -o" ] && { head -c 16 "$4"; printf '\\002'; tail -c +18 "$4"; } > "$7"
"""


def signature(definition: Definition) -> tuple[str, tuple[str, ...]]:
    return definition.symbol, tuple(parameter.ctype for parameter in definition.parameters)


def builtin_signatures() -> set[tuple[str, tuple[str, ...]]]:
    definitions = (operator._definition for operator in BUILTIN_OPERATORS.values())
    return {signature(each) for each in definitions if each.route == "aclnn"}


def installation_root(version: str) -> Path:
    """The folder that ASCEND_HOME_PATH would name, laid out as this version of CANN does."""
    old = version == "8.1"
    root = "ascend-toolkit/latest" if old else "cann"
    libraries: defaultdict[str, list[Declaration]] = defaultdict(list)
    for declaration in FUNCTIONS.values():
        if declaration.since <= version:
            libraries[declaration.libraries[-1 if old else 0]].append(declaration)
    for builtin in sorted(builtin_signatures()):
        libraries["libopapi.so" if old else "libopapi_nn.so"] += operator_declarations(*builtin)
    files = {CORE: _CORE_SOURCE, "driver/version.info": "Version=loopback\n"}
    files[f"{root}/any-linux/ascend_toolkit_install.info"] = f"version={version}.loopback\n"
    files |= {f"{root}/lib64/{name}": _library(declarations) for name, declarations in libraries.items()}
    tools, compiler = ("compiler/ccec_compiler/bin", "ccec") if old else ("tools/bisheng_compiler/bin", "bisheng")
    files |= {f"{root}/{tools}/{compiler}": _COMPILER, f"{root}/{tools}/ld.lld": _LINKER}
    if not old:  # a real one has this too, and loading it beside its successors is a mistake
        files[f"{root}/lib64/libopapi.so"] = ""
        files[f"{root}/python/site-packages/ge/__init__.py"] = (
            f"from npurig_emulator.loopback.ge import install\ninstall({version!r})\n"
        )
    return _cached(files, None) / root


def custom_package(definition: Definition, core: Path) -> Path:
    """A custom operator package that holds this one operator."""
    return _cached({"op_api/lib/libcust_opapi.so": _library(operator_declarations(*signature(definition)))}, core)


def _c_type(spelling: str) -> str:
    ctype_of(spelling)  # refuses what is not a type, before it becomes C
    if "*" in spelling or spelling in HANDLES:
        return "void *"
    return "int32_t" if spelling in (*ENUMS, *STATUSES) else spelling


def _library(declarations: Iterable[Declaration]) -> str:
    lines = [_PRELUDE]
    for each in declarations:
        parts = [
            f"a{index}{member}"
            for index, spelling in enumerate(each.parameters)
            for member in ((".x", ".y", ".z") if spelling == "dim3" else ("",))
        ]
        count, result = len(parts), _c_type(each.result)
        parameters = ", ".join(f"{_c_type(spelling)} a{index}" for index, spelling in enumerate(each.parameters))
        lines += [
            f"{result} {each.name}({parameters or 'void'}) {{",
            f"    slot slots[] = {{{''.join(f'SLOT({part}), ' for part in parts)}{{0}}}};",
            f"    if (!npurig_loopback_dispatch) return {_STUB_STATUS if each.result in STATUSES else 0};",
            f'    return ({result})npurig_loopback_dispatch("{each.name}", slots, {count});',
            "}",
        ]
    return "\n".join(lines)


def _cached(files: dict[str, str], core: Path | None) -> Path:
    """A folder with these files, each `.so` compiled from its text. It appears whole, or not at all."""
    home = cache.folder("loopback")
    folder = home / cache.key_of(child.ZIGLANG, os.uname().machine, files)[:16]
    if _is_intact(folder, files):
        return folder
    try:
        home.mkdir(mode=0o700, parents=True, exist_ok=True)
        with filelock.FileLock(home / "lock"), tempfile.TemporaryDirectory(dir=home) as scratch:
            if not _is_intact(folder, files):
                draft = Path(scratch, "draft")
                for name, text in files.items():
                    _make(draft / name, text, core or draft / CORE)
                (draft / _CHECKSUM).write_bytes(_checksum(draft, files))
                if folder.exists():
                    folder.rename(Path(scratch, "damaged"))
                draft.rename(folder)
                builds = sorted(filter(Path.is_dir, home.iterdir()), key=os.path.getmtime)
                for unused in builds[:-MAX_BUILDS]:
                    shutil.rmtree(unused, ignore_errors=True)
    except OSError as error:
        raise BackendUnavailableError(f"loopback cannot build in {home}: {error}. Set XDG_CACHE_HOME") from None
    return folder


def _checksum(folder: Path, names: Iterable[str]) -> bytes:
    return hashlib.sha256(b"".join((folder / name).read_bytes() for name in names)).digest()


def _is_intact(folder: Path, names: Iterable[str]) -> bool:
    """Asking counts as a use."""
    try:
        os.utime(folder)
        return (folder / _CHECKSUM).read_bytes() == _checksum(folder, names)
    except OSError:
        return False


def _make(path: Path, text: str, core: Path) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.suffix != ".so" or not text:
        path.write_text(text)
        path.chmod(0o755)
    else:
        native.build_library(path, text, needed=[] if path == core else [core])
