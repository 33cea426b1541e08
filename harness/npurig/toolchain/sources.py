"""A kernel's file and the headers that it includes, as the `Source` that any device compiles."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from itertools import chain
from pathlib import Path
from typing import TypeAlias

from npurig.device.commands import Source
from npurig.device.errors import InputError
from npurig.files.paths import user_path
from npurig.toolchain import projects, tiling_structs
from npurig.toolchain.operator_folder import OperatorFolder
from npurig.toolchain.text import CANN_HEADER, INCLUDE, nearest_file, read_text

PathLike: TypeAlias = str | os.PathLike[str]


def read_source(
    path: PathLike, defines: Mapping[str, object] | None = None, include_dirs: Sequence[PathLike] = ()
) -> Source:
    """Each `#include` that is found is rewritten to the header's name in the result. The rest are left to CANN."""
    return _read(user_path(path), macro_options(defines), include_dirs, str)


def read_portable_source(
    path: PathLike, include_dirs: Sequence[PathLike], home: Path | None = None, *, generates_tiling: bool = True
) -> Source:
    """With files named from `home`, or the kernel's folder, so that a recording replays in any checkout."""
    main = user_path(path)
    return _read(main, (), include_dirs, lambda file: os.path.relpath(file, home or main.parent), generates_tiling)


def macro_options(defines: Mapping[str, object] | None) -> tuple[str, ...]:
    if not isinstance(defines or {}, Mapping):
        raise InputError(f"defines is a mapping, such as {{'TILE': 128}}, not {defines!r}")
    return tuple(_define(name, value) for name, value in (defines or {}).items())


def include_folders(include_dirs: Sequence[PathLike]) -> list[Path]:
    if isinstance(include_dirs, str | os.PathLike):
        include_dirs = [include_dirs]
    folders = [user_path(folder) for folder in include_dirs]
    for folder in folders:
        if not folder.is_dir():
            raise InputError(f"{folder}: no such include folder")
    return folders


def _read(
    main: Path,
    options: tuple[str, ...],
    include_dirs: Sequence[PathLike],
    name_of: Callable[[Path], str],
    generates_tiling: bool = True,
) -> Source:
    folders, home = include_folders(include_dirs), projects.kernel_folder(main)
    project = OperatorFolder(home.resolve().parent, folders) if home and generates_tiling else None
    folders += project.kernel_folders if project else []
    names = {main.resolve(): name_of(main)}
    waiting, texts = [main], {}

    def rewritten(match: re.Match[str]) -> str:
        found = _find(match, current, main, folders)
        if found is None:
            if match[2] == '"' and (near := _near(match[3], (current.parent, *folders))):
                texts[f"not_included/{near}"] = ""  # compiling reads no disk, and an error may want to offer the name
            return match[0]
        if found.resolve() not in names:
            plain = Path(os.path.normpath(found))
            waiting.append(plain if plain.resolve() == found.resolve() else found.resolve())
            names[found.resolve()] = name_of(waiting[-1])
        if re.search(r'[">\r\n]', names[found.resolve()]):
            raise InputError(f"{names[found.resolve()]!r}: a header's path cannot hold a quote, a '>' or a line break")
        return f'{match[1]}"{names[found.resolve()]}"'

    while waiting:
        current = waiting.pop()
        texts[name_of(current)] = INCLUDE.sub(rewritten, read_text(current))
    if generates_tiling and (generated := tiling_structs.tiling_header(project, main.name, texts, options)):
        texts[tiling_structs.HEADER] = generated
        options += ("-include", tiling_structs.HEADER)
    return Source(texts.pop(name_of(main)), name_of(main), texts, options)


def _define(name: str, value: object) -> str:
    if not re.fullmatch(r"[A-Za-z_]\w*(\([\w, .]*\))?", name) or re.search(r"[\r\n]", str(value)):
        raise InputError(f"-D {name!r}: a macro is NAME or NAME=VALUE, on one line")
    return f"-D{name}={int(value) if isinstance(value, bool) else value}"


def _find(include: re.Match[str], includer: Path, main: Path, folders: Sequence[Path]) -> Path | None:
    written, nearby = include[3].replace("\\", "/"), (includer.parent, *folders)
    candidates = chain((folder / written for folder in nearby), projects.candidates(written, includer, main))
    if (exact := next(filter(os.path.isfile, candidates), None)) or include[2] == "<":
        return exact
    for folder in nearby:
        match _in_any_case(folder, written):
            case [only]:
                return only
            case [first, second, *_]:
                line = include.string.count("\n", 0, include.start()) + 1
                raise InputError(f'{includer}:{line}: "{include[3]}" is {first} and {second} in another letter case')
    return None


def _near(written: str, folders: Sequence[Path]) -> str | None:
    if CANN_HEADER.match(written):
        return None
    inner = Path(written.replace("\\", "/")).parent
    homes = filter(os.path.isdir, (folder / inner for folder in folders))
    return nearest_file(written, (each.name for home in homes for each in home.glob("*.[hH]*") if each.name.isascii()))


def _in_any_case(folder: Path, written: str) -> list[Path]:
    """The files that Windows would take a name to mean."""
    found = [folder]
    for word in Path(written).parts:
        if word in ("..", "/"):
            found = [each / word for each in found]
        else:
            found = [inner for each in found for inner in each.glob("*") if inner.name.lower() == word.lower()]
    return sorted(filter(os.path.isfile, found))
