"""The tensors in the device's own capture.

Huawei's source of each operator hands these tensors, unchanged, to one kernel of the operator's name. A call may run
other kernels around it, so a case looks only at that one.
"""

import numpy as np
import pytest

from npurig.profiling import read_profile

RECORDED = {"float32": "FLOAT", "float16": "FLOAT16", "bfloat16": "DT_BF16", "int32": "INT32", "int64": "INT64"}


def each_dtype(*names):
    return pytest.mark.parametrize("dtype", [pytest.param(name, marks=pytest.mark.npu_needs(name)) for name in names])


def tensors_by_kernel(capture, op_type):
    """For each kernel of the type, in the order of the calls, its tensors as (role, shape, dtype)."""
    profile = read_profile(capture.path)
    rows = profile.tensors.select("op", "role", "shape", "dtype").rows()
    ops = profile.ops.filter(op_type=op_type).sort("call_id")["op"]
    return [[row[1:] for row in rows if row[0] == op] for op in ops]


def described(inputs, output, dtype):
    sides = [*(("input", shape) for shape in inputs), ("output", output)]
    return [(role, list(shape), RECORDED[dtype]) for role, shape in sides]


@each_dtype(*RECORDED)
def test_each_dtype_of_an_add(device, tmp_path, dtype):
    with device.profile(tmp_path) as capture:
        device.ops.add(np.ones((3, 40), dtype), np.ones((3, 40), dtype))
    assert tensors_by_kernel(capture, "Add") == [described([(3, 40)] * 2, (3, 40), dtype)]


@pytest.mark.parametrize("rank", range(1, 9))
def test_each_rank_up_to_the_eight_that_a_record_holds(device, tmp_path, rank):
    values = np.ones((2, 3, 2, 4, 3, 2, 5, 7)[-rank:], np.float16)
    with device.profile(tmp_path) as capture:
        device.ops.add(values, values)
    assert tensors_by_kernel(capture, "Add") == [described([values.shape] * 2, values.shape, "float16")]


@pytest.mark.parametrize(
    ("left", "right", "result"),
    [((6, 1), (1, 9), (6, 9)), ((1,), (4, 33), (4, 33)), ((2, 1, 5, 1), (3, 1, 7), (2, 3, 5, 7)), [(70_001,)] * 3],
    ids=["outer", "one-element", "two-ranks", "past-16-bits"],
)
def test_each_tensor_keeps_its_own_shape(device, tmp_path, left, right, result):
    with device.profile(tmp_path) as capture:
        device.ops.add(np.ones(left, np.float32), np.ones(right, np.float32))
    assert tensors_by_kernel(capture, "Add") == [described([left, right], result, "float32")]


def test_a_view_is_recorded_and_not_its_buffer(device, tmp_path):
    values = device.tensor(np.ones(256, np.float32))
    with device.profile(tmp_path) as capture:
        device.enqueue("add", values[32:72], values[128:168])
    assert tensors_by_kernel(capture, "Add") == [described([(40,)] * 2, (40,), "float32")]


def test_tensors_stay_with_their_own_call(device, rng, tmp_path):
    calls = [((int(rng.integers(2, 50)), index + 2), ("float16", "float32", "int32")[index % 3]) for index in range(12)]
    with device.profile(tmp_path) as capture:
        for shape, dtype in calls:
            device.enqueue("add", np.ones(shape, dtype), np.ones(shape, dtype))
    assert tensors_by_kernel(capture, "Add") == [described([shape] * 2, shape, dtype) for shape, dtype in calls]


@pytest.mark.npu_needs("fast_gelu")
@each_dtype("float32", "float16", "bfloat16")
def test_an_operator_of_one_input(device, tmp_path, dtype):
    with device.profile(tmp_path) as capture:
        device.ops.fast_gelu(np.ones((5, 48), dtype))
    assert tensors_by_kernel(capture, "FastGelu") == [described([(5, 48)], (5, 48), dtype)]


@pytest.mark.npu_needs("embedding_bag")
@pytest.mark.parametrize("weighted", [False, True], ids=["plain", "weighted"])
@each_dtype("float32", "float16")
def test_more_tensors_than_the_five_of_one_record(device, tmp_path, dtype, weighted):
    weight, ids, offsets = np.ones((10, 16), dtype), np.int32([1, 4, 2, 9, 0, 3]), np.int32([0, 2, 5])
    with device.profile(tmp_path) as capture:
        device.enqueue("embedding_bag", weight, ids, offsets, perSampleWeights=np.ones(6, dtype) if weighted else None)
    [tensors] = tensors_by_kernel(capture, "EmbeddingBag")
    inputs = [("input", [10, 16], RECORDED[dtype]), ("input", [6], "INT32"), ("input", [3], "INT32")]
    if weighted:
        inputs.append(("input", [6], RECORDED[dtype]))
    assert tensors[: len(inputs)] == inputs
    outputs = [tensor[1:] for tensor in tensors if tensor[0] == "output"]
    assert outputs[:3] == [([3, 16], RECORDED[dtype]), ([6], "INT32"), ([3], "INT32")]  # a 950's fourth is empty
