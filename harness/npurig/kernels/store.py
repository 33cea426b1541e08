"""The kernel store: a run of items, each a magic number, two lengths, a name and a binary."""

from __future__ import annotations

import struct
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

from npurig.kernels.blob import Blob, to_bytes, to_text
from npurig.kernels.problems import ModelError, Problem, quoted

_ITEM_MAGIC = 0x5D776EFD
_ITEM_HEAD = struct.Struct("<III")
_MAX_ITEMS = 200_000


@dataclass(frozen=True)
class Kernel:
    """A stored binary. It stays in the file until `data.read()`."""

    name: str
    data: Blob

    @cached_property
    def sha256(self) -> str:
        return self.data.sha256()


class KernelStore(Mapping[str, Kernel]):
    """The kernels that GE would find, by name, and the `problems` that it would not mention."""

    def __init__(self, kernels: Mapping[str, Kernel], problems: Iterable[Problem] = ()) -> None:
        self._kernels = kernels
        self.problems = tuple(problems)

    def __getitem__(self, name: str) -> Kernel:
        return self._kernels[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._kernels)

    def __len__(self) -> int:
        return len(self._kernels)


def read_store(store: Blob) -> KernelStore:
    """Read as GE does: any magic passes, the first of a name wins, and an item that overruns ends the store."""
    kernels: dict[str, Kernel] = {}
    problems = []
    position = count = 0
    while store.size - position > _ITEM_HEAD.size:
        magic, name_size, size = _ITEM_HEAD.unpack(store.part(position, _ITEM_HEAD.size).read())
        start = position + _ITEM_HEAD.size
        if start + name_size + size > store.size:
            break
        if (count := count + 1) > _MAX_ITEMS:
            raise ModelError(store.origin, f"it stores more than {_MAX_ITEMS} kernels, which is npurig's limit")
        name = to_text(store.part(start, name_size).read())
        kernel = Kernel(name, store.part(start + name_size, size))
        if magic != _ITEM_MAGIC:
            detail = f"{quoted(name)} at byte {store.offset + position} has magic {magic:#010x}, not {_ITEM_MAGIC:#x}"
            problems.append(Problem("bad-item-magic", detail, kernel=name))
        if kernels.setdefault(name, kernel) is not kernel:
            detail = f"{quoted(name)} is stored again at byte {store.offset + position}; GE keeps the first"
            problems.append(Problem("duplicate-kernel", detail, kernel=name))
        position = start + name_size + size
    if position < store.size:
        detail = f"the last {store.size - position} bytes, from byte {store.offset + position}, hold no whole kernel"
        problems.append(Problem("truncated-store", detail))
    return KernelStore(kernels, problems)


def build_store(kernels: Mapping[str, bytes] | Iterable[tuple[str, bytes]]) -> bytes:
    """A store with these binaries in this order. Give pairs to repeat a name."""
    pairs = kernels.items() if isinstance(kernels, Mapping) else kernels
    items = ((to_bytes(name), binary) for name, binary in pairs)
    return b"".join(_ITEM_HEAD.pack(_ITEM_MAGIC, len(name), len(binary)) + name + binary for name, binary in items)
