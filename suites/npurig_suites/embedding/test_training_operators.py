"""Bags, the dense gradient, row updates and FastGelu, against float64 loops."""

import math

import numpy as np
import pytest

import npurig
from npurig.device.dtypes import resolve_dtype
from npurig_suites.embedding._inputs import assert_same_bits, random_bits, zipf_ids

FLOATS = [pytest.param(name, marks=pytest.mark.npu_needs(name)) for name in ("float32", "float16", "bfloat16")]
SUM, MEAN, MAX = range(3)
needs_bag = pytest.mark.npu_needs("embedding_bag")
needs_backward = pytest.mark.npu_needs("embedding_dense_backward")
needs_gelu = pytest.mark.npu_needs("fast_gelu", "fast_gelu_backward")


def small_integers(rng, shape, dtype):
    """Their sums are exact in any order, so a lost or doubled row cannot hide in a tolerance."""
    return rng.integers(-4, 5, shape).astype(resolve_dtype(dtype))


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


@pytest.mark.npu_needs("index_copy")
@pytest.mark.parametrize("width", [1, 9, 123])
def test_index_copy_writes_its_rows_and_nothing_else(device, rng, width):
    expected, rows = random_bits(rng, (30, width), "float32"), random_bits(rng, (11, width), "float32")
    ids = rng.permutation(30)[:11]
    actual = device.ops.index_copy(expected, 0, ids, rows)
    expected[ids] = rows
    assert_same_bits(actual, expected)


def fast_gelu(x):
    return x / (1 + math.exp(-1.702 * x))


@needs_gelu
def test_known_values_of_fast_gelu(device):
    expected = np.array([-0.01807131, -0.15420423, 0.35038844, 1.93565862])
    npurig.assert_close(device.ops.fast_gelu(np.float32([-3, -1, 0.5, 2])), expected, rtol=2e-6)


@needs_gelu
@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("count", [1, 63, 257])
def test_fast_gelu_and_its_slope(device, rng, count, dtype):
    x, grad = (rng.uniform(-limit, limit, count).astype(resolve_dtype(dtype)) for limit in (12, 2))
    points, rtol = x.astype(float).tolist(), {"float32": 1e-5, "float16": 2**-10, "bfloat16": 2**-7}[dtype]
    slopes = np.array([(fast_gelu(point + 1e-6) - fast_gelu(point - 1e-6)) / 2e-6 for point in points])
    npurig.assert_close(device.ops.fast_gelu(x), np.array(list(map(fast_gelu, points))), rtol=rtol, atol=1e-7)
    npurig.assert_close(device.ops.fast_gelu_backward(grad, x), grad.astype(float) * slopes, rtol=rtol, atol=4e-6)
