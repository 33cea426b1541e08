"""The table API against a dict. It runs on every chip, by whichever route the chip has."""

from collections import Counter

import numpy as np
import pytest

import npurig
from npurig.embedding import AdamW, HashTable, embedding_lookup, model_parallel_lookup
from npurig_suites.embedding import _model
from npurig_suites.embedding._inputs import assert_same_bits, random_bits

KINDS = ["uniform", "zipf", "one-key", "extreme"]


def assert_same_state(actual, expected, names=None):
    assert actual.keys() == expected.keys()
    for name in names or expected:
        assert_same_bits(actual[name], expected[name])


@pytest.mark.parametrize("dim", [1, 2, 7, 8, 9, 16, 63, 64, 65, 123, 512])
def test_lookup_returns_the_assigned_bits(device, rng, dim):
    table, keys = HashTable(device, 64, dim), _model.distinct_keys(rng, 40)
    rows, picks = random_bits(rng, (40, dim), "float32"), rng.integers(0, 40, (3, 9))
    table.assign(keys, rows)
    assert_same_bits(table.lookup(keys[picks]), rows[picks])


@pytest.mark.parametrize("kind", KINDS)
def test_a_new_row_depends_only_on_the_seed_and_the_key(device, rng, kind, npu_depth):
    keys = _model.drawn_keys(rng, kind, 300 * npu_depth, 100 * npu_depth)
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
    table, keys = HashTable(device, 50, 2), _model.distinct_keys(rng, 60)
    rows = table.lookup(keys[:50])
    assert table.evict(keys[:10]) == 10
    table.lookup(keys[50:])
    assert table.contains(keys).tolist() == [False] * 10 + [True] * 50
    assert_same_bits(table.lookup(keys[10:50]), rows[10:])


@pytest.mark.parametrize(
    ("start", "expected"), [("textbook", [0.9899601000, -0.4899800500]), ("recsdk", [0.9847388201, -0.5146991617])]
)
def test_known_first_step(device, start, expected):
    table = HashTable(device, 8, 2)
    table.assign([42], [[1, -0.5]])
    AdamW(start=start).apply(table, [42, 42], [[0.05, -0.1], [0.05, -0.1]])
    npurig.assert_close(table.lookup(42), np.array(expected), rule="ulp:2")


def test_the_filter_admits_a_key_on_its_third_use(device):
    table = HashTable(device, 8, 1, min_used_times=3, init_range=(1, 1))
    assert table.lookup([5, 5, 6, 7, 7, 7]).ravel().tolist() == [0, 0, 0, 1, 1, 1]
    AdamW().apply(table, [5], [[1]])
    assert table.state()["keys"].tolist() == [7]
    assert table.lookup([6, 5]).ravel().tolist() == [0, 1]


def test_a_save_evicts_keys_idle_for_more_than_the_limit(device, tmp_path):
    now = [100.9]
    table = HashTable(device, 8, 1, max_cold_secs=10, clock=lambda: now[0])
    table.lookup([1, 2])
    now[0] = 101
    table.lookup([2, 3])
    now[0] = 111.9
    table.save(tmp_path / "table.npz")
    assert table.state()["keys"].tolist() == [2, 3]
    now[0] = 112
    table.load(tmp_path / "table.npz")
    assert table.evict_cold().tolist() == [2, 3]


def train_on_ranks(table, batches, optimizer):
    """Pulls rows towards 1. Returns the loss."""
    if table.ranks == 1:
        local = [embedding_lookup(table, np.concatenate(batches))]
    else:
        local = model_parallel_lookup(table, batches)
    optimizer.apply_gradients([(rows - 1, rows) for rows in local])
    return float(((np.concatenate(local) - 1) ** 2).mean())


def check_ranks_match_one(device, many, rng, kind, **options):
    one, optimizer = HashTable(device, 60, 3, **options), AdamW(learning_rate=0.1)
    batches = np.array_split(_model.drawn_keys(rng, kind, 50, 30), many.ranks)
    losses = [[train_on_ranks(table, batches, optimizer) for _ in range(3)] for table in (one, many)]
    assert losses[0] == losses[1]
    assert losses[0][-1] < losses[0][0]
    assert_same_state(many.state(), one.state(), ["keys", "rows", "m", "v", "optimizer", "use_keys", "use_counts"])


@pytest.mark.parametrize(("kind", "ranks"), [("uniform", 2), ("zipf", 4), ("one-key", 3), ("extreme", 3)])
def test_training_on_several_ranks_equals_one(device, rng, kind, ranks):
    options = {"min_used_times": 2} if kind == "zipf" else {}
    check_ranks_match_one(device, HashTable(device, 30 * ranks, 3, ranks=ranks, **options), rng, kind, **options)


@pytest.mark.npu_cards(2)
def test_training_on_two_cards_equals_one(devices, rng):
    check_ranks_match_one(devices[0], HashTable(devices, 60, 3), rng, "uniform")


@pytest.mark.parametrize(("saved", "loaded"), [(1, 3), (3, 2)])
def test_training_resumes_under_another_number_of_ranks(device, rng, tmp_path, saved, loaded):
    keys, gradients = _model.distinct_keys(rng, 20), rng.standard_normal((2, 20, 3))
    first, second = HashTable(device, 60, 3, ranks=saved), HashTable(device, 71, 3, ranks=loaded)
    optimizer = AdamW(start="recsdk")
    first.lookup(keys[:15])
    optimizer.apply(first, keys, gradients[0])
    first.save(tmp_path / "table.npz")
    second.lookup([12345])
    second.load(tmp_path / "table.npz")
    for table in (first, second):
        table.lookup(keys)
        optimizer.apply(table, keys, gradients[1])
    assert_same_state(second.state(), first.state())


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
        for key in set(keys) & set(self.rows) - {-1}:
            gradient = sum(each for owner, each in zip(keys, gradients, strict=True) if owner == key)
            powers = 0.9**self.steps, 0.999**self.steps
            self.rows[key], *self.moments[key] = _model.adamw(
                self.rows[key], *self.moments.get(key, (0, 0)), gradient, powers
            )


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("trial", range(3))
def test_random_histories_match_a_dict(device, rng, trial, ranks, npu_depth):
    pool = np.array([*_model.EXTREME_KEYS, *_model.colliding_keys(12, 23, 24)[2:]])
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
