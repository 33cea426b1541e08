"""Operators as users fuse them: computed in float32 from any float type, against the formula in float64.

A launch's rule leaves room for a card whose exp and sqrt are 1 ULP from the emulator's.
"""

import numpy as np
import pytest

from npurig.microapi import Graph, generate
from npurig_suites.microapi.data import between, check
from npurig_suites.microapi.reference import FLOATS

pytestmark = [pytest.mark.npu_needs("register-api"), pytest.mark.parametrize("dtype", FLOATS)]

SHAPES = [(7, 123), (2, 1100)]
TILE = 512


def widened(graph, name, dtype, axes=None):
    value = graph.input(name, dtype, axes)
    return value if dtype == "float32" else graph.call("cast", value, to="float32")


def finish(graph, value, dtype, tile=TILE):
    graph.output(value if dtype == "float32" else graph.call("cast", value, to=dtype))
    return generate(graph, tile=tile)


def test_gelu(device, rng, dtype):
    graph = Graph("gelu")
    x, call = widened(graph, "x", dtype), graph.call
    cube = call("mul", call("mul", x, x), x)
    exponent = call("add", call("mul", x, -1.5957691216057308), call("mul", cube, -0.0713548162726))
    kernel = finish(graph, call("div", x, call("add", call("exp", exponent), 1)), dtype, tile=None)

    values = between(rng, -3, 3, 9001).astype(dtype)
    wide = values.astype(np.float64)
    expected = 0.5 * wide * (1 + np.tanh(np.sqrt(2 / np.pi) * (wide + 0.044715 * wide**3)))
    rule = "rtol=2e-6" if dtype == "float32" else "ulp:1"
    check(kernel.run(device, values, rule=rule), expected.astype(dtype), rule)


def test_softmax(device, rng, dtype):
    graph = Graph("softmax", ["rows", "columns"])
    call = graph.call
    x = call("where", graph.input("keep", "bool", ["columns"]), widened(graph, "x", dtype), -np.inf)
    power = call("exp", call("sub", x, call("reduce_max", x)))
    rule = "rtol=2e-6" if dtype == "float32" else "ulp:1"
    with finish(graph, call("div", power, call("reduce_sum", power)), dtype).loaded(device) as run:
        for shape in SHAPES:
            # Without the maximum taken off, a row near 200 overflows and one near -200 vanishes.
            values = (between(rng, -4, 4, shape) + 200 * rng.integers(-1, 2, (shape[0], 1))).astype(dtype)
            keep = rng.random(shape[1]) < 0.9
            powers = np.exp(values.astype(np.float64)) * keep
            expected = powers / powers.sum(1, keepdims=True)
            check(run(keep, values, rule=rule), expected.astype(dtype), rule, str(shape))


def test_layer_norm(device, rng, dtype):
    graph = Graph("layer_norm", ["rows", "columns"])
    x, call = widened(graph, "x", dtype), graph.call
    gamma, beta = (widened(graph, name, dtype, ["columns"]) for name in ("gamma", "beta"))
    count = graph.scalar("count", "float32")
    mean = call("div", call("reduce_sum", x), count)
    centred = call("sub", x, mean)
    variance = call("div", call("reduce_sum", call("mul", centred, centred)), count)
    normal = call("div", centred, call("sqrt", call("add", variance, 1e-5)))
    graph.output(mean)
    rule = f"rtol={ {'float16': 2**-10, 'bfloat16': 2**-7, 'float32': 2e-6}[dtype] },atol=4e-6"
    with finish(graph, call("add", call("mul", normal, gamma), beta), dtype).loaded(device) as run:
        for shape in SHAPES:
            values = 1 + 2 * rng.standard_normal(shape)
            arrays = values.astype(dtype), *between(rng, -2, 2, (2, shape[1])).astype(dtype)
            wide, scale, shift = (array.astype(np.float64) for array in arrays)
            expected = (wide - wide.mean(1, keepdims=True)) / np.sqrt(wide.var(1, keepdims=True) + 1e-5) * scale + shift
            means, result = run(*arrays, shape[1], rule=["exact", rule])
            check(means, wide.mean(1).astype(np.float32), "atol=2e-6", str(shape))
            check(result, expected.astype(dtype), rule, str(shape))
