"""Another process finds an operator's body by its name, in whatever order its module defines them there."""

import os
import runpy

import numpy as np
import pytest

import npurig

MODULE = """import os
import numpy as np
import npurig

def make(name, body):
    return npurig.Operator(name, "aclnnMine(const aclTensor *x, aclTensor *out)", outputs={"out": "x"}, body=body)

def times(factor):
    return lambda x: x * np.float32(factor)

order = [2, 3] if os.getpid() == %d else [3, 2]
NAMED = {k: make(f"times{k}", times([k])) for k in order}
NAMESAKES = {k: make("times", times(k)) for k in order}
ALIKE = {k: make("alike", times([k])) for k in order}
"""
X = np.float32([1, -4])


@pytest.fixture
def operators(tmp_path):
    path = tmp_path / "reordered.py"
    path.write_text(MODULE % os.getpid())
    return runpy.run_path(str(path), run_name="reordered")


def test_a_worker_finds_each_body_or_says_that_it_cannot(operators):
    with npurig.open_device("loopback") as device:
        for group in ("NAMED", "NAMESAKES"):
            for factor, operator in operators[group].items():
                npurig.assert_close(device.call(operator, X), X * factor)
        with pytest.raises(npurig.RigError, match="cannot tell them apart"):
            device.call(operators["ALIKE"][2], X)
        device.context.abandon()


def test_namesakes_are_never_confused_in_their_own_process(operators):
    with npurig.open_device("emulator") as device:
        for factor, operator in operators["ALIKE"].items():
            npurig.assert_close(device.call(operator, X), X * factor)
