"""Loopback must refuse what CANN forbids, or passing on it would mean little."""

import ctypes
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import npurig
from npurig.cann.acl import array
from npurig.device import commands
from npurig.runtime.device import Device
from npurig_emulator.loopback import build, settings
from npurig_emulator.loopback.build import installation_root


@pytest.fixture
def watcher(in_process):
    opened = in_process()
    opened.execute(commands.Begin())
    return opened


@pytest.fixture
def acl(watcher):
    return watcher.backend._acl


def tensor(acl, shape=(4,), strides=(1,), storage=(4,)):
    sizes = [array("int64_t", each) for each in (shape, strides, storage)]
    return acl.aclCreateTensor(sizes[0], len(shape), 0, sizes[1], 0, 2, sizes[2], len(storage), acl.aclrtMalloc(256, 0))


def twice(function, handle):
    function(handle)
    function(handle)


def list_then_member(acl):
    member = tensor(acl)
    acl.aclDestroyTensorList(acl.aclCreateTensorList(array("void*", [member]), 1))
    acl.aclDestroyTensor(member)


def read_before_waiting(acl):
    address, host = acl.aclrtMalloc(4, 0), ctypes.create_string_buffer(4)
    acl.aclrtMemsetAsync(address, 4, 0, 4, acl.aclrtCreateStream())
    acl.aclrtMemcpy(host, 4, address, 4, 2)


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda acl: acl.aclInit(None), "100002"),
        (lambda acl: acl.aclFinalize(), "aclrtResetDevice must come before"),
        (lambda acl: [acl.aclrtResetDevice(1), acl.aclrtMalloc(1, 0)], "107002"),
        (lambda acl: [acl.aclrtResetDevice(1), acl.aclFinalize(), acl.aclrtSetDevice(1)], "aclInit has not been"),
        (lambda acl: acl.aclrtSetDevice(8), "107001"),
        (lambda acl: twice(acl.aclrtFree, acl.aclrtMalloc(1, 0)), "double-free"),
        (lambda acl: acl.aclrtFree(acl.aclrtMalloc(8, 0) + 1), "did not come from aclrtMalloc"),
        (lambda acl: twice(acl.aclDestroyTensor, tensor(acl)), "nothing alive"),
        (list_then_member, "nothing alive"),
        (lambda acl: acl.aclrtRecordEvent(acl.aclrtCreateStream(), acl.aclrtCreateEventExWithFlag(1)), "a live stream"),
        (lambda acl: acl.aclrtSynchronizeStreamWithTimeout(acl.aclrtCreateStream(), -1), "has no limit"),
        (lambda acl: acl.aclrtMemcpy(acl.aclrtMalloc(4, 0), 4, b"12345", 5, 1), "the target's size"),
        (lambda acl: acl.aclrtMemcpy(acl.aclrtMalloc(4, 0), 5, b"12345", 5, 1), "out-of-bounds"),
        (lambda acl: acl.aclrtMemcpy(acl.aclrtMalloc(4, 0), 4, None, 4, 1), "NULL"),
        (read_before_waiting, "missing-sync"),
        (lambda acl: tensor(acl, (2, 2), (8, 4)), "returned NULL.*not contiguous"),
        (lambda acl: tensor(acl, storage=(3,)), "does not fit"),
        (lambda acl: acl.aclprofFinalize(), "100043.*must be initialised"),
        (lambda acl: [acl.aclprofInit(b"/a", 2), acl.aclprofInit(b"/a", 2)], "100002"),
        (lambda acl: acl.aclrtLaunchKernelWithConfig(1, 1, 1, None, acl.aclrtKernelArgsInit(1), None), "Finalize"),
        (lambda acl: acl.aclrtBinaryLoadFromFile(b"relative.o", None), "absolute path"),
        (lambda acl: acl.aclmdlUnload(1), "145003"),
    ],
)
def test_a_caller_s_mistake_is_refused(acl, mistake, message):
    with pytest.raises(npurig.AclError, match=message):
        mistake(acl)


def test_a_context_belongs_to_its_thread(acl):
    with ThreadPoolExecutor(1) as pool:
        assert pool.submit(acl.aclrtMalloc, 1, 0).exception().code == 107002


def test_an_executor_runs_once_and_its_workspace_must_outlive_the_work(in_process):
    watcher = in_process()
    device, acl, calls = Device(watcher), watcher.backend._acl, []
    key = ("aclnnAdd", ("aclTensor*", "aclTensor*", "aclScalar*", "aclTensor*"))
    plan, run = acl.operator(*key)
    acl._operators[key] = plan, lambda *arguments: [calls.append(arguments), run(*arguments)]
    device.enqueue("add", *np.ones((2, 99), np.float32))
    with pytest.raises(npurig.AclError, match="used up"):
        run(*calls[0])
    with pytest.raises(npurig.AclError, match="queued work still uses it"):
        acl.aclrtFree(calls[0][0])


def test_what_the_backend_forgets_to_release_is_a_leak(watcher, acl):
    tensor(acl)
    leaks = watcher.execute(commands.End()).leaks
    assert ["256 bytes" in leaks[0], "aclTensor" in leaks[1]] == [True, True]


def test_a_finding_becomes_a_fault_that_sticks(in_process):
    device = Device(in_process())
    with pytest.raises(npurig.DeviceFaultError, match=r"507035.*out-of-bounds.*indices\[0\] is 5"):
        device.ops.embedding(np.ones((2, 2), np.float32), np.array([5]))
    with pytest.raises(npurig.DeviceFaultError):
        device.allocate(1)


def test_addresses_differ_from_the_control_s(in_process):
    addresses = []
    for device in (Device(in_process()), npurig.open_device()):
        with device:
            field = device.empty(1, "int64")
            field.point_to(field)
            addresses.append(field.read())
    assert addresses[0] != addresses[1]


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("CANN", "7", "one of 9.3, 9.1, 9.0, 8.5, 8.1"),
        ("CARDS", "many", "a number up to 64"),
        ("FAULTS", "explode aclInit", "is not 'hang|crash|STATUS"),
        ("FAULTS", "hang aclrtMaloc", "did you mean aclrtMalloc"),
    ],
)
def test_a_bad_setting_is_named(monkeypatch, variable, value, message):
    monkeypatch.setenv(f"NPURIG_LOOPBACK_{variable}", value)
    with pytest.raises(npurig.InputError, match=message):
        npurig.open_device("loopback")


def test_faults_are_read_as_people_type_them():
    faults = settings.faults({"NPURIG_LOOPBACK_FAULTS": " HANG  aclInit ;\r\n507035 aclnnAdd card=1 case=a b[1-2];"})
    assert faults == [
        settings.Fault("hang", "aclInit", None, ""),
        settings.Fault("507035", "aclnnAdd", 1, "a b[1-2]"),
    ]


def test_a_build_that_fails_says_why_and_leaves_nothing(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr("npurig_emulator.loopback.build._PRELUDE", "#error planted")
    with pytest.raises(npurig.BackendUnavailableError, match=r"(?s)could not build lib.*planted"):
        installation_root("9.1")
    assert not [path for path in (tmp_path / "npurig/loopback").iterdir() if path.is_dir()]


def test_a_damaged_build_is_made_again_and_an_old_one_goes(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(build, "MAX_BUILDS", 3)
    folders = [build._cached({"tool": str(number)}, None) for number in range(4)]
    assert not folders[0].exists()
    for damage in (lambda path: path.write_text("cut"), lambda path: path.unlink()):
        damage(folders[3] / "tool")
        assert (build._cached({"tool": "3"}, None) / "tool").read_text() == "3"


def test_processes_that_start_together_share_one_build_with_no_system_compiler(monkeypatch, tmp_path):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "缓 存"))
    script = "from npurig_emulator.loopback.build import *; assert (installation_root('8.1') / 'lib64').is_dir()"
    processes = [subprocess.Popen([sys.executable, "-c", script]) for _ in range(3)]
    assert [process.wait() for process in processes] == [0, 0, 0]
    assert len([path for path in tmp_path.glob("*/npurig/loopback/*") if path.is_dir()]) == 1
