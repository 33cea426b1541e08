import gc
import signal
import subprocess
import sys
import weakref
from pathlib import Path

import numpy as np
import pytest

import npurig
from npurig import embedding
from npurig.embedding import AdamW, EmbeddingResource, HashTable

VERSION_1 = Path(__file__).with_name("checkpoint_v1.npz")
KILLED_SAVE = """
import os, signal, sys, numpy, npurig, npurig.embedding
table = npurig.embedding.HashTable(npurig.open_device(), 10_000, 2)
table.lookup(numpy.arange(5000))
sys.setprofile(lambda frame, event, _: frame.f_code.co_name == "write_array" and event == "return"
    and frame.f_locals["array"].ndim == 2 and os.kill(os.getpid(), signal.SIGKILL))
table.save(sys.argv[1])
"""


def test_a_killed_save_leaves_the_previous_checkpoint_whole(device, tmp_path):
    path = tmp_path / "table.npz"
    path.write_bytes(VERSION_1.read_bytes())
    assert subprocess.run([sys.executable, "-c", KILLED_SAVE, path]).returncode == -signal.SIGKILL
    assert [draft.stat().st_size > 40_000 for draft in tmp_path.glob(".*.tmp")] == [True]
    assert path.read_bytes() == VERSION_1.read_bytes()


@pytest.mark.parametrize(("given", "kept"), [(None, 7), (0, 0)])
def test_a_table_without_a_seed_takes_the_checkpoints(device, given, kept):
    table = HashTable(device, 4, 2, seed=given)
    table.load(VERSION_1)
    assert table.lookup(99).tolist() == HashTable(device, 4, 2, seed=kept).lookup(99).tolist()


@pytest.mark.parametrize(("soc", "ranks"), [("950", 1), ("910B", 2), ("310P", 3)])
def test_a_checkpoint_of_version_1_opens(soc, ranks):
    with npurig.open_device(soc=soc) as device:
        table = HashTable(device, 30, 2, name="clicks", ranks=ranks, min_used_times=2, max_cold_secs=60, seed=7)
        table.load(VERSION_1)
        state = table.state()
        assert ("host index" in table.route) == (soc != "950")
        assert state["keys"].tolist() == [-(2**63), 42]
        assert state["rows"][1].view(np.uint32).tolist() == [0x3F7D6E07, 0xBEFADEAA]
        npurig.assert_close(state["m"], np.array([[0, 0], [0.01, -0.02]]), rtol=1e-6)
        npurig.assert_close(state["optimizer"], np.float32([0, 0.9, 0.999]))
        assert (state["use_keys"].tolist(), state["use_counts"].tolist()) == ([-(2**63), 5, 42], [2, 1, 2])
        assert state["time_secs"].tolist() == [1000] * 3
        npurig.assert_close(HashTable(device, 4, 2, seed=7).lookup(-(2**63)), state["rows"][0])


@pytest.mark.parametrize("soc", ["950", "910B"])
@pytest.mark.parametrize(
    ("start", "bits"), [("textbook", [0x3F7D6E07, 0xBEFADEAA]), ("recsdk", [0x3F7C17D8, 0xBF03C353])]
)
def test_the_first_step_has_the_bits_of_huaweis_routine(start, bits, soc):
    with npurig.open_device(soc=soc) as device:
        table = HashTable(device, 8, 2)
        table.assign([42], [[1, -0.5]])
        AdamW(start=start).apply(table, [42], [[0.1, -0.2]])
        assert table.lookup(42).view(np.uint32).tolist() == bits


@pytest.mark.parametrize(("min_used_times", "row"), [(None, 1), (0, 1), (1, 0)])
def test_a_key_that_is_not_inserted_has_its_first_row_unless_filtered(device, min_used_times, row):
    table = HashTable(device, 8, 1, min_used_times=min_used_times, init_range=np.ones(2))
    assert table.lookup(5, insert=False) == row
    assert 5 not in table


def test_a_damaged_checkpoint_is_refused_or_harmless(device, tmp_path):
    table, whole, path = HashTable(device, 8, 2), VERSION_1.read_bytes(), tmp_path / "damaged.npz"
    table.load(VERSION_1)
    rows, refused = table.state()["rows"], 0
    for at in range(0, len(whole), 29):
        for data in (whole[:at], whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :]):
            path.write_bytes(data)
            try:
                table.load(path)
            except npurig.InputError:
                refused += 1
            npurig.assert_close(table.state()["rows"], rows)
    assert refused > len(whole) // 29


@pytest.mark.parametrize(
    ("act", "message"),
    [
        (lambda device: HashTable(device, 8, 3).load(VERSION_1), "width 2"),
        (lambda device: HashTable(device, 1, 2).load(VERSION_1), "would own 2 keys"),
        (lambda device: HashTable(device, 8, 2, name="click").load(VERSION_1), "did you mean clicks"),
        (lambda device: HashTable(device, 8, 2).load("absent.npz"), "absent.npz: cannot read"),
        (lambda device: HashTable(device, 8, 2).load_state({"version": [2]}), "version"),
        (lambda device: HashTable(device, 8, 513), "dim must be from 1 to 512"),
        (lambda device: HashTable(device, 8, 2).lookup([1.5]), "must be integers"),
        (lambda device: HashTable(device, 8, 2).lookup([2**63]), "int64 can hold"),
        (lambda device: HashTable(device, 8, 2).assign([1, 2], np.ones((2, 3))), "one row a key"),
        (lambda device: HashTable(device, 8, 2, clock=5), "clock must be a function"),
        (lambda device: [embedding.get_embedding_table(device, "a", 2, 8, **o) for o in ({}, {"sed": 1})], "mean seed"),
        (lambda device: embedding.embedding_lookup("ads", [1]), "expected a HashTable"),
        (lambda device: embedding.load_checkpoint(VERSION_1, HashTable(device, 8, 2)), "a list of one or more"),
        (lambda device: embedding.load_checkpoint(VERSION_1, []), "a list of one or more"),
        (lambda device: embedding.save_checkpoint("unwritten.npz", ["ads"]), "expected a HashTable"),
        (lambda device: HashTable(device, 8, 2).load_state([1, 2]), "arrays by name"),
        (lambda device: embedding.get_existing_tables("emulator"), "needs a Device"),
        (lambda device: EmbeddingResource("emulator", 0), "needs a Device"),
        (lambda device: embedding.model_parallel_lookup(HashTable(device, 8, 2), 5), "a list with one batch"),
        (lambda device: embedding.handles_of([HashTable(device, 8, 2)]), "DeviceTable"),
        (lambda device: AdamW(beta_2=1), "below 1"),
        (lambda device: EmbeddingResource(device, 0), "no table has the id 0"),
        (lambda device: embedding.table_of(np.ones(2)), "did not come from embedding_lookup"),
    ],
)
def test_bad_input_is_named(device, act, message):
    with pytest.raises(npurig.InputError, match=message):
        act(device)


@pytest.mark.npu_needs("hash-table-operators")
def test_names_and_ids_resolve_until_a_table_is_destroyed(device):
    users, ads = (embedding.get_embedding_table(device, name, 2, 8) for name in ("users", "ads"))
    assert embedding.get_embedding_table(device, "ads", 2, 8) is ads
    with pytest.raises(npurig.InputError, match="exists with dim 2"):
        embedding.get_embedding_table(device, "ads", 3, 8)
    ads.assign([5], [[1, 2]])
    handle = EmbeddingResource(device, 1).handle
    assert device.ops.hash_table_lookup_or_insert(handle, np.int64([5]), 8, 2).tolist() == [[1, 2]]
    ads.destroy()
    assert embedding.get_existing_tables(device) == [users]
    with pytest.raises(npurig.StaleHandleError):
        ads.lookup([5])


def test_a_local_embedding_keeps_its_table_no_longer_than_it_lives():
    with npurig.open_device() as device:
        local = embedding.embedding_lookup(HashTable(device, 8, 2), [1])
    table = weakref.ref(embedding.table_of(local))
    del local, device
    gc.collect()
    assert table() is None
