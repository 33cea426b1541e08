"""The lifetimes of an aclnn call's executor, descriptors and workspace."""

import numpy as np
import pytest

import npurig
from npurig.device import commands
from npurig.runtime.device import Device
from npurig_emulator.loopback import operators
from npurig_emulator.loopback.state import State

X = np.arange(24, dtype=np.float32)
ADD = ("aclnnAdd", ("aclTensor*", "aclTensor*", "aclScalar*", "aclTensor*"))


def test_a_cached_executor_with_no_room_for_its_workspace_is_released(in_process):
    backend = in_process(faults="207001 aclrtMalloc case=full")
    with Device(backend) as device:
        device.ops.add(X, X)
        x, out = device.tensor(X), device.empty(X.shape, X.dtype)
        backend.library.case = "full"
        with pytest.raises(npurig.AclError, match="207001"):
            device.enqueue("add", x, x, out=out)
    assert device.outcome.leaks == ()


@pytest.fixture
def workspaces(monkeypatch):
    """The size of each allocation that no `Allocate` asked for."""
    sizes, allocate = [], State.allocate

    def spy(state, request):
        if not isinstance(state.command, commands.Allocate):
            sizes.append(request.nbytes)
        return allocate(state, request)

    monkeypatch.setattr(State, "allocate", spy)
    return sizes


def test_queued_operators_share_one_workspace_on_each_stream(in_process, workspaces):
    with Device(in_process()) as device:
        x, streams = device.tensor(X), [device.stream(), device.stream()]
        results = [device.enqueue("add", x, x, stream=stream) for stream in streams * 5]
        assert workspaces == [256, 256]
        device.synchronize()
        assert all((result.read() == 2 * X).all() for result in results)
    assert device.outcome.leaks == ()


def test_a_workspace_is_replaced_when_it_is_too_small_or_has_been_waited_for(in_process, workspaces, monkeypatch):
    with Device(in_process()) as device:
        x = device.tensor(X)
        for needed in (256, 1024, 512):
            monkeypatch.setattr(operators, "_WORKSPACE_BYTES", needed)
            device.enqueue("add", x, x)
        device.synchronize()
        assert (device.ops.add(x, x) == 2 * X).all()
    assert (workspaces, device.outcome.leaks) == ([256, 1024, 512], ())


def test_loopback_notices_a_descriptor_destroyed_between_the_phases(in_process):
    watcher = in_process()
    device, acl = Device(watcher), watcher.backend._acl
    plan, run = acl.operator(*ADD)
    failures = []

    def hasty_plan(x, *others):
        planned = plan(x, *others)
        acl.aclDestroyTensor(x)
        return planned

    def watched_run(*arguments):
        with pytest.raises(npurig.AclError, match="nothing alive") as failure:
            run(*arguments)
        failures.append(failure.value.call)
        raise failure.value

    acl._operators[ADD] = hasty_plan, watched_run
    with pytest.raises(npurig.AclError):
        device.enqueue("add", X, X)
    assert failures == ["aclnnAdd"]


def test_loopback_refuses_a_null_workspace_and_accepts_a_larger_one(in_process):
    watcher = in_process()
    device, acl = Device(watcher), watcher.backend._acl
    plan, run = acl.operator(*ADD)
    acl._operators[ADD] = plan, lambda _, size, *rest: run(acl.aclrtMalloc(2 * size, 0), 2 * size, *rest)
    assert (device.ops.add(X, X) == 2 * X).all()
    acl._operators[ADD] = plan, lambda _, *rest: run(None, *rest)
    with pytest.raises(npurig.AclError, match="161001"):
        device.ops.add(X, X)
