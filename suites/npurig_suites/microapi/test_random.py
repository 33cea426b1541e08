"""Seeded random graphs. One that fails is shrunk, and printed as YAML that `npurig codegen` reads."""

import pytest

from npurig_suites.microapi.random_graphs import check_or_shrink, random_case

pytestmark = pytest.mark.npu_needs("register-api")


@pytest.mark.parametrize("index", range(12))
def test_random_graph(device, rng, npu_depth, index):
    for _ in range(npu_depth):
        check_or_shrink(random_case(rng, size=4 + index), device)
