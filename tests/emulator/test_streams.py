import numpy as np
import pytest

import npurig

ONES = np.ones(4, np.float32)
HOST_ACCESSES = {
    "read the output": lambda source, result: result.read(),
    "write the output": lambda source, result: result.write(ONES),
    "write the input": lambda source, result: source.write(ONES),
    "free the input": lambda source, result: source.free(),
}


@pytest.mark.parametrize("access", HOST_ACCESSES.values(), ids=HOST_ACCESSES)
def test_the_host_must_wait_before_it_touches_work_in_flight(emulator, access):
    source = emulator.tensor(ONES)
    result = emulator.enqueue("add", source, source)
    with pytest.raises(npurig.Finding, match=r"missing-sync: the host's .* while add\(.* on stream 0") as finding:
        access(source, result)
    assert finding.value.kind == "missing-sync"
    emulator.synchronize()
    access(source, result)


def test_the_host_may_read_inputs_and_neighbouring_bytes(emulator):
    source, halves = emulator.tensor(ONES), emulator.tensor(np.zeros(8, np.float32))
    emulator.enqueue("add", source, source, out=halves[:4])
    assert (source.read().sum(), halves[4:].read().sum()) == (4, 0)


def test_work_is_really_deferred(emulator):
    calls = []
    spy = npurig.Operator(
        "spy", "f(aclTensor *x, aclTensor *y)", outputs={"y": "x"}, body=lambda x: calls.append(1) or x
    )
    emulator.enqueue(spy, ONES)
    assert not calls
    emulator.synchronize()
    assert calls == [1]


def test_waiting_for_another_stream_or_an_earlier_event_is_not_enough(emulator):
    busy, idle = emulator.stream(), emulator.stream()
    too_early = busy.record()
    result = emulator.enqueue("add", ONES, ONES, stream=busy)
    idle.synchronize()
    too_early.synchronize()
    with pytest.raises(npurig.Finding, match="missing-sync"):
        result.read()


def test_two_streams_need_an_event(emulator):
    first, second = emulator.stream(), emulator.stream()
    shared = emulator.tensor(ONES)
    result = emulator.enqueue("add", shared, shared, stream=first)
    emulator.enqueue("add", shared, shared, stream=second)
    with pytest.raises(npurig.Finding, match=r"missing-sync: add.* on stream 2 .* on stream 1 may still be writing"):
        emulator.enqueue("add", result, result, stream=second)
    with pytest.raises(npurig.Finding, match="on stream 1 may still be reading"):
        shared.fill_bytes(stream=second)


def test_order_carries_through_a_chain_of_events_and_through_the_host(emulator):
    first, second, third, fourth = (emulator.stream() for _ in range(4))
    result = emulator.enqueue("add", ONES, ONES, stream=first)
    second.wait(first.record())
    third.wait(second.record())
    emulator.enqueue("add", result, result, out=result, stream=third)
    third.synchronize()
    emulator.enqueue("add", result, result, out=result, stream=fourth)
    fourth.synchronize()
    assert result.read().tolist() == [8] * 4


def test_a_fault_surfaces_once_at_the_wait_and_names_its_command(emulator):
    rows = emulator.enqueue("embedding", np.ones((3, 2), np.float32), np.array([0, 3]))
    emulator.enqueue("add", rows, rows)
    with pytest.raises(npurig.Finding, match=r"out-of-bounds: embedding\(weight=float32\[3, 2\].*indices\[1\] is 3"):
        emulator.synchronize()
    emulator.synchronize()


def test_a_copy_may_not_overlap_itself(emulator):
    tensor = emulator.tensor(ONES)
    with pytest.raises(npurig.Finding, match="in no defined order"):
        tensor[1:].copy_from(tensor[:3])


def test_a_destroyed_stream_takes_no_work(emulator):
    stream = emulator.stream()
    stream.destroy()
    with pytest.raises(npurig.AclError, match="destroyed"):
        emulator.enqueue("add", ONES, ONES, stream=stream)


def test_a_fault_belongs_to_its_stream_and_spares_the_others(emulator):
    faulty, healthy = emulator.stream(), emulator.stream()
    emulator.enqueue("embedding", np.ones((1, 1), np.float32), np.array([1]), stream=faulty)
    total = emulator.enqueue("add", ONES, ONES, stream=healthy)
    healthy.synchronize()
    assert total.read().tolist() == [2] * 4
    with pytest.raises(npurig.Finding, match="out-of-bounds"):
        faulty.synchronize()


def test_a_stream_is_no_event(emulator):
    with pytest.raises(npurig.InputError, match="Event of this device, and got Stream"):
        emulator.default_stream.wait(emulator.stream())
