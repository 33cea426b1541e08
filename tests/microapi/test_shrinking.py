import re

import numpy as np
import pytest

import npurig
from npurig.microapi import _calls, _graph, parse_graph
from npurig_suites.microapi._random_graphs import check_or_shrink, random_case, shrink


def cases_with(op):
    cases = (random_case(np.random.default_rng(seed), size=12) for seed in range(200))
    return (case for case in cases if any(step.op == op for step in case.steps.values()))


def test_shrinking_keeps_only_what_the_failure_needs():
    def fails(case):
        return any(step.op == "where" for step in case.steps.values()) and case.shape[-1] > 4

    small = shrink(next(case for case in cases_with("where") if fails(case) and len(case.shape) > 2), fails)
    assert ([step.op for step in small.steps.values()], small.shape) == (["where"], (5,))


def test_a_planted_fault_is_reported_as_a_graph_of_one_step(monkeypatch):
    monkeypatch.setitem(_graph.CALL_KINDS, "lt", _calls.Compare("GE"))
    with npurig.open_device("emulator") as device, pytest.raises(AssertionError) as caught:
        [check_or_shrink(case, device) for case in cases_with("lt")]
    assert "the shape [1]" in str(caught.value)
    text = re.search(r"version: 1\n.*outputs: .*?\n", str(caught.value), re.DOTALL)[0]
    assert re.findall(r"op: (\w+)", text) == ["lt"]
    assert parse_graph(text).name == "random"
