"""Profile a run, decode it, and match it to what was issued. Only what must hold on any card is asserted."""

import numpy as np
import pytest

from npurig.profiling import read_profile


def calls_in(profile):
    """One call may run several kernels."""
    return profile.ops.unique("call_id", keep="first", maintain_order=True)["call"].to_list()


def test_calls_appear_in_the_order_issued(device, rng, tmp_path):
    weight = rng.standard_normal((64, 24)).astype(np.float32)
    ids = rng.integers(0, 64, 10).astype(np.int32)
    with device.profile(tmp_path) as capture:
        rows = device.ops.embedding(weight, ids)
        device.ops.add(rows, rows)
        device.ops.embedding(weight, ids[:3])
    profile = read_profile(capture.path)
    assert calls_in(profile) == ["aclnnEmbedding", "aclnnAdd", "aclnnEmbedding"]
    assert (profile.ops["duration_ns"] > 0).all()
    assert not profile.problems


@pytest.mark.parametrize(("dtype", "recorded"), [("float16", "FLOAT16"), ("float32", "FLOAT"), ("int32", "INT32")])
def test_tensors_are_recorded(device, rng, tmp_path, dtype, recorded):
    left, right = (rng.integers(-9, 9, shape).astype(dtype) for shape in ((3, 5, 7), (5, 1)))
    with device.profile(tmp_path) as capture:
        device.ops.add(left, right)
    tensors = read_profile(capture.path).tensors.select("role", "shape", "dtype").rows()
    assert ("input", [3, 5, 7], recorded) in tensors
    assert ("input", [5, 1], recorded) in tensors
    assert ("output", [3, 5, 7], recorded) in tensors


def test_only_the_work_inside_the_block_is_captured(device, tmp_path):
    weight, ids = np.ones((8, 16), np.float32), np.arange(4, dtype=np.int32)
    device.enqueue("embedding", weight, ids)
    with device.profile(tmp_path) as capture:
        device.enqueue("add", weight, weight)
    device.ops.embedding(weight, ids)
    assert calls_in(read_profile(capture.path)) == ["aclnnAdd"]


def test_each_stream_keeps_its_own_id(device, tmp_path):
    values = device.tensor(np.ones(256, np.float32))
    streams = device.stream(), device.stream()
    with device.profile(tmp_path) as capture:
        for stream in (*streams, streams[0]):
            device.enqueue("add", values, values, stream=stream)
    first, second, third = read_profile(capture.path).ops.unique("call_id").sort("call_id")["stream"]
    assert first == third != second


def test_copies_alone_give_no_ops(device, tmp_path):
    with device.profile(tmp_path) as capture:
        device.tensor(np.ones(256, np.float32))
    assert read_profile(capture.path).ops.is_empty()


def test_a_test_can_assert_what_ran(device, tmp_path):
    weight = np.ones((8, 16), np.float32)
    with device.profile(tmp_path) as capture:
        device.ops.add(weight, weight)
        device.ops.embedding(weight, np.arange(4, dtype=np.int32))
        device.ops.add(weight, weight)
    profile = read_profile(capture.path)
    profile.assert_ran("aclnnAdd", times=2)
    profile.assert_order("aclnnAdd", "aclnnEmbedding", "aclnnAdd")
    profile.assert_not_ran("*Matmul*")
    assert set(profile.tensors["format"]) == {"ND"}
