"""The table that users hold."""

from __future__ import annotations

import math
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager

import numpy as np
import numpy.typing as npt

from npurig.device.dtypes import Array
from npurig.device.errors import Finding, InputError, StaleHandleError
from npurig.embedding import checkpoint, table_state
from npurig.embedding.inputs import as_devices, as_keys, as_rows, as_seed, checked_config, integer_in
from npurig.embedding.policies import Tally, first_rows
from npurig.embedding.shards import UNSET, Entries, HostShard, OperatorShard
from npurig.hash_tables.adamw import Step
from npurig.runtime.device import Device
from npurig.runtime.handles import as_integer

_MAX_NAME, _MAX_RANKS = 128, 4096


def tables_on(device: Device) -> list[HashTable | None]:
    """By id. The device holds the list, so the two are collected together."""
    return device.context.attachment(_no_tables)


def _no_tables() -> list[HashTable | None]:
    return []


class HashTable:
    """Float32 rows by int64 key. It is safe to share between threads.

    :param device: a device, or one for each rank. A key belongs to rank `key % ranks`.
    :param capacity: the keys that all ranks together can hold. Each has an equal part, rounded up.
    :param ranks: how many ranks there are, if they share devices.
    :param seed: with the key, it decides a new key's row, which is uniform in `init_range`. Without one it is 0,
        until `load` brings the checkpoint's.
    :param min_used_times: a key is admitted once it has been looked up this often. Until then its row is zero.
    :param max_cold_secs: `evict_cold` and `save` remove keys that have been idle for more whole seconds than this.
    :param clock: gives the time in seconds.
    """

    def __init__(
        self,
        device: Device | Sequence[Device],
        capacity: int,
        dim: int,
        *,
        name: str | None = None,
        ranks: int | None = None,
        seed: int | None = None,
        init_range: tuple[float, float] = (-0.05, 0.05),
        min_used_times: int | None = None,
        max_cold_secs: int | None = None,
        clock: Callable[[], float] = time.time,
    ) -> None:
        devices = as_devices("a table", device)
        if not callable(clock):
            raise InputError(f"clock must be a function that gives the time in seconds, not {clock!r}")
        self._seed_given = seed is not None
        seed = 0 if seed is None else seed
        self.config = checked_config(capacity, dim, seed, init_range, min_used_times, max_cold_secs)
        """The settings, as JSON can hold them. `HashTable(device, **config)` makes a table like this one."""
        self.capacity: int = self.config["capacity"]
        self.dim: int = self.config["dim"]
        self.ranks = len(devices) if ranks is None else integer_in("ranks", ranks, len(devices), _MAX_RANKS)
        self.device = devices[0]
        self.name = name
        self._clock = clock
        self._lock = threading.RLock()
        self._uses, self._last_used = Tally(), Tally()
        self._training: table_state.Training | None = None
        self._shards: list[OperatorShard | HostShard] = []
        with self.device.context.lock:
            self._check_name()
            for rank in range(self.ranks):
                owner = devices[rank % len(devices)]
                kind = OperatorShard if owner.supports("hash-table-operators") else HostShard
                self._shards.append(kind(owner, self._rank_capacity, self.dim, self._first_rows))
            self.id = len(tables_on(self.device))
            tables_on(self.device).append(self)
        self._label = f"table {self.id}" if name is None else f"table {name!r}"
        self.route = " and ".join(dict.fromkeys(shard.route for shard in self._shards))
        """What the table runs on, which the chip and its CANN decide."""

    def _check_name(self) -> None:
        if self.name is None:
            return
        if not isinstance(self.name, str) or not 1 <= len(self.name) <= _MAX_NAME:
            raise InputError(f"a table's name is a text of 1 to {_MAX_NAME} characters, not {self.name!r}")
        if any(table is not None and table.name == self.name for table in tables_on(self.device)):
            raise InputError(f"this device has a table named {self.name!r}; get_embedding_table returns it")

    @property
    def _rank_capacity(self) -> int:
        return -(-self.capacity // self.ranks)

    def _first_rows(self, keys: Array) -> Array:
        return first_rows(keys, self.dim, self.config["seed"], *self.config["init_range"])

    def __repr__(self) -> str:
        return f"<HashTable: {self._label}, {self.capacity} x {self.dim}, {self.ranks} rank(s), on {self.route}>"

    def __len__(self) -> int:
        with self._in_use():
            return sum(shard.size for shard in self._shards)

    def __contains__(self, key: int) -> bool:
        return bool(self.contains(as_integer("a key", key)))

    def __bool__(self) -> bool:
        return True

    # Rows

    def lookup(self, keys: npt.ArrayLike, *, insert: bool = True) -> Array:
        """The rows, shaped `keys.shape + (dim,)`. Absent keys are inserted.

        :param insert: if false, an absent key gets the row that it would start with, and is neither stored nor
            counted by the filter.
        """
        array = as_keys(keys)
        flat = array.reshape(-1)
        with self._in_use():
            if insert:
                self._note_use(flat)
                rows = self._admitted_rows(flat)
            else:
                rows = np.zeros((len(flat), self.dim), np.float32)
                present = self.contains(flat)
                rows[present] = self._rows(flat[present])
                if not self.config["min_used_times"]:
                    rows[~present] = self._first_rows(flat[~present])
        return rows.reshape(*array.shape, self.dim)

    def contains(self, keys: npt.ArrayLike) -> Array:
        array = as_keys(keys)
        flat, present = array.reshape(-1), np.zeros(array.size, np.bool_)
        with self._in_use():
            for rank, places in self._by_rank(flat):
                present[places] = self._shards[rank].contains(flat[places])
        return present.reshape(array.shape)

    def assign(self, keys: npt.ArrayLike, rows: npt.ArrayLike) -> None:
        """Set rows, inserting absent keys past the filter. Of a repeated key's rows, the last counts."""
        array = as_keys(keys)
        values = as_rows("rows", rows, array, self.dim)
        _check_not_reserved(values)
        distinct, last = np.unique(array.reshape(-1)[::-1], return_index=True)
        values = values[::-1][last]
        with self._in_use():
            for rank, places in self._by_rank(distinct):
                with self._naming(rank, distinct[places]):
                    self._shards[rank].assign(distinct[places], values[places], np.zeros_like(distinct[places], "u8"))
            if self.config["min_used_times"] is not None:
                self._uses.set(distinct, np.maximum(self._uses.get(distinct), self.config["min_used_times"]))
            self._note_time(distinct)

    def evict(self, keys: npt.ArrayLike) -> int:
        """Remove keys with their moments and counts. Returns how many were present."""
        flat = as_keys(keys).reshape(-1)
        with self._in_use():
            before = len(self)
            # The device's evict operator never frees a bucket, so a rank that loses keys is rebuilt.
            for rank, places in self._by_rank(flat):
                shard = self._shards[rank]
                if shard.contains(flat[places]).any():
                    entries = shard.entries()
                    shard.replace(entries.pick(~np.isin(entries.keys, flat[places])), self._moment_start)
            self._uses.forget(flat)
            self._last_used.forget(flat)
            return before - len(self)

    def evict_cold(self) -> Array:
        """Remove the keys that have been idle for more than `max_cold_secs`, and return them."""
        with self._in_use():
            keys, times = self._last_used.arrays()
            if not len(keys):
                return keys
            cold: Array = keys[math.floor(self._clock()) - times > self.config["max_cold_secs"]]
            present: Array = cold[self.contains(cold)]
            self.evict(cold)
            return present

    # State

    def state(self) -> dict[str, Array]:
        """Everything that the table has learnt, in order of key, whatever its ranks and its chip."""
        with self._in_use():
            entries = [shard.entries() for shard in self._shards]
            return table_state.to_arrays(entries, self._training, self._uses, self._last_used)

    def load_state(self, state: Mapping[str, npt.ArrayLike]) -> None:
        """Replace the contents. Only `keys` and `rows` are required. A state that is refused changes nothing."""
        self._prepare_load(state)()

    def _prepare_load(self, state: Mapping[str, npt.ArrayLike], seed: int | None = None) -> Callable[[], None]:
        seed = self.config["seed"] if seed is None else as_seed(seed)
        entries, training, uses, last_used = table_state.from_arrays(state, self.dim)
        _check_not_reserved(entries.rows)
        parts: list[Entries] = [entries.pick(entries.keys % self.ranks == rank) for rank in range(self.ranks)]
        for rank, part in enumerate(parts):
            if len(part.keys) > self._rank_capacity:
                raise InputError(
                    f"{self._label} cannot hold this state: rank {rank} of {self.ranks} would own "
                    f"{len(part.keys):,} keys, and has {self._rank_capacity:,} buckets"
                )

        def load() -> None:
            with self._in_use():
                self.config["seed"] = seed
                self._training, self._uses, self._last_used = training, Tally(), Tally()
                for shard, part in zip(self._shards, parts, strict=True):
                    shard.replace(part, self._moment_start)
                if self.config["min_used_times"] is not None:
                    self._uses = uses
                    uses.set(entries.keys, np.maximum(uses.get(entries.keys), self.config["min_used_times"]))
                if self.config["max_cold_secs"] is not None:
                    self._note_time(entries.keys)
                    self._last_used.set(*last_used.arrays())

        return load

    def save(self, path: str | os.PathLike[str]) -> None:
        """Evict cold keys, then write one file. Whatever happens, `path` holds the old checkpoint or the new."""
        checkpoint.save(path, [self])

    def load(self, path: str | os.PathLike[str]) -> None:
        checkpoint.load(path, [self])

    def destroy(self) -> None:
        """Free the table's device memory and its name. Closing the device does so too."""
        with self._in_use():
            shards, self._shards = self._shards, []
            tables_on(self.device)[self.id] = None
            for shard in shards:
                shard.destroy()

    # For this package

    @contextmanager
    def _in_use(self) -> Iterator[None]:
        with self._lock:
            self.device.context.check_open()
            if not self._shards:
                raise StaleHandleError(f"{self._label} has been destroyed")
            yield

    @contextmanager
    def _naming(self, rank: int, keys: Array) -> Iterator[None]:
        try:
            yield
        except Finding as finding:
            if finding.kind != "table-full":
                raise
            place = self._label + (f", rank {rank} of {self.ranks}," if self.ranks > 1 else "")
            shard = self._shards[rank]
            absent = len(np.unique(keys[~shard.contains(keys)]))
            held = f"it holds {shard.size:,} of {self._rank_capacity:,} keys"
            raise Finding(
                "table-full", f"{place} has no room for {absent:,} more: {held}. Raise capacity, or evict"
            ) from finding

    def _by_rank(self, keys: Array) -> Iterator[tuple[int, Array | slice]]:
        """Each rank that owns some of the keys, and their places."""
        if self.ranks == 1:
            yield from [(0, slice(None))] if len(keys) else []
            return
        owners = keys % self.ranks
        order = np.argsort(owners.astype(np.uint16), kind="stable")
        parts = np.split(order, np.cumsum(np.bincount(owners, minlength=self.ranks))[:-1])
        yield from ((rank, places) for rank, places in enumerate(parts) if len(places))

    def _rows(self, keys: Array) -> Array:
        rows = np.empty((len(keys), self.dim), np.float32)
        for rank, places in self._by_rank(keys):
            with self._naming(rank, owned := keys[places]):
                answer = self._shards[rank].lookup(owned)
            if self.ranks == 1:
                return answer
            rows[places] = answer
        return rows

    def _admitted_rows(self, keys: Array) -> Array:
        if self.config["min_used_times"] is None:
            return self._rows(keys)
        distinct, inverse = np.unique(keys, return_inverse=True)
        admitted = (self._uses.get(distinct) >= self.config["min_used_times"])[inverse]
        rows = np.zeros((len(keys), self.dim), np.float32)
        rows[admitted] = self._rows(keys[admitted])
        return rows

    def _note_use(self, keys: Array) -> None:
        if self.config["min_used_times"] is not None:
            distinct, counts = np.unique(keys, return_counts=True)
            self._uses.set(distinct, self._uses.get(distinct) + counts)
        self._note_time(keys)

    def _note_time(self, keys: Array) -> None:
        if self.config["max_cold_secs"] is not None:
            self._last_used.set(np.unique(keys), math.floor(self._clock()))

    @property
    def _moment_start(self) -> float | None:
        return None if self._training is None else self._training.moment_start

    def _step(self, keys: Array, grad: Array, start: table_state.Training, scalars: Sequence[float]) -> None:
        """One optimizer step for distinct keys. The beta powers advance once, however many ranks take part."""
        with self._in_use():
            if self._training is None:
                for shard in self._shards:
                    shard.start_moments(start.moment_start)
                self._training = start
            step = Step(*map(np.float32, (self._training.beta1_power, self._training.beta2_power, *scalars)))
            for rank, places in self._by_rank(keys):
                self._shards[rank].apply(keys[places], grad[places], step)
            self._training = table_state.Training(self._training.moment_start, *map(float, step.next_powers))


def save_checkpoint(path: str | os.PathLike[str], tables: Collection[HashTable]) -> None:
    """`HashTable.save` for several named tables, into one file."""
    checkpoint.save(path, _as_tables(tables))


def load_checkpoint(path: str | os.PathLike[str], tables: Collection[HashTable]) -> None:
    """Replace the tables' contents, matching them by name. If any is refused, none changes."""
    checkpoint.load(path, _as_tables(tables))


def _as_tables(tables: Collection[HashTable]) -> list[HashTable]:
    # Saving no tables would put an empty checkpoint in the place of a good one.
    if not isinstance(tables, Collection) or not tables:
        raise InputError("a checkpoint needs a list of one or more tables")
    return [as_table(table) for table in tables]


def as_table(table: object) -> HashTable:
    if not isinstance(table, HashTable):
        raise InputError(f"expected a HashTable, and got {type(table).__name__}")
    return table


def _check_not_reserved(rows: Array) -> None:
    if (rows[:, 0] == UNSET).any():
        raise InputError(f"a row may not start with {UNSET}, which marks a free bucket")
