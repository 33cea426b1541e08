"""Operator projects with their own tiling. There are only two, since each costs a native build."""

import sys
from pathlib import Path

import numpy as np
import pytest

import npurig
from npurig_suites.kernel_loading.checks import finding

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="host code runs on Linux")

PROJECTS = Path(__file__).with_name("projects")
LOOKUP = npurig.load_operator(PROJECTS / "lookup")
SCALED_SUM = npurig.load_operator(PROJECTS / "scaled_sum")


@pytest.fixture(autouse=True)
def _split_cores(device):
    if device.chip.family not in ("910B", "910_93", "950"):
        pytest.skip("the projects are defined for the 910B, 910_93 and 950")


@pytest.mark.parametrize(
    ("dtype", "id_type", "shape", "width"), [("float32", "int32", (1,), 8), ("float16", "int64", (7, 11), 21)]
)
def test_an_embedding_lookup(device, rng, dtype, id_type, shape, width):
    table, ids = rng.normal(size=(9, width)).astype(dtype), rng.integers(9, size=shape).astype(id_type)
    npurig.assert_close(device.call(LOOKUP, table, ids), table[ids])
    padding = ids.flat[-1]
    expected = np.where((ids == padding)[..., None], 0, table[ids]).astype(dtype)
    npurig.assert_close(device.call(LOOKUP, table, ids, padding_id=padding), expected)


def test_a_lookup_of_no_ids_launches_nothing(device):
    assert device.call(LOOKUP, np.ones((9, 4), np.float32), np.zeros(0, np.int32)).shape == (0, 4)


def test_a_tiling_that_fails_shows_its_log(device):
    with pytest.raises(npurig.AclError, match=r"(?s)561002.*the table has 3 axes"):
        device.call(LOOKUP, np.ones((9, 4, 2), np.float32), np.zeros(1, np.int32))


def test_a_finding_shows_the_tiling(device):
    with finding("out-of-bounds") as caught:
        device.call(LOOKUP, np.ones((9, 32), np.float32), np.int32([0, 9]))
    assert "2 blocks" in str(caught.value)
    assert "count=2, perCore=1, width=32, paddingId=-1" in str(caught.value)


@pytest.mark.parametrize(
    ("dtype", "length", "terms", "has_bias"), [("float32", 65, 3, False), ("float16", 1100, 2, True)]
)
def test_lists_template_arguments_and_a_cleared_output(device, rng, dtype, length, terms, has_bias):
    *x, bias = rng.integers(-50, 50, (terms + 1, length)).astype(dtype)
    y = device.call(SCALED_SUM, x, bias if has_bias else None, factor=0.5)
    npurig.assert_close(y, (0.5 * np.sum(x, axis=0, dtype=np.float64) + (bias if has_bias else 0)).astype(dtype))
