"""Reductions along rows that are shorter than a register, longer than one, and longer than a tile."""

import numpy as np
import pytest

from npurig.microapi import Graph, generate
from npurig_suites.microapi.data import check, sample, special_values
from npurig_suites.microapi.reference import PLAIN_FLOATS, REDUCTIONS, expect

pytestmark = pytest.mark.npu_needs("register-api")


def reduction(op, dtype, axes=("rows", "columns"), tile=256):
    graph = Graph(op, axes)
    graph.output(graph.call(op, graph.input("x", dtype)))
    return generate(graph, tile=tile)


def check_reduction(op, result, x):
    if op == "reduce_sum" and x.dtype.name in PLAIN_FLOATS:
        # In tiles of 256, an element meets at most 4 additions in its lane, 7 between lanes and one for each tile.
        wide = x.astype(np.float64)
        bound = (11 + x.shape[-1] / 256) * float(np.finfo(x.dtype).eps) / 2 * np.abs(wide).sum(-1).max()
        check(result, np.asarray(wide.sum(-1), x.dtype), f"atol={bound}", str(x.shape))
    else:
        check(result, expect(op, x).reshape(x.shape[:-1]), "exact", str(x.shape))


@pytest.mark.parametrize(("op", "dtype"), [(op, dtype) for op, dtypes in REDUCTIONS.items() for dtype in dtypes])
def test_rows(device, rng, op, dtype):
    lanes = 256 // np.dtype(dtype).itemsize
    with reduction(op, dtype).loaded(device) as run:
        for shape in [(9, 1), (5, lanes - 1), (2, lanes), (3, lanes + 1), (2, 600)]:
            x = sample(rng, dtype, shape)
            if dtype[0] != "u":  # rows of one sign show a lane that is taken for zero
                x[0], x[1] = np.maximum(x[0], -x[0]), np.minimum(x[1], -x[1])
            check_reduction(op, run(x, blocks=2), x)


@pytest.mark.parametrize("dtype", PLAIN_FLOATS)
def test_a_sum_counts_each_element_once(device, rng, dtype):
    x = rng.integers(1, 4, (3, 601)).astype(dtype)  # no partial sum is rounded
    check(reduction("reduce_sum", dtype).run(device, x), x.astype(np.float64).sum(-1).astype(dtype), "exact")


@pytest.mark.parametrize("dtype", PLAIN_FLOATS)
@pytest.mark.parametrize("op", ["reduce_max", "reduce_min"])
def test_special_values(device, op, dtype):
    special = special_values(dtype)
    x = np.stack([np.roll(special, 7), special, special, special, np.roll(special, 1)], axis=1)
    x = np.concatenate([x, np.repeat(special[:, None], 5, axis=1)])
    with reduction(op, dtype).loaded(device) as run:
        for rows in (x, np.repeat(x[:, :2], 150, axis=1)):  # within a register, and from tile to tile
            check_reduction(op, run(rows), rows)


@pytest.mark.parametrize("shape", [(1000,), (3, 5, 20), (2, 3, 5, 17)], ids=len)
def test_other_ranks(device, rng, shape):
    x = sample(rng, "int32", shape)
    check_reduction("reduce_sum", reduction("reduce_sum", "int32", list("abcd"[: len(shape)])).run(device, x), x)


def test_narrow_rows_in_wide_lanes(device, rng):
    graph = Graph("mixed", ["rows", "columns"])
    x = graph.input("x", "int16")
    largest = graph.call("reduce_max", x)
    ties = graph.call("cast", graph.call("eq", x, largest), to="int32")
    graph.output(largest)
    graph.output(graph.call("reduce_sum", ties))
    values = rng.integers(-40, -1, (4, 150), np.int16)
    top, count = generate(graph, tile=128).run(device, values)
    check(top, values.max(1), "exact")
    check(count, (values == values.max(1, keepdims=True)).sum(1, dtype=np.int32), "exact")
