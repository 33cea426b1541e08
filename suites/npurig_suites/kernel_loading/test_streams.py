"""Launches, copies and fills on streams, what orders them, and the memory that they use."""

import numpy as np
import pytest

import npurig
from npurig import Out
from npurig_suites.kernel_loading.checks import finding, refusal
from npurig_suites.queue_kernels import load

SOURCE = """
extern "C" __global__ __vector__ void next(__gm__ int32_t* x, __gm__ int32_t* y, int32_t digit)
{
    for (int i = 0; i < 16; i++) y[i] = x[i] * 10 + digit;
}
"""


@pytest.fixture
def append(device):
    """Queues a kernel that appends a digit, so that a result spells the order in which its launches ran."""
    kernel = load(device, SOURCE).function("next")
    return lambda x, digit, stream=None, to=None: kernel.launch(
        x, Out(16, "int32") if to is None else Out(to), np.int32(digit), stream=stream
    )


@pytest.fixture
def x(rng):
    return rng.integers(1, 1000, 16, np.int32)


def check(tensor, expected):
    npurig.assert_close(tensor.read(), expected, rule="exact")


def test_a_stream_runs_its_work_in_order(device, append, x):
    stream, first, second = device.stream(), device.tensor(x), device.empty(16, "int32")
    append(first, 1, stream, second)
    append(second, 2, stream, first)
    second.copy_from(first, stream=stream)
    first[3:5].fill_bytes(1, stream=stream)
    stream.synchronize()
    check(second, x * 100 + 12)
    check(first, np.where(np.isin(np.arange(16), (3, 4)), np.int32(0x01010101), x * 100 + 12))


def test_events_order_a_random_walk_across_streams(device, append, rng, npu_depth, x):
    streams = [device.default_stream, device.stream(), device.stream()]
    for _ in range(npu_depth):
        tensor, expected, last = device.tensor(x), x, streams[0]
        for digit, index in enumerate(rng.integers(0, 3, 6)):
            streams[index].wait(last.record())
            last = streams[index]
            tensor, expected = append(tensor, digit, last), expected * 10 + digit
        last.record().synchronize()
        check(tensor, expected)


def test_order_carries_through_a_stream_that_runs_nothing(device, append, x):
    producer, relay, consumer = (device.stream() for _ in range(3))
    made = append(x, 1, producer)
    relay.wait(producer.record())
    consumer.wait(relay.record())
    result = append(made, 2, consumer)
    consumer.synchronize()
    check(result, x * 100 + 12)
    check(made, x * 10 + 1)


def test_waiting_for_an_older_event_takes_back_no_order(device, append, x):
    producer, consumer = device.stream(), device.stream()
    made, older = append(x, 1, producer), producer.record()
    made, newer = append(made, 2, producer), producer.record()
    consumer.wait(newer)
    consumer.wait(older)
    result = append(made, 3, consumer)
    device.synchronize()
    check(result, x * 1000 + 123)


def test_streams_may_share_an_input_and_write_neighbouring_rows(device, append, x):
    source, rows = device.tensor(x), device.empty((3, 16), "int32")
    for digit in (1, 0, 2):
        append(source, digit, device.stream(), rows[digit : digit + 1])
    check(source, x)
    device.synchronize()
    check(rows, x * 10 + np.int32([[0], [1], [2]]))


def test_a_wait_of_the_host_orders_what_it_queues_next(device, append, x):
    producer = device.stream()
    made = append(x, 1, producer)
    producer.destroy()
    result = append(made, 2)
    device.synchronize()
    check(result, x * 100 + 12)
    with refusal(107003):
        producer.synchronize()


@pytest.mark.parametrize("hazard", ["read-after-write", "write-after-read", "write-after-write"])
def test_two_streams_with_no_event_between_them_are_found(device, append, x, hazard):
    read, written, other = device.tensor(x), device.tensor(x), device.tensor(x)
    append(read, 1, device.stream(), written)
    source, target = {"read-after-write": (written, other), "write-after-read": (other, read)}.get(
        hazard, (other, written)
    )
    with finding("missing-sync"):
        target[15:].copy_from(source[15:])


def test_an_event_stands_only_for_what_was_queued_before_it(device, append, x):
    producer, consumer = device.stream(), device.stream()
    early, event = append(x, 1, producer), producer.record()
    late = append(x, 2, producer)
    consumer.wait(event)
    append(early, 3, consumer)
    with finding("missing-sync"):
        append(late, 3, consumer)
    event.synchronize()
    check(early, x * 10 + 1)
    with finding("missing-sync"):
        late.read()


def test_the_host_s_wait_for_an_event_frees_those_rows_for_any_stream(device, append, x):
    producer, rows = device.stream(), device.empty((2, 16), "int32")
    append(x, 1, producer, rows[:1])
    event = producer.record()
    append(x, 2, producer, rows[1:])
    event.synchronize()
    result = append(rows[:1], 3)
    device.synchronize()
    check(result, x * 100 + 13)


def test_waiting_for_one_stream_is_no_wait_for_another(device, append, x):
    streams = device.default_stream, device.stream()
    for awaited, busy in (streams, streams[::-1]):
        result = append(x, 1, busy)
        awaited.synchronize()
        with finding("missing-sync"):
            result.read()


def test_the_host_may_neither_overwrite_nor_free_what_a_launch_has_yet_to_read(device, append, x):
    source = device.tensor(x)
    append(source, 1)
    with finding("missing-sync"):
        source.write(x)
    with finding("missing-sync"):
        source.free()


def test_work_that_is_really_in_flight_keeps_its_order_and_its_module(device, tmp_path, x):
    """Lockstep waits after each command, except inside a profile."""
    module, source, first, second = load(device, SOURCE), device.tensor(x), device.stream(), device.stream()
    copy, made, result = (device.empty(16, "int32") for _ in range(3))
    with device.profile(tmp_path):
        copy[:15].copy_from(source[:15], stream=first)
        copy[15:].fill_bytes(0, stream=first)
        module.launch("next", copy, Out(made), np.int32(1), stream=first)
        event = first.record()
        second.wait(event)
        module.launch("next", made, Out(result), np.int32(2), stream=second)
        module.unload()
        device.default_stream.synchronize()
        event.synchronize()
        halfway = made.read()
        second.synchronize()
        final = result.read()
    expected = np.pad(x[:15], (0, 1))
    npurig.assert_close(np.stack([halfway, final]), np.stack([expected * 10 + 1, expected * 100 + 12]), rule="exact")


def test_views_of_one_buffer_share_its_bytes(device, append, x):
    with device.allocate(192) as buffer:
        buffer.view(192, "uint8").fill_bytes(0)
        device.synchronize()
        buffer.view(16, "int32", offset=32).write(x)
        append(buffer.view((6, 8), "int32")[1:3], 1, to=buffer.view(16, "int32", offset=128))
        device.synchronize()
        check(buffer.view(48, "int32"), np.concatenate([np.pad(x, 8), x * 10 + 1]))


def test_a_copy_of_unwritten_bytes_leaves_them_unwritten(device, append, x):
    partial, copy = device.empty(16, "int32"), device.tensor(x)
    partial[:15].write(x[:15])
    copy.copy_from(partial)
    with finding("uninitialized"):  # lockstep finds it at the launch, and the emulator at the wait
        append(copy, 1)
        device.synchronize()


@pytest.mark.npu_self_test
def test_memory_is_not_used_past_its_end_or_after_it_is_freed(device, append, x):
    tensor = device.tensor(x)
    with finding("out-of-bounds"):
        append(tensor.buffer.view(16, "int32", offset=4), 1)
    with finding("overlap"):
        tensor[:8].copy_from(tensor[7:15])
    tensor.free()
    with finding("use-after-free"):
        append(tensor, 1)
    with finding("double-free"):
        tensor.free()


@pytest.mark.npu_self_test
def test_a_buffer_that_is_never_freed_is_a_leak(device):
    device.allocate(64, label="forgotten")
    with finding("leak", "forgotten"):
        device.close()


def test_a_fault_is_raised_once_and_leaves_another_stream_s_result(device, append, x):
    healthy, faulty = device.stream(), device.stream()
    result = append(x, 1, healthy)
    with finding("out-of-bounds"):  # the first fault, and not the unwritten input that it leaves
        append(append(x[:15], 2, faulty), 3, faulty)
        faulty.synchronize()
    device.synchronize()
    check(result, x * 10 + 1)
