"""The hash-table operators, on the device's own bucket bytes."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig.device.errors import Finding, InputError, NotModelledError
from npurig.hash_tables.adamw import Step
from npurig.hash_tables.buckets import (
    EVICTED,
    EXPORTED,
    FILTERED,
    HEADER_BYTES,
    HIDDEN_FROM_EXPORT,
    LIVE_WORD,
    UNEXPORTED_WORD,
    UNTRAINED_KEY,
    VALID,
)
from npurig_emulator.operators.lookup import unwritten
from npurig_emulator.operators.side_index import SideIndex
from npurig_emulator.operators.table_access import Table, TableAccess

_BOTH_COUNTS = [LIVE_WORD, UNEXPORTED_WORD]
_INDEXED_FROM = 1 << 15  # keys in a batch
_CHUNK = 8192  # keys whose buckets stay in the cache from the probe until their rows are copied


def _shaped(name: str, array: Array | None, *shape: int) -> Array:
    if array is None or array.size != np.prod(shape):
        raise InputError(
            f"{name} must hold {list(shape)} values, and is {None if array is None else list(array.shape)}"
        )
    return array.reshape(shape)


def _fresh_rows(mode: str, samples: Array | None, constant: float, count: int, dim: int) -> Array:
    if mode not in ("random", "constant"):
        raise InputError(f"a table's rows are initialized in mode 'random' or 'constant', not {mode!r}")
    if mode == "random":
        return _shaped("in mode 'random', sampled_values", samples, count, dim)
    return np.broadcast_to(np.float32(constant), (count, dim))


def _init(
    access: TableAccess, handle: Array, samples: Array | None, capacity: int, dim: int, mode: str, constant: float
) -> None:
    table = access.open(handle, capacity, dim)
    buckets, table.allocation.derived = table.buckets, None
    buckets.rows[:] = _fresh_rows(mode, samples, constant, capacity, dim)
    buckets.data[:, :HEADER_BYTES].view("<i8")[:] = (-1, 0, 0)


def _lookup_or_insert(
    access: TableAccess,
    handle: Array,
    keys: Array,
    capacity: int,
    dim: int,
    ignored_filter_mode: str,
    ignored_filter_freq: int,
    use_default_key: bool,
    default_key: int,
    default_value: float,
    filtering: bool,
    filter_key: int,
) -> Any:
    table, keys = access.open(handle, capacity, dim), keys.reshape(-1)
    if filtering and use_default_key:
        keys = np.where(keys == filter_key, default_key, keys)
    if filtering and not use_default_key:
        wanted = keys != filter_key
        places, values = np.full(len(keys), -1), np.full((len(keys), dim), default_value, np.float32)
        places[wanted], values[wanted] = _visit(access, table, keys[wanted])
        dropped = wanted & (places < 0)
    else:
        places, values = _visit(access, table, keys)
        dropped = places < 0
    access.note_touched(table.name, places)
    access.note_picked("values", places)
    return np.ma.masked_array(values, np.broadcast_to(dropped[:, None], values.shape)) if dropped.any() else values


def _visit(access: TableAccess, table: Table, keys: Array) -> tuple[Array, Array]:
    """Find or insert each key and count the access. Returns the buckets and their rows."""
    buckets = table.buckets
    if len(keys) < _INDEXED_FROM or not table.as_allocated or not SideIndex.suits(buckets):
        return _probe_and_insert(access, table, keys)
    index = table.allocation.derived
    if not isinstance(index, SideIndex):
        index = table.allocation.derived = SideIndex(buckets)
    places, unknown = index.find(keys)
    probed, probed_rows = _probe_and_insert(access, table, keys[unknown])
    index.remember(buckets, probed)
    values = access.spare.rows(len(keys), buckets.dim)
    buckets.count_and_copy(places, values)
    buckets.counters[0] -= len(unknown)  # which stood for bucket 0
    places[unknown], values[unknown] = probed, probed_rows
    return places, values


def _probe_and_insert(access: TableAccess, table: Table, keys: Array) -> tuple[Array, Array]:
    buckets = table.buckets
    places, values = np.empty(len(keys), np.intp), np.empty((len(keys), buckets.dim), np.float32)
    evicted = [np.empty(0, np.intp)]
    for start in range(0, len(keys), _CHUNK):
        part = slice(start, start + _CHUNK)
        places[part] = found = buckets.find(keys[part])
        values[part] = buckets.rows_at(found)
        found = found[found >= 0]
        buckets.count(found)
        evicted.append(found[buckets.flags[found] & EVICTED != 0])
    absent = np.flatnonzero(places < 0)
    if len(absent):
        new_keys, inverse, repeats = np.unique(keys[absent], return_inverse=True, return_counts=True)
        try:
            access.check_room(table, new_keys)
        except Finding:
            buckets.count(places[places >= 0], -1)
            raise
        claimed = access.insert(table, new_keys)
        buckets.counters[claimed[claimed >= 0]] += repeats[claimed >= 0]
        table.record[_BOTH_COUNTS] += np.count_nonzero(claimed >= 0)
        places[absent] = claimed[inverse]
        values[absent] = buckets.rows_at(claimed[inverse])
    revived = np.unique(np.concatenate(evicted))
    buckets.flags[revived] ^= EVICTED
    table.record[_BOTH_COUNTS] += len(revived)
    return places, values


def _apply_adamw(access: TableAccess, handle: Array, keys: Array, *inputs: Any) -> None:
    m, v, *scalars, grad, largest_v, dim, capacity, amsgrad, maximize = inputs
    table, keys = access.open(handle, capacity, dim), keys.reshape(-1)
    if len({array.dtype for array in (m, v, *scalars, grad, largest_v)}) > 1:
        raise InputError("hash_table_apply_adamw: the floating-point inputs must all have one dtype")
    slots = {"m": m, "v": v, "max_grad_norm": largest_v}
    whole_rows = [name for name, slot in slots.items() if slot.shape == (capacity, dim)]
    m, v, largest_v = (_shaped(name, slot, capacity, dim) for name, slot in slots.items())
    step = Step(*(np.float32(_shaped(name, each, 1)[0]) for name, each in zip(Step._fields, scalars, strict=True)))
    places = table.buckets.find(keys)
    chosen = access.one_of_each(keys, np.flatnonzero((places >= 0) & (keys != UNTRAINED_KEY)))
    places, grad = places[chosen], _shaped("grad", grad, len(keys), dim)[chosen].astype(np.float32)

    new_m, new_v = step.moments(m[places].astype(np.float32), v[places].astype(np.float32), -grad if maximize else grad)
    m[places], v[places] = new_m, new_v
    if amsgrad:
        largest_v[places] = new_v = np.fmax(largest_v[places].astype(np.float32), new_v)
    table.buckets.rows[places] = step.rows(table.buckets.rows_at(places), new_m, new_v).astype(m.dtype)
    scalars[0][...], scalars[1][...] = step.next_powers
    for name in (table.name, *whole_rows):
        access.note_touched(name, places)


def _open_all(access: TableAccess, handles: Array, dims: Any, capacities: Any, *lists: Sequence[Any]) -> list[Table]:
    if any(each is None or len(each) != len(handles) for each in (dims, capacities, *lists)):
        raise InputError(f"every list must have one entry for each of the {len(handles)} table handles")
    return [access.open(handles, capacities[index], dims[index], index) for index in range(len(handles))]


def _import(access: TableAccess, handles: Array, dims: Any, capacities: Any, *lists: list[Array]) -> None:
    checked = []
    for table, keys, counters, _, rows in zip(
        _open_all(access, handles, dims, capacities, *lists), *lists, strict=True
    ):
        if keys.ndim != 1:
            raise InputError(f"hash_table_import: keys must have 1 dimension, and have {keys.ndim}")
        counters, rows = _shaped("counters", counters, len(keys)), _shaped("values", rows, len(keys), table.buckets.dim)
        chosen = access.one_of_each(keys, np.arange(len(keys)))
        if len(chosen) < len(keys) or access.silent:
            keys, counters, rows = keys[chosen], counters[chosen], rows[chosen]
        places = table.buckets.find(keys)
        access.check_room(table, keys[places < 0])
        checked.append((table, keys, counters, rows, places))
    for table, keys, counters, rows, places in checked:
        buckets, absent = table.buckets, places < 0
        table.record[UNEXPORTED_WORD] -= np.count_nonzero(buckets.flags[places[~absent]] & EXPORTED == 0)
        places[absent] = access.insert(table, keys[absent])
        table.record[LIVE_WORD] += np.count_nonzero(places[absent] >= 0)
        if (places < 0).any():
            places, counters, rows = places[places >= 0], counters[places >= 0], rows[places >= 0]
        buckets.counters[places], buckets.rows[places] = counters.view(np.int64), rows
        buckets.flags[places] |= VALID | EXPORTED
        access.note_touched(table.name, places)


def _export(
    access: TableAccess, handles: Array, sizes: Any, dims: Any, capacities: Any, mode: str, ignored_filter: bool
) -> Any:
    tables = _open_all(access, handles, dims, capacities, sizes)
    tested = VALID | HIDDEN_FROM_EXPORT | (EXPORTED if mode == "new" else 0)
    chosen = [np.flatnonzero(table.buckets.flags & tested == VALID) for table in tables]
    for table, places, size in zip(tables, chosen, sizes, strict=True):
        if len(places) > size:
            evicted = np.count_nonzero(table.buckets.flags[places] & EVICTED)
            detail = f"{len(places)} keys are exported into outputs of {size}"
            detail += f"; {evicted} of them are evicted, which the export kernel does not see" if evicted else ""
            if access.silent:
                raise NotModelledError(f"{detail}: CANN 9.1 writes past the outputs, and later releases truncate")
            raise Finding("out-of-bounds", detail)
    outputs = []
    for table, places, size in zip(tables, chosen, sizes, strict=True):
        buckets, flags = table.buckets, table.buckets.flags[places]
        filtered = (flags & FILTERED != 0).astype(np.uint8)
        fields = buckets.keys[places], buckets.counters[places].view(np.uint64), filtered, buckets.rows_at(places)
        outputs.append([_padded(field, size) for field in fields])
        table.record[UNEXPORTED_WORD] -= np.count_nonzero(flags & EXPORTED == 0)
        buckets.flags[places] |= EXPORTED
        access.note_touched(table.name, places)
    return [output for kind in zip(*outputs, strict=True) for output in kind]


def _padded(array: Array, size: int) -> Array:
    if len(array) == size:
        return array
    padded = unwritten((size, *array.shape[1:]), array.dtype)
    padded[: len(array)] = array
    return padded


def _evict(
    access: TableAccess,
    handle: Array,
    keys: Array,
    samples: Array | None,
    capacity: int,
    dim: int,
    mode: str,
    constant: float,
) -> None:
    table, keys = access.open(handle, capacity, dim), keys.reshape(-1)
    buckets, rows = table.buckets, _fresh_rows(mode, samples, constant, len(keys), dim)
    places = buckets.find(keys)
    if (places[keys == -1] < 0).any():
        raise Finding(
            "uninitialized",
            "-1 is evicted and was never inserted. A card takes a free bucket for it, and a later probe there hangs",
        )
    chosen = access.one_of_each(keys, np.flatnonzero((places >= 0) & (buckets.flags[places] & EVICTED == 0)))
    places = places[chosen]
    table.allocation.derived = None
    buckets.flags[places] |= EVICTED
    buckets.counters[places], buckets.rows[places] = 0, rows[chosen]
    table.record[_BOTH_COUNTS] -= len(places)
    access.note_touched(table.name, places)


BODIES: dict[str, Callable[..., Any]] = {
    "InitEmbeddingHashTable": _init,
    "EmbeddingHashTableLookupOrInsert": _lookup_or_insert,
    "EmbeddingHashTableApplyAdamW": _apply_adamw,
    "EmbeddingHashTableImport": _import,
    "EmbeddingHashTableExport": _export,
    "EmbeddingHashTableEvict": _evict,
}
