"""Dense lookup and gather, bit for bit against rows copied one at a time."""

import numpy as np
import pytest

from npurig_suites.embedding.inputs import ELEMENT_TYPES, assert_same_bits, random_bits, zipf_ids

# Rows just below, at and above 32 and 256 bytes for each element size, and the 123 floats that faulted a real card.
WIDTHS = [1, 2, 3, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 123, 127, 128, 129, 255, 256, 257, 512]
needs_gather = pytest.mark.npu_needs("gather")


def copied_slices(data, axis, ids):
    axis %= data.ndim
    expected = np.empty(data.shape[:axis] + ids.shape + data.shape[axis + 1 :], data.dtype)
    before = (slice(None),) * axis
    for position in np.ndindex(ids.shape):
        expected[before + position] = data[(*before, int(ids[position]))]
    return expected


def check_lookup(device, weight, ids):
    assert_same_bits(device.ops.embedding(weight, ids), copied_slices(weight, 0, ids))


@pytest.mark.parametrize("id_type", ["int32", "int64"])
@pytest.mark.parametrize("dtype", ELEMENT_TYPES)
def test_lookup_keeps_every_bit(device, rng, dtype, id_type):
    check_lookup(device, random_bits(rng, (211, 37), dtype), rng.integers(0, 211, 300).astype(id_type))


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
@pytest.mark.parametrize("width", WIDTHS)
def test_lookup_of_odd_widths(device, rng, width, dtype):
    check_lookup(device, random_bits(rng, (53, width), dtype), rng.integers(0, 53, 67))


@pytest.mark.parametrize("id_type", ["int32", "int64"])
@pytest.mark.parametrize("rows", [1, 2, 127, 129, 255, 257, 32767, 32769, 65535, 65537])
def test_lookup_of_the_first_and_last_rows(device, rng, rows, id_type):
    ids = np.array([0, rows - 1, rows // 2, rows - 1, max(rows - 2, 0), 0], id_type)
    check_lookup(device, random_bits(rng, (rows, 5), "float32"), ids)


def test_ids_that_float32_cannot_hold(device):
    rows = 2**24 + 3
    weight = np.resize(np.arange(251, dtype=np.uint8), (rows, 1))
    check_lookup(device, weight, np.arange(rows - 5, rows))


@pytest.mark.parametrize("shape", [(1,), (1, 1), (4, 7), (2, 3, 5), (2, 1, 2, 1, 2, 1, 3), (0,), (3, 0)], ids=str)
def test_result_has_the_shape_of_the_ids(device, rng, shape):
    check_lookup(device, random_bits(rng, (19, 6), "float16"), rng.integers(0, 19, shape))


@pytest.mark.parametrize("order", ["one-id", "ascending", "descending", "zipf"])
def test_lookup_of_repeated_and_ordered_ids(device, rng, order):
    ids = {
        "one-id": np.full(1000, 617),
        "ascending": np.arange(1000),
        "descending": np.arange(1000)[::-1],
        "zipf": zipf_ids(rng, 1000, 1000),
    }[order]
    check_lookup(device, random_bits(rng, (1000, 24), "float32"), ids)


@pytest.mark.parametrize("width", [1, 9, 123])
def test_lookup_writes_its_rows_and_nothing_else(device, rng, width):
    weight, ids = random_bits(rng, (40, width), "float32"), rng.integers(0, 40, 13)
    expected = random_bits(rng, (8 + 13 + 8, width), "float32")
    table, guarded = device.tensor(weight), device.tensor(expected)

    device.enqueue("embedding", table, ids, out=guarded[8:21])
    device.synchronize()

    expected[8:21] = copied_slices(weight, 0, ids)
    assert_same_bits(guarded.read(), expected)
    assert_same_bits(table.read(), weight)


def test_lookup_of_ids_that_another_stream_produced(device, rng):
    remap, weight = rng.permutation(90).reshape(90, 1), random_bits(rng, (90, 11), "float16")
    ids = rng.integers(0, 90, 50)
    producer, consumer = device.stream(), device.stream()

    remapped = device.enqueue("embedding", remap, ids, stream=producer)
    consumer.wait(producer.record())
    rows = device.enqueue("embedding", weight, remapped, stream=consumer)
    consumer.synchronize()

    assert_same_bits(rows.read(), copied_slices(weight, 0, copied_slices(remap, 0, ids)))


@needs_gather
@pytest.mark.parametrize("dtype", ELEMENT_TYPES)
def test_gather_keeps_every_bit(device, rng, dtype):
    data, index = random_bits(rng, (5, 29, 7), dtype), rng.integers(0, 29, (3, 6), np.int32)
    assert_same_bits(device.ops.gather(data, 1, index), copied_slices(data, 1, index))


@needs_gather
@pytest.mark.parametrize(
    ("shape", "dim"),
    [(shape, dim) for shape in [(33,), (9, 17), (6, 6, 6), (2, 3, 4, 5)] for dim in range(-len(shape), len(shape))],
    ids=str,
)
def test_gather_along_each_axis(device, rng, shape, dim):
    data = random_bits(rng, shape, "float32")
    index = np.array([shape[dim] - 1, 0, *rng.integers(0, shape[dim], 9)])
    assert_same_bits(device.ops.gather(data, dim, index), copied_slices(data, dim, index))


@needs_gather
@pytest.mark.parametrize("width", WIDTHS)
def test_gather_of_columns_in_odd_widths(device, rng, width):
    data, index = random_bits(rng, (7, 61), "float16"), rng.integers(0, 61, width)
    assert_same_bits(device.ops.gather(data, -1, index), copied_slices(data, -1, index))


@needs_gather
@pytest.mark.parametrize("shape", [(), (0,), (2, 0), (2, 1, 3)], ids=str)
def test_gather_puts_the_shape_of_the_index_in_place_of_the_axis(device, rng, shape):
    data, index = random_bits(rng, (3, 300, 2), "int16"), np.asarray(rng.integers(0, 300, shape))
    assert_same_bits(device.ops.gather(data, -2, index), copied_slices(data, -2, index))


def test_only_the_rows_that_are_looked_up_need_be_written(device, rng):
    table, rows = device.empty((9, 5), "float32"), random_bits(rng, (3, 5), "float32")
    table[4:7].write(rows)
    assert_same_bits(device.ops.embedding(table, np.array([6, 4])), rows[[2, 0]])
