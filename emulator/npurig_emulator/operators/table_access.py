"""Reaching a hash table through its handle, with the checks that a card leaves out."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from npurig.device.commands import CallOperator
from npurig.device.commands.control import RowTrace
from npurig.device.dtypes import Array
from npurig.device.errors import Finding, InputError
from npurig.hash_tables.buckets import RECORD_WORDS, Buckets, bucket_bytes, home_buckets, probe_paths
from npurig_emulator.machine import Machine
from npurig_emulator.memory import Allocation, Region
from npurig_emulator.operators.lookup import check_distinct
from npurig_emulator.spare import SpareMemory


@dataclass(frozen=True)
class Table:
    name: str
    """That of its buckets' operand."""
    record: Array
    buckets: Buckets
    allocation: Allocation
    """It keeps the side index."""
    as_allocated: bool
    """Whether the call has the capacity and the width right."""


class TableAccess:
    """What the bodies of the hash-table operators share. It also keeps the rows that the latest call used."""

    def __init__(self, machine: Machine) -> None:
        self._memory = machine.memory
        self.silent = machine.options.silent
        self._seed = machine.options.seed % 2**64, machine.seed % 2**64
        self.spare = SpareMemory()
        self._races = 0
        self._touched: dict[str, list[Callable[[], Array]]] = {}
        self._picked: dict[str, Array] = {}

    def begin(self, call: CallOperator) -> None:
        self._call = call
        self._touched, self._picked = {}, {}

    def open(self, handles: Array, capacity: int, dim: int, index: int = 0) -> Table:
        if capacity < 1 or dim < 1:
            raise InputError(f"{self._call}: a table's capacity and width must be above 0, not {capacity} and {dim}")
        operand = self._call.reached[2 * index + 1]
        assert operand.table is not None
        real = operand.tensor.shape[0], operand.table.dim
        if (capacity, dim) != real and not self.silent:
            raise Finding(
                "table-mismatch",
                f"the call gives {capacity} buckets of width {dim}, and the table has {real[0]} of width {real[1]}. "
                "A card checks neither, and would probe the wrong bytes",
            )
        record = self._follow(int(handles[index]), 8 * RECORD_WORDS).data.view("<i8")
        region = self._follow(int(record[0]), capacity * bucket_bytes(dim))
        if not self.silent and region != self._memory.region(operand.tensor, self._call):
            raise Finding("table-mismatch", f"the handle leads to {region}, which are not its table's buckets")
        if (capacity, dim) != real:
            region.allocation.derived = None
        return Table(operand.name, record, Buckets(region.data, dim), region.allocation, (capacity, dim) == real)

    def _follow(self, address: int, nbytes: int) -> Region:
        region = self._memory.region_at(address, nbytes, "the table's handle")
        if region.defined() is not None:
            raise Finding("uninitialized", f"the table's handle leads to {region}, and not all of them were written")
        return region

    def race(self, count: int) -> Array:
        """The order in which a call's threads happen to run."""
        self._races += 1
        return np.random.default_rng([*self._seed, self._races]).permutation(count)

    def one_of_each(self, keys: Array, among: Array) -> Array:
        """Of the places `among`, one for each distinct key."""
        if not self.silent:
            check_distinct("keys", keys, among)
            return among
        raced = among[self.race(len(among))]
        winners: Array = raced[np.unique(keys[raced], return_index=True)[1]]
        return winners

    def insert(self, table: Table, keys: Array) -> Array:
        """Place distinct, absent keys. Returns their buckets: -1 for those that a full table drops in silence."""
        buckets, order = table.buckets, self.race(len(keys))
        places = np.empty(len(keys), np.intp)
        places[order] = buckets.claim(keys[order])
        homes, ends = home_buckets(keys[places >= 0], buckets.capacity), places[places >= 0]
        self._touched.setdefault(table.name, []).append(lambda: probe_paths(homes, ends, buckets.capacity))
        return places

    def check_room(self, table: Table, keys: Array) -> None:
        """Called before anything changes, so that a call which is refused leaves the table as it was."""
        if self.silent or not len(keys):
            return
        flags = table.buckets.flags
        # Counting every free bucket would cost a small batch more than the rest of its call.
        if np.count_nonzero(flags[: 16 * len(keys)] == 0) >= len(keys):
            return
        free = np.count_nonzero(flags == 0)
        if free < len(keys):
            raise Finding(
                "table-full",
                f"{len(keys)} new keys, such as {keys[0]}, need buckets, and {free} of {len(flags)} are free. A card "
                "would drop the rest in silence. Evicting a key does not free its bucket",
            )

    def note_touched(self, name: str, rows: Array) -> None:
        self._touched.setdefault(name, []).append(lambda: rows)

    def note_picked(self, name: str, buckets: Array) -> None:
        self._picked[name] = buckets

    def trace(self) -> RowTrace:
        touched = {name: np.unique(np.concatenate([rows() for rows in parts])) for name, parts in self._touched.items()}
        return RowTrace(
            {name: rows[rows >= 0].astype("<i8").tobytes() for name, rows in touched.items()},
            {name: rows.astype("<i8").tobytes() for name, rows in self._picked.items()},
        )
