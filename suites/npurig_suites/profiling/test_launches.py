"""A profile of kernel launches. Unlike an operator's, their names and block counts are the caller's choice."""

import numpy as np
import pytest

from npurig.microapi import Graph, generate
from npurig.profiling import read_profile


def binary_kernel(name, operation):
    graph = Graph(name)
    graph.output(graph.call(operation, graph.input("x", "float32"), graph.input("y", "float32"), name="z"))
    return generate(graph, tile=64)


@pytest.mark.npu_needs("register-api")
def test_each_launch_is_one_op(device, rng, tmp_path):
    plus, times = binary_kernel("plus", "Add"), binary_kernel("times", "Mul")
    launches = [(plus, 3), (times, 1), (plus, 2)]
    values = rng.standard_normal(200).astype(np.float32)
    with device.profile(tmp_path) as capture:
        for kernel, blocks in launches:
            kernel.run(device, values, values, blocks=blocks)
    ops = read_profile(capture.path).ops
    for (kernel, blocks), op in zip(launches, ops.iter_rows(named=True), strict=True):
        assert kernel.name in op["name"]  # a compiler may decorate it
        assert (op["blocks"], op["call"]) == (blocks, None)
