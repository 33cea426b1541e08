import sys

import numpy as np
import pytest

import npurig
from npurig.plugin.runner import suites_root

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="host code runs on Linux")

LOOKUP, SCALED_SUM = (
    npurig.load_operator(suites_root() / "kernel_loading/projects" / name) for name in ("lookup", "scaled_sum")
)


def test_every_column_is_swept_around_a_block(device):
    ran = npurig.sweep(device, SCALED_SUM, lambda x, bias, factor: factor * sum(x), factor=0.5, max_length=17)
    lengths = {name: [length for types, length in ran if types["x"] == name] for name in ("float32", "float16")}
    assert lengths == {"float32": [1, 2, 7, 8, 9], "float16": [1, 2, 15, 16, 17]}


def test_one_wrong_element_is_narrowed_down_to_its_length(device):
    def reference(x, bias, factor):
        return factor * sum(x) + (np.arange(x[0].size) == 200)

    with pytest.raises(AssertionError, match=r"ScaledSum \(x float32, .* fails at length 201, and passes at 200"):
        npurig.sweep(device, SCALED_SUM, reference, factor=0.5, dtypes=["float32"], lengths=[100, 300])


def test_a_finding_is_a_failure_too(device):
    def inputs(rng, length, types):
        return [rng.normal(size=(5, 32)), np.arange(length)]

    with pytest.raises(AssertionError, match=r"fails at length 6, and passes at 5: .*out-of-bounds"):
        npurig.sweep(device, LOOKUP, lambda table, ids: table[ids % 5], inputs=inputs, dtypes=["float32"])


def test_a_sweep_of_nothing_is_refused(device):
    with pytest.raises(npurig.InputError, match="at least one length"):
        npurig.sweep(device, SCALED_SUM, None, max_length=0)
    with pytest.raises(npurig.InputError, match="is never int8"):
        npurig.sweep(device, SCALED_SUM, None, dtypes=["int8"])
