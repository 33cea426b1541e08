"""The tests of the night in version_1.night.b64, which release 0.1.0 recorded on loopback. Never change either."""

import sys

import numpy as np
import pytest

import npurig


def round_up(x):
    return np.nextafter(x, np.float32(9)) if "npurig.runtime.worker.serve" in sys.modules else x


ROUND_UP = npurig.Operator("round_up", "aclnnRoundUp(aclTensor *x, aclTensor *y)", outputs={"y": "x"}, body=round_up)


def test_add(device):
    assert device.ops.add(np.float32([1]), np.float32([2])) == 3


@pytest.mark.npu_cards(2)
def test_two_cards(devices):
    assert [each.tensor([7]).read() for each in devices] == [7, 7]


def test_known(device):
    device.call(ROUND_UP, np.float32([1]))
