"""Reading many files of one project, each with all that it includes, and preprocessing them without CANN."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from npurig.toolchain import clang
from npurig.toolchain.host.lines import path_of
from npurig.toolchain.text import INCLUDE, read_text

_FIRST = "/npurig/first.h"
_ALONE = "-triple x86_64-unknown-linux-gnu -x c++ -std=c++17 -nostdsysteminc -nobuiltininc -w -ferror-limit 0"
_TERSE = "-fno-spell-checking -fno-caret-diagnostics -disable-free"


class Includes:
    """Each file is read once. As in a `Source`, an `#include` that is found is rewritten to the header's name."""

    def __init__(self, folders: Sequence[Path], name_of: Callable[[Path], str]) -> None:
        self._folders, self.name_of = [str(each) for each in folders], name_of
        self._files: dict[Path, tuple[str, str, list[Path]]] = {}
        self._in_folders: dict[str, Path | None] = {}

    def reached(self, path: Path) -> list[Path]:
        """It comes first."""
        found = [path]
        for each in found:
            found += [header for header in self._read(each)[2] if header not in found]
        return found

    def texts(self, path: Path) -> dict[str, str]:
        return dict(self._read(each)[:2] for each in self.reached(path))

    def _read(self, path: Path) -> tuple[str, str, list[Path]]:
        if path not in self._files:
            headers: dict[Path, None] = {}

            def rewritten(include: re.Match[str]) -> str:
                header = self._find(include[3].replace("\\", "/"), path)
                if header is None:
                    return include[0]
                headers[header] = None
                return f'{include[1]}"{self.name_of(header)}"'

            self._files[path] = self.name_of(path), INCLUDE.sub(rewritten, read_text(path)), list(headers)
        return self._files[path]

    def _find(self, written: str, includer: Path) -> Path | None:
        if written not in self._in_folders:
            # A name that climbs may do so from a folder that only the project's build files know.
            self._in_folders[written] = _first(self._folders, written) or _first(
                self._folders, re.sub(r"^(\.\./)+", "", written)
            )
        return _first([str(includer.parent)], written) or self._in_folders[written]


def _first(folders: Sequence[str], written: str) -> Path | None:
    found = next(filter(os.path.isfile, (f"{each}/{written}" for each in folders)), None)
    return Path(found).resolve() if found else None


def as_files(texts: Mapping[str, str], *, keeps_others: bool) -> dict[str, str]:
    """As clang is given them. The others are the includes that name none of these texts."""

    def rewritten(include: re.Match[str]) -> str:
        if include[3] in texts:
            return f'{include[1]}"{path_of(include[3])}"'
        return include[0] if keeps_others else ""

    return {path_of(name): INCLUDE.sub(rewritten, text) for name, text in texts.items()}


def read_alone(main: str, texts: Mapping[str, str], first: str, options: Sequence[str]) -> clang.Result:
    """Run clang with no header but these texts, after `first`. It goes on past every error."""
    words = [*_ALONE.split(), *_TERSE.split(), "-include", _FIRST, *options, path_of(main)]
    return clang.run(main, words, as_files(texts, keeps_others=False) | {_FIRST: first})
