"""Whole kernels: tails, tiles, several cores, mixed widths and broadcasts."""

import itertools

import numpy as np
import pytest

import npurig
from npurig.microapi import Graph, generate
from npurig_suites.microapi.data import check, sample
from npurig_suites.microapi.reference import expect

pytestmark = pytest.mark.npu_needs("register-api")

TILE_BYTES = 1024
EDGES = {"block": 32, "register": 256, "tile": TILE_BYTES, "every core": 3 * TILE_BYTES, "third turn": 7 * TILE_BYTES}
BY_WIDTH = ["int8", "float16", "float32", "int64"]


def sum_and_difference(dtype, tile=None):
    graph = Graph("sum_and_difference")
    x, y = graph.input("x", dtype), graph.input("y", dtype)
    graph.output(graph.call("add", x, y))
    graph.output(graph.call("sub", x, y))
    return generate(graph, tile=tile)


def check_sum_and_difference(device, rng, dtype, lengths, tile=None, blocks=None):
    with sum_and_difference(dtype, tile).loaded(device) as run:
        for length in lengths:
            x, y = sample(rng, dtype, (2, length))
            for op, result in zip(("add", "sub"), run(x, y, blocks=blocks), strict=True):
                check(result, expect(op, x, y), "exact", f"{op} of {length} elements")


@pytest.mark.parametrize("dtype", BY_WIDTH)
@pytest.mark.parametrize("edge", EDGES)
def test_lengths_around_each_edge(device, rng, edge, dtype):
    width = np.dtype(dtype).itemsize
    lengths = [EDGES[edge] // width + beyond for beyond in (-1, 0, 1)]
    check_sum_and_difference(device, rng, dtype, lengths, TILE_BYTES // width, blocks=3)


def test_default_tiling(device, rng, npu_depth):
    check_sum_and_difference(device, rng, "float32", [1, 123, 50_000 * npu_depth + 3])


def test_tiles_that_fill_the_ub(device, rng):
    tile = device.chip.ub_bytes // (4 * 4)
    check_sum_and_difference(device, rng, "float32", [2 * tile + 1], tile, blocks=1)


def test_a_tail_leaves_the_memory_after_it_alone(device, rng):
    kernel = sum_and_difference("float32")
    x, y, before = sample(rng, "float32", (3, 200))
    module = device.load(device.compile(kernel.source))
    total, _ = module.run(kernel.name, x, y, npurig.InOut(before), npurig.InOut(before), np.uint64(123))
    check(total, np.concatenate([expect("add", x, y)[:123], before[123:]]), "exact")


@pytest.mark.parametrize(("narrow", "wide"), list(itertools.combinations(BY_WIDTH, 2)))
def test_narrow_values_in_wide_lanes(device, rng, narrow, wide):
    """A mask made from wide values selects among narrow ones, which are unpacked going in and packed coming out."""
    graph = Graph("mixed")
    positive = graph.call("gt", graph.input("key", wide), 0)
    x, y = graph.input("x", narrow), graph.input("y", narrow)
    chosen = graph.call("where", positive, graph.call("add", x, y), y)
    graph.output(chosen)
    graph.output(graph.call("neg", chosen))
    lanes = 256 // np.dtype(wide).itemsize
    with generate(graph, tile=3 * lanes).loaded(device) as run:
        for length in (1, lanes - 1, lanes + 1, 7 * lanes + 5):
            key, (x, y) = sample(rng, wide, length), sample(rng, narrow, (2, length))
            expected = np.where(key > 0, expect("add", x, y), y)
            for result, wanted in zip(run(key, x, y), (expected, expect("neg", expected)), strict=True):
                check(result, wanted, "exact", f"{length} elements")


@pytest.mark.parametrize(
    ("shape", "dtype"),
    [
        ((5, 33), "int8"),
        ((3, 700), "float16"),
        ((3, 5, 19), "float16"),
        ((2, 3, 11, 70), "float32"),
        ((5, 2, 3, 9), "int8"),
    ],
    ids=str,
)
def test_broadcast_along_any_axes(device, rng, shape, dtype):
    """The operands have every axis, all but one, only one, and none."""
    axes = "abcd"[: len(shape)]
    subsets = list(dict.fromkeys([axes, *(axes.replace(axis, "") for axis in axes), axes[0], axes[-1], ""]))
    graph, arrays = Graph("broadcast", list(axes)), []
    total, expected = 0, np.zeros(shape, dtype)
    for subset in subsets:
        arrays.append(sample(rng, dtype, [shape[axes.index(axis)] for axis in subset]))
        total = graph.call("add", graph.input(f"x_{subset}", dtype, list(subset)), total)
        spread = [length if axis in subset else 1 for axis, length in zip(axes, shape, strict=True)]
        expected = expect("add", arrays[-1].reshape(spread), expected)
    graph.output(total)
    check(generate(graph, tile=512).run(device, *arrays, blocks=3), expected, "exact")
