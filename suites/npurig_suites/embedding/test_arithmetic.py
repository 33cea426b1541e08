"""Addition and FastGelu against Python's own numbers, and an operator that is defined here, as a user's would be."""

import math

import numpy as np
import pytest

import npurig
from npurig.device.dtypes import DTYPES
from npurig_suites.embedding.inputs import FLOATS, assert_same_bits

needs_gelu = pytest.mark.npu_needs("fast_gelu", "fast_gelu_backward")


@pytest.mark.parametrize("alpha", [1, -1, -1.0], ids=["plus", "minus", "minus-as-a-double"])
@pytest.mark.parametrize("dtype", FLOATS)
def test_add_of_floats(device, rng, dtype, alpha):
    left, right = ((rng.integers(-2000, 2000, 123) / 64).astype(DTYPES[dtype]) for _ in range(2))
    expected = [x + alpha * y for x, y in zip(left.astype(float), right.astype(float), strict=True)]
    npurig.assert_close(device.ops.add(left, right, alpha), np.array(expected), rule="ulp:1")


@pytest.mark.parametrize("alpha", [1, -1])
@pytest.mark.parametrize(("dtype", "limit"), [("int32", 2**30), ("int64", 2**62)])
def test_add_of_integers_is_exact(device, rng, dtype, limit, alpha):
    left, right = rng.integers(-limit + 1, limit, (2, 65), dtype)
    expected = [x + alpha * y for x, y in zip(left.tolist(), right.tolist(), strict=True)]
    assert_same_bits(device.ops.add(left, right, alpha), np.array(expected, dtype))


def test_add_broadcasts_both_ways(device):
    total = device.ops.add(np.float32([[10], [20]]), np.float32([1, 2, 3]))
    assert total.tolist() == [[11, 12, 13], [21, 22, 23]]


def test_add_over_its_own_input(device):
    total = device.tensor(np.float32([1, 2]))
    assert device.ops.add(total, np.float32([10, 20]), out=total).tolist() == total.read().tolist() == [11, 22]


def test_add_overflows_as_the_chip_does(device):
    large, limit = np.float16([60000, -60000, 30000]), math.inf if device.supports("inf-nan") else 65504
    assert device.ops.add(large, large).tolist() == [limit, -limit, 60000]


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
    x, grad = (rng.uniform(-limit, limit, count).astype(DTYPES[dtype]) for limit in (12, 2))
    points, rtol = x.astype(float).tolist(), {"float32": 1e-5, "float16": 2**-10, "bfloat16": 2**-7}[dtype]
    slopes = np.array([(fast_gelu(point + 1e-6) - fast_gelu(point - 1e-6)) / 2e-6 for point in points])
    npurig.assert_close(device.ops.fast_gelu(x), np.array(list(map(fast_gelu, points))), rtol=rtol, atol=1e-7)
    npurig.assert_close(device.ops.fast_gelu_backward(grad, x), grad.astype(float) * slopes, rtol=rtol, atol=4e-6)


@needs_gelu
@pytest.mark.parametrize("dtype", FLOATS)
def test_fast_gelu_far_from_zero(device, dtype):
    x = np.array([-16384, -64, 0, 64, 16384], DTYPES[dtype])
    npurig.assert_close(device.ops.fast_gelu(x), np.array([0.0, 0, 0, 64, 16384]), rtol=1e-6, atol=1e-6)
    slopes = device.ops.fast_gelu_backward(np.ones_like(x), x)
    npurig.assert_close(slopes, np.array([0, 0, 0.5, 1, 1]), rtol=1e-6, atol=1e-6)


def renorm(weight, ids, max_norm, norm_type):
    norms = np.linalg.norm(weight[ids].astype(np.float64), norm_type, axis=1, keepdims=True)
    weight[ids] *= np.where(norms > max_norm, max_norm / (norms + 1e-7), 1)


RENORM = npurig.Operator(
    "embedding_renorm",
    """aclnnStatus aclnnEmbeddingRenormGetWorkspaceSize(aclTensor *selfRef, const aclTensor *indices,
        double maxNorm, double normType, uint64_t *workspaceSize, aclOpExecutor **executor);""",
    in_place=["selfRef"],
    defaults={"normType": 2},
    dtypes={"selfRef": "float32", "indices": "int64"},
    rule="rtol=1e-4",
    body=renorm,
)


@pytest.mark.npu_needs(RENORM)
@pytest.mark.parametrize(("options", "norm"), [({}, 5), ({"normType": 1.0}, 7)], ids=["euclidean", "taxicab"])
def test_an_operator_of_ones_own_gets_its_doubles(device, options, norm):
    weight = np.float32([[3, -4], [0.25, 0.5], [6, 8], [30, 40]])
    expected = np.array([[3.3 / norm, -4.4 / norm], [0.25, 0.5], [6, 8], [3.3 / norm, 4.4 / norm]])
    npurig.assert_close(device.call(RENORM, weight, np.int64([3, 0, 1]), 1.1, **options), expected, rtol=1e-4)
