"""Streams, copies and models in the device's own capture. All times that are compared are on the device's one clock."""

import numpy as np
import pytest

from npurig.profiling import read_profile
from npurig_suites.atc import SHAPE, compile_add_model
from npurig_suites.kernel_loading.nets import Net

ONES = np.ones((8, 16), np.float32)
TRANSFERS = {
    "to-the-device": lambda source, target: target.write(ONES),
    "to-the-host": lambda source, target: source.read(),
    "within-the-device": lambda source, target: target.copy_from(source),
    "fill": lambda source, target: target.fill_bytes(0),
}


def adds(capture):
    """The Add kernels, in the order of their calls."""
    return read_profile(capture.path).ops.filter(op_type="Add").sort("call_id")


def check_one_after_another(ops):
    assert ((ops["start_ns"] + ops["duration_ns"])[:-1] <= ops["start_ns"][1:]).all()


@pytest.mark.parametrize("count", [2, 3, 8])
def test_each_kernel_is_on_the_stream_of_its_call(device, rng, tmp_path, count):
    values, streams = device.tensor(ONES), [device.default_stream, *(device.stream() for _ in range(count - 1))]
    chosen = rng.permutation(3 * count) % count
    with device.profile(tmp_path) as capture:
        for index in chosen:
            device.enqueue("add", values, values, stream=streams[index])
    ops = adds(capture)
    assert len(set(zip(chosen, ops["stream"], strict=True))) == ops["stream"].n_unique() == count
    for on_one_stream in ops.partition_by("stream"):
        assert on_one_stream["task"].n_unique() == 3
        check_one_after_another(on_one_stream)


@pytest.mark.parametrize("count", [2, 4])
def test_a_kernel_starts_after_the_event_that_it_waits_for(device, tmp_path, count):
    total, streams = device.tensor(np.ones(100_000, np.float32)), [device.stream() for _ in range(count)]
    event = device.default_stream.record()
    with device.profile(tmp_path) as capture:
        for stream in reversed(streams):
            stream.wait(event)
            total = device.enqueue("add", total, total, stream=stream)
            event = stream.record()
    ops = adds(capture)
    assert ops.height == ops["stream"].n_unique() == count
    check_one_after_another(ops)


def test_a_stream_that_lives_only_inside_the_profile(device, tmp_path):
    values = device.tensor(ONES)
    with device.profile(tmp_path) as capture:
        device.enqueue("add", values, values)
        stream = device.stream()
        device.enqueue("add", values, values, stream=stream)
        stream.destroy()
    first, second = adds(capture)["stream"]
    assert first != second


@pytest.mark.parametrize("transfer", TRANSFERS)
def test_a_transfer_between_two_calls_adds_no_kernel_to_them(device, tmp_path, transfer):
    source, target = device.tensor(ONES), device.tensor(ONES)
    with device.profile(tmp_path) as capture:
        device.ops.add(source, source)
        TRANSFERS[transfer](source, target)
        device.ops.add(target, target)
    ops = adds(capture)
    assert (ops["call"].to_list(), ops["call_id"].n_unique()) == (["aclnnAdd"] * 2, 2)
    check_one_after_another(ops)


def add_model(device, folder):
    """A card needs real instructions, which only Huawei's compiler makes."""
    if device.info.runs_machine_code:
        return compile_add_model(device, folder)
    net, port = Net(), np.zeros(SHAPE, np.float16)
    return net.build(net.op("Add", [net.input(port), net.input(port)], "float16", SHAPE), soc=device.chip.name)


@pytest.mark.parametrize("runs", [1, 3])
def test_each_run_of_a_model_is_a_kernel_of_no_call(device, tmp_path, runs):
    file, values = add_model(device, tmp_path), np.ones(SHAPE, np.float16)
    with device.profile(tmp_path / "capture") as capture:
        model = device.load_model(file)  # a model's tasks are described as it loads
        for _ in range(runs):
            model.run(values, values)
    assert adds(capture)["call"].to_list() == [None] * runs


def test_a_model_s_kernel_lies_between_the_calls_around_it(device, tmp_path):
    file, values = add_model(device, tmp_path), np.ones(SHAPE, np.float16)
    with device.profile(tmp_path / "capture") as capture:
        model = device.load_model(file)
        device.ops.add(ONES, ONES)
        model.run(values, values)
        device.ops.add(ONES, ONES)
    assert adds(capture).sort("start_ns")["call"].to_list() == ["aclnnAdd", None, "aclnnAdd"]
