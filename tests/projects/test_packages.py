"""On a card, an operator project's call goes to its installed package."""

import sys

import numpy as np
import pytest

import npurig
from npurig.plugin.runner import suites_root
from npurig.projects.operators.package import function_for, is_generated

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="host code runs on Linux")

LOOKUP, SCALED_SUM = (
    npurig.load_operator(suites_root() / "kernel_loading/projects" / name) for name in ("lookup", "scaled_sum")
)
X = np.arange(24, dtype=np.float32).reshape(3, 8)


def test_the_parameters_are_inputs_then_attributes_then_outputs():
    function = function_for(SCALED_SUM.plan("950", [X], factor=2))
    assert function.symbol == "aclnnScaledSum"
    assert [each.ctype for each in function.parameters] == ["aclTensorList*", "aclTensor*", "double", "aclTensor*"]


def test_a_function_that_is_written_by_hand_is_not_called(tmp_path):
    assert is_generated(tmp_path)
    (tmp_path / "CMakeLists.txt").write_text("add_modules_sources(OPTYPE scale ACLNNTYPE aclnn_exclude)")
    assert not is_generated(tmp_path)


def test_only_the_installed_operator_runs_from_its_package_and_both_replay(monkeypatch, tmp_path):
    monkeypatch.setenv("NPURIG_LOCK_DIR", str(tmp_path / "locks"))
    monkeypatch.setenv("NPURIG_LOOPBACK_PACKAGES", "ScaledSum")
    file = tmp_path / "night.npurec"
    for name, record in (("loopback", file), (f"replay:{file}", None)):
        with npurig.open_device(name, soc="950", record=record) as device:
            npurig.assert_close(device.call(SCALED_SUM, [X, X], factor=1.5), 3 * X)
            npurig.assert_close(device.call(LOOKUP, X, np.int32([2, 0])), X[[2, 0]])
        assert [each for each in device.outcome.labels if "package" in each] == [
            "aclnnScaledSum ran from the installed package"
        ]
        assert (device.outcome.compared, device.outcome.not_compared) == (2, ())
