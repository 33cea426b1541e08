"""A random run of each chip, with everything at once: threads, streams, devices, flips, counters and small slices."""

import pytest

from npurig_suites.profiling.packed import BEGAN_NS, CHIPS
from npurig_suites.profiling.workloads import random_workload


@pytest.mark.parametrize("chip", CHIPS)
def test_everything_is_read_back(tmp_path, rng, npu_depth, chip):
    capture, ops = random_workload(tmp_path, chip, rng, 50 * npu_depth)
    capture.files["device_3/info.json.3"]["DeviceInfo"][0]["hwts_frequency"] = ""  # so it is the chip's usual rate
    profile = capture.read(slice_bytes=int(rng.integers(3000, 9000)) * npu_depth)
    assert (profile.family, profile.synthetic, profile.problems) == (chip, False, ())
    columns = ("device", "stream", "task", "start_ns", "duration_ns", "name", "op_type", "call", "core", "blocks")
    assert profile.ops.select(columns).rows() == [
        (*run[:3], BEGAN_NS + 1000 * run.start, 1000 * (run.end - run.start), name, kind, f"aclnn{kind}", core, blocks)
        for run, name, kind, core, blocks, _, _ in ops
    ]
    tensors = [(row, *tensor) for row, op in enumerate(ops) for tensor in op.tensors]
    assert profile.tensors.select("op", "role", "shape", "dtype", "format").rows() == tensors
    cycles = profile.counters.select("^.*total_cycles$").sum_horizontal()
    assert cycles.to_list() == [op.cycles for op in ops]
