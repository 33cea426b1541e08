"""Checkpoints. numpy alone writes and reads the files that the format is checked on."""

import json

import numpy as np
import pytest

import npurig
from npurig.embedding import (
    AdamW,
    HashTable,
    load_checkpoint,
    save_checkpoint,
)
from npurig_suites.embedding import references
from npurig_suites.embedding.inputs import assert_same_bits, assert_same_state, random_bits

POLICIES = {"min_used_times": 2, "max_cold_secs": 60, "clock": lambda: 1000}
STATE = {
    "version": np.int64([1]),
    "keys": np.int64([-(2**63), 2**32 + 1]),
    "rows": np.float32([[1, 2], [3, 4]]),
    "counters": np.uint64([2**63 + 1, 7]),
    "m": np.float32([[0.5, -0.5], [0.25, 0]]),
    "v": np.float32([[4, 9], [1, 16]]),
    "optimizer": np.float32([1, 0.5, 0.75]),
    "use_keys": np.int64([-(2**63), 5, 2**32 + 1]),
    "use_counts": np.int64([9, 1, 2]),
    "time_keys": np.int64([-(2**63), 5, 2**32 + 1]),
    "time_secs": np.int64([990, 980, 939]),
}


def write_checkpoint(path, state, version=1):
    tables = [{"name": "ads", "config": {"dim": 2}, "arrays": list(state)}]
    manifest = json.dumps({"format": "npurig-embedding", "version": version, "tables": tables}).encode()
    np.savez(path, manifest=np.frombuffer(manifest, np.uint8), **{f"0/{name}": state[name] for name in state})
    return path


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_file_of_version_1_means_what_it_says(device, tmp_path, ranks):
    table = HashTable(device, 12, 2, ranks=ranks, init_range=(1, 1), **POLICIES)
    table.lookup([77, 77, 78])
    table.load(write_checkpoint(tmp_path / "ads.npz", STATE))
    assert_same_state(table.state(), STATE)
    assert table.evict_cold().tolist() == [2**32 + 1]
    assert table.lookup([5, 78]).tolist() == [[1, 1], [0, 0]]
    AdamW().apply(table, [-(2**63), 5], np.ones((2, 2)))
    expected = references.adamw(
        [[1, 2], [1, 1]], [[0.5, -0.5], [1, 1]], [[4, 9], [1, 1]], 1, (0.5 * 0.9, 0.75 * 0.999)
    )[0]
    npurig.assert_close(table.lookup([-(2**63), 5]), expected, rtol=1e-6)


def test_a_saved_file_has_the_documented_members(device, tmp_path):
    table = HashTable(device, 8, 1, name="广告", ranks=2, seed=4, init_range=(1, 1), **POLICIES)
    table.lookup([3, 3, 3, -4, -4, 9])
    AdamW(0, beta_1=0.5, beta_2=0.75).apply(table, [3], [[4]])
    table.save(path := tmp_path / "模型 1" / "step.10")
    with np.load(path) as file:
        manifest = json.loads(file["manifest"].tobytes())
        (entry,) = manifest["tables"]
        saved = {name: file[f"0/{name}"].ravel().tolist() for name in entry["arrays"]}
    assert (manifest["format"], manifest["version"], entry["name"]) == ("npurig-embedding", 1, "广告")
    assert (entry["config"]["seed"], entry["config"]["dim"]) == (4, 1)
    assert saved == {
        "version": [1],
        "keys": [-4, 3],
        "rows": [1, 1],
        "counters": [2, 3],
        "m": [0, 2],
        "v": [0, 4],
        "optimizer": [0, 0.5, 0.75],
        "use_keys": [-4, 3, 9],
        "use_counts": [2, 3, 1],
        "time_keys": [-4, 3, 9],
        "time_secs": [1000] * 3,
    }


@pytest.mark.parametrize(("saved", "loaded"), [(1, 3), (3, 2)])
def test_training_resumes_under_another_number_of_ranks(device, rng, tmp_path, saved, loaded):
    keys, gradients = references.distinct_keys(rng, 20), rng.standard_normal((2, 20, 3))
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


def test_every_bit_of_a_full_table_survives(device, rng, tmp_path):
    keys, rows = references.distinct_keys(rng, 20), random_bits(rng, (20, 7), "float32")
    first, second = HashTable(device, 20, 7), HashTable(device, 20, 7)
    first.assign(keys, rows)
    first.save(tmp_path / "table.npz")
    second.load(tmp_path / "table.npz")
    assert_same_bits(second.lookup(keys), rows)


def test_an_empty_checkpoint_takes_the_keys_and_the_training_away(device, tmp_path):
    table = HashTable(device, 8, 1, init_range=(1, 1))
    table.save(tmp_path / "empty.npz")
    AdamW(start="recsdk").apply(table, [1], table.lookup([1]))
    table.load(tmp_path / "empty.npz")
    assert (len(table), 1 in table) == (0, False)
    AdamW().apply(table, [1], table.lookup([1]))
    npurig.assert_close(table.lookup(1), references.adamw([1], 0, 0, [1], (0.9, 0.999))[0], rtol=1e-6)


def test_bare_rows_load_as_admitted_and_just_used(device):
    now = [100]
    table = HashTable(device, 8, 1, min_used_times=5, max_cold_secs=10, clock=lambda: now[0])
    table.load_state({"keys": [2, 1], "rows": [[20], [10]]})
    now[0] = 110
    assert (table.evict_cold().tolist(), table.lookup([1]).tolist()) == ([], [[10]])
    now[0] = 111
    assert table.evict_cold().tolist() == [2]


def named_tables(device, **rows):
    tables = [HashTable(device, 4, 1, name=name) for name in rows]
    for table, row in zip(tables, rows.values(), strict=True):
        table.assign([1], [[row]])
    return tables


def test_tables_are_matched_by_name(device, tmp_path):
    users, ads, sites = named_tables(device, users=1, ads=2, sites=3)
    save_checkpoint(tmp_path / "all.npz", [users, ads, sites])
    for table in users, ads, sites:
        table.assign([1], [[0]])
    load_checkpoint(tmp_path / "all.npz", [sites, users])
    assert [table.lookup(1).item() for table in (users, ads, sites)] == [1, 0, 3]


def test_tables_that_could_not_be_told_apart_are_not_saved(device, tmp_path):
    with pytest.raises(npurig.InputError, match="a name of their own"):
        save_checkpoint(tmp_path / "all.npz", [HashTable(device, 4, 1, name=name) for name in ("ads", None)])
    assert not list(tmp_path.iterdir())


def test_if_one_table_is_refused_none_changes(device, tmp_path):
    users, ads = named_tables(device, users=1, ads=2)
    ads.lookup([2, 3])
    save_checkpoint(tmp_path / "all.npz", [users, ads])
    ads.destroy()
    users.assign([1], [[0]])
    with pytest.raises(npurig.InputError, match="would own 3 keys"):
        load_checkpoint(tmp_path / "all.npz", [users, HashTable(device, 2, 1, name="ads")])
    assert users.lookup(1) == 0


def test_a_save_never_writes_into_the_previous_file(device, tmp_path):
    table, path = HashTable(device, 8, 1), tmp_path / "table.npz"
    table.save(path)
    before = path.read_bytes()
    with path.open("rb") as previous:
        table.lookup([1])
        table.save(path)
        assert previous.read() == before != path.read_bytes()
    assert list(tmp_path.iterdir()) == [path]


@pytest.mark.parametrize(
    ("changes", "version", "cause"),
    [
        ({}, 2, "version 2"),
        ({"version": np.int64([2])}, 1, "version 2"),
        ({"keys": np.int64([5, 5])}, 1, "distinct"),
        ({"m": np.zeros((1, 2), np.float32)}, 1, "one row a key"),
        ({"rows": np.array([None, None])}, 1, "damaged"),
    ],
    ids=["later-file", "later-state", "key-twice", "short-moments", "pickled"],
)
def test_an_unusable_file_is_refused(device, tmp_path, changes, version, cause):
    with pytest.raises(npurig.InputError, match=cause):
        HashTable(device, 8, 2).load(write_checkpoint(tmp_path / "ads.npz", STATE | changes, version))


def test_a_flipped_bit_in_a_row_is_noticed(device, tmp_path):
    path = write_checkpoint(tmp_path / "ads.npz", STATE)
    path.write_bytes(path.read_bytes().replace(STATE["rows"].tobytes(), np.float32([1, 2, 3, -4]).tobytes()))
    with pytest.raises(npurig.InputError, match="damaged"):
        HashTable(device, 8, 2).load(path)


@pytest.mark.parametrize(("dim", "name", "cause"), [(1, "ads", "width 2"), (2, "users", "unknown table 'users'")])
def test_another_tables_file_is_refused(device, tmp_path, dim, name, cause):
    with pytest.raises(npurig.InputError, match=cause):
        HashTable(device, 8, dim, name=name).load(write_checkpoint(tmp_path / "ads.npz", STATE))
