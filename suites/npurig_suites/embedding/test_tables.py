"""The table API against a dict. It runs on every chip, by whichever route the chip has."""

from collections import Counter

import numpy as np
import pytest

import npurig
from npurig.embedding import AdamW, EmbeddingResource, HashTable, get_embedding_table, get_existing_tables
from npurig_suites.embedding import references
from npurig_suites.embedding.inputs import assert_same_bits, random_bits

KINDS = ["uniform", "zipf", "one-key", "extreme"]


@pytest.mark.parametrize("dim", [1, 2, 7, 8, 9, 16, 63, 64, 65, 123, 512])
def test_lookup_returns_the_assigned_bits(device, rng, dim):
    table, keys = HashTable(device, 64, dim), references.distinct_keys(rng, 40)
    rows, picks = random_bits(rng, (40, dim), "float32"), rng.integers(0, 40, (3, 9))
    table.assign(keys, rows)
    assert_same_bits(table.lookup(keys[picks]), rows[picks])


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_row_depends_only_on_the_seed_and_the_key(device, rng, kind, npu_depth):
    keys = references.drawn_keys(rng, kind, 300 * npu_depth, 100 * npu_depth)
    table, other = HashTable(device, 101 * npu_depth, 4, seed=5), HashTable(device, 400 * npu_depth, 4, seed=5, ranks=2)
    rows = table.lookup(keys)
    assert_same_bits(other.lookup(keys[::-1])[::-1], rows)
    assert_same_bits(table.lookup(keys), rows)
    assert len(table) == len(set(keys.tolist())) == len(np.unique(rows, axis=0))
    assert (np.abs(rows) <= 0.05).all()


@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (2, 3, 2)], ids=str)
def test_result_has_the_shape_of_the_keys(device, rng, shape):
    table, keys = HashTable(device, 16, 3), rng.integers(0, 9, shape)
    assert table.lookup(keys).shape == (*shape, 3)
    AdamW().apply(table, keys, np.ones((*shape, 3)))
    assert len(table) == len(np.unique(keys))


def test_a_table_fills_to_its_last_bucket_and_eviction_makes_room(device, rng):
    table, keys = HashTable(device, 50, 2), references.distinct_keys(rng, 60)
    rows = table.lookup(keys[:50])
    assert table.evict(keys[:10]) == 10
    table.lookup(keys[50:])
    assert table.contains(keys).tolist() == [False] * 10 + [True] * 50
    assert_same_bits(table.lookup(keys[10:50]), rows[10:])


@pytest.mark.parametrize(("seed", "low", "high"), [(0, -0.05, 0.05), (2**32, 1, 3), (2**64 - 1, -8, -4)])
def test_new_rows_are_the_draws_that_checkpoints_rely_on(device, seed, low, high):
    table = HashTable(device, 16, 5, **({"seed": seed, "init_range": (low, high)} if seed else {}))
    expected = np.array([references.first_row(key, seed, 5, low, high) for key in references.EXTREME_KEYS])
    assert_same_bits(table.lookup(references.EXTREME_KEYS), expected)


def test_thousands_of_new_rows_at_once(device, rng):
    keys = references.distinct_keys(rng, 2100)
    expected = np.array([references.first_row(key, 0, 1) for key in keys])
    assert_same_bits(HashTable(device, 2200, 1).lookup(keys), expected)


def test_a_lookup_without_insertion_stores_nothing(device):
    table = HashTable(device, 4, 2, seed=3, ranks=2)
    table.assign([1, 3], [[1, 2], [3, 4]])
    rows = table.lookup([[3, 5], [-2, 1]], insert=False)
    assert_same_bits(
        rows, np.float32([[[3, 4], references.first_row(5, 3, 2)], [references.first_row(-2, 3, 2), [1, 2]]])
    )
    assert (len(table), 3 in table, 5 in table) == (2, True, False)


@pytest.mark.parametrize("dtype", ["int8", "int32", "uint32", "uint64"])
def test_a_key_is_its_value_in_any_integer_type(device, dtype):
    table, keys = HashTable(device, 9, 1, ranks=3), [np.iinfo(dtype).min, min(np.iinfo(dtype).max, 2**63 - 1)]
    table.assign(keys, [[1], [2]])
    assert (table.lookup(np.array(keys, dtype)).tolist(), len(table)) == ([[1], [2]], 2)


def test_rows_are_copied_both_ways(device):
    table, rows = HashTable(device, 4, 1), np.float32([[1], [2]])
    table.assign([7, 8], rows)
    for array in rows, table.lookup([7, 8]), table.state()["rows"]:
        array[:] = 0
    assert table.lookup([7, 8]).tolist() == [[1], [2]]


def test_contains_sees_every_part_of_a_large_table(device):
    table = HashTable(device, 2100, 512)  # its buckets are read in two parts
    table.lookup(np.arange(0, 400, 2))
    assert table.contains(np.arange(400)).tolist() == [True, False] * 200


def test_names_and_ids_resolve_until_a_table_is_destroyed(device):
    users, ads = (get_embedding_table(device, name, 2, 8, seed=len(name)) for name in ("users", "ads"))
    assert (ads.dim, ads.capacity, ads.config["seed"]) == (2, 8, 3)
    assert get_embedding_table(device, "ads", 2, 8) is ads
    users.destroy()
    again = get_embedding_table(device, "users", 3, 8)
    assert get_existing_tables(device) == [ads, again]
    assert [EmbeddingResource(device, table_id).table for table_id in (1, 2)] == [ads, again]
    for stale in lambda: users.lookup([1]), lambda: EmbeddingResource(device, 0):
        with pytest.raises(npurig.StaleHandleError):
            stale()
    with pytest.raises(npurig.InputError, match="no table has the id -1"):
        EmbeddingResource(device, -1)


@pytest.mark.parametrize(
    "other", [{"dimension": 3}, {"device_vocabulary_size": 9}, {"ranks": 2}, {"min_used_times": 2}], ids=str
)
def test_a_known_name_with_other_settings_is_refused(device, other):
    settings = {"name": "ads", "dimension": 2, "device_vocabulary_size": 8}
    get_embedding_table(device, **settings)
    with pytest.raises(npurig.InputError, match="exists with"):
        get_embedding_table(device, **settings | other)


class DictTable:
    """What a table whose new rows are 0.5 should do."""

    def __init__(self, dim):
        self.dim, self.rows, self.moments, self.counters, self.steps = dim, {}, {}, Counter(), 0

    def lookup(self, keys):
        self.counters.update(keys)
        return np.reshape([self.rows.setdefault(key, np.full(self.dim, 0.5)) for key in keys], (-1, self.dim))

    def assign(self, keys, rows):
        for key, row in zip(keys, rows, strict=True):
            self.rows[key], self.counters[key] = row, 0

    def evict(self, keys):
        for key in keys:
            for held in (self.rows, self.moments, self.counters):
                held.pop(key, None)

    def train(self, keys, gradients):
        self.steps += 1
        for key in set(keys) & set(self.rows):
            gradient = sum(each for owner, each in zip(keys, gradients, strict=True) if owner == key)
            powers = 0.9**self.steps, 0.999**self.steps
            self.rows[key], *self.moments[key] = references.adamw(
                self.rows[key], *self.moments.get(key, (0, 0)), gradient, powers
            )


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("trial", range(3))
def test_random_histories_match_a_dict(device, rng, trial, ranks, npu_depth):
    pool = np.array([*references.EXTREME_KEYS, *references.colliding_keys(12, 23, 24)[2:]])
    table, model = HashTable(device, 24 * ranks, 3, ranks=ranks, init_range=(0.5, 0.5)), DictTable(3)
    for action in rng.choice(["lookup", "lookup", "assign", "train", "train", "evict", "reload"], 14 * npu_depth):
        keys = rng.choice(pool, rng.integers(0, 16))
        values = rng.integers(-64, 64, (len(keys), 3)) / 32
        if action == "lookup":
            npurig.assert_close(table.lookup(keys), model.lookup(keys.tolist()), atol=2e-5)
        elif action == "assign":
            table.assign(keys, values)
            model.assign(keys.tolist(), values)
        elif action == "train":
            AdamW().apply(table, keys, values)
            model.train(keys.tolist(), values)
        elif action == "evict":
            table.evict(keys[:4])
            model.evict(keys[:4].tolist())
        else:
            table.load_state(table.state())
        state, present = table.state(), sorted(model.rows)
        assert (state["keys"].tolist(), len(table)) == (present, len(present)), f"after {action}"
        assert state["counters"].tolist() == [model.counters[key] for key in present], f"after {action}"
        npurig.assert_close(state["rows"], np.reshape([model.rows[key] for key in present], (-1, 3)), atol=2e-5)
        if model.steps:
            moments = np.reshape([model.moments.get(key, np.zeros((2, 3))) for key in present], (-1, 2, 3))
            npurig.assert_close(np.stack([state["m"], state["v"]], axis=1), moments, rtol=1e-4, atol=2e-6)
