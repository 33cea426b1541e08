"""Inputs that expose faults in data movement, and checks that miss no bit."""

import math

import numpy as np
import pytest

import npurig
from npurig.device.dtypes import DTYPES

ELEMENT_TYPES = [
    pytest.param(name, marks=pytest.mark.npu_needs(name))
    for name in (
        "float16",
        "bfloat16",
        "float32",
        "float64",
        "int8",
        "uint8",
        "int16",
        "int32",
        "int64",
        "bool",
        "complex64",
    )
]
FLOATS = [pytest.param(name, marks=pytest.mark.npu_needs(name)) for name in ("float32", "float16", "bfloat16")]


def random_bits(rng, shape, dtype):
    """Every bit pattern, so NaN payloads, subnormals and -0 too: a lookup that computes with its rows changes them."""
    dtype = DTYPES[dtype]
    if dtype.kind == "b":
        return rng.integers(0, 2, shape).astype(dtype)
    return rng.integers(0, 256, math.prod(shape) * dtype.itemsize, np.uint8).view(dtype).reshape(shape)


def assert_same_bits(actual, expected):
    npurig.assert_close(actual, expected, rule="exact")
    assert actual.tobytes() == expected.tobytes(), "the values are equal, but a NaN's payload changed"


def assert_same_state(actual, expected, names=None):
    assert actual.keys() == expected.keys()
    for name in names or expected:
        assert_same_bits(actual[name], expected[name])


def zipf_ids(rng, count, shape):
    """Ids below `count`, the k-th with weight 1/k. `rng.zipf` differs between numpy releases, which breaks replay."""
    bounds = np.cumsum(2**32 // np.arange(1, count + 1))
    return np.searchsorted(bounds, rng.integers(0, bounds[-1], shape), side="right")
