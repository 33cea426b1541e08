"""A tensor of addresses that knows what they lead to, so that a call can declare that memory too."""

from __future__ import annotations

from dataclasses import dataclass

from npurig.runtime.handles import Tensor


@dataclass(frozen=True)
class TableMemory:
    record: Tensor
    buckets: Tensor
    dim: int


@dataclass(frozen=True)
class TableHandles(Tensor):
    """One int64 for each table: the address of its record."""

    tables: tuple[TableMemory, ...] = ()
