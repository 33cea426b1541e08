"""A compiled kernel: an ELF file and, where there is one, the `.json` beside it."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import product
from pathlib import Path
from typing import Any

import msgspec

from npurig.device.chips import CHIPS, Chip
from npurig.device.errors import InputError, UnsupportedError
from npurig.files.paths import files_under, user_path
from npurig.kernels.elf import Elf, ElfError, Function, read_elf
from npurig.kernels.problems import BinaryError, Problem, quoted

_LARGEST_BINARY = 1 << 30
_LARGEST_JSON = 64 << 20
_MOST_NAMES = 4
_ARCH_WITH_SYNC_ADDRESS = 2201
_MIXED_TYPES = (4, 5)
_TYPES_THAT_LEAVE_IT_TO_THE_NAME = (None, 1)

# ELF flags, as seen in real files. Kernels from ATC 1.82 and before have none.
ARCH_BY_FLAGS = {
    0x860000: 1001,
    0x8A0000: 2002,
    0x930000: 2201,
    0x940000: 2201,
    0x950000: 3002,
    0x990000: 3510,
    0x9A0000: 3510,
}
_CHIP_BY_FOLDER = {f"ascend{chip.family.lower()}": chip for chip in reversed(CHIPS.values())}
_CORE_BY_MAGIC = {
    "RT_DEV_BINARY_MAGIC_ELF": "ai-core",
    "RT_DEV_BINARY_MAGIC_ELF_AIVEC": "vector",
    "RT_DEV_BINARY_MAGIC_ELF_AICUBE": "cube",
    "RT_DEV_BINARY_MAGIC_ELF_AICPU": "ai-cpu",
    "FFTS_BINARY_MAGIC_ELF_MIX_AIC": "mix",
    "FFTS_BINARY_MAGIC_ELF_MIX_AIV": "mix",
}


class _Listed(msgspec.Struct, rename="camel"):
    kernel_name: str = ""


class _Sidecar(msgspec.Struct, rename="camel"):
    """The fields of the `.json` that are checked."""

    kernel_name: str | None = None
    magic: str | None = None
    core_type: str | None = None
    sha256: str | None = None
    debug_options: str = ""
    kernel_list: list[_Listed] = []


@dataclass(frozen=True)
class Binary:
    """From `read_binary`. `metadata` is the `.json`, and `families` is empty if the chip cannot be told."""

    origin: str
    name: str
    sha256: str
    core_type: str | None
    families: tuple[str, ...]
    functions: tuple[Function, ...] = field(repr=False)
    problems: tuple[Problem, ...]
    metadata: Mapping[str, Any] = field(repr=False)
    data: bytes = field(repr=False)
    json: bytes | None = field(repr=False)
    _sync_address_is_global: bool = field(default=False, repr=False)

    def find(self, function: str | int) -> Function | None:
        """The function with this name or tiling key. As in the runtime, a name has its key and no mix suffix."""
        return next((each for each in self.functions if function in (each.name, each.tiling_key)), None)

    def runtime_args_size(self, function: Function, chip: Chip) -> int:
        """The bytes of `args_size` that CANN's runtime fills, before the caller's: an address for synchronisation."""
        asked = 1 in (self.metadata.get("intercoreSync"), function.metadata.get("cross_core_sync"))
        named_mixed = function.symbols != (function.name,) and function._stated_type in _TYPES_THAT_LEAVE_IT_TO_THE_NAME
        synchronises = asked or named_mixed or function._stated_type in _MIXED_TYPES
        return 8 if synchronises and chip.arch == _ARCH_WITH_SYNC_ADDRESS and not self._sync_address_is_global else 0

    @property
    def _leaves_cores_unstated(self) -> bool:
        """Whether some function's kind of core is given neither by its own metadata nor by the `.json`."""
        return "magic" not in self.metadata and any(each._stated_type is None for each in self.functions)

    def runs_on(self, chip: Chip) -> bool:
        return not self.families or chip.family in self.families

    def check_chip(self, chip: Chip) -> None:
        if not self.runs_on(chip):
            families = " or ".join(self.families)
            raise UnsupportedError(f"{self.origin} is machine code for the {families} family, and this is {chip.name}")


def read_binary(
    source: str | os.PathLike[str] | bytes | bytearray | memoryview, metadata: bytes | None = None, *, name: str = ""
) -> Binary:
    """Read a kernel from its bytes, or from the path of its `.o` or `.json`. `name` is what messages call bytes."""
    if isinstance(source, bytes | bytearray | memoryview):
        return _read(bytes(source), metadata, name or "the kernel", None)
    given = user_path(source)
    path = _code_file(given)
    data = _read_file(path, _LARGEST_BINARY)
    sidecar = given if given != path else _sibling(path, ".json")
    if metadata is None and (sidecar == given or sidecar.exists()):
        metadata = _read_file(sidecar, _LARGEST_JSON)
    # Operator packages keep kernels in kernel/<chip>/.../<operator>/.
    folders = [folder.name.lower() for folder in path.absolute().parents if folder.parent.name == "kernel"]
    return _read(data, metadata, str(path), next(filter(None, map(_CHIP_BY_FOLDER.get, folders)), None))


def find_binaries(source: str | os.PathLike[str]) -> list[Path]:
    """Every `.o` below a folder, or the one that a file is or describes."""
    path = user_path(source)
    if not path.is_dir():
        return [_code_file(path)]
    found = files_under(path, ".o")
    if not found:
        raise InputError(f"{path} holds no kernel: no file below it ends in .o")
    return found


def _code_file(path: Path) -> Path:
    return _sibling(path, ".o") if path.suffix.lower() == ".json" else path


def _sibling(path: Path, suffix: str) -> Path:
    """The other file of a pair, with its suffix in any letter case. If there is none, the name that it should have."""
    spellings = map("".join, product(*zip(suffix, suffix.upper(), strict=True)))
    return next(filter(Path.exists, map(path.with_suffix, spellings)), path.with_suffix(suffix))


def _read_file(path: Path, limit: int) -> bytes:
    try:
        if not path.is_file():
            raise BinaryError(str(path), "it is not a regular file" if path.exists() else "no such file")
        if path.stat().st_size > limit:
            raise BinaryError(str(path), f"it is larger than npurig's limit of {limit >> 20} MiB")
        return path.read_bytes()
    except OSError as error:
        raise BinaryError(str(path), error.strerror or str(error)) from None


def _read(data: bytes, text: bytes | None, origin: str, folder_chip: Chip | None) -> Binary:
    digest = hashlib.sha256(data).hexdigest()
    problems: list[Problem] = []
    metadata, sidecar = _read_sidecar(text, problems)
    if sidecar.sha256 is not None and sidecar.sha256.lower() != digest:
        problems.append(Problem("checksum", f"its SHA-256 is {digest}, and its .json gives {quoted(sidecar.sha256)}"))
    try:
        elf = read_elf(data)
    except ElfError as error:
        changed = any(problem.kind == "checksum" for problem in problems)
        detail = f"{error}; it fails the checksum in its .json" if changed else str(error)
        raise BinaryError(origin, detail, digest, changed=changed) from None
    problems += _check(elf, sidecar)
    arch = ARCH_BY_FLAGS.get(elf.flags) or (folder_chip.arch if folder_chip else None)
    families = tuple(dict.fromkeys(chip.family for chip in CHIPS.values() if chip.arch == arch))
    if folder_chip and folder_chip.family not in families:
        detail = f"it lies in the folder for the {folder_chip.family}, and its code is for the {' or '.join(families)}"
        problems.append(Problem("wrong-chip", detail))
    core_type = _core_type(elf, sidecar)
    functions = tuple(replace(each, core_type=each.core_type or core_type) for each in elf.functions)
    name = sidecar.kernel_name or Path(origin).stem
    described = (origin, name, digest, core_type, families, functions, tuple(problems), metadata)
    return Binary(*described, data, text, elf.sync_address_is_global)


def _read_sidecar(text: bytes | None, problems: list[Problem]) -> tuple[dict[str, Any], _Sidecar]:
    if text is not None:
        try:
            metadata = msgspec.json.decode(text.decode("utf-8-sig"))  # as strict as CANN's parser
            return metadata, msgspec.convert(metadata, _Sidecar)
        except (ValueError, RecursionError, msgspec.DecodeError) as error:
            problems.append(Problem("bad-json", f"its .json cannot be read: {error}"))
    return {}, _Sidecar()


def _core_type(elf: Elf, sidecar: _Sidecar) -> str | None:
    if elf.ai_cpu:
        return "ai-cpu"
    kinds = {each.core_type for each in elf.functions}
    if sidecar.core_type == "MIX" or "mix" in kinds:
        return "mix"
    return _CORE_BY_MAGIC.get(sidecar.magic or "") or (kinds.pop() if len(kinds) == 1 else None)


def _check(elf: Elf, sidecar: _Sidecar) -> Iterator[Problem]:
    yield from (Problem("bad-metadata", flaw) for flaw in elf.flaws)
    if not elf.functions:
        yield Problem("no-function", "it has no global function, so nothing in it can be launched")
    if sidecar.magic is not None and sidecar.magic not in _CORE_BY_MAGIC:
        yield Problem("unknown-magic", f"its .json gives the magic {quoted(sidecar.magic)}, which CANN does not know")
    if "printf" in sidecar.debug_options:
        yield Problem("debug-build", "its .json has printf among the debugOptions, and CANN refuses to load that")
    listed = {each.kernel_name for each in sidecar.kernel_list} - {""}
    if absent := sorted(listed - elf.names):
        yield Problem("function-mismatch", f"its .json lists {_some(absent)}, which the binary lacks")
    unlisted = [each.name for each in elf.functions if listed.isdisjoint((each.name, *each.symbols))]
    if listed and unlisted:
        yield Problem("function-mismatch", f"the binary has {_some(unlisted)}, which its .json does not list")
    for each in elf.functions:
        entry = each.metadata.get("entry")
        if None not in (entry, each.tiling_key) and entry != each.tiling_key:
            yield Problem("bad-metadata", f"the metadata of {quoted(each.name)} gives the tiling key {entry}")


def _some(names: list[str]) -> str:
    rest = f" and {len(names) - _MOST_NAMES} more" if len(names) > _MOST_NAMES else ""
    return ", ".join(map(quoted, names[:_MOST_NAMES])) + rest
