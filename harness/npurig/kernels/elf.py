"""A kernel's ELF file: its entry points, as CANN's runtime finds them, and the metadata beside them."""

from __future__ import annotations

import io
import re
import struct
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from npurig.kernels.problems import quoted

MAGIC = b"\x7fELF"
AI_CORE, _AI_CPU = 0x1029, 183
ARG_SIZES = "__CCE_KernelArgSize"
_FILE_META = ".ascend.meta"
META = ".ascend.meta."
_SYNC_ADDRESS_IN_A_GLOBAL = (4, struct.pack("<I", 2))  # a record of the file's metadata
_MIX_SUFFIX = re.compile(r"_mix_ai[cv]$")
_KEY = re.compile(r"(?:^|_)([0-9]{1,20})$")
_RECORD_HEAD = struct.Struct("<HH")
_SYMBOL_BYTES = 24

_CORE_TYPES = {1: "ai-core", 2: "cube", 3: "vector", 4: "mix", 5: "mix", 6: "cube", 7: "vector"}
_WORDS = {
    2: "cross_core_sync",
    7: "ub_bytes",
    8: "scalar_stack_bytes",
    9: "warp_stack_bytes",
    10: "divergent_warp_stack_bytes",
    11: "early_start",
    12: "vector_kind",
    13: "deterministic",
    15: "blocks",
    16: "parameters",
}


class ElfError(Exception):
    """Bytes that the runtime would not take for a kernel. Callers add the file's name."""


@dataclass(frozen=True)
class Function:
    """An entry point. The cube and vector halves of a mixed kernel are two `symbols` of one function.

    `args_size` is in bytes. It and `core_type` are None where the file does not say.
    """

    name: str
    tiling_key: int | None
    symbols: tuple[str, ...]
    code_size: int
    args_size: int | None
    core_type: str | None
    metadata: Mapping[str, Any] = field(default_factory=dict, repr=False)
    _stated_type: int | None = field(default=None, repr=False)
    """The type as its metadata numbers it, which says more than `core_type`."""


@dataclass(frozen=True)
class Elf:
    ai_cpu: bool
    flags: int
    functions: tuple[Function, ...]
    flaws: tuple[str, ...]
    """Damage to metadata, which leaves the functions usable."""
    sync_address_is_global: bool
    """Whether the runtime stores the address for synchronisation in a variable, and not among the arguments."""

    @property
    def names(self) -> set[str]:
        """Of the functions, and of their halves."""
        return {name for each in self.functions for name in (each.name, *each.symbols)}


def read_elf(data: bytes) -> Elf:
    from elftools.elf.elffile import ELFFile  # slow to import, and many models are read without it

    if not data.startswith(MAGIC):
        raise ElfError(f"it starts with {data[:4]!r}, and an ELF file with {MAGIC!r}")
    try:
        return _read(ELFFile(io.BytesIO(data)), data)
    except ElfError:
        raise
    except Exception as error:  # on damage, pyelftools lets out whatever the code below it raises
        raise ElfError(f"its ELF structure is damaged or cut short ({quoted(str(error))})") from None


def _read(file: Any, data: bytes) -> Elf:
    (machine,) = struct.unpack_from("<H", data, 18)
    if file.elfclass != 64 or not file.little_endian or machine not in (AI_CORE, _AI_CPU):
        raise ElfError(f"it is a {file.elfclass}-bit ELF file for the machine {file['e_machine']}, not for an NPU")
    sections = list(file.iter_sections())
    contents = {section.name: _contents(section, data) for section in sections}
    table = next((section for section in sections if section["sh_type"] == "SHT_SYMTAB"), None)
    if table is None or table["sh_entsize"] != _SYMBOL_BYTES:
        raise ElfError("it has no symbol table")
    entries = sorted(filter(_is_entry, table.iter_symbols()), key=lambda each: (each["st_shndx"], each["st_value"]))
    flaws: list[str] = []
    sizes = _args_sizes(contents.get(ARG_SIZES), len(entries), flaws)
    halves: dict[str, list[tuple[Any, int | None]]] = {}
    for symbol, size in zip(entries, sizes, strict=True):
        halves.setdefault(_MIX_SUFFIX.sub("", symbol.name), []).append((symbol, size))
    functions = tuple(_function(name, parts, contents, flaws) for name, parts in halves.items())
    is_global = False
    try:
        is_global = _SYNC_ADDRESS_IN_A_GLOBAL in _raw_records(contents.get(_FILE_META, memoryview(b"")))
    except struct.error:
        flaws.append(f"a record of {quoted(_FILE_META)} has the wrong length")
    return Elf(machine == _AI_CPU, file["e_flags"], functions, tuple(flaws), is_global)


def tiling_key(function: str) -> int | None:
    """The digits after the name's last underscore."""
    match = _KEY.search(function)
    return int(match[1]) if match and int(match[1]) < 2**64 else None


def _contents(section: Any, data: bytes) -> memoryview:
    start, size = section["sh_offset"], 0 if section["sh_type"] == "SHT_NOBITS" else section["sh_size"]
    if size and start + size > len(data):
        raise ElfError(f"its section {quoted(section.name)} ends at byte {start + size}, and the file at {len(data)}")
    return memoryview(data)[start : start + size]


def _is_entry(symbol: Any) -> bool:
    exported = symbol["st_info"]["bind"] == "STB_GLOBAL" and symbol["st_other"]["visibility"] != "STV_HIDDEN"
    return exported and symbol["st_info"]["type"] == "STT_FUNC" and isinstance(symbol["st_shndx"], int)


def _args_sizes(section: memoryview | None, count: int, flaws: list[str]) -> tuple[int | None, ...]:
    if section is not None and len(section) == 4 * count:
        return struct.unpack(f"<{count}I", section)
    if section and len(section) == 8 * count:
        # A mixed kernel that was cut back to one half keeps the sizes of both, in an order that no real file shows.
        sizes = set(struct.unpack(f"<{2 * count}I", section))
        return (sizes.pop() if len(sizes) == 1 else None,) * count
    if section is not None:
        flaws.append(f"{ARG_SIZES} has {len(section)} bytes, and {count} entry points need {4 * count}")
    return (None,) * count


def _function(
    name: str, halves: list[tuple[Any, int | None]], contents: Mapping[str, memoryview], flaws: list[str]
) -> Function:
    symbols = tuple(symbol.name for symbol, _ in halves)
    metadata: dict[str, Any] = {}
    for section in (META + symbol for symbol in symbols):
        try:
            metadata |= dict(_records(contents.get(section, memoryview(b""))))
        except struct.error:
            flaws.append(f"a record of {quoted(section)} has the wrong length")
    stated_type = metadata.pop("type", None)
    core_type = _CORE_TYPES.get(stated_type) or ("mix" if symbols != (name,) else None)
    code_size = sum(symbol["st_size"] for symbol, _ in halves)
    return Function(name, tiling_key(name), symbols, code_size, halves[0][1], core_type, metadata, stated_type)


def _raw_records(section: memoryview) -> Iterator[tuple[int, bytes]]:
    position = 0
    while position < len(section):
        kind, length = _RECORD_HEAD.unpack_from(section, position)
        (value,) = struct.unpack_from(f"{length}s", section, position + _RECORD_HEAD.size)
        position += _RECORD_HEAD.size + length
        yield kind, value


def _records(section: memoryview) -> Iterator[tuple[str, Any]]:
    for kind, value in _raw_records(section):
        if kind == 1:
            yield "type", struct.unpack_from("<I", value)[0]
        elif kind == 3:
            yield "task_ratio", "{}:{}".format(*struct.unpack_from("<HH", value))
        elif kind == 14:
            flag, entry = struct.unpack_from("<B3xQ", value)
            yield "entry", None if flag & 0x80 else entry
        elif kind in _WORDS:
            yield _WORDS[kind], struct.unpack_from("<I", value)[0]
