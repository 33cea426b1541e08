"""Small kernel ELF files for tests. They have symbols and no instructions, so never launch one on a card."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Sequence

from npurig.device.chips import find_chip
from npurig.kernels._binary import ARCH_BY_FLAGS
from npurig.kernels._blob import to_bytes
from npurig.kernels._elf import AI_CORE, ARG_SIZES, MAGIC

_HEADER = struct.Struct("<16sHHIQQQIHHHHHH")
_SECTION = struct.Struct("<IIQQQQIIQQ")
_SYMBOL = struct.Struct("<IBBHQQ")
_PROGRAM_BITS, _SYMBOL_TABLE, _STRING_TABLE = 1, 2, 3
_EXECUTABLE, _GLOBAL_FUNCTION = 2, 0x12
_CODE_BYTES = 32


def build_binary(symbols: Sequence[str], *, args_size: int | None = None, soc: str | None = None) -> bytes:
    """An ELF file with these entry points, each of which takes `args_size` bytes of arguments."""
    symbols = [symbols] if isinstance(symbols, str) else symbols
    arch = find_chip(soc).arch if soc else None
    flags = next((flags for flags, each in ARCH_BY_FLAGS.items() if each == arch), 0)
    names = [".strtab", ".text", ".symtab", ARG_SIZES]
    strings, places = _string_table([*names, *symbols])
    table = bytes(_SYMBOL.size) + b"".join(
        _SYMBOL.pack(places[symbol], _GLOBAL_FUNCTION, 0, 2, index * _CODE_BYTES, _CODE_BYTES)
        for index, symbol in enumerate(symbols)
    )
    sections = [(_STRING_TABLE, strings), (_PROGRAM_BITS, bytes(_CODE_BYTES * len(symbols))), (_SYMBOL_TABLE, table)]
    if args_size is not None:
        sections.append((_PROGRAM_BITS, struct.pack("<I", args_size) * len(symbols)))
    body, headers = b"", bytes(_SECTION.size)
    for name, (kind, data) in zip(names, sections, strict=False):
        link, entry = (1, _SYMBOL.size) if kind == _SYMBOL_TABLE else (0, 0)
        headers += _SECTION.pack(places[name], kind, 0, 0, _HEADER.size + len(body), len(data), link, link, 1, entry)
        body += data
    identity = (MAGIC + b"\2\1\1", _EXECUTABLE, AI_CORE, 1)
    layout = (_HEADER.size + len(body), flags, _HEADER.size, 0, 0, _SECTION.size, len(sections) + 1, 1)
    return _HEADER.pack(*identity, 0, 0, *layout) + body + headers


def _string_table(names: Iterable[str]) -> tuple[bytes, dict[str, int]]:
    table, places = bytearray(1), {}
    for name in names:
        places[name] = len(table)
        table += to_bytes(name) + b"\0"
    return bytes(table), places
