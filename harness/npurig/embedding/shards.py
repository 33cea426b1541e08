"""One rank's part of a table: on the hash-table operators, or on a host index and the dense operators."""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from npurig.device.dtypes import Array
from npurig.device.errors import Finding
from npurig.embedding.device_table import DeviceTable
from npurig.hash_tables.adamw import Step
from npurig.hash_tables.buckets import HEADER_BYTES, UNTRAINED_KEY, Buckets, bucket_bytes
from npurig.runtime.handles import Tensor
from npurig.runtime.operators import BUILTIN_OPERATORS
from npurig.runtime.staging import Staging

if TYPE_CHECKING:
    from npurig.runtime.device import Device

UNSET = np.float32(-3.1415927e38)
"""What a free bucket's row holds. A lookup does not say which keys it inserted, so this tells them apart."""
_BYTES_READ_AT_ONCE = 1 << 22


class Entries(NamedTuple):
    keys: Array
    rows: Array
    counters: Array
    m: Array | None = None
    v: Array | None = None

    def pick(self, chosen: Array) -> Entries:
        return Entries._make(None if field is None else field[chosen] for field in self)


def _run(device: Device, name: str, *args: Any) -> Any:
    """Call an operator, leaving the tensors that it changes on the device."""
    return Staging(device).run(
        lambda staging: BUILTIN_OPERATORS[name]._command(staging, args, {}, 0), fetch_resident=False
    )


def _full(wanted: int, capacity: int) -> Finding:
    return Finding("table-full", f"{wanted} keys need buckets, and there are {capacity}")


class OperatorShard:
    route = "hash-table operators"

    def __init__(self, device: Device, capacity: int, dim: int, first_rows: Callable[[Array], Array]) -> None:
        self._device, self._capacity, self._dim, self._first_rows = device, capacity, dim, first_rows
        self.memory = DeviceTable(device, capacity, dim)
        self._slots: list[Tensor] = []  # m, v, and the maximum that only AMSGrad uses
        self._clear()

    def _clear(self) -> None:
        self.size = 0
        self._index: Buckets | None = None
        self._free_slots()
        _run(self._device, "hash_table_init", self.memory.handle, None, self._capacity, self._dim, "constant", UNSET)
        self.memory.record[1:].write(np.zeros(self.memory.record.shape[0] - 1, np.int64))

    def _free_slots(self) -> None:
        while self._slots:
            self._slots.pop().free()

    def _find(self, keys: Array) -> Array:
        """No operator finds a key without inserting it, so this reads the buckets, once for each set of keys."""
        if self._index is None:
            headers = np.empty((self._capacity, HEADER_BYTES), np.uint8)
            step = _BYTES_READ_AT_ONCE // bucket_bytes(self._dim)
            for start in range(0, self._capacity, step):
                headers[start : start + step] = self.memory.buckets[start : start + step].read()[:, :HEADER_BYTES]
            self._index = Buckets(headers, 0)
        return self._index.find(keys)

    def contains(self, keys: Array) -> Array:
        return self._find(keys) >= 0

    def lookup(self, keys: Array) -> Array:
        rows: Array = _run(
            self._device, "hash_table_lookup_or_insert", self.memory.handle, keys, self._capacity, self._dim
        )
        grew = self._count()
        dropped = ~self.contains(keys) if self.size == self._capacity else np.zeros(len(keys), np.bool_)
        if grew:
            placed = np.flatnonzero(~dropped)  # a dropped key's row is never written
            fresh = placed[rows[placed, 0] == UNSET]
            new_keys, inverse, counts = np.unique(keys[fresh], return_inverse=True, return_counts=True)
            first_rows = self._first_rows(new_keys)
            self._import(new_keys, first_rows, counts.astype(np.uint64))
        self._check_dropped(keys[dropped])
        if grew:
            rows[fresh] = first_rows[inverse]
        return rows

    def assign(self, keys: Array, rows: Array, counters: Array) -> None:
        self._import(keys, rows, counters)
        self._count()
        if self.size == self._capacity:
            self._check_dropped(keys[~self.contains(keys)])

    def _import(self, keys: Array, rows: Array, counters: Array) -> None:
        lists = [keys], [counters], [np.zeros(len(keys), np.uint8)], [rows]
        _run(self._device, "hash_table_import", self.memory.handle, [self._dim], [self._capacity], *lists)

    def _count(self) -> bool:
        before, self.size = self.size, self.memory.size()
        if self.size != before:
            self._index = None
        return self.size != before

    def _check_dropped(self, keys: Array) -> None:
        """A card does not say that it had no room."""
        if len(keys):
            raise _full(self.size + len(np.unique(keys)), self._capacity)

    def start_moments(self, value: float) -> None:
        slot = np.full((self._capacity, self._dim), value, np.float32)
        self._slots = [self._device.tensor(slot, label=name) for name in ("m", "v", "max_grad_norm")]

    def apply(self, keys: Array, grad: Array, step: Step) -> None:
        m, v, unused = self._slots
        scalars = (np.array([scalar]) for scalar in step)
        arguments = self.memory.handle, keys, m, v, *scalars, grad, unused, self._dim, self._capacity
        _run(self._device, "hash_table_apply_adamw", *arguments)
        if (skipped := keys == UNTRAINED_KEY).any():
            self._apply_on_host(keys[skipped], grad[skipped], step)

    def _apply_on_host(self, key: Array, grad: Array, step: Step) -> None:
        """For the one key that the card's kernel takes for padding, and skips."""
        [bucket] = self._find(key).tolist()
        if bucket < 0:
            return
        stored, m, v = (tensor[bucket : bucket + 1] for tensor in (self.memory.buckets, *self._slots[:2]))
        contents = Buckets(stored.read(), self._dim)
        with np.errstate(all="ignore"):
            new_m, new_v = step.moments(m.read(), v.read(), grad)
            rows = step.rows(contents.rows, new_m, new_v)
        m.write(new_m)
        v.write(new_v)
        self._import(key, rows, contents.counters.astype(np.uint64))

    def entries(self) -> Entries:
        contents = self.memory.inspect()  # export would not say in which buckets the moments are
        moments = (slot.read()[contents.buckets] for slot in self._slots[:2])
        return Entries(contents.keys, contents.rows, contents.counters, *moments)

    def replace(self, entries: Entries, moment_start: float | None) -> None:
        self._clear()
        if len(entries.keys):
            self.assign(entries.keys, entries.rows, entries.counters)
        if moment_start is not None:
            self.start_moments(moment_start)
            for slot, values in zip(self._slots, (entries.m, entries.v), strict=False):
                by_bucket = np.full(slot.shape, moment_start, np.float32)
                by_bucket[self._find(entries.keys)] = values
                slot.write(by_bucket)

    def destroy(self) -> None:
        self._free_slots()
        self.memory.destroy()


class HostShard:
    """Rows are on the device. The index, the moments and the optimizer's arithmetic are on the host."""

    route = "host index and dense operators"

    def __init__(self, device: Device, capacity: int, dim: int, first_rows: Callable[[Array], Array]) -> None:
        self._device, self._capacity, self._first_rows = device, capacity, first_rows
        self._weight = device.empty((capacity, dim), "float32", label="table rows")
        self._weight.fill_bytes(0)
        device.default_stream.synchronize()
        self._clear()

    def _clear(self) -> None:
        self.size = 0
        self._index = Buckets(np.zeros((2 * self._capacity, bucket_bytes(0)), np.uint8), 0)
        self._row_of_bucket = np.zeros(self._index.capacity, np.int64)
        self._moments: list[Array] = []

    def contains(self, keys: Array) -> Array:
        return self._index.find(keys) >= 0

    def _place(self, keys: Array, rows_of: Callable[[Array], Array]) -> Array:
        """Each key's bucket. New keys take the next rows, which one copy fills from their places in `keys`."""
        buckets = self._index.find(keys)
        absent = np.flatnonzero(buckets < 0)
        if len(absent):
            new_keys, first, inverse = np.unique(keys[absent], return_index=True, return_inverse=True)
            size = self.size + len(new_keys)
            if size > self._capacity:
                raise _full(size, self._capacity)
            self._weight[self.size : size].write(rows_of(absent[first]))
            claimed = self._index.claim(new_keys)
            self._row_of_bucket[claimed] = np.arange(self.size, size)
            buckets[absent], self.size = claimed[inverse], size
        return buckets

    def _read(self, ids: Array) -> Array:
        rows: Array = _run(self._device, "embedding", self._weight, ids)
        return rows

    def _write(self, ids: Array, rows: Array) -> None:
        if len(ids) and self._device.supports("index_copy"):
            _run(self._device, "index_copy", self._weight, 0, ids, rows)
            return
        for row, values in zip(ids, rows, strict=True):
            self._weight[row : row + 1].write(values[None])

    def lookup(self, keys: Array) -> Array:
        buckets = self._place(keys, lambda places: self._first_rows(keys[places]))
        np.add.at(self._index.counters, buckets, 1)
        return self._read(self._row_of_bucket[buckets])

    def assign(self, keys: Array, rows: Array, counters: Array) -> None:
        before = self.size
        buckets = self._place(keys, lambda places: rows[places])
        self._index.counters[buckets] = counters.view(np.int64)
        ids = self._row_of_bucket[buckets]
        self._write(ids[ids < before], rows[ids < before])

    def start_moments(self, value: float) -> None:
        self._moments = [np.full(self._weight.shape, value, np.float32) for _ in "mv"]

    def apply(self, keys: Array, grad: Array, step: Step) -> None:
        buckets = self._index.find(keys)
        trained = buckets >= 0
        if trained.any():
            (m, v), ids = self._moments, self._row_of_bucket[buckets[trained]]
            with np.errstate(all="ignore"):
                m[ids], v[ids] = step.moments(m[ids], v[ids], grad[trained])
                rows = step.rows(self._read(ids), m[ids], v[ids])
            self._write(ids, rows)

    def entries(self) -> Entries:
        buckets = np.flatnonzero(self._index.flags)
        ids = self._row_of_bucket[buckets]
        rows = self._weight[: max(self.size, 1)].read()[ids]
        counters = self._index.counters[buckets].view(np.uint64)
        return Entries(self._index.keys[buckets], rows, counters, *(moment[ids] for moment in self._moments))

    def replace(self, entries: Entries, moment_start: float | None) -> None:
        self._clear()
        self.assign(entries.keys, entries.rows, entries.counters)
        if moment_start is not None:
            self.start_moments(moment_start)
            ids = self._row_of_bucket[self._index.find(entries.keys)]
            self._moments[0][ids], self._moments[1][ids] = entries.m, entries.v

    def destroy(self) -> None:
        self._weight.free()
