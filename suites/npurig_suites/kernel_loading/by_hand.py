"""Files laid out byte by byte, with nothing from npurig's writers, so that a slip they share with the readers shows."""

import struct
from typing import NamedTuple

OLD_VERSION, NEW_VERSION = 0x10000000, 0x20000000
GRAPH, WEIGHTS, TASKS, KERNELS, FLOW_MEMBER, IO_DESCRIPTION = 0, 1, 2, 3, 7, 8


def varint(number):
    number %= 2**64
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def packed(*numbers):
    return b"".join(map(varint, numbers))


def message(fields):
    """Protobuf, from field numbers and values. A dict is a message, and a list is a repeated field."""
    pairs = ((number, item) for number, value in fields.items() for item in (value if type(value) is list else [value]))
    return b"".join(_field(*pair) for pair in pairs)


def _field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    if isinstance(value, float):
        return varint(number << 3 | 5) + struct.pack("<f", value)
    data = message(value) if isinstance(value, dict) else value.encode() if isinstance(value, str) else value
    return varint(number << 3 | 2) + varint(len(data)) + data


def attributes(values):
    return [{1: name, 2: value} for name, value in values.items()]


def graph(*ops, attrs=None, graph_attrs=None):
    root = {1: "root", 6: list(ops), 11: attributes(graph_attrs or {})}
    return message({1: "net", 7: root, 11: attributes(attrs or {})})


def store(*items):
    return b"".join(struct.pack("<3I", 0x5D776EFD, len(name), len(code)) + name + code for name, code in items)


def table(*partitions, wide=True, shift=0):
    """(type, bytes) pairs behind their table. `shift` makes the offsets after the first wrong."""
    entries, body = struct.pack("<Q" if wide else "<I", len(partitions)), b""
    for kind, data in partitions:
        entries += struct.pack("<3Q" if wide else "<3I", kind, len(body) and len(body) + shift, len(data))
        body += data
    return entries + body


def model_file(*tables, wide=True, version=NEW_VERSION, kind=0, dynamic=0, encrypted=0):
    body, header = b"".join(tables), bytearray(256)
    struct.pack_into("<4sII", header, 0, b"IMOD", 256, version)
    struct.pack_into("<BxBx32s", header, 80, encrypted, kind, b"by hand")
    if version == OLD_VERSION:
        header[156:164] = b"1.11.z.0"
    else:
        struct.pack_into("<I8s", header, 156, len(tables), b"1.11.z.0")
    struct.pack_into(*(("<Q", header, 184) if wide else ("<I", header, 76)), len(body))
    header[193] = dynamic
    return bytes(header) + body


class Symbol(NamedTuple):
    name: str
    address: int = 0
    size: int = 64
    info: int = 0x12
    """Global, and a function."""
    visibility: int = 0
    section: int = 1


def elf(*symbols, sections=None, flags=0, machine=0x1029):
    """`sections` are further ones, by name. The code is zeros."""
    symbols = [Symbol(each, 64 * index) if isinstance(each, str) else each for index, each in enumerate(symbols)]
    contents = {".text": bytes(64 * len(symbols)), ".symtab": b"", ".strtab": b"", **(sections or {})}
    names = contents[".strtab"] = "\0".join(["", *contents, *(each.name for each in symbols), ""]).encode()

    def place(name):
        return names.index(f"\0{name}\0".encode()) + 1

    contents[".symtab"] = bytes(24) + b"".join(
        struct.pack("<IBBHQQ", place(each.name), each.info, each.visibility, each.section, each.address, each.size)
        for each in symbols
    )
    body, headers = b"", bytes(64)
    for name, data in contents.items():
        kind, link, entry = {".symtab": (2, 3, 24), ".strtab": (3, 0, 0)}.get(name, (1, 0, 0))
        headers += struct.pack("<IIQQQQIIQQ", place(name), kind, 0, 0, 64 + len(body), len(data), link, 0, 1, entry)
        body += data
    identity = struct.pack("<4sBBB9xHHI", b"\x7fELF", 2, 1, 1, 2, machine, 1)
    layout = struct.pack("<QQQI6H", 0, 0, 64 + len(body), flags, 64, 0, 0, 64, len(contents) + 1, 3)
    return identity + layout + body + headers


def record(kind, layout, *values):
    """One entry of a kernel's metadata."""
    value = struct.pack(layout, *values)
    return struct.pack("<HH", kind, len(value)) + value


def argument_sizes(*sizes):
    return {"__CCE_KernelArgSize": struct.pack(f"<{len(sizes)}I", *sizes)}
