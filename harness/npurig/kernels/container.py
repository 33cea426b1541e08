"""The outer layer of an `.om` file: a header, then one partition table and its data per submodel."""

from __future__ import annotations

import struct
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from npurig.device.errors import NotModelledError
from npurig.kernels.blob import Blob, to_bytes, to_text
from npurig.kernels.problems import BAD_CONTAINER, GE_FAILURE, NO_HEADER, OVERRUN, ModelError, Problem

MAGIC = b"IMOD"
VERSION_1 = 0x10000000
VERSION_2 = 0x20000000
_HEADER_SIZE = 256
_MAX_PARTITIONS = 8  # 7 before CANN 9.1
_MAX_FLOW_PARTITIONS = 4096

_MODEL_TYPES = {0: "ir", 1: "standard", 2: "tiny", 3: "flow", 4: "lite", 5: "bundle"}
_PARTITION_KINDS = {
    0: "graph",
    1: "weights",
    2: "tasks",
    3: "kernels",
    4: "aicpu-kernels",
    5: "host-libraries",
    6: "flow-model",
    7: "flow-submodel",
    8: "io-description",
    9: "static-tasks",
    10: "dynamic-tasks",
    11: "task-parameters",
    12: "tiling-data",
    20: "preload-description",
    21: "preload-queue",
    22: "preload-arguments",
    23: "preload-extension",
    24: "bundle-model",
    25: "bundle-variables",
    26: "custom-ops",
}
_PARTITION_TYPES = {kind: number for number, kind in _PARTITION_KINDS.items()}


class _Fields(NamedTuple):
    magic: bytes
    header_size: int
    version: int
    length_32: int
    encrypted: int
    model_type: int
    name: bytes
    submodel_count: int
    length_64: int
    dynamic: int


_HEADER = struct.Struct("<4sII64xIBxBx32s40xI24xQxB62x")
# By width: the table's head (count) and one entry (type, offset, size).
_TABLES = {32: (struct.Struct("<I"), struct.Struct("<III")), 64: (struct.Struct("<I4x"), struct.Struct("<I4xQQ"))}


@dataclass(frozen=True)
class Header:
    """A model's first 256 bytes. `name` is cut to 31 bytes; `table_bits` is the width of the partition tables."""

    version: int
    model_type: str
    name: str
    submodel_count: int
    dynamic: bool
    table_bits: int


@dataclass(frozen=True)
class Partition:
    """One part of a submodel. GE finds it by adding up sizes, and ignores `stated_offset`."""

    kind: str
    data: Blob
    stated_offset: int


def read_header(file: Blob) -> Header:
    start = file.part(0, min(file.size, 4096)).read()
    _refuse_other_formats(start, file.origin)
    if file.size < _HEADER_SIZE:
        raise ModelError(file.origin, f"it has {file.size} bytes, and the header alone takes {_HEADER_SIZE}", NO_HEADER)
    fields = _Fields._make(_HEADER.unpack_from(start))
    model_type = _MODEL_TYPES.get(fields.model_type, f"type-{fields.model_type}")
    if fields.encrypted == 1:
        raise ModelError(file.origin, "its header says that it is encrypted")
    if model_type == "bundle":
        raise NotModelledError(f"{file.origin} is a bundle of models, which npurig does not read")
    if model_type == "flow" and not fields.length_64 and _starts_with_narrow_table(start[_HEADER_SIZE:]):
        raise NotModelledError(f"{file.origin} is a model for phones (HiAI), which neither CANN nor npurig reads")
    stated = _HEADER_SIZE + (fields.length_64 or fields.length_32)
    if stated != file.size:
        cause = "it is cut short" if file.size < stated else "it is too long"
        raise ModelError(file.origin, f"{cause}: its header gives {stated} bytes and it has {file.size}", BAD_CONTAINER)
    # Version 1 has no count. Its platform text lies there.
    dynamic = fields.version >= VERSION_2 and (fields.submodel_count > 1 or fields.dynamic == 1)
    return Header(
        version=fields.version,
        model_type=model_type,
        name=to_text(fields.name.partition(b"\0")[0]),
        submodel_count=fields.submodel_count if dynamic else 1,
        dynamic=dynamic,
        table_bits=64 if fields.length_64 or model_type == "flow" else 32,
    )


def _refuse_other_formats(start: bytes, origin: str) -> None:
    if MAGIC.startswith(start[:4]):
        return
    if start.startswith(b"PK\x03\x04"):
        raise NotModelledError(f"{origin} is a ZIP archive, such as an om2 model, which npurig does not read")
    if start.startswith(b"PICO"):
        raise NotModelledError(f"{origin} is a HiSilicon SVP (PICO) model, which neither CANN nor npurig reads")
    detail = f"it starts with {start[:4]!r}, not {MAGIC!r}"
    if start.startswith(b"version https://git-lfs"):
        detail = "it is a Git LFS pointer; run `git lfs pull`"
    elif len(start) >= _HEADER_SIZE and len(zlib.compress(start)) >= len(start):
        detail += ", and its bytes look random, so it is probably encrypted or compressed"
    raise ModelError(origin, detail, NO_HEADER if len(start) < _HEADER_SIZE else BAD_CONTAINER)


def _starts_with_narrow_table(body: bytes) -> bool:
    """True if the second entry of a 32-bit table begins where the first ends. In a 64-bit table that is padding."""
    if len(body) < 28:
        return False
    count, _, _, first_size, _, second_offset, _ = struct.unpack_from("<7I", body)
    return bool(first_size and (count == 1 or first_size == second_offset))


def read_tables(file: Blob, header: Header) -> list[tuple[Partition, ...]]:
    """The partitions of each submodel."""
    head, entry = _TABLES[header.table_bits]
    most = _MAX_FLOW_PARTITIONS if header.model_type == "flow" else _MAX_PARTITIONS
    position = _HEADER_SIZE

    def take(size: int, what: str) -> Blob:
        nonlocal position
        if position + size > file.size:
            detail = f"{what} takes {size} bytes at byte {position}, and the file ends at {file.size}"
            raise ModelError(file.origin, detail, OVERRUN)
        position += size
        return file.part(position - size, size)

    tables = []
    for index in range(header.submodel_count):
        table = f"the partition table of submodel {index}"
        (count,) = head.unpack(take(head.size, table).read())
        if not 1 <= count <= most:
            raise ModelError(file.origin, f"{table} has {count} entries; it may have 1 to {most}", BAD_CONTAINER)
        partitions = []
        for number, offset, size in entry.iter_unpack(take(count * entry.size, table).read()):
            kind = _PARTITION_KINDS.get(number, f"type-{number}")
            partitions.append(Partition(kind, take(size, f"the {kind} partition of submodel {index}"), offset))
        tables.append(tuple(partitions))
    if header.dynamic and position != file.size:
        detail = f"its {header.submodel_count} submodels end at byte {position}, and the file at {file.size}"
        raise ModelError(file.origin, detail, GE_FAILURE)
    return tables


def table_problems(partitions: Sequence[Partition]) -> Iterator[Problem]:
    seen = set()
    for partition in partitions:
        kind, offset = partition.kind, partition.data.offset - partitions[0].data.offset
        if kind in seen and kind != "flow-submodel":
            detail = f"GE uses the first {kind} partition and ignores the one at byte {partition.data.offset}"
            yield Problem("duplicate-partition", detail)
        if partition.stated_offset != offset:
            detail = f"the table puts the {kind} partition at {partition.stated_offset}; GE reads it at {offset}"
            yield Problem("partition-offset", detail)
        seen.add(kind)


def write_container(header: Header, tables: Sequence[Sequence[tuple[str, bytes]]]) -> bytes:
    """A file with `header` and, for each submodel, the given (kind, data) partitions."""
    head, entry = _TABLES[header.table_bits]
    body = []
    for partitions in tables:
        body.append(head.pack(len(partitions)))
        offset = 0
        for kind, data in partitions:
            body.append(entry.pack(_PARTITION_TYPES[kind], offset, len(data)))
            offset += len(data)
        body.extend(data for _, data in partitions)
    length = sum(map(len, body))
    fields = _Fields(
        magic=MAGIC,
        header_size=_HEADER_SIZE,
        version=header.version,
        length_32=length if header.table_bits == 32 else 0,
        encrypted=0,
        model_type=list(_MODEL_TYPES.values()).index(header.model_type),
        name=to_bytes(header.name)[:31],
        submodel_count=header.submodel_count if header.version >= VERSION_2 else 0,
        length_64=length if header.table_bits == 64 else 0,
        dynamic=header.dynamic,
    )
    return b"".join([_HEADER.pack(*fields), *body])
