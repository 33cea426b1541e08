"""The hash-table operators, against answers from Huawei's own routines and against plain Python."""

import struct
from collections import Counter

import numpy as np
import pytest

import npurig
from npurig.embedding import DeviceTable, handles_of
from npurig_suites.embedding import references
from npurig_suites.embedding.inputs import assert_same_bits, random_bits
from npurig_suites.embedding.operators import Table, numbered

pytestmark = pytest.mark.npu_needs("hash-table-operators")
needs_evict = pytest.mark.npu_needs("hash_table_evict")

HASHES = {
    0: 0x63852AFC,
    1: 0x53075D44,
    2: 0xC61FA2F4,
    42: 0x6F8F913E,
    -1: 0x627564E8,
    2**32: 0x3AD85688,
    2**63 - 1: 0x827144BF,
    -(2**63): 0x516FAF25,
}


def check_lookup(table, keys, earlier=()):
    rows, contents, places = table.lookup(keys), table.inspect(), table.places()
    counts = Counter([*np.ravel(earlier).tolist(), *np.ravel(keys).tolist()])
    assert contents.problems() == []
    assert contents.buckets.tolist() == references.occupied_buckets(list(counts), table.capacity)
    assert dict(zip(contents.keys.tolist(), contents.counters.tolist(), strict=True)) == counts
    assert (table.size(), table.size("new")) == (len(counts), len(counts))
    free = np.delete(contents.data[:, :24], contents.buckets, axis=0)
    assert free.tobytes() == struct.pack("<qQII", -1, 0, 0, 0) * len(free), "a free bucket has changed"
    assert_same_bits(rows, table.samples[[places[key] for key in np.ravel(keys).tolist()]])


@pytest.mark.parametrize("capacity", [8, 1000])
@pytest.mark.parametrize("key", HASHES)
def test_a_key_lands_in_the_bucket_of_its_known_hash(device, key, capacity):
    assert references.murmur3(key) == HASHES[key]
    assert numbered(device, capacity).lookup([key]).item() == HASHES[key] % capacity


@pytest.mark.parametrize(
    ("keys", "buckets"),
    [(range(1, 9), [4, 5, 3, 6, 7, 1, 0, 2]), (range(6, 0, -1), [1, 7, 6, 3, 4, 5])],
    ids=["up", "down"],
)
def test_known_bucket_order(device, keys, buckets):
    table = numbered(device, 8)
    assert [table.lookup([key]).item() for key in keys] == buckets


def test_known_bucket_bytes(device):
    table = numbered(device, 8)
    table.lookup([42, 42])
    data = table.inspect().data
    assert data[6].tobytes() == bytes.fromhex("2a00000000000000 0200000000000000 01000000 00000001 0000c040 00000000")
    assert data[1].tobytes() == bytes.fromhex("ffffffffffffffff 0000000000000000 00000000 00000000 0000803f 00000000")


@pytest.mark.parametrize(
    ("moment", "power", "bits"),
    [(0, 1, [0x3F7D6E07, 0xBEFADEAA]), (1, 0.9, [0x3F7C17D8, 0xBF03C353])],
    ids=["textbook", "recsdk"],
)
def test_known_adamw_step(device, moment, power, bits):
    table = Table(device, np.tile(np.float32([1, -0.5]), (8, 1)))
    table.lookup([42])
    slot = np.full((8, 2), moment, np.float32)
    table.adamw([42], np.float32([[0.1, -0.2]]), slot, slot, (power, power))
    # The bits come from Huawei's routine on a host. A card may fuse a multiply and an add.
    npurig.assert_close(table.lookup([42]), np.uint32([bits]).view(np.float32), rule="ulp:1")


@pytest.mark.parametrize("kind", ["uniform", "zipf", "one-key", "extreme"])
def test_lookup_inserts_and_counts(device, rng, kind, npu_depth):
    table = Table(device, random_bits(rng, (331 * npu_depth, 5), "float32"))
    keys = references.drawn_keys(rng, kind, 400 * npu_depth, 200 * npu_depth).reshape(2, -1, 4)
    check_lookup(table, keys[0])
    check_lookup(table, keys[1], earlier=keys[0])


@pytest.mark.parametrize("dim", [1, 2, 3, 7, 8, 9, 16, 31, 32, 33, 64, 123, 128, 257, 512])
def test_lookup_at_each_width(device, rng, dim):
    check_lookup(Table(device, random_bits(rng, (23, dim), "float32")), references.drawn_keys(rng, "uniform", 30, 15))


@pytest.mark.parametrize("home", [0, 30, 60])
def test_keys_that_all_collide(device, rng, home):
    check_lookup(numbered(device, 61), rng.permutation(np.tile(references.colliding_keys(40, home, 61), 2)))


@pytest.mark.parametrize(("capacity", "count"), [(1, 1), (2, 2), (64, 64), (257, 256), (1000, 990)])
def test_a_table_that_is_full_or_nearly(device, rng, capacity, count):
    table, keys = numbered(device, capacity), references.distinct_keys(rng, count)
    check_lookup(table, keys[: count // 2 + 1])
    check_lookup(table, keys, earlier=keys[: count // 2 + 1])


@pytest.mark.parametrize(("capacity", "dim"), [(1000, 11), (600, 9)])
def test_batches_of_tens_of_thousands(device, rng, capacity, dim):
    table, keys = Table(device, random_bits(rng, (capacity, dim), "float32")), references.distinct_keys(rng, 560)
    keys[: len(references.EXTREME_KEYS)] = references.EXTREME_KEYS
    first, second = keys[rng.integers(0, 400, 33_000)], keys[rng.integers(0, 560, 33_000)]
    rows = table.lookup(first)
    held = rows.copy()
    check_lookup(table, second, earlier=first)
    check_lookup(table, second[::-1], earlier=[first, second])
    assert_same_bits(rows, held)


@pytest.mark.parametrize("change", ["init", pytest.param("evict", marks=needs_evict), "import", "zeroed", "written"])
def test_a_large_batch_sees_what_changed_since_the_last(device, change):
    table, keys = Table(device, np.zeros((8, 12), np.float32)), np.tile([1, 42], 16_400)
    table.lookup(keys)
    if change == "init":
        device.ops.hash_table_init(table.handle, None, 8, 12, "constant", 2)
    elif change == "evict":
        table.evict([1, 42], const_val=2)
    elif change == "import":
        table.put(keys[:2], np.full((2, 12), 2, np.float32))
    elif change == "zeroed":
        table.buckets.fill_bytes(0)
    else:
        table.buckets.write(np.zeros_like(table.inspect().data))
    assert (table.lookup(keys) == (0 if change in ("zeroed", "written") else 2)).all()
    contents = table.inspect()
    assert (contents.keys.tolist(), contents.counters.tolist()) == ([1, 42], [16_400] * 2)
    assert not contents.evicted.any()


@pytest.mark.parametrize("step", [1, 2**32, 2**56], ids=["low", "middle", "top"])
def test_keys_that_differ_in_few_bits_stay_apart(device, step):
    table, keys = numbered(device, 67), 7 + step * np.arange(60)
    check_lookup(table, keys[::2])
    check_lookup(table, keys, earlier=keys[::2])


def test_a_probe_goes_all_the_way_round(device):
    table, keys = numbered(device, 13), references.colliding_keys(13, 5, 13)
    assert [table.lookup([key]).item() for key in keys] == [*range(5, 13), *range(5)]
    check_lookup(table, keys, earlier=keys)


def test_init_empties_the_buckets_and_leaves_the_counts(device):
    table = numbered(device, 8)
    table.lookup([1, 42])
    device.ops.hash_table_init(table.handle, None, 8, 1, "constant", -2)
    assert table.inspect().data.tobytes() == struct.pack("<qQIIf4x", -1, 0, 0, 0, -2) * 8
    assert (table.size(), table.size("new")) == (2, 2)


@needs_evict
def test_the_bytes_of_each_flag_and_of_the_record(device):
    table = Table(device, np.zeros((8, 2), np.float32))
    table.put(np.int64([42]), np.float32([[1, 2]]), 2**63 + 5)
    table.lookup([1, -1, 2**63 - 1])
    table.evict([1], const_val=3)
    data = table.inspect().data
    assert data[6].tobytes() == struct.pack("<qQI4B2f", 42, 2**63 + 5, 1, 0, 0, 0, 0x05, 1, 2)
    assert data[4].tobytes() == struct.pack("<qQI4B2f", 1, 0, 1, 0x08, 0, 0, 0x01, 3, 3)
    assert table.record[1:].read()[[1, 3]].tolist() == [3, 2]


def test_the_inspector_tells_a_misplaced_key_and_a_doubled_one(device):
    table, data = DeviceTable(device, 8, 2), np.zeros((8, 32), np.uint8)
    for bucket, key in (0, 2**63 - 1), (4, 1), (5, 1):  # their homes are 7 and 4
        data[bucket] = np.frombuffer(struct.pack("<qQI4B2f", key, 1, 1, 0, 0, 0, 0x01, 0, 0), np.uint8)
    table.buckets.write(data)
    doubled, misplaced = table.inspect().problems()
    assert doubled.startswith("key 1 is in 2 buckets")
    assert misplaced.startswith(f"key {2**63 - 1} is in bucket 0")


def test_a_small_batch_in_a_large_table(device, rng):
    table = DeviceTable(device, 40_009, 2)
    device.ops.hash_table_init(table.handle, None, 40_009, 2, "constant", -1.5)
    keys = references.distinct_keys(rng, 20)
    assert (device.ops.hash_table_lookup_or_insert(table.handle, keys, 40_009, 2) == -1.5).all()
    assert table.inspect().buckets.tolist() == references.occupied_buckets(keys, 40_009)


def test_a_race_round_the_end_of_a_large_table(device):
    """Lockstep reads only the buckets that a call on so large a table can have changed."""
    table = numbered(device, 8200)
    keys = [key for key in range(12_000) if references.murmur3(key) % 8200 >= 8190]
    assert len(keys) > 10
    check_lookup(table, keys)
    check_lookup(table, keys[::2], earlier=keys)


def test_an_empty_batch_changes_nothing(device):
    table = numbered(device, 8)
    before = table.inspect().data
    assert table.lookup([]).shape == (0, 1)
    assert_same_bits(table.inspect().data, before)


@pytest.mark.parametrize("filter_key", [-1, 7])
def test_a_filtered_key_gets_the_default_value_and_no_bucket(device, filter_key):
    table = numbered(device, 8)
    rows = table.lookup([42, filter_key, 1], filter_key_flag=True, filter_key=filter_key, default_value=0.25)
    assert rows.ravel().tolist() == [6, 0.25, 4]
    assert table.places() == {42: 6, 1: 4}


def test_a_filtered_key_may_become_the_default_key(device):
    table = numbered(device, 8)
    rows = table.lookup([-1, 1, -1], filter_key_flag=True, default_key_or_value=True, default_key=42)
    assert rows.ravel().tolist() == [6, 4, 6]
    assert table.inspect().counters.tolist() == [1, 2]


def test_nothing_is_filtered_without_the_flag(device):
    rows = numbered(device, 8).lookup([-1, 42], filter_mode="counter", filter_freq=5, default_value=9)
    assert rows.ravel().tolist() == [0, 6]


@pytest.mark.parametrize("dim", [1, 6, 123])
def test_export_returns_what_was_imported_in_bucket_order(device, rng, dim):
    table, keys = Table(device, np.zeros((50, dim), np.float32)), references.distinct_keys(rng, 45)
    rows, counters = random_bits(rng, (45, dim), "float32"), random_bits(rng, (45,), "uint64")
    table.put(keys, rows, counters)
    places = table.places()
    order = np.argsort([places[key] for key in keys.tolist()])
    expected = keys[order], counters[order], np.zeros(45, np.uint8), rows[order]
    for actual, wanted in zip(table.export(45), expected, strict=True):
        assert_same_bits(actual, wanted)
    assert_same_bits(table.lookup(keys), rows)


def test_import_overwrites_and_counts_as_an_export(device):
    table = numbered(device, 8)
    table.lookup([1, 42, 42])
    table.put(np.int64([42, 3]), np.float32([[-1], [-2]]), 9)
    contents = table.inspect()
    assert (contents.keys.tolist(), contents.counters.tolist()) == ([3, 1, 42], [9, 1, 9])
    assert (contents.rows.ravel().tolist(), contents.exported.tolist()) == ([-2, 4, -1], [True, False, True])
    assert (table.size(), table.size("new")) == (3, 1)


def test_export_of_new_keys_skips_those_exported_before(device):
    table = numbered(device, 8)
    table.lookup([1, 42])
    assert table.export(8)[0][:2].tolist() == [1, 42]
    table.lookup([42, 3])
    assert table.size("new") == 1
    assert table.export(1, "new")[0].tolist() == [3]
    assert (table.size(), table.size("new")) == (3, 0)


def test_several_tables_in_one_import_and_export(device, rng):
    tables = [Table(device, np.zeros(shape, np.float32)) for shape in [(8, 3), (11, 1)]]
    keys, rows = [np.int64([1, 42]), np.int64([5])], [random_bits(rng, shape, "float32") for shape in [(2, 3), (1, 1)]]
    counters, flags = ([np.zeros(len(each), dtype) for each in keys] for dtype in (np.uint64, np.uint8))
    handles = handles_of(tables)
    device.ops.hash_table_import(handles, [3, 1], [8, 11], keys, counters, flags, rows)
    exported = device.ops.hash_table_export(handles, [2, 1], [3, 1], [8, 11])
    for actual, wanted in zip(exported, keys + counters + flags + rows, strict=True):
        assert_same_bits(actual, wanted)


@pytest.mark.parametrize("mode", ["constant", "random"])
@needs_evict
def test_an_evicted_key_keeps_its_bucket_and_starts_afresh(device, mode):
    table = numbered(device, 8)
    table.lookup([1, 42, 42])
    table.lookup([2])
    samples = np.float32([[10], [11], [12]]) if mode == "random" else None
    table.evict([99, 42, 1], samples, init_mode=mode, const_val=0.5)
    table.evict([42])
    contents = table.inspect()
    assert (contents.evicted.tolist(), contents.counters.tolist()) == ([True, False, True], [0, 1, 0])
    assert (table.size(), table.size("new")) == (1, 1)

    assert table.lookup([2, 42, 42]).ravel().tolist() == ([5, 11, 11] if mode == "random" else [5, 0.5, 0.5])
    assert (table.size(), table.size("new"), table.inspect().evicted.tolist()) == (2, 2, [True, False, False])


@needs_evict
def test_import_and_export_do_not_see_the_evicted_mark(device):
    table = numbered(device, 8)
    table.lookup([1, 42])
    table.evict([42])
    assert table.export(2)[0].tolist() == [1, 42]
    table.put(np.int64([42]), np.float32([[-1]]))
    assert (table.size(), table.inspect().evicted.tolist()) == (1, [False, True])


def test_importing_or_exporting_twice_counts_once(device):
    table = numbered(device, 8)
    table.lookup([1, 42])
    for _ in range(2):
        table.put(np.int64([1]), np.float32([[5]]))
        assert (table.size(), table.size("new")) == (2, 1)
    for _ in range(2):
        table.export(2)
        assert (table.size(), table.size("new")) == (2, 0)


@pytest.mark.parametrize("option", ["plain", "amsgrad", "maximize", "float16"])
@pytest.mark.parametrize("dim", [1, 33])
def test_adamw_moves_only_the_rows_of_present_keys(device, rng, dim, option):
    dtype = np.float16 if option == "float16" else np.float32
    table, keys = Table(device, rng.standard_normal((29, dim), np.float32)), references.distinct_keys(rng, 24)
    table.lookup([*keys[:20], -1])
    places = [table.places()[key] for key in keys[:12].tolist()]
    m, v, largest_v = (rng.uniform(0.1, 1, (29, dim)).astype(dtype) for _ in range(3))
    stepped, grad = [*keys[:12], -1, *keys[20:]], rng.standard_normal((17, dim)).astype(dtype)

    flags = {"amsgrad": option == "amsgrad", "maximize": option == "maximize"}
    new_m, new_v, power1, power2, new_largest = table.adamw(stepped, grad, m, v, (0.5, 0.75), largest_v, **flags)

    betas = float(dtype(0.9)), float(dtype(0.999))
    powers = 0.5 * betas[0], 0.75 * betas[1]
    rows, m, v, largest_v = (each.astype(np.float64) for each in (table.samples, m, v, largest_v))
    rows[places], m[places], v[places] = references.adamw(
        rows[places],
        m[places],
        v[places],
        -grad[:12] if flags["maximize"] else grad[:12],
        powers,
        betas=betas,
        largest_v=largest_v[places] if flags["amsgrad"] else None,
    )
    if flags["amsgrad"]:
        largest_v[places] = np.maximum(largest_v, v)[places]
    contents, bound = table.inspect(), 1e-3 if option == "float16" else 1e-6
    pairs = [(contents.rows, rows[contents.buckets]), (new_m, m), (new_v, v), (new_largest, largest_v)]
    for actual, expected in [*pairs, (np.append(power1, power2), np.array(powers))]:
        npurig.assert_close(actual, expected, rtol=bound, atol=bound / 10)
    untouched = ~np.isin(contents.buckets, places)
    assert_same_bits(contents.rows[~untouched], contents.rows[~untouched].astype(dtype).astype(np.float32))
    assert_same_bits(contents.rows[untouched], table.samples[contents.buckets[untouched]])
