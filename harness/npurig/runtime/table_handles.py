"""The addresses of hash tables, with what they lead to, so that a call can declare that memory too."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from npurig.device.commands import Operand, TableLayout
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

    def reached(self, name: str, rows_follow: Literal["key", "bucket"], rule: str) -> Iterator[Operand]:
        """The memory that an operator may change through its parameter `name`."""
        for index, table in enumerate(self.tables):
            layout = TableLayout(table.dim, rows_follow)
            yield Operand(f"{name}[{index}].record", table.record.ref, "inout")
            yield Operand(f"{name}[{index}].buckets", table.buckets.ref, "inout", rule, layout)
