"""An operator's host code, with what it needs of its repository and of opbase, as one library."""

from __future__ import annotations

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from importlib import resources
from pathlib import Path

from npurig.device.chips import Chip
from npurig.device.errors import CompileError, InputError, NotModelledError, RigError
from npurig.projects import headers
from npurig.projects.host_unit import explained
from npurig.toolchain import cache as store
from npurig.toolchain import clang
from npurig.toolchain.host import compiling, linking, runtime
from npurig.toolchain.host.lines import SOURCES, Line, path_of, users_line
from npurig.toolchain.includes import as_files
from npurig.toolchain.messages import read_messages
from npurig.toolchain.operator_folder import OperatorFolder
from npurig.toolchain.text import INCLUDE

_PRELUDE = "npurig/operator.h"
_PRECOMPILED_FOLDER = "/npurig/precompiled"
_AS_GCC = "-fno-relaxed-template-template-args"
"""Without this, clang finds two of ATVOSS's specialisations ambiguous."""
_OF_OPBASE = re.compile(
    r"(?:op_common|atvoss)/|log/(?:log|error_code)\.h$|(?:op_host/)?(?:util/\w+|infershape_\w+_util|tiling_base_\w+)\.h$"
)
_ALIASES = {
    **dict.fromkeys(("base/alog_pub.h", "dlog_pub.h", "toolchain/slog.h", "slog.h"), "base/dlog_pub.h"),
    "register/op_def_registry.h": "graph/operator.h",
    "tiling/template_argument.h": "ascendc/host_api/tiling/template_argument.h",
    "utils/tiling/template_argument.h": "ascendc/host_api/tiling/template_argument.h",
    **dict.fromkeys(("utils/extern_math_util.h", "util/extern_math_util.h"), "graph/types.h"),
}
_OWN_LIMIT = re.compile(r"\b(?:float|double)\s+((?:FLT|DBL)_\w+)\s*=")
"""A constant with the name of a macro of <cfloat>, which our prelude includes and CANN's headers do not."""
_UNDO = "/npurig/undo.h"
_IN_THE_PRELUDE = re.compile(r"(?:exe_graph|external|graph|platform|register|runtime)/")


def build_host(
    folder: OperatorFolder, name: str, chip: Chip, options: Sequence[str], announce: runtime.Announce
) -> bytes:
    runtime.prepare(announce)
    server = resources.files(__package__).joinpath("server.cpp").read_text("utf-8")
    sources = folder.host_sources(name, chip.arch)
    units = [{"server.cpp": server}, *map(folder.includes.texts, sources)]
    _refuse_lookalikes(folder, units)
    # Which other sources it needs is learnt from links that fail, and so is remembered.
    needs = store.key_of("sources that are needed", units, options, str(folder.root))
    objects = [*_compiled(units[:1], ()), *_compiled(units[1:], options)]
    remembered = os.fsdecode(store.read(needs) or b"").split("\0")
    added, extra = [Path(each) for each in remembered if Path(each).is_file()], list[Path]()
    while True:
        extra += added
        objects += _compiled([folder.includes.texts(each) for each in added], options)
        try:
            library = linking.link(name, objects, announce)
        except linking.UndefinedSymbolsError as error:
            if not (added := _defining(folder, error.symbols, [*sources, *extra])):
                raise CompileError(f"{name}: no source of its project defines {', '.join(error.symbols[:5])}") from None
        else:
            store.write(needs, b"\0".join(map(os.fsencode, extra)))
            return library


def _refuse_lookalikes(folder: OperatorFolder, units: Sequence[Mapping[str, str]]) -> None:
    """A header that is named like one of CANN's counts as empty. One of the project's own must not."""
    texts = {name: text for unit in units for name, text in unit.items()}
    includers = {found[3]: name for name, text in texts.items() for found in INCLUDE.finditer(text)}
    for written in sorted(includers.keys() - texts.keys() - headers.own_headers().keys() - _ALIASES.keys()):
        if "/" in written and _own_header(written) is not None and (own := folder.stray_header(written)):
            raise CompileError(f"{includers[written]}: {written} is in no include folder; pass {own} with -I")


def _defining(folder: OperatorFolder, symbols: Iterable[str], built: Sequence[Path]) -> list[Path]:
    reached = {header: None for each in built for header in folder.includes.reached(each)}
    spare = [each for each in folder.spare_sources(reached) if each not in built]
    # One whose header is included is likelier to be meant than another with a function of the same name.
    spare.sort(key=lambda path: not any(each.stem == path.stem for each in reached))
    found: dict[Path, None] = {}
    for symbol in symbols:
        *scopes, last = re.split(r"[(<\[]", symbol.removeprefix("vtable for ").removeprefix("typeinfo for "))[0].split(
            "::"
        )
        last = last.split()[-1]
        if "(" not in symbol:
            definition = rf"\b{re.escape(last)}\s*(?:::|[=\[{{])"
        else:
            definition = rf"(?<!\w){re.escape(last)}\s*\([^;{{}}]*\{{"
        of_class = re.compile(rf"\b{re.escape(scopes[-1]) if scopes else ''}::{definition}")
        free = re.compile(rf"(?m)^(?!\s*(?:static|if|return|else)\b)[^\n;(=.]*(?<!:){definition}")
        for pattern in (of_class, free):
            matches = (
                each for each in (*found, *spare) if last in folder.code(each) and pattern.search(folder.code(each))
            )
            if match := next(matches, None):
                found[match] = None
                break
    return list(found)


def _compiled(units: Sequence[Mapping[str, str]], options: Sequence[str]) -> list[bytes]:
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        return list(pool.map(lambda texts: _object(texts, options), units))


def _object(texts: Mapping[str, str], options: Sequence[str]) -> bytes:
    """The first of `texts` is the source. Of our headers it is given only those that it reaches."""
    main = next(iter(texts))
    written = {found[3] for text in texts.values() for found in INCLUDE.finditer(text)} - texts.keys()
    own = _own_headers(written, _precompiled_headers().keys())
    files = as_files(texts, keeps_others=True) | {f"{headers.FOLDER}/{name}": text for name, text in own.items()}
    words = [_AS_GCC, "-isystem", headers.FOLDER, f"-fmacro-prefix-map={SOURCES}/=", *options]
    if own_limits := sorted({name for text in texts.values() for name in _OWN_LIMIT.findall(text)}):
        files[_UNDO] = "".join(f"#undef {name}\n" for name in own_limits)
        words += ["-include", _UNDO]
    if not any(re.search(r"\bcatch\s*\(", text) for text in texts.values()):
        words.append("-fignore-exceptions")  # the clean-ups of logging macros are much of the code
    result = compiling.compile_object(main, path_of(main), files, words, _precompiled())
    if not result.succeeded:
        raise _failure(main, result.messages)
    return result.output


def _own_headers(names: Iterable[str], precompiled: Iterable[str] = ()) -> dict[str, str]:
    found, waiting, empty = dict[str, str](), sorted(names), set(precompiled)
    while waiting:
        name = waiting.pop()
        if name not in found and (text := "" if name in empty else _own_header(name)) is not None:
            found[name] = text
            waiting += (include[3] for include in INCLUDE.finditer(text))
    return found


def _own_header(name: str) -> str | None:
    if name in _ALIASES:
        return f"#include <{_ALIASES[name]}>\n"
    if name in headers.own_headers():
        return headers.own_headers()[name]
    if _IN_THE_PRELUDE.match(name):
        return ""
    return None if _OF_OPBASE.match(name) else headers.stand_in(name)


@cache
def _precompiled_headers() -> dict[str, str]:
    return _own_headers([_PRELUDE])


@cache
def _precompiled() -> clang.Precompiled:
    files = {f"{_PRECOMPILED_FOLDER}/{name}": text for name, text in _precompiled_headers().items()}
    return compiling.longer_prelude(
        f"{_PRECOMPILED_FOLDER}/{_PRELUDE}", files, [_AS_GCC, "-isystem", _PRECOMPILED_FOLDER]
    )


def _failure(main: str, messages: str) -> RigError:
    errors = []
    for error in read_messages(messages):
        lines = (users_line(each.file, each.line) for each in (error, *error.notes))
        errors.append((next(filter(None, lines), Line(main, 1)), error))
    if not errors:
        return NotModelledError(f"{main}: clang fails on this:\n{messages}")
    for line, error in errors:
        if "nlohmann" in error.text:
            return InputError(f"{line}: this needs the library nlohmann/json. Name its folder with include_dirs= or -I")
        if (missing := re.fullmatch(r"'(.*)' file not found", error.text)) and _OF_OPBASE.match(missing[1]):
            return InputError(
                f"{line}: {missing[1]} belongs to CANN's opbase repository. Check that out beside this one, "
                "or name its folder with opbase= or --opbase"
            )
    return explained(errors)
