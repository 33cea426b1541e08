"""Profile a run, decode it, and match it to what was issued.

A card picks its own kernels, so what depends on that is asserted only of a synthetic capture.
"""

import numpy as np
import pytest

from npurig import InputError
from npurig.profiling import read_profile

ONES = np.ones((8, 16), np.float32)
IDS = np.arange(4, dtype=np.int32)


def calls_in(profile):
    """One call may run several kernels."""
    return profile.ops.unique("call_id", keep="first", maintain_order=True)["call"].to_list()


def test_calls_appear_in_the_order_issued(device, rng, npu_depth, tmp_path):
    weight, ids = device.tensor(ONES), device.tensor(IDS)
    issued = [("add", "embedding")[choice] for choice in rng.integers(0, 2, 12 * npu_depth)]
    with device.profile(tmp_path) as capture:
        for name in issued:
            device.enqueue(name, weight, weight if name == "add" else ids)
    profile = read_profile(capture.path)
    assert calls_in(profile) == [f"aclnn{name.title()}" for name in issued]
    assert (profile.ops["duration_ns"] > 0).all()
    assert not profile.problems


@pytest.mark.parametrize(("dtype", "recorded"), [("float16", "FLOAT16"), ("float32", "FLOAT"), ("int32", "INT32")])
def test_tensors_are_recorded(device, rng, tmp_path, dtype, recorded):
    left, right = (rng.integers(-9, 9, shape).astype(dtype) for shape in ((3, 5, 7), (5, 1)))
    with device.profile(tmp_path) as capture:
        device.ops.add(left, right)
    profile = read_profile(capture.path)
    tensors = profile.tensors.select("role", "shape", "dtype", "format").rows()
    sides = [("input", [3, 5, 7]), ("input", [5, 1]), ("output", [3, 5, 7])]
    wanted = [(*side, recorded, "ND") for side in sides]
    assert tensors == wanted if profile.synthetic else all(each in tensors for each in wanted)


def test_the_capture_names_its_chip_and_cores(device, tmp_path):
    with device.profile(tmp_path) as capture:
        device.ops.add(ONES, ONES)
    profile, chip = read_profile(capture.path), device.chip
    assert profile.family == chip.family.replace("910_93", "910B")
    assert profile.synthetic == ("SYNTHETIC" in capture.path.name)
    core, cores = ("AI_CORE", chip.ai_cores) if chip.family == "310P" else ("AI_VECTOR_CORE", chip.vector_cores)
    profile.assert_ran("Add", core=core)
    if profile.synthetic:
        assert profile.ops.select("blocks", "state").rows() == [(cores, "dynamic")]


def test_a_kernel_runs_after_its_launch_and_before_the_next(device, tmp_path):
    large = np.ones(100_000, np.float32)
    with device.profile(tmp_path) as capture:
        device.ops.add(large, large)
        device.ops.add(ONES, ONES)
    profile = read_profile(capture.path)
    tasks = profile.tasks.drop_nulls("op")
    assert ((tasks["start_ns"] + tasks["duration_ns"])[:-1] <= tasks["start_ns"][1:]).all()
    assert 1.7e18 < tasks["start_ns"][0] < 4e18  # this century's nanoseconds since 1970
    if profile.synthetic:
        assert (tasks["issued_ns"] < tasks["start_ns"]).all()  # a card's two clocks agree less well
        # 2 us, and 1 ns for each 1,000 bytes, to the longest tick.
        assert tasks["duration_ns"].to_list() == pytest.approx([3200, 2001], abs=27)


def test_only_the_work_inside_the_block_is_captured(device, tmp_path):
    device.enqueue("embedding", ONES, IDS)
    with device.profile(tmp_path) as capture:
        device.enqueue("add", ONES, ONES)
    device.ops.embedding(ONES, IDS)
    assert calls_in(read_profile(capture.path)) == ["aclnnAdd"]


def test_profiles_follow_each_other_into_one_folder(device, tmp_path):
    folder = tmp_path / "性能 data"
    with device.profile(folder) as first:
        device.ops.add(ONES, ONES)
    device.ops.add(ONES, ONES)
    with device.profile(folder) as second:
        device.ops.embedding(ONES, IDS)
    assert sorted(folder.glob("PROF_*")) == sorted([first.path, second.path])
    assert [calls_in(read_profile(each.path)) for each in (first, second)] == [["aclnnAdd"], ["aclnnEmbedding"]]


def test_a_profile_that_fails_leaves_no_capture_and_harms_no_other(device, tmp_path):
    with pytest.raises(KeyError), device.profile(tmp_path / "failed") as failed:
        raise KeyError
    with pytest.raises(InputError, match="ended well"):
        read_profile(failed.path)
    with device.profile(tmp_path / "next") as capture:
        with pytest.raises(InputError, match="do not nest"), device.profile(tmp_path / "inner"):
            pass
        device.ops.add(ONES, ONES)
    assert calls_in(read_profile(capture.path)) == ["aclnnAdd"]


def test_each_stream_keeps_its_own_id(device, tmp_path):
    values = device.tensor(ONES)
    streams = device.stream(), device.stream()
    with device.profile(tmp_path) as capture:
        for stream in (*streams, streams[0]):
            device.enqueue("add", values, values, stream=stream)
    first, second, third = read_profile(capture.path).ops.unique("call_id").sort("call_id")["stream"]
    assert first == third != second


def test_copies_and_empty_calls_make_an_empty_profile(device, tmp_path):
    with device.profile(tmp_path) as capture:
        device.empty(ONES.shape, ONES.dtype).copy_from(device.tensor(ONES))
        device.ops.add(ONES[:0], ONES[:0])
    assert [problem.kind for problem in read_profile(capture.path).check()] == ["empty"]


def test_a_test_can_assert_what_ran(device, tmp_path):
    with device.profile(tmp_path) as capture:
        device.ops.add(ONES, ONES)
        device.ops.embedding(ONES, IDS)
        device.ops.add(ONES, ONES)
    profile = read_profile(capture.path)
    profile.assert_ran("aclnnAdd", times=2)
    profile.assert_order("aclnnAdd", "aclnnEmbedding", "aclnnAdd")
    profile.assert_not_ran("*Matmul*")
