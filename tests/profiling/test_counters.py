import json

import pytest

from npurig.profiling import read_profile
from npurig.profiling.writer import ChipRecord, KernelRecord, write_capture

PIPES = ("PipeUtilization", "0x8,0xa,0x9,0xb,0xc,0xd,0x54,0x55")
COUNTS = (3000, 1500, 600, 0, 4500, 300, 200, 50)


def capture(parent, **fields):
    """Cores run at 1,000 MHz. There are 2 cube cores and 4 vector cores."""
    fields = {"blocks": 6, "cycles": 6000, "counts": COUNTS, **fields}
    chip = ChipRecord(5, 2, 4, {"ai_core": PIPES, "aiv": PIPES})
    return write_capture(parent, chip, [KernelRecord("k", "K", 10_000, **fields)])


def test_counters_that_cannot_be_true_are_kept_and_reported(tmp_path):
    assert not read_profile(capture(tmp_path, cycles=40_000)).problems  # every core, all the time
    profile = read_profile(capture(tmp_path, cycles=10**6))
    assert list(map(str, profile.problems)) == [
        "impossible-counter: k (device 0, stream 0, task 1) counts 1000000 cycles in 10.0 us, more than its cores have"
    ]
    assert profile.counters["aiv_total_cycles"].to_list() == [10**6]


def test_unusable_options_cost_only_the_counters(tmp_path):
    folder = capture(tmp_path)
    (folder / "device_0/sample.json").write_text(json.dumps({"aiv_profiling_events": "fast"}))
    profile = read_profile(folder)
    assert (profile.ops.height, profile.counters.height) == (1, 0)
    assert "'fast' is no list of events" in profile.problems[0].detail


@pytest.mark.parametrize("platform", [4, 5])
def test_counters_find_their_op_after_ids_wrap(tmp_path, platform, monkeypatch):
    monkeypatch.setattr("npurig.profiling.writer._IDS_PER_BATCH", 3)
    kernels = [KernelRecord("k", "K", 9000, "AI_CORE", cycles=index, counts=COUNTS) for index in range(10)]
    profile = read_profile(write_capture(tmp_path, ChipRecord(platform, 2, 4, {"ai_core": PIPES}), kernels))
    assert profile.ops["task"].n_unique() == 3
    assert profile.counters.select("^.*total_cycles$").to_series().to_list() == list(range(10))
