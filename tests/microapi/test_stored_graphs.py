"""A graph file of the first release opens whole."""

from pathlib import Path

import numpy as np
import pytest

import npurig
from npurig.microapi import generate, load_graph


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_version_1_computes_what_it_says(tmp_path, encoding):
    path = tmp_path / "graph.yaml"
    path.write_text(Path(__file__).with_name("graph_v1.yaml").read_text(), encoding)
    kernel = generate(load_graph(path))
    assert (kernel.name, list(kernel.axes)) == ("stored_kernel", ["rows", "columns"])
    x, keep = np.float16([[1, 60000, -2.25], [-4, 0, -3]]), np.array([True, False, True])
    with npurig.open_device("emulator") as device:
        top, marked, small, low = kernel.run(device, x, keep, np.int32([[1, 256, -1], [511, 7, 0]]), 2.0)
    npurig.assert_close(top, np.float32([2, -6]))
    npurig.assert_close(marked, np.float32([[2, np.nan, -4.5], [-8, np.nan, -6]]))
    npurig.assert_close(small, np.int16([[3, 32767, -4], [-7, 1, -5]]))
    npurig.assert_close(low, np.int32([[1, 0, 255], [255, 7, 0]]))
