"""Small kernel ELF files for tests. They have symbols and no instructions, so never launch one on a card."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from npurig.device.chips import find_chip
from npurig.kernels.binary import ARCH_BY_FLAGS
from npurig.kernels.blob import to_bytes
from npurig.kernels.elf import AI_CORE, ARG_SIZES, MAGIC

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_PROGRAM_BITS, _SYMBOL_TABLE, _STRING_TABLE = 1, 2, 3
_RELOCATABLE, _EXECUTABLE = 1, 2
_CODE_BYTES = 32
LOCAL_OBJECT, GLOBAL_FUNCTION, WEAK_OBJECT, WEAK_FUNCTION = 0x01, 0x12, 0x21, 0x22


class Symbol(NamedTuple):
    name: str
    kind: int = GLOBAL_FUNCTION


def build_binary(symbols: Sequence[str], *, args_size: int | None = None, soc: str | None = None) -> bytes:
    """An ELF file with these entry points, each of which takes `args_size` bytes of arguments."""
    symbols = [symbols] if isinstance(symbols, str) else symbols
    sizes = {} if args_size is None else {ARG_SIZES: struct.pack("<I", args_size) * len(symbols)}
    return write_elf([Symbol(name) for name in symbols], sizes, soc)


def write_elf(symbols: Sequence[Symbol], extra: Mapping[str, bytes], soc: str | None, *, linked: bool = True) -> bytes:
    """`extra` holds further sections, by name."""
    arch = find_chip(soc).arch if soc else None
    flags = next((flags for flags, each in ARCH_BY_FLAGS.items() if each == arch), 0)
    local = [each for each in symbols if each.kind == LOCAL_OBJECT]
    symbols = [*local, *(each for each in symbols if each.kind != LOCAL_OBJECT)]
    names = dict.fromkeys([".strtab", ".text", ".symtab", ARG_SIZES, *extra])
    strings, places = _string_table([*names, *(each.name for each in symbols)])
    table = bytes(_SYMBOL.size) + b"".join(
        _SYMBOL.pack(places[symbol.name], symbol.kind, 0, 2, index * _CODE_BYTES, _CODE_BYTES)
        for index, symbol in enumerate(symbols)
    )
    sections = {".strtab": strings, ".text": bytes(_CODE_BYTES * len(symbols)), ".symtab": table, **extra}
    tables = {".strtab": (_STRING_TABLE, 0, 0, 0), ".symtab": (_SYMBOL_TABLE, 1, 1 + len(local), _SYMBOL.size)}
    body, headers = b"", bytes(_SECTION.size)
    for name, data in sections.items():
        kind, link, info, entry = tables.get(name, (_PROGRAM_BITS, 0, 0, 0))
        headers += _SECTION.pack(places[name], kind, 0, 0, _HEADER.size + len(body), len(data), link, info, 1, entry)
        body += data
    identity = (MAGIC + b"\2\1\1", _EXECUTABLE if linked else _RELOCATABLE, AI_CORE, 1)
    layout = (_HEADER.size + len(body), flags, _HEADER.size, 0, 0, _SECTION.size, len(sections) + 1, 1)
    return _HEADER.pack(*identity, 0, 0, *layout) + body + headers


def _string_table(names: Iterable[str]) -> tuple[bytes, dict[str, int]]:
    table, places = bytearray(1), {}
    for name in names:
        places[name] = len(table)
        table += to_bytes(name) + b"\0"
    return bytes(table), places
