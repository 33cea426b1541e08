"""A folder with an `op_host` and an `op_kernel`: its operators, its sources, and its repository's headers."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path

from npurig.toolchain.cmake import cmake_commands
from npurig.toolchain.includes import Includes
from npurig.toolchain.text import COMMENT, read_text, sources_under

SOURCE_SUFFIXES = (".cpp", ".cc", ".cxx")
CHIP_FOLDERS = {3510: ("arch35",), 2201: ("arch22", "arch32"), 2002: ("arch20",), 3002: ("arch30",)}
_CHIP_FOLDER = re.compile(r"arch\d+")
_DEEPEST_OPERATOR = 4
_HOST_HEADERS = (
    *(".", "include", "inc", "common/inc", "common/inc/op_host", "common/include", "utils/inc"),
    "third_party/json/include",
)
_KERNEL_HEADERS = ("common/op_kernel", "common/include/kernel", "utils/inc/kernel", "common/include", "utils/inc")
_OPBASE_HEADERS = ("include", "include/op_common", "include/op_common/op_host", "pkg_inc", "pkg_inc/op_common")
_OTHER_PARTS = {"op_api", "tests", "build", "build_out"}
_NOT_BUILT = {*_OTHER_PARTS, "test", "stub", "stubs", "third_party"}
_OF_ACLNN = re.compile(r'#\s*include\s*["<](?:opdev|aclnn\w*|gtest)/|#\s*include\s*["<]aclnn_')
_ADDED = re.compile(r"\bOP_ADD\s*\(\s*(\w+)")
_REGISTERS_TILING = re.compile(r"\bIMPL_OP(?:_OPTILING)?\s*\(|\bSetTiling\s*\(")


def plain_name(name: str) -> str:
    """An operator's type, its file and its entry differ only in letter case and underscores."""
    return name.replace("_", "").lower()


class OperatorFolder:
    def __init__(self, home: Path, include_dirs: Sequence[Path] = (), opbase: Path | None = None) -> None:
        self.home, self._include_dirs, self._opbase = home.resolve(), list(include_dirs), opbase and opbase.resolve()
        self._code: dict[Path, str] = {}

    @cached_property
    def root(self) -> Path:
        """The repository: the highest folder nearby that takes part in the build."""
        found = self.home
        for folder in [self.home, *self.home.parents][: _DEEPEST_OPERATOR + 1]:
            if (folder / "CMakeLists.txt").is_file():
                found = folder
            if (folder / ".git").exists():
                break
        return found

    @cached_property
    def opbase(self) -> Path | None:
        """As given, or else where the repository's own build would look."""
        usual = [self.root / "third_party/opbase", *(each / "opbase" for each in self.root.parents[:2])]
        return self._opbase or next((each for each in usual if (each / "include/op_common").is_dir()), None)

    def _lent(self, names: Sequence[str]) -> list[Path]:
        above = [each for each in self.home.parents if each.is_relative_to(self.root)]
        return [folder / name for folder in [self.home, *above] for name in names if (folder / name).is_dir()]

    @cached_property
    def kernel_folders(self) -> list[Path]:
        of_opbase = [self.opbase / "pkg_inc", self.opbase / "pkg_inc/op_common"] if self.opbase else []
        return [*self._include_dirs, *self._lent(_KERNEL_HEADERS), *filter(Path.is_dir, of_opbase)]

    @cached_property
    def includes(self) -> Includes:
        """For host code. A file's name is the same whichever operator reads it, so they share what is compiled."""
        own = [each / "op_host" for each in (self.home, *self.dependencies)]
        of_opbase = [self.opbase / each for each in _OPBASE_HEADERS if self.opbase]
        # "op_host/tiling_base.h" means the repository's, even in an operator that has a file of that name.
        lent = sorted(self._lent(_HOST_HEADERS), key=lambda folder: folder == self.home)
        shared = [*of_opbase, *lent] if self._builds_with_opbase else [*lent, *of_opbase]
        return Includes([*self._include_dirs, own[0], *shared, *own[1:]], self._name)

    @property
    def _builds_with_opbase(self) -> bool:
        """Such a build searches opbase before its own folders, and some headers are in both."""
        variables = (each / "variables.cmake" for each in self._lent(["cmake"]))
        return any("OPBASE_INC_DIRS" in read_text(each) for each in variables if each.is_file())

    def stray_header(self, written: str) -> Path | None:
        """A folder near the operator or the repository's root in which this include would be found."""
        return next((each for each in self._near_folders if (each / written).is_file()), None)

    @cached_property
    def _near_folders(self) -> list[Path]:
        below = [*self.home.glob("**/"), *self.root.glob("*/"), *self.root.glob("*/*/")]
        return [each for each in below if _NOT_BUILT.isdisjoint(each.relative_to(self.root).parts)]

    def _name(self, path: Path) -> str:
        if self.opbase and path.is_relative_to(self.opbase):
            return f"opbase/{path.relative_to(self.opbase).as_posix()}"
        return os.path.relpath(path, self.root)

    def code(self, path: Path) -> str:
        """Without comments."""
        if path not in self._code:
            self._code[path] = re.sub(COMMENT, "", read_text(path))
        return self._code[path]

    def _sources(self, folders: Iterable[Path]) -> list[Path]:
        return [
            path
            for folder in filter(Path.is_dir, folders)
            for path in sources_under(folder, *SOURCE_SUFFIXES)
            if _OTHER_PARTS.isdisjoint(path.relative_to(folder).parts) and not _OF_ACLNN.search(self.code(path))
        ]

    @cached_property
    def own_sources(self) -> list[Path]:
        return self._sources([self.home / "op_host"])

    @cached_property
    def types(self) -> dict[str, list[Path]]:
        """The operators that it defines, each with the files that do."""
        found: dict[str, list[Path]] = {}
        for path in self.own_sources:
            for name in _ADDED.findall(self.code(path)):
                found.setdefault(name, []).append(path)
        return found

    @cached_property
    def dependencies(self) -> list[Path]:
        """The folders that its CMake files name, and those that theirs do."""
        found = [self.home]
        for home in found:
            lists = filter(Path.is_file, (home / "CMakeLists.txt", home / "op_host/CMakeLists.txt"))
            for name in (
                name for path in lists for each in cmake_commands(path) for name in each.after("DEPENDENCIES")
            ):
                if re.fullmatch(r"\w+", name):
                    places = itertools.chain([home.parent / name], sorted(self.root.glob(f"*/{name}")))
                    found += {*itertools.islice(filter(Path.is_dir, places), 1)} - {*found}
        return found[1:]

    def chip_folder(self, path: Path) -> str | None:
        """The `archNN` that a file lies in."""
        return next(filter(_CHIP_FOLDER.fullmatch, Path(self._name(path)).parts), None)

    def host_sources(self, operator: str | None, arch: int | None) -> list[Path]:
        """Its own, and those of its dependencies that name it. What lies in the chip's folder comes last."""
        word = re.compile(rf"\b{re.escape(operator or '')}\b")
        others = {path for name, paths in self.types.items() if name != operator for path in paths}
        # Operators may have a subfolder each.
        homes = {path.parent for path in others} - {path.parent for path in self.types.get(operator or "", ())}
        others |= {each for each in self.own_sources if each.parent in homes - {self.home / "op_host"}}
        own = [each for each in self.own_sources if not operator or each not in others or word.search(self.code(each))]
        lent = self._sources(each / "op_host" for each in self.dependencies) if operator else []
        naming = [each for each in lent if word.search(self.code(each)) and not _ADDED.search(self.code(each))]
        every = [*naming, *own]
        for_chip = [each for each in every if self.chip_folder(each) in CHIP_FOLDERS.get(arch or 0, ())]
        if set(for_chip) & set(self.types.get(operator or "", ())):  # then the chip has a whole project of its own
            return for_chip
        chosen = [*(each for each in every if not self.chip_folder(each)), *for_chip]
        # A project may give a chip the folder of another.
        return chosen if not arch or any(_REGISTERS_TILING.search(self.code(each)) for each in chosen) else every

    def spare_sources(self, headers: Iterable[Path]) -> list[Path]:
        """Those that may define what these headers declare, the nearest first."""
        hosts = [folder for each in headers for folder in each.parents if folder.name == "op_host"]
        folders = [each / "op_host" for each in (self.home, *self.dependencies)]
        folders += [each for each in hosts if not (self.opbase and each.is_relative_to(self.opbase))]
        folders += self._lent(["common/src/op_host", "common/src/tiling_base"])
        return self._sources(dict.fromkeys([*folders, *([self.opbase / "src/op_common"] if self.opbase else [])]))
