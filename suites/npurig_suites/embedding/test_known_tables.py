"""Answers that ops-nn's own hash kernels gave on the emulator. No two new keys of a call want the same bucket."""

import numpy as np
import pytest

import npurig
from npurig_suites.embedding.operators import Table

pytestmark = pytest.mark.npu_needs("hash-table-operators")

# By bucket: the key, the counter, the ready word, the flags, three floats, and the padding.
AFTER_IMPORT = {
    0: "0800000000000000 0100000000000080 01000000 00000005 000080c0 0000a0c0 0000c0c0 00000000",
    3: "0300000000000000 0900000000000000 01000000 00000005 000080bf 000000c0 000040c0 00000000",
    4: "0100000000000000 0200000000000000 01000000 00000001 00004040 00005040 00006040 00000000",
    5: "0200000000000000 0100000000000000 01000000 00000001 00007040 00008040 00008840 00000000",
    7: "0500000000000000 0200000000000000 01000000 00000001 0000a840 0000b040 0000b840 00000000",
}
AFTER_EXPORT = AFTER_IMPORT | {
    4: "0100000000000000 0200000000000000 01000000 00000005 00004040 00005040 00006040 00000000",
    5: "0200000000000000 0100000000000000 01000000 00000005 00007040 00008040 00008840 00000000",
    7: "0500000000000000 0200000000000000 01000000 00000005 0000a840 0000b040 0000b840 00000000",
}
# The row, m, v and largest v of the one key that is trained.
AFTER_ADAMW = {
    "float32": [
        [3.7486124, 3.997365, 4.248318],
        [0.371875, 0.75000006, 0.468125],
        [0.46853125, 0.50849986, 0.53072876],
        [0.5, 0.50849986, 0.53072876],
    ],
    "float16": [[3.748, 3.998, 4.25], [0.3718, 0.75, 0.468], [0.4685, 0.5083, 0.531], [0.5, 0.5083, 0.531]],
}


@pytest.fixture
def table(device):
    return Table(device, np.arange(24, dtype=np.float32).reshape(8, 3) / 4)


def assert_holds(table, buckets, counts):
    contents = table.inspect()
    found = {bucket: contents.data[bucket].tobytes() for bucket in contents.buckets.tolist()}
    assert found == {bucket: bytes.fromhex(text) for bucket, text in buckets.items()}
    assert (table.size(), table.size("new")) == counts


def test_known_filters_import_and_export(device, table):
    filtered = {"filter_key_flag": True, "filter_key": 77}
    rows = table.lookup([1, 77, 3, 1], default_value=-2.5, **filtered)
    assert rows.tolist() == [[3, 3.25, 3.5], [-2.5, -2.5, -2.5], [2.25, 2.5, 2.75], [3, 3.25, 3.5]]
    rows = table.lookup([77, 2, 77], default_key_or_value=True, default_key=5, **filtered)
    assert rows.tolist() == [[5.25, 5.5, 5.75], [3.75, 4, 4.25], [5.25, 5.5, 5.75]]

    keys, counters, rows = np.int64([3, 8]), np.uint64([9, 2**63 + 1]), np.float32([[-1, -2, -3], [-4, -5, -6]])
    device.ops.hash_table_import(table.handle, [3], [8], [keys], [counters], [np.uint8([1, 1])], [rows])
    assert_holds(table, AFTER_IMPORT, (5, 3))

    keys, counters, flags, rows = (each.tolist() for each in table.export(3, "new"))
    assert (keys, counters, flags) == ([1, 2, 5], [2, 1, 2], [0, 0, 0])
    assert rows == [[3, 3.25, 3.5], [3.75, 4, 4.25], [5.25, 5.5, 5.75]]
    assert_holds(table, AFTER_EXPORT, (5, 0))


@pytest.mark.parametrize("dtype", AFTER_ADAMW)
def test_known_amsgrad_step_upwards(table, dtype):
    table.lookup([1])
    table.lookup([2, -1])
    slot, largest_v = (np.arange(24).reshape(8, 3) / 32).astype(dtype), np.full((8, 3), 0.5, dtype)
    grad = np.array([[0.5, -3, 0.1], [1, 1, 1], [1, 1, 1]], dtype)
    m, v, *_, largest_v = table.adamw(
        [2, -1, 99], grad, slot, slot, (0.9, 0.999), largest_v, amsgrad=True, maximize=True
    )
    *untrained, row = table.inspect().rows
    assert np.array(untrained).tolist() == [[0, 0.25, 0.5], [3, 3.25, 3.5]]
    found = np.array([row, m[5], v[5], largest_v[5]], dtype)
    # A card may fuse a multiply and an add.
    npurig.assert_close(found, np.array(AFTER_ADAMW[dtype], dtype), rule="ulp:1")
