import re

import numpy as np
import pytest
from msgspec.structs import replace

import npurig
from npurig.device import commands
from npurig.device.lockstep import Lockstep
from npurig.microapi import calls, graph, parse_graph
from npurig.runtime.opening import open_backend
from npurig_suites.microapi.random_graphs import check_or_shrink, random_case, shrink


def cases_with(op):
    cases = (random_case(np.random.default_rng(seed), size=12) for seed in range(200))
    return (case for case in cases if any(step.op == op for step in case.steps.values()))


def test_shrinking_keeps_only_what_the_failure_needs():
    def fails(case):
        return any(step.op == "where" for step in case.steps.values()) and case.shape[-1] > 4

    small = shrink(next(case for case in cases_with("where") if fails(case) and len(case.shape) > 2), fails)
    assert ([step.op for step in small.steps.values()], small.shape) == (["where"], (5,))


def test_a_planted_fault_is_reported_as_a_graph_of_one_step(monkeypatch):
    monkeypatch.setitem(graph.CALL_KINDS, "lt", calls.Compare("GE"))
    with npurig.open_device("emulator") as device, pytest.raises(AssertionError) as caught:
        [check_or_shrink(case, device) for case in cases_with("lt")]
    assert "the shape [1]" in str(caught.value)
    text = re.search(r"version: 1\n.*outputs: .*?\n", str(caught.value), re.DOTALL)[0]
    assert re.findall(r"op: (\w+)", text) == ["lt"]
    assert parse_graph(text).name == "random"


class WrongComparisons:
    """A card whose compiler turns `<` into `>=`."""

    def __init__(self):
        self.emulator = open_backend("emulator")
        self.info, self.close = self.emulator.info, self.emulator.close

    def execute(self, command):
        if isinstance(command, commands.Compile):
            source = replace(command.source, text=command.source.text.replace("CMPMODE::LT", "CMPMODE::GE"))
            command = replace(command, source=source)
        return self.emulator.execute(command)


def open_wrong_card():
    return npurig.Device(Lockstep(WrongComparisons(), open_backend("emulator")))


def first_failure(open_fresh):
    with open_wrong_card() as device, pytest.raises(AssertionError) as caught:
        [check_or_shrink(case, device, open_fresh) for case in cases_with("lt")]
    assert isinstance(caught.value.__cause__, npurig.Divergence)
    return str(caught.value)


def test_a_divergence_is_shrunk_on_fresh_devices():
    text = first_failure(open_wrong_card)
    assert (re.findall(r"op: (\w+)", text), "the shape [1]" in text) == (["lt"], True)


def test_with_no_fresh_device_the_whole_graph_is_reported():
    def refuse():
        raise npurig.BackendUnavailableError("every card is in use")

    assert len(re.findall(r"op: (\w+)", first_failure(refuse))) == 12
