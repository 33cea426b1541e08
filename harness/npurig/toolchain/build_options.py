"""The options by which a project's own build changes what a kernel must do for itself."""

from __future__ import annotations

import os
import re
from collections.abc import Iterator, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

import msgspec

from npurig.device.chips import Chip
from npurig.device.errors import InputError
from npurig.toolchain.cmake import CMakeCommand, cmake_commands
from npurig.toolchain.projects import kernel_folder
from npurig.toolchain.text import read_text

AUTO_SYNC_OFF = "--cce-auto-sync=off"
NO_FINAL_FLUSH = "--cce-no-dcache-flush"
_SPELLINGS = {
    AUTO_SYNC_OFF: re.compile(r"--cce-auto-sync=(?:off|false)\b"),
    NO_FINAL_FLUSH: re.compile(r"--cce-no-dcache-flush\b(?!=false)|-cce-aicore-dcci-before-kernel-end=false\b"),
}
_OPERATOR_TABLE = "scripts/kernel/binary_config/ascendc_config.json"
_NAME_SOURCES = ("add_executable", "add_library", "ascendc_library", "target_sources")


class _Entry(msgspec.Struct):
    name: str
    compute_units: list[str] = []
    auto_sync: bool | dict[str, bool] = True
    compile_options: dict[str, list[str]] = {}


def build_options(kernel: Path, chip: Chip, auto_sync: bool | None = None) -> tuple[str, ...]:
    """What to add to the options of a kernel's `Source`. With `auto_sync` None, that too is as the project has it."""
    found = project_options(kernel, chip).keys()
    off = AUTO_SYNC_OFF in found if auto_sync is None else not auto_sync
    return (*([AUTO_SYNC_OFF] if off else []), *sorted(found - {AUTO_SYNC_OFF}))


def project_options(kernel: Path, chip: Chip) -> dict[str, Path]:
    """Those of `AUTO_SYNC_OFF` and `NO_FINAL_FLUSH` that a kernel is built with, each with the file that says so."""
    return {option: file for file, words in _Build(kernel.resolve(), chip).options() for option in known_options(words)}


def known_options(words: Sequence[str]) -> list[str]:
    return [option for option, spelling in _SPELLINGS.items() if any(map(spelling.search, words))]


def _plain(name: str) -> str:
    """An operator's type and its folder differ only in letter case and underscores."""
    return name.replace("_", "").lower()


class _Build:
    def __init__(self, kernel: Path, chip: Chip) -> None:
        self._kernel, self._unit = kernel, f"ascend{chip.family.lower()}"
        home = kernel_folder(kernel)
        self._own_folders = [home, home.parent, home.parent / "op_host"] if home else []
        self._names = {_plain(kernel.stem.removesuffix("_apt"))}
        if home:
            definitions = sorted((home.parent / "op_host").glob(f"{home.parent.name}_def.cpp"))
            types = [name for path in definitions for name in re.findall(r"\bOP_ADD\(\s*(\w+)", read_text(path))]
            self._names |= set(map(_plain, types or [home.parent.name]))

    def options(self) -> Iterator[tuple[Path, list[str]]]:
        for folder in dict.fromkeys([*self._folders_above(), *self._own_folders]):
            if (path := folder / "CMakeLists.txt").is_file():
                yield path, list(self._from_cmake(cmake_commands(path), folder))
            if self._own_folders and (path := folder / _OPERATOR_TABLE).is_file():
                yield path, list(self._from_table(path))

    def _folders_above(self) -> Iterator[Path]:
        for folder in self._kernel.parents:
            yield folder
            if (folder / ".git").exists():
                return

    def _from_table(self, path: Path) -> Iterator[str]:
        try:
            entries = msgspec.json.decode(read_text(path), type=list[_Entry])
        except msgspec.DecodeError as error:
            raise InputError(f"{path}: {error}") from None
        for entry in entries:
            if _plain(entry.name) in self._names and self._unit in entry.compute_units:
                syncs = entry.auto_sync
                if not (syncs.get(self._unit, True) if isinstance(syncs, dict) else syncs):
                    yield AUTO_SYNC_OFF
                yield from entry.compile_options.get(self._unit, ())

    def _from_cmake(self, commands: list[CMakeCommand], folder: Path) -> Iterator[str]:
        if folder in self._own_folders:
            yield from self._from_kernel_sources([each for each in commands if each.name == "add_kernel_sources"])
        for command in commands:
            if known_options(command.words) and self._applies(command, commands, folder):
                yield from command.words

    def _from_kernel_sources(self, commands: list[CMakeCommand]) -> Iterator[str]:
        """Settings for this chip take the place of those for every chip."""
        for_all = [each for each in commands if not each.after("COMPUTE_UNITS")]
        for chosen in ([each for each in commands if self._unit in each.after("COMPUTE_UNITS")], for_all):
            words = [word for each in chosen for word in each.after("OPTIONS")]
            if any(word.lower() == "false" for each in chosen for word in each.after("AUTO_SYNC")):
                words.append(AUTO_SYNC_OFF)
            if words:
                yield from words
                return

    def _applies(self, command: CMakeCommand, commands: list[CMakeCommand], folder: Path) -> bool:
        first = command.words[0]
        match command.name:
            case "add_ops_compile_options" | "npu_op_kernel_options":
                units = [each.lower() for each in command.after("COMPUTE_UNIT")]
                if units and not any(each.startswith(self._unit) for each in units):
                    return False
                if "OP_NAME" in command.words and folder in self._own_folders:
                    return True
                return any(each == "ALL" or _plain(each) in self._names for each in command.words[:2])
            case "ascendc_compile_options" | "target_compile_options":
                naming = [each for each in commands if each.name in _NAME_SOURCES and each.words[:1] == [first]]
                return self._is_among([word for each in naming for word in each.words[1:]], folder)
            case "set_source_files_properties":
                return self._is_among(command.words, folder)
            case "set":
                return first.startswith("CMAKE_")
            case "string":
                return first == "APPEND" and command.words[1].startswith("CMAKE_")
        return command.name in ("add_compile_options", "add_definitions")

    def _is_among(self, words: list[str], folder: Path) -> bool:
        """A list that names no file, as when another file sets it, is taken to hold those beside it."""
        patterns = [re.sub(r"\$\{\w*\}", "*", each).removeprefix("./") for each in words if re.search(r"\.\w+$", each)]
        if not patterns:
            return folder == self._kernel.parent
        relative = os.path.relpath(self._kernel, folder)
        return any(fnmatchcase(name, each) for each in patterns for name in (relative, f"/{relative}"))
