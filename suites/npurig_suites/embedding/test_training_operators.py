"""Bags, the dense gradient and row updates, against float64 loops."""

import numpy as np
import pytest

import npurig
from npurig.device.dtypes import DTYPES
from npurig_suites.embedding.inputs import FLOATS, assert_same_bits, random_bits, zipf_ids

SUM, MEAN, MAX = range(3)
LONG = 3072  # a sum of ones stops growing at 2,048 in float16, and at 256 in bfloat16
needs_bag = pytest.mark.npu_needs("embedding_bag")
needs_backward = pytest.mark.npu_needs("embedding_dense_backward")


def small_integers(rng, shape, dtype):
    """Their sums are exact in any order, so a lost or doubled row cannot hide in a tolerance."""
    return rng.integers(-4, 5, shape).astype(DTYPES[dtype])


def pooled(rows, bags, mode):
    reduce = {SUM: np.sum, MEAN: np.mean, MAX: np.max}[mode]
    return np.array([reduce(rows[bag].astype(float), axis=0) if len(bag) else np.zeros(rows.shape[1]) for bag in bags])


@needs_bag
@pytest.mark.parametrize("mode", [SUM, MEAN, MAX])
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [1, 33, 123])
def test_bags_of_uneven_sizes(device, rng, width, dtype, mode):
    weight, ids, offsets = small_integers(rng, (40, width), dtype), rng.integers(0, 40, 30), np.array([0, 1, 1, 9, 26])
    output = device.ops.embedding_bag(weight, ids, offsets, mode=mode)[0]
    npurig.assert_close(output, pooled(weight, np.split(ids, offsets[1:]), mode), rule="ulp:1")


@needs_bag
@pytest.mark.parametrize("id_type", ["int32", "int64"])
def test_max_bags_say_where_each_value_came_from(device, rng, id_type):
    weight = rng.permutation(60).reshape(12, 5).astype(np.float32) - 70
    ids, offsets = rng.integers(0, 12, 9).astype(id_type), np.array([0, 2, 3, 9], id_type)
    output, bag_of, sizes, sources = device.ops.embedding_bag(weight, ids, offsets, mode=MAX, includeLastOffset=True)
    npurig.assert_close(output, pooled(weight, np.split(ids, [2, 3]), MAX), rule="ulp:0")
    assert (bag_of.tolist(), sizes[:3].tolist()) == ([0, 0, 1, 2, 2, 2, 2, 2, 2], [2, 1, 6])
    assert_same_bits(weight[sources, np.arange(5)], output)


@needs_bag
@pytest.mark.parametrize("mode", [SUM, MEAN, MAX])
def test_bags_leave_out_the_padding_id(device, rng, mode):
    weight, ids = small_integers(rng, (6, 9), "float32"), np.array([0, 3, 1, 3, 3, 5, 2])
    output = device.ops.embedding_bag(weight, ids, np.array([0, 3, 5]), mode=mode, paddingIdx=3)[0]
    npurig.assert_close(output, pooled(weight, [[0, 1], [], [5, 2]], mode), rule="ulp:1")


@needs_bag
def test_weighted_bags(device, rng):
    weight, ids, factors = small_integers(rng, (9, 17), "float32"), rng.integers(0, 9, 8), np.float32(range(-3, 5))
    output = device.ops.embedding_bag(weight, ids, np.array([0, 5]), perSampleWeights=factors)[0]
    npurig.assert_close(output, pooled(weight[ids] * factors[:, None], [range(5), range(5, 8)], SUM), atol=0)


@needs_bag
@pytest.mark.parametrize("mode", [SUM, MEAN, MAX])
@pytest.mark.parametrize("offsets", [[0], [0, 0, 0, 4], [0, 3, 6, 6], [0, 1, 2, 3, 4, 5]], ids=str)
def test_one_bag_and_empty_bags_at_either_end(device, rng, offsets, mode):
    weight, ids = small_integers(rng, (7, 3), "float32") - 5, rng.integers(0, 7, 6)
    expected = pooled(weight, np.split(ids, offsets[1:]), mode)
    for bounds, closed in (offsets, False), ([*offsets, 6], True):
        output = device.ops.embedding_bag(weight, ids, np.array(bounds), mode=mode, includeLastOffset=closed)[0]
        npurig.assert_close(output, expected, rule="ulp:1")


@needs_bag
@pytest.mark.parametrize("padding", [0, 3])
def test_the_padding_id_has_no_weight_no_count_and_never_wins(device, rng, padding):
    weight, offsets = rng.permutation(24).reshape(6, 4).astype(np.float32), np.array([0, 3])
    weight[padding] = 99
    ids, factors = np.array([padding, 1, 2, 5, padding, padding, 4]), np.float32(range(1, 8))
    weighted = device.ops.embedding_bag(weight, ids, offsets, perSampleWeights=factors, paddingIdx=padding)[0]
    npurig.assert_close(weighted, pooled(weight[ids] * factors[:, None], [[1, 2], [3, 6]], SUM), atol=0)
    output, _, sizes, sources = device.ops.embedding_bag(weight, ids, offsets, mode=MAX, paddingIdx=padding)
    npurig.assert_close(output, pooled(weight, [[1, 2], [5, 4]], MAX), atol=0)
    assert_same_bits(weight[sources, np.arange(4)], output)
    assert sizes.tolist() == [2, 2]


@needs_bag
@pytest.mark.parametrize("mode", [SUM, MEAN, MAX])
def test_the_side_outputs_of_bags_have_the_chips_shapes(device, mode):
    weight, ids, offsets = np.ones((4, 5), np.float32), np.int32([0, 1, 2, 3]), np.int64([0, 1, 4])
    _, bag_of, sizes, sources = device.ops.embedding_bag(weight, ids, offsets, mode=mode, includeLastOffset=True)
    newer = device.supports("950")
    assert (bag_of.tolist(), bag_of.dtype) == ([0, 1, 1, 1], np.int64)
    assert sizes.shape == ((3,) if newer else (2,))
    assert sources.shape == ((2, 5) if mode == MAX else (0,) if newer else (2,))
    assert mode == SUM or sizes[:2].tolist() == [1, 3]


@needs_bag
@pytest.mark.parametrize("dtype", FLOATS)
def test_a_long_bag_is_summed_in_float32(device, dtype):
    weight = np.array([[1, 0.25, -3]], DTYPES[dtype])
    output = device.ops.embedding_bag(weight, np.zeros(LONG, np.int64), np.array([0]))[0]
    npurig.assert_close(output, LONG * weight.astype(float), rule="ulp:1")


def scattered(grad, ids, rows):
    sums = np.zeros((rows, grad.shape[-1]))
    for position in np.ndindex(ids.shape):
        sums[ids[position]] += grad[position].astype(float)
    return sums


@needs_backward
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("width", [1, 8, 65, 512])
def test_backward_sums_the_gradients_of_repeated_ids(device, rng, width, dtype):
    ids, grad = zipf_ids(rng, 23, (5, 11)), small_integers(rng, (5, 11, width), dtype)
    npurig.assert_close(device.ops.embedding_dense_backward(grad, ids, 23), scattered(grad, ids, 23), atol=0)


@needs_backward
@pytest.mark.parametrize("padding", [0, 4])
def test_backward_with_a_padding_row_and_scaled_by_frequency(device, rng, padding):
    ids, grad = np.int32([4, 0, 2, 2, 0, 2, 4, 1]), small_integers(rng, (8, 7), "float32")
    expected = scattered(grad, ids, 6) / np.array([2, 1, 3, 1, 2, 1])[:, None]
    expected[padding] = 0
    npurig.assert_close(device.ops.embedding_dense_backward(grad, ids, 6, padding, True), expected, atol=1e-6)


@needs_backward
@pytest.mark.parametrize("dtype", FLOATS)
def test_the_gradient_of_a_popular_id_is_summed_in_float32(device, dtype):
    actual = device.ops.embedding_dense_backward(np.ones((LONG, 2), DTYPES[dtype]), np.full(LONG, 2), 3)
    npurig.assert_close(actual, np.array([[0.0, 0], [0, 0], [LONG, LONG]]), rule="ulp:1")


@needs_backward
@pytest.mark.parametrize(("padding", "by_frequency"), [(5, False), (2**64 - 1, True)], ids=["last-row", "none"])
def test_backward_with_one_option_at_a_time(device, rng, padding, by_frequency):
    ids, grad = np.int64([[5, 0], [5, 3]]), small_integers(rng, (2, 2, 3), "float32") + 5
    expected = scattered(grad, ids, 6)
    expected[5] *= 0.5 if by_frequency else 0
    npurig.assert_close(device.ops.embedding_dense_backward(grad, ids, 6, padding, by_frequency), expected, atol=0)


@pytest.mark.npu_needs("index_copy")
@pytest.mark.parametrize("width", [1, 9, 123])
def test_index_copy_writes_its_rows_and_nothing_else(device, rng, width):
    expected, rows = random_bits(rng, (30, width), "float32"), random_bits(rng, (11, width), "float32")
    ids = rng.permutation(30)[:11]
    actual = device.ops.index_copy(expected, 0, ids, rows)
    expected[ids] = rows
    assert_same_bits(actual, expected)


@pytest.mark.npu_needs("index_copy")
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("dim", [1, -1, -3])
def test_index_copy_along_each_axis(device, rng, dim, dtype):
    expected, ids = random_bits(rng, (5, 5, 5), dtype), rng.permutation(5)[:3].astype(np.int32)
    source = random_bits(rng, (5, 5, 5), dtype).take(range(3), dim)
    actual = device.ops.index_copy(expected, dim, ids, source)
    before = (slice(None),) * (dim % 3)
    for place, index in enumerate(ids):
        expected[(*before, index)] = source[(*before, place)]
    assert_same_bits(actual, expected)
