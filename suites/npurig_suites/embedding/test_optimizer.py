"""AdamW on a table, against its formula in float64."""

import numpy as np
import pytest

import npurig
from npurig.embedding import (
    AdamW,
    HashTable,
    embedding_lookup,
    table_of,
)
from npurig_suites.embedding import references


@pytest.mark.parametrize(
    ("start", "expected"), [("textbook", [0.9899601000, -0.4899800500]), ("recsdk", [0.9847388201, -0.5146991617])]
)
def test_known_first_step(device, start, expected):
    table = HashTable(device, 8, 2)
    table.assign([42], [[1, -0.5]])
    AdamW(start=start).apply(table, [42, 42], [[0.05, -0.1], [0.05, -0.1]])
    npurig.assert_close(table.lookup(42), np.array(expected), rule="ulp:2")


SETTINGS = {
    "defaults": {},
    "rate": {"learning_rate": 0.5},
    "decay": {"weight_decay": 2},
    "no-decay": {"weight_decay": 0},
    "betas": {"beta_1": 0.25, "beta_2": 0.5},
    "no-momentum": {"beta_1": 0, "beta_2": 0},
    "epsilon": {"epsilon": 0.5},
}


@pytest.mark.parametrize("start", ["textbook", "recsdk"])
@pytest.mark.parametrize("name", SETTINGS)
def test_each_setting_over_several_steps(device, rng, name, start):
    table, keys, row = HashTable(device, 8, 3), [2**40, -7], rng.integers(-8, 9, (2, 3)) / 8
    table.assign(keys, row)
    given = {"learning_rate": 0.01, "weight_decay": 0.004, "beta_1": 0.9, "beta_2": 0.999, "epsilon": 1e-6}
    lr, decay, *betas, epsilon = (given | SETTINGS[name]).values()
    m = v = 0 if start == "textbook" else 1
    powers = np.full(2, 1 if start == "textbook" else 0.9)
    for gradient in rng.integers(-8, 9, (3, 2, 3)) / 4:
        AdamW(**SETTINGS[name], start=start).apply(table, keys, gradient)
        powers = powers * betas
        row, m, v = references.adamw(row, m, v, gradient, powers, lr=lr, decay=decay, betas=betas, epsilon=epsilon)
    npurig.assert_close(table.lookup(keys), row, atol=2e-5)


def test_a_key_outside_a_step_neither_moves_nor_decays(device):
    table = HashTable(device, 8, 1, init_range=(1, 1))
    table.lookup([1, 2])
    AdamW(0.5, 1).apply(table, [1, -1, 3], [[0], [1], [1]])
    assert (table.lookup([1, 2]).tolist(), len(table)) == ([[0.5], [1]], 2)


def test_key_minus_one_is_trained_like_any_other(device):
    table = HashTable(device, 8, 3, init_range=(1, 1))
    table.lookup([-1, 5])
    for gradient in [1, -2, 3], [0.5, 4, -1]:
        AdamW(0.1).apply(table, [-1, 5], [gradient, gradient])
    state = table.state()
    for name in "rows", "m", "v", "counters":
        npurig.assert_close(state[name][:1], state[name][1:], rtol=1e-5)


@pytest.mark.parametrize("newcomer", ["inserted", "evicted", "loaded"])
def test_a_late_key_has_the_starting_moments_and_the_tables_powers(device, newcomer):
    table, optimizer = HashTable(device, 2, 1, init_range=(1, 1)), AdamW(start="recsdk")
    table.lookup([1, 2] if newcomer == "evicted" else [1])
    optimizer.apply(table, [1, 2], [[4], [4]])
    if newcomer == "evicted":
        table.evict([2])
    elif newcomer == "loaded":
        table.load_state(table.state())
    table.lookup([2])
    optimizer.apply(table, [2], [[3]])
    npurig.assert_close(table.lookup(2), references.adamw([1], 1, 1, [3], (0.9**3, 0.9 * 0.999**2))[0], rtol=1e-6)


def test_gradients_of_one_key_are_summed_without_losing_the_small_ones(device):
    table = HashTable(device, 8, 1)
    table.lookup([5])
    AdamW(beta_1=0).apply(table, [5, 5, 5, 5], [[1], [2**25], [2], [-(2**25)]])
    assert table.state()["m"].tolist() == [[3]]


def test_each_table_takes_one_step_for_all_its_local_embeddings(device):
    users, ads = (HashTable(device, 8, 1, init_range=(1, 1)) for _ in range(2))
    ids = np.int64([5, 6])
    first, other, second = embedding_lookup(users, ids), embedding_lookup(ads, [[5]]), embedding_lookup(users, 5)
    ids[:] = 7  # a loader reuses its buffer
    assert [table_of(rows) for rows in (first, other, second)] == [users, ads, users]
    AdamW(start="recsdk").apply_gradients([([[1], [2]], first), ([[[-4]]], other), ([8], second)])
    expected = references.adamw(1, 1, 1, [[9], [2], [-4]], (0.9 * 0.9, 0.9 * 0.999))[0]
    npurig.assert_close(np.concatenate([users.lookup([5, 6]), ads.lookup([5])]), expected, rtol=1e-6)


def test_rows_that_no_lookup_returned_belong_to_no_table(device):
    table = HashTable(device, 8, 1)
    for _ in range(3):  # Python soon gives a new array the identity of one that is gone
        stranger = embedding_lookup(table, [1]).copy()
        for rows in stranger, np.ones((1, 1), np.float32):
            with pytest.raises(npurig.InputError, match="did not come from embedding_lookup"):
                table_of(rows)


def test_a_small_step_in_a_large_table(device, rng):
    table, keys = HashTable(device, 9001, 8, init_range=(1, 1)), references.distinct_keys(rng, 6)
    gradient = rng.integers(-8, 9, (6, 8)) / 4
    table.lookup(keys)
    AdamW().apply(table, keys, gradient)
    npurig.assert_close(table.lookup(keys), references.adamw(1, 0, 0, gradient, (0.9, 0.999))[0], rtol=1e-6)
