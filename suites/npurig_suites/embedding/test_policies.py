"""Admission by count, and eviction by time."""

from collections import Counter

import numpy as np
import pytest

from npurig.embedding import (
    AdamW,
    HashTable,
)
from npurig_suites.embedding import references
from npurig_suites.embedding.inputs import assert_same_bits


class Clock:
    now = 0

    def __call__(self):
        return self.now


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


def test_a_lookup_without_insertion_is_not_a_use(device):
    clock = Clock()
    table = HashTable(device, 8, 1, min_used_times=2, max_cold_secs=5, clock=clock, init_range=(1, 1))
    table.lookup([1, 1])
    clock.now = 6
    assert table.lookup([1, 2, 2], insert=False).ravel().tolist() == [1, 0, 0]
    assert table.lookup([2]).tolist() == [[0]]
    assert table.evict_cold().tolist() == [1]


def test_an_assigned_key_is_admitted_and_goes_cold(device):
    clock = Clock()
    table = HashTable(device, 8, 1, min_used_times=9, max_cold_secs=5, clock=clock)
    table.assign([1, 2], [[10], [20]])
    clock.now = 6
    assert table.lookup([1]).tolist() == [[10]]
    assert table.evict_cold().tolist() == [2]


@pytest.mark.parametrize("how", ["by-key", "by-time"])
def test_an_evicted_key_must_earn_its_place_again(device, how):
    clock = Clock()
    table = HashTable(device, 8, 1, min_used_times=2, max_cold_secs=5, clock=clock, init_range=(1, 1))
    table.lookup([1, 1, 2])
    clock.now = 6
    assert (table.evict([1, 1, 2, 3]) == 1) if how == "by-key" else (table.evict_cold().tolist() == [1])
    assert table.state()["time_keys"].tolist() == []
    assert table.lookup([1, 2]).ravel().tolist() == [0, 0]


@pytest.mark.parametrize(("limit", "evicted"), [(None, []), (0, [1])])
def test_a_limit_of_zero_seconds_is_a_limit(device, limit, evicted):
    clock = Clock()
    table = HashTable(device, 8, 1, max_cold_secs=limit, clock=clock)
    table.lookup([1])
    clock.now = 1
    table.lookup([2])
    assert table.evict_cold().tolist() == evicted


@pytest.mark.parametrize("ranks", [1, 3])
def test_random_traffic_matches_two_dicts(device, rng, ranks, npu_depth):
    clock, uses, last_used, pool = Clock(), Counter(), {}, np.array(references.EXTREME_KEYS)
    clock.now = 1_800_000_000  # too large for float32 to tell seconds apart
    table = HashTable(device, 13 * ranks, 1, ranks=ranks, min_used_times=3, max_cold_secs=2, clock=clock, seed=1)
    for _ in range(12 * npu_depth):
        keys = pool[rng.integers(0, len(pool), 9)].tolist()
        uses.update(keys)
        last_used |= dict.fromkeys(keys, int(clock.now))
        expected = [references.first_row(key, 1, 1) if uses[key] >= 3 else [0] for key in keys]
        assert_same_bits(table.lookup(keys), np.float32(expected))
        clock.now += rng.integers(0, 8) / 4
        cold = [key for key, used in last_used.items() if int(clock.now) - used > 2]
        assert table.evict_cold().tolist() == sorted(key for key in cold if uses[key] >= 3)
        for key in cold:
            del uses[key], last_used[key]
        assert table.state()["keys"].tolist() == sorted(key for key in uses if uses[key] >= 3)
