"""Large batches go through a side index, into memory that is reused. Neither may show."""

import numpy as np
import pytest

import npurig
from npurig.embedding import DeviceTable, HashTable
from npurig.hash_tables.buckets import Buckets, bucket_bytes
from npurig_emulator.operators.side_index import MULTIPLIERS, SideIndex


def lookup(table, keys, dim):
    return table.record.device.ops.hash_table_lookup_or_insert(table.handle, keys, table.capacity, dim).ravel()


@pytest.mark.parametrize("dim", [7, 16, 33])
@pytest.mark.parametrize("change", ["nothing", "init", "evict", "fill"])
def test_the_side_index_follows_the_bytes(change, dim, rng):
    distinct = np.append(rng.integers(-(2**63), 2**63, 3997), [0, -1, -(2**63)])
    keys, samples = np.tile(distinct, 10), rng.standard_normal((4001, dim), np.float32)
    with npurig.open_device() as device:
        table = DeviceTable(device, 4001, dim)
        device.ops.hash_table_init(table.handle, samples, 4001, dim)
        lookup(table, keys, dim)
        if change == "init":
            device.ops.hash_table_init(table.handle, samples, 4001, dim)
        elif change == "evict":
            device.ops.hash_table_evict(table.handle, distinct, None, 4001, dim)
        elif change == "fill":
            table.buckets.fill_bytes(0)
        rows, contents = lookup(table, keys, dim), table.inspect()
        by_key = dict(zip(contents.keys.tolist(), contents.rows, strict=True))
        assert np.array_equal(rows, np.ravel([by_key[key] for key in keys.tolist()]))
        assert contents.counters.tolist() == [20 if change == "nothing" else 10] * 4000
        assert not contents.evicted.any()


@pytest.mark.parametrize(("capacity", "dim", "known"), [(4000, 16, 0.99), (2500, 16, 0.95), (4095, 4, 0.7), (1, 16, 0)])
def test_the_side_index_knows_most_keys_and_is_never_wrong(capacity, dim, known, rng):
    buckets = Buckets(np.zeros((capacity, bucket_bytes(dim)), np.uint8), dim)
    keys, index = rng.integers(-(2**63), 2**63, capacity // 2 + 1), SideIndex(buckets)
    keys[0] = 0
    claimed = buckets.claim(keys)
    for part in np.array_split(claimed, 3):
        index.remember(buckets, np.tile(part, 2))
    places, unknown = index.find(keys)
    assert np.array_equal(np.delete(places, unknown), np.delete(claimed, unknown))
    assert len(unknown) <= (1 - known) * len(keys)

    # The nearest misses are keys whose product differs from a known key's by 1.
    steps = [sign * pow(factor, -1, 2**64) % 2**64 for factor in map(int, MULTIPLIERS) for sign in (1, -1)]
    strangers = (keys.view(np.uint64) + np.array(steps, np.uint64)[:, None]).view(np.int64).ravel()
    assert len(index.find(strangers)[1]) == len(strangers)


@pytest.mark.parametrize(
    "keep", [lambda rows: rows, lambda rows: rows[3:, 1].T, memoryview], ids=["all", "view", "buffer"]
)
def test_rows_that_are_still_held_are_never_overwritten(keep):
    with npurig.open_device() as device:
        table, keys = HashTable(device, 100, 16), np.arange(40_000) % 50
        held = keep(table.lookup(keys))
        before = np.array(held)
        addresses = {table.lookup(keys + 50).ctypes.data for _ in range(3)}
        assert np.array_equal(held, before)
        assert len(addresses) == 1
