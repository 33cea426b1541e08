"""The C++ library that host code is linked with, built once from the wheel's sources.

`zig c++` takes minutes over that. Here the sources are unoptimised and joined into a few units, and the parts that
few programs use wait until one does.
"""

from __future__ import annotations

import os
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

import msgspec

from npurig.device.errors import BackendUnavailableError
from npurig.toolchain import cache, clang
from npurig.toolchain.child import ZIGLANG
from npurig.toolchain.host import compiling

Announce = Callable[[str], None]
"""Is given one line before any work that takes several seconds."""


class Part(NamedTuple):
    description: str
    units: tuple[str, ...]


def _unit(library: str, names: str) -> str:
    return "".join(f'#include "{clang.LIBRARIES}/{library}/src/{name}.cpp"\n' for name in names.split())


_ABI = (
    "abort_message cxa_aux_runtime cxa_default_handlers cxa_exception cxa_exception_storage cxa_guard cxa_handlers "
    "cxa_personality cxa_thread_atexit cxa_vector cxa_virtual fallback_malloc private_typeinfo stdlib_exception "
    "stdlib_new_delete stdlib_stdexcept stdlib_typeinfo"
)
_BASICS = (
    "memory string stdexcept exception new_helpers system_error verbose_abort functional hash vector optional variant "
    "any call_once mutex chrono ios ios.instantiations iostream"
)
_OPTIONS = (
    "-std=c++23 -DNDEBUG -D_LIBCPP_BUILDING_LIBRARY -D_LIBCXXABI_BUILDING_LIBRARY -DLIBCXX_BUILDING_LIBCXXABI "
    "-DLIBCXXABI_NON_DEMANGLING_TERMINATE -D_LIBCPP_REMOVE_TRANSITIVE_INCLUDES -DLIBC_NAMESPACE=npurig_libc "
    f"-I{clang.LIBRARIES}/libcxx/src -I{clang.LIBRARIES}/libcxx/libc"
)
_FILESYSTEM = "directory_entry directory_iterator filesystem_clock filesystem_error int128_builtins operations path"
PARTS = (
    Part(
        "the C++ library for host code",
        (
            _unit("libcxx", "locale"),
            _unit("libcxx", _BASICS),
            _unit("libcxxabi", _ABI),
            _unit("libcxx", "error_category"),
        ),
    ),
    Part(
        "the C++ library's threads, sorting and random numbers",
        (
            _unit(
                "libcxx", "algorithm random random_shuffle bind condition_variable thread future shared_mutex valarray"
            ),
        ),
    ),
    Part(
        "the rest of the C++ library",
        (
            _unit("libcxx", " ".join(f"filesystem/{name}" for name in _FILESYSTEM.split())),
            _unit("libcxx", "regex memory_resource strstream atomic"),
            _unit("libcxx", "charconv ryu/d2fixed ryu/d2s ryu/f2s"),
            _unit("libcxxabi", "cxa_demangle"),
        ),
    ),
)
"""A link takes as many of these, in order, as it needs."""
OWN_UNITS = ("channel.cpp", "support.cpp")


def key() -> str:
    """It changes whenever the runtime would."""
    own = [compiling.own_file(name) for name in ("channel.h", *OWN_UNITS)]
    return cache.key_of(ZIGLANG, compiling.arguments(), _OPTIONS, PARTS, own)


def objects(part: Part, announce: Announce) -> list[bytes]:
    stored_as = cache.key_of(key(), part)
    if (stored := cache.read(stored_as)) is None:
        import filelock  # slow to import

        with filelock.FileLock(cache.folder("locks") / stored_as):  # parallel tests all get here at once
            if (stored := cache.read(stored_as)) is None:
                announce(f"building {part.description}, which is done only once")
                cache.write(stored_as, stored := msgspec.msgpack.encode(_build(part)))
    return msgspec.msgpack.decode(stored, type=list[bytes])


def prepare(announce: Announce) -> None:
    """Build what every program needs, unless it is there."""
    done = cache.key_of(key(), compiling.prelude().key)
    if cache.read(done) is None:
        objects(PARTS[0], announce)
        cache.write(done, b"")


def _build(part: Part) -> list[bytes]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        units = list(part.units)
        if part is PARTS[0]:
            units += map(compiling.own_file, OWN_UNITS)
            pool.submit(compiling.prelude().data)  # its first use reports any failure
        return list(pool.map(_compiled, units))


def _compiled(unit: str) -> bytes:
    path = f"{compiling.OWN_FOLDER}/runtime.cpp"
    files = {path: unit, f"{compiling.OWN_FOLDER}/channel.h": compiling.own_file("channel.h")}
    words = [*compiling.arguments(), *_OPTIONS.split(), "-emit-obj", path]
    result = clang.run("the C++ library", words, files, None, compiling.MAX_SECONDS)
    if not result.succeeded:
        raise BackendUnavailableError(f"clang cannot build the C++ library for host code:\n{result.messages}")
    return result.output
