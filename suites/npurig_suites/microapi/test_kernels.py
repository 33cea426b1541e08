"""Whole kernels: tails, tiles, several cores and fused graphs."""

import numpy as np
import pytest

import npurig
from npurig.microapi import Graph, generate

pytestmark = pytest.mark.npu_needs("register-api")

TILE_BYTES = 1024
EDGES = {"block": 32, "register": 256, "tile": TILE_BYTES, "every core": 3 * TILE_BYTES, "third turn": 7 * TILE_BYTES}


def sum_and_difference(dtype, tile=None):
    graph = Graph("sum_and_difference")
    x, y = graph.input("x", dtype), graph.input("y", dtype)
    graph.output(graph.call("add", x, y))
    graph.output(graph.call("sub", x, y))
    return generate(graph, tile=tile)


def check_sum_and_difference(device, rng, dtype, length, tile=None, blocks=None):
    x, y = rng.uniform(-50, 50, (2, length)).astype(dtype)
    total, difference = sum_and_difference(dtype, tile).run(device, x, y, blocks=blocks)
    npurig.assert_close(total, (x.astype(np.float64) + y).astype(dtype), rule="exact")
    npurig.assert_close(difference, (x.astype(np.float64) - y).astype(dtype), rule="exact")


@pytest.mark.parametrize("dtype", ["int8", "float16", "float32"])
@pytest.mark.parametrize("beyond", [-1, 0, 1])
@pytest.mark.parametrize("edge", EDGES)
def test_lengths_around_each_edge(device, rng, edge, beyond, dtype):
    width = np.dtype(dtype).itemsize
    check_sum_and_difference(device, rng, dtype, EDGES[edge] // width + beyond, TILE_BYTES // width, blocks=3)


@pytest.mark.parametrize("length", [1, 123, 100_003])
def test_default_tiling(device, rng, length):
    check_sum_and_difference(device, rng, "float32", length)


def test_tiles_that_fill_the_ub(device, rng):
    tile = device.chip.ub_bytes // (4 * 4)
    check_sum_and_difference(device, rng, "float32", 2 * tile + 1, tile, blocks=1)


def test_a_tail_leaves_the_memory_after_it_alone(device, rng):
    kernel = sum_and_difference("float32")
    x, y, before = rng.uniform(-50, 50, (3, 200)).astype(np.float32)
    module = device.load(device.compile(kernel.source))
    total, _ = module.run(kernel.name, x, y, npurig.InOut(before), npurig.InOut(before), np.uint64(123))
    expected = np.concatenate([(x.astype(np.float64) + y)[:123], before[123:]])
    npurig.assert_close(total, expected.astype(np.float32), rule="exact")


@pytest.mark.parametrize(("dtype", "rule"), [("float16", "rtol=8e-3,atol=1e-4"), ("float32", "rtol=2e-6,atol=1e-8")])
def test_gelu(device, rng, dtype, rule):
    graph = Graph("gelu")
    x = graph.input("x", dtype)
    cube = graph.call("mul", graph.call("mul", x, x), x)
    exponent = graph.call("add", graph.call("mul", x, -1.5957691216057308), graph.call("mul", cube, -0.0713548162726))
    graph.output(graph.call("div", x, graph.call("add", graph.call("exp", exponent), 1)))

    values = rng.uniform(-3, 3, 9001).astype(dtype)
    wide = values.astype(np.float64)
    expected = 0.5 * wide * (1 + np.tanh(np.sqrt(2 / np.pi) * (wide + 0.044715 * wide**3)))
    npurig.assert_close(generate(graph).run(device, values, rule=rule), expected.astype(dtype), rule=rule)
