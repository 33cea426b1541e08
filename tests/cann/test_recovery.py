"""Which failures cost a process or a card, and which cost neither."""

from contextlib import closing

import numpy as np
import pytest

import npurig
from npurig.device.errors import AclError
from npurig.device.faults import is_fault
from npurig.runtime.device import Device
from npurig.runtime.opening import open_backend
from npurig.runtime.worker.probe import blames_card

ONE = np.float32([1])


@pytest.mark.parametrize("call", ["aclrtSynchronizeStreamWithTimeout", "aclrtSynchronizeEventWithTimeout"])
@pytest.mark.parametrize("code", [507899, 507777])
def test_whatever_a_wait_reports_is_a_fault(in_process, call, code):
    """Streams stop at a failure, so the process would refuse every later test."""
    device = Device(in_process(faults=f"{code} {call}"))
    with pytest.raises(npurig.DeviceFaultError, match=str(code)), device:
        device.stream().record().synchronize()


@pytest.mark.parametrize("code", [507001, 507013, 507042, 507045, 507048, 507049, 507050, 507055, 507057])
def test_a_failed_task_is_a_fault_whichever_call_reports_it(code):
    assert is_fault(AclError(code, "aclrtMemcpy"))


def test_an_operator_package_for_another_chip_retires_no_card(monkeypatch, tmp_path):
    monkeypatch.setenv("NPURIG_LOOPBACK_CARDS", "1")
    monkeypatch.setenv("NPURIG_LOOPBACK_FAULTS", "561103 aclnnAddGetWorkspaceSize")
    with (
        closing(open_backend("loopback", lockstep=False)) as backend,
        Device(backend, keep_backend=True) as device,
        pytest.raises(npurig.AclError, match=r"561103 .*operator package"),
    ):
        device.ops.add(ONE, ONE)
    assert not list(tmp_path.glob("locks/*.retired"))


@pytest.mark.parametrize(
    ("code", "blamed"),
    [
        (561000, False),
        (561110, False),
        (100001, False),
        (200000, False),
        (207001, True),
        (507033, True),
        (507015, True),
    ],
)
def test_only_the_runtime_s_statuses_blame_a_card(code, blamed):
    assert blames_card(AclError(code, "a call")) == blamed


def test_one_of_cann_s_operator_libraries_that_does_not_load_hides_no_other(in_process, copy_of):
    root = copy_of()
    (root / "lib64/libopapi_cv.so").write_text("needs a library that this host lacks")
    with Device(in_process(root=root)) as device:
        assert device.ops.add(ONE, ONE) == 2
    (root / "lib64/libopapi_nn.so").rename(root / "lib64/moved")
    with Device(in_process(root=root)) as device, pytest.raises(npurig.RigError, match=r"cv\.so does not load"):
        device.ops.add(ONE, ONE)
