"""A table on several ranks, against the same table on one."""

import numpy as np
import pytest

import npurig
from npurig.embedding import (
    AdamW,
    EmbeddingResource,
    HashTable,
    embedding_lookup,
    model_parallel_lookup,
)
from npurig_suites.embedding import references
from npurig_suites.embedding.inputs import assert_same_bits, assert_same_state, random_bits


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
    batches = np.array_split(references.drawn_keys(rng, kind, 50, 30), many.ranks)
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


@pytest.mark.parametrize("ranks", [2, 3, 7])
def test_each_rank_holds_its_share_of_the_capacity_rounded_up(device, ranks):
    table, keys = HashTable(device, 2 * ranks + 1, 1, ranks=ranks), np.arange(-ranks, 2 * ranks)
    table.assign(keys, keys[:, None])
    assert table.lookup(keys).ravel().tolist() == keys.tolist()


def test_more_ranks_than_a_byte_can_count(device):
    table, keys = HashTable(device, 257, 1, ranks=257), [256, 0, 255, 1]
    table.assign(keys, np.reshape(keys, (4, 1)))
    assert table.lookup(sorted(keys)).ravel().tolist() == sorted(keys)


@pytest.mark.npu_needs("hash-table-operators")
@pytest.mark.parametrize("how", ["lookup", "load"])
def test_a_key_is_in_the_buckets_of_its_floor_modulo(device, how):
    table, keys = HashTable(device, 30, 1, ranks=3), references.EXTREME_KEYS
    table.lookup(keys) if how == "lookup" else table.load_state({"keys": keys, "rows": np.ones((len(keys), 1))})
    for rank in range(3):
        owned, handle = sorted(key for key in keys if key % 3 == rank), EmbeddingResource(device, table.id, rank).handle
        assert sorted(device.ops.hash_table_export(handle, [len(owned)], [1], [10])[0].tolist()) == owned


def test_each_rank_gets_the_rows_of_its_own_batch(device, rng):
    table, keys = HashTable(device, 80, 2, ranks=4), references.distinct_keys(rng, 20)
    rows = random_bits(rng, (20, 2), "float32")
    table.assign(keys, rows)
    picks = [rng.integers(0, 20, shape) for shape in [(3, 9), (0,), (), (11,)]]
    for local, places in zip(model_parallel_lookup(table, [keys[each] for each in picks]), picks, strict=True):
        assert_same_bits(local, rows[places])


def test_the_filter_counts_every_id_and_the_owner_each_rank_that_asks(device):
    table = HashTable(device, 8, 1, ranks=2, min_used_times=2, init_range=(1, 1))
    local = model_parallel_lookup(table, [[1, 1, 1, 2, 3], [2, 4]])
    assert [rows.ravel().tolist() for rows in local] == [[1, 1, 1, 1, 0], [1, 0]]
    state = table.state()
    assert (state["use_counts"].tolist(), state["counters"].tolist()) == ([3, 2, 1, 1], [1, 2])


@pytest.mark.npu_cards(2)
def test_ranks_take_turns_on_the_cards(devices):
    table = HashTable(devices, 8, 1, ranks=4)
    table.lookup([0, 1, 2, 3])
    devices[1].close()
    table.lookup([0, 2])
    for key in 1, 3:
        with pytest.raises(npurig.StaleHandleError):
            table.lookup([key])
