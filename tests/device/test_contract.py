"""What every backend must do. These use the `device` fixture, so `--npu-device` runs them on any."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import npurig
from npurig.device.dtypes import DTYPES


@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("shape", [(), (0,), (3, 0), (1,), (5, 7)], ids=str)
def test_a_tensor_comes_back_as_it_went(device, rng, dtype, shape):
    array = rng.integers(0, 100, shape).astype(DTYPES[dtype])
    result = device.tensor(array).read()
    assert (result.dtype, result.shape, result.tobytes()) == (array.dtype, array.shape, array.tobytes())


@pytest.mark.parametrize("array", [np.arange(12).reshape(3, 4).T, np.arange(9)[::-2], np.arange(4, dtype=">i4")])
def test_strides_and_byte_order_of_the_host_do_not_matter(device, array):
    assert device.tensor(array).read().tolist() == array.tolist()


def test_host_arrays_and_device_memory_are_separate(device):
    array = np.arange(4)
    tensor = device.tensor(array)
    array[0] = 9
    tensor.read()[1] = 9
    assert tensor.read().tolist() == [0, 1, 2, 3]


def test_views_of_one_buffer_alias(device):
    with device.allocate(16) as buffer:
        buffer.view(4, "uint32").write(np.array([0, 0x04030201, 0, 0], np.uint32))
        assert buffer.view(3, "uint8", offset=5).read().tolist() == [2, 3, 4]


def test_copies_and_fills_run_in_stream_order(device):
    source, target = device.tensor(np.arange(6, dtype=np.uint8)), device.empty(6, "uint8")
    target.fill_bytes(7)
    target[1:4].copy_from(source[3:])
    source.fill_bytes(0)
    device.synchronize()
    assert target.read().tolist() == [7, 3, 4, 5, 7, 7]


def test_events_order_streams_and_the_host(device):
    first, second = device.stream(), device.stream()
    doubled = device.enqueue("add", np.float32([1, 2]), np.float32([1, 2]), stream=first)
    second.wait(first.record())
    total = device.enqueue("add", doubled, doubled, stream=second)
    second.record().synchronize()
    assert (doubled.read().tolist(), total.read().tolist()) == ([2, 4], [4, 8])


def test_destroying_a_stream_waits_for_it(device):
    stream, target = device.stream(), device.empty(2, "uint8")
    target.fill_bytes(3, stream=stream)
    stream.destroy()
    assert target.read().tolist() == [3, 3]


def test_pointers_lead_to_the_same_layout_on_any_backend(device):
    target, fields = device.tensor(np.zeros(8, np.float32)), device.empty(2, "int64")
    fields[:1].point_to(target)
    fields[1:].point_to(target[3:])
    start, fourth = fields.read()
    assert (start % 64, fourth - start) == (0, 12)


def test_allocating_nothing_or_too_much_is_refused_and_harmless(device):
    for nbytes, code in ((0, 100000), (1 << 50, 207001)):
        with pytest.raises(npurig.AclError) as refusal:
            device.allocate(nbytes)
        assert refusal.value.code == code
    assert device.tensor([1]).read() == 1


def test_an_unsupported_dtype_is_refused_with_cann_s_code(device):
    with pytest.raises(npurig.AclError, match=r"161002 \(the operator rejects an argument's dtype"):
        device.ops.embedding(np.ones((2, 2), np.float32), np.zeros(1, np.int16))


def test_add_broadcasts_and_subtracts(device):
    result = device.ops.add(np.float16([[1], [2]]), np.float16([10, 20]), alpha=-1)
    npurig.assert_close(result, np.float16([[-9, -19], [-8, -18]]), rule="exact")


def test_threads_share_a_device(device):
    weight = np.arange(200, dtype=np.int32).reshape(100, 2)
    with ThreadPoolExecutor(8) as pool:
        rows = list(pool.map(lambda row: device.ops.embedding(weight, np.array([row]))[0], range(100)))
    npurig.assert_close(np.array(rows), weight, rule="exact")
