"""Mistakes that a card would hide or fault on are reported.

None of them reaches a card: in lockstep the emulator runs each command first, and its finding stops the command.
"""

import numpy as np
import pytest

import npurig
from npurig.embedding import AdamW, DeviceTable, HashTable, model_parallel_lookup
from npurig_suites.embedding.inputs import assert_same_bits
from npurig_suites.embedding.operators import numbered

WEIGHT = np.arange(12, dtype=np.float32).reshape(4, 3)
TAKING_IDS = {
    "embedding": lambda ids: (WEIGHT, ids),
    "gather": lambda ids: (WEIGHT.T, 1, ids),
    "embedding_bag": lambda ids: (WEIGHT, ids, np.array([0])),
    "embedding_dense_backward": lambda ids: (WEIGHT[:3], ids, 4),
    "index_copy": lambda ids: (WEIGHT, 0, ids, WEIGHT[:3]),
}
needs_tables = pytest.mark.npu_needs("hash-table-operators")
needs_evict = pytest.mark.npu_needs("hash_table_evict")


def finds(kind):
    return pytest.raises(npurig.Finding, match=f"^{kind}: ")


@pytest.mark.parametrize("bad", [-1, 4, 2**32 + 1], ids=["placeholder", "one-past-the-end", "valid-in-32-bits"])
@pytest.mark.parametrize("name", [pytest.param(name, marks=pytest.mark.npu_needs(name)) for name in TAKING_IDS])
@pytest.mark.npu_self_test
def test_an_id_outside_the_table(device, name, bad):
    with finds("out-of-bounds"):
        device.call(name, *TAKING_IDS[name](np.int64([0, bad, 2])))


@pytest.mark.npu_needs("embedding_bag")
@pytest.mark.parametrize(
    ("offsets", "closed"), [([1, 2], False), ([0, 2, 1], False), ([0, 4], False), ([0, 2], True)], ids=str
)
@pytest.mark.npu_self_test
def test_offsets_that_do_not_divide_the_ids(device, offsets, closed):
    with finds("out-of-bounds"):
        device.ops.embedding_bag(WEIGHT, np.arange(3), np.array(offsets), includeLastOffset=closed)


@pytest.mark.npu_needs("index_copy")
@pytest.mark.npu_self_test
def test_a_row_that_is_copied_to_twice(device):
    with finds("duplicate-key"):
        device.ops.index_copy(WEIGHT, 0, np.array([2, 0, 2]), WEIGHT[:3])


@pytest.mark.npu_self_test
def test_a_lookup_of_a_row_that_is_only_partly_written(device):
    table = device.empty((4, 3), "float32")
    table.buffer.view(11, "float32").write(WEIGHT.ravel()[:11])
    with finds("uninitialized"):
        device.ops.embedding(table, np.array([0, 3]))


@pytest.mark.npu_self_test
def test_a_lookup_of_ids_that_nothing_wrote(device):
    with finds("uninitialized"):
        device.ops.embedding(WEIGHT, device.empty(2, "int64"))


@pytest.mark.npu_self_test
def test_an_output_over_an_input(device):
    table = device.tensor(WEIGHT)
    with finds("overlap"):
        device.ops.embedding(table, np.arange(4), out=table)
    with finds("overlap"):
        device.ops.add(table[:2], WEIGHT[:2], out=table[1:3])


@pytest.mark.npu_self_test
def test_a_table_that_starts_inside_an_element(device):
    with finds("misaligned"):
        device.ops.embedding(device.tensor(WEIGHT).buffer.view((2, 3), "float32", 2), np.array([0]))


def test_ids_that_are_not_integers(device):
    with pytest.raises(npurig.AclError) as refusal:
        device.ops.embedding(WEIGHT, np.float32([0]))
    assert refusal.value.code == 161002


@needs_tables
@pytest.mark.parametrize("how", ["lookup", "import"])
def test_one_key_too_many_changes_nothing(device, how):
    table, keys = numbered(device, 8), np.arange(9)
    table.lookup(keys[:5])
    before = table.inspect().data
    with finds("table-full"):
        table.lookup(keys) if how == "lookup" else table.put(keys, np.zeros((9, 1), np.float32))
    assert_same_bits(table.inspect().data, before)


@needs_tables
@pytest.mark.parametrize("how", ["import", pytest.param("evict", marks=needs_evict), "adamw"])
def test_a_key_twice_in_an_update(device, how):
    table, keys, rows = numbered(device, 8), np.int64([42, 1, 42]), np.ones((8, 1), np.float32)
    table.lookup(keys)
    updates = {
        "import": lambda: table.put(keys, rows[:3]),
        "evict": lambda: table.evict(keys),
        "adamw": lambda: table.adamw(keys, rows[:3], rows, rows, (1, 1)),
    }
    with finds("duplicate-key"):
        updates[how]()


@needs_tables
@pytest.mark.parametrize(("capacity", "dim"), [(7, 1), (8, 2)], ids=["capacity", "width-of-the-same-stride"])
def test_a_shape_that_is_not_the_tables(device, capacity, dim):
    table = DeviceTable(device, 8, 1)
    with finds("table-mismatch"):
        device.ops.hash_table_lookup_or_insert(table.handle, np.int64([1]), capacity, dim)


@needs_tables
def test_the_handle_of_a_destroyed_table(device):
    table = numbered(device, 8)
    table.destroy()
    with finds("use-after-free"):
        table.lookup([1])


@needs_tables
@needs_evict
def test_an_export_sized_by_the_live_count_after_an_eviction(device):
    table = numbered(device, 8)
    table.lookup([1, 42])
    table.evict([1])
    with finds("out-of-bounds"):
        table.export(table.size())


@needs_tables
@needs_evict
def test_evicting_a_placeholder_that_was_never_inserted(device):
    with finds("uninitialized"):
        numbered(device, 8).evict([-1])


@pytest.mark.parametrize("how", ["lookup", "assign"])
def test_a_full_rank_refuses_a_key_and_keeps_the_others(device, how):
    table = HashTable(device, 4, 1, ranks=2)
    table.assign([1, 3], [[10], [30]])
    with finds("table-full"):
        table.lookup([5]) if how == "lookup" else table.assign([5], [[50]])
    assert (table.lookup([1, 3]).tolist(), len(table)) == ([[10], [30]], 2)


@pytest.mark.parametrize("key", [1.5, np.uint64(2**63), "7", True], ids=["float", "past-int64", "text", "bool"])
def test_a_key_that_is_not_an_int64(device, key):
    with pytest.raises(npurig.InputError, match="keys must be integers"):
        HashTable(device, 4, 1).lookup([key])


BAD_REQUESTS = {
    "dim must be from 1 to 512": lambda device: HashTable(device, 4, 513),
    "the high end of init_range": lambda device: HashTable(device, 4, 1, init_range=(1, -1)),
    "has a table named": lambda device: [HashTable(device, 4, 1, name="ads") for _ in range(2)],
    "one row a key": lambda device: HashTable(device, 8, 3).assign([1, 2], np.ones((3, 2))),
    "marks a free bucket": lambda device: HashTable(device, 4, 2).assign([1], [[-3.1415927e38, 0]]),
    "lacks v": lambda device: HashTable(device, 4, 1).load_state({"keys": [1], "rows": [[1]], "m": [[1]]}),
    "one batch of ids for each": lambda device: model_parallel_lookup(HashTable(device, 4, 1, ranks=2), [[1]]),
    "below 1 in float32": lambda device: AdamW(beta_2=1 - 1e-9),
    "weight must have 2 dimensions": lambda device: device.ops.embedding(WEIGHT[0], np.array([0])),
}


@pytest.mark.parametrize("cause", BAD_REQUESTS, ids=lambda cause: cause.replace(" ", "-"))
def test_a_request_that_makes_no_sense_is_refused(device, cause):
    with pytest.raises(npurig.InputError, match=cause):
        BAD_REQUESTS[cause](device)
