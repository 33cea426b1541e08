"""A hash table's memory on a device, for calling the operators directly, and an inspector for its bytes."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

import numpy as np

from npurig.device.dtypes import Bytes
from npurig.device.errors import InputError, UnsupportedError, unknown_name
from npurig.embedding.inputs import MAX_CAPACITY, MAX_DIM, integer_in
from npurig.hash_tables import buckets
from npurig.runtime.table_handles import TableHandles, TableMemory

if TYPE_CHECKING:
    from npurig.runtime.device import Device


class TableContents:
    """A copy of a table's bytes, from any backend. The arrays have one entry for each key, in bucket order."""

    def __init__(self, data: Bytes, dim: int) -> None:
        table = buckets.Buckets(data, dim)
        self.data = table.data
        """Every bucket's bytes, as [capacity, bytes of a bucket]."""
        self.buckets = np.flatnonzero(table.flags)
        self.keys = table.keys[self.buckets]
        self.counters = table.counters[self.buckets].view(np.uint64)
        self.rows = table.rows_at(self.buckets)
        self.evicted = table.flags[self.buckets] & buckets.EVICTED != 0
        self.exported = table.flags[self.buckets] & buckets.EXPORTED != 0

    def problems(self) -> list[str]:
        """In words, how the placement breaks the rules of linear probing."""
        lost = buckets.cut_off(self.keys, self.buckets, self.buckets, len(self.data))
        keys, counts = np.unique(self.keys, return_counts=True)
        return [
            *(f"key {key} is in {count} buckets" for key, count in zip(keys, counts, strict=True) if count > 1),
            *(
                f"key {key} is in bucket {bucket}, and a free bucket lies between its home and there"
                for key, bucket in zip(self.keys[lost], self.buckets[lost], strict=True)
            ),
        ]


class DeviceTable:
    """Zeroed buckets, their record, and the `handle` that the `hash_table_*` operators take."""

    def __init__(self, device: Device, capacity: int, dim: int) -> None:
        if reason := device.info.lacks.get("hash-table-operators"):
            raise UnsupportedError(f"this installation has no hash-table operators: {reason}. HashTable needs none")
        if not device.supports("hash-table-operators"):
            raise UnsupportedError(f"{device.chip.name} has no hash-table operators. HashTable runs on every chip")
        self.capacity = integer_in("capacity", capacity, 1, MAX_CAPACITY)
        self.dim = integer_in("dim", dim, 1, MAX_DIM)
        self.buckets = device.empty((self.capacity, buckets.bucket_bytes(self.dim)), "uint8", label="table buckets")
        self.record = device.tensor(np.zeros(buckets.RECORD_WORDS, np.int64), label="table record")
        self.record[:1].point_to(self.buckets)
        self.buckets.fill_bytes(0)
        device.default_stream.synchronize()
        self.handle = handles_of([self])

    def size(self, mode: Literal["all", "new"] = "all") -> int:
        """The record's count of live keys, or of those not yet exported."""
        words = {"all": buckets.LIVE_WORD, "new": buckets.UNEXPORTED_WORD}
        if mode not in words:
            raise unknown_name("mode", str(mode), words)
        return int(self.record[words[mode] : words[mode] + 1].read()[0])

    def inspect(self) -> TableContents:
        return TableContents(self.buckets.read(), self.dim)

    def destroy(self) -> None:
        """Free the table. Its handle is then a dangling pointer."""
        self.buckets.free()
        self.record.free()


def handles_of(tables: Sequence[DeviceTable]) -> TableHandles:
    """One handle tensor for several tables, as import and export take."""
    if not isinstance(tables, Sequence) or not tables or not all(isinstance(each, DeviceTable) for each in tables):
        raise InputError("handles_of needs a list of one or more DeviceTable")
    tensor = tables[0].record.device.empty(len(tables), "int64", label="table handle")
    for index, table in enumerate(tables):
        tensor[index : index + 1].point_to(table.record)
    memory = tuple(TableMemory(table.record, table.buckets, table.dim) for table in tables)
    return TableHandles(tensor.buffer, tensor.shape, tensor.dtype, tables=memory)
