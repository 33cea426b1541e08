"""Tables by name and by id, as RecSDK finds them."""

from __future__ import annotations

import inspect
from collections.abc import Sequence
from typing import Any

from npurig.device.errors import InputError, StaleHandleError, UnsupportedError, unknown_name
from npurig.embedding.hash_table import HashTable, tables_on
from npurig.embedding.inputs import as_devices, checked_config, integer_in
from npurig.embedding.shards import OperatorShard
from npurig.runtime.device import Device
from npurig.runtime.handles import Tensor, as_integer

_OPTIONS = inspect.getfullargspec(HashTable).kwonlyargs


def get_existing_tables(device: Device) -> list[HashTable]:
    """The tables whose first rank is on this device, in order of id."""
    return [table for table in _tables_by_id("get_existing_tables", device) if table is not None]


def _tables_by_id(who: str, device: Device) -> list[HashTable | None]:
    first = as_devices(who, device)[0]
    first.context.check_open()
    return tables_on(first)


def get_embedding_table(
    device: Device | Sequence[Device], name: str, dimension: int, device_vocabulary_size: int, **options: Any
) -> HashTable:
    """The table of this name, made if there is none. `options` are `HashTable`'s, and must not contradict it."""
    first = as_devices("get_embedding_table", device)[0]
    if name is None:
        raise InputError("get_embedding_table needs a name. HashTable makes a table without one")
    for option in options:
        if option not in _OPTIONS:
            raise unknown_name("option", option, _OPTIONS)
    with first.context.lock:
        table = next((table for table in get_existing_tables(first) if table.name == name), None)
        if table is None:
            return HashTable(device, device_vocabulary_size, dimension, name=name, **options)
    given = {"capacity": device_vocabulary_size, "dim": dimension, **options}
    if given.get("seed") is None:
        given["seed"] = table.config["seed"]
    ranks = options.get("ranks") or (len(device) if isinstance(device, Sequence) else table.ranks)
    asked = checked_config(**{key: given.get(key, value) for key, value in table.config.items()}) | {"ranks": ranks}
    for key, value in (table.config | {"ranks": table.ranks}).items():
        if asked[key] != value:
            raise InputError(f"table {name!r} exists with {key} {value}, and {asked[key]} was asked for")
    return table


class EmbeddingResource:
    """A table id, resolved to the table and to the handle that the operators take."""

    def __init__(self, device: Device, table_id: int, rank: int = 0) -> None:
        tables = _tables_by_id("EmbeddingResource", device)
        self.name = as_integer("a table id", table_id)
        if not 0 <= self.name < len(tables):
            ids = ", ".join(str(table.id) for table in tables if table is not None) or "none"
            raise InputError(f"no table has the id {self.name}; this device has {ids}")
        table = tables[self.name]
        if table is None:
            raise StaleHandleError(f"table {self.name} has been destroyed")
        self.table = table
        self.rank = integer_in("rank", rank, 0, table.ranks - 1)

    @property
    def handle(self) -> Tensor:
        with self.table._in_use():
            shard = self.table._shards[self.rank]
        if not isinstance(shard, OperatorShard):
            raise UnsupportedError(f"{self.table._label} has no handle: on this device it runs on a {shard.route}")
        return shard.memory.handle
