import json
import struct

import pytest

from npurig.profiling import read_profile, to_csv
from npurig.profiling._writer import ChipRecord, KernelRecord, write_capture

PIPES = ("PipeUtilization", "0x8,0xa,0x9,0xb,0xc,0xd,0x54,0x55")
COUNTS = (3000, 1500, 600, 0, 4500, 300, 200, 50)
LOG = "device_0/data/ffts_profile.data.0.slice_0"


def capture(parent, platform=5, metrics=PIPES, count=1, **fields):
    """Cores run at 1,000 MHz. There are 2 cube cores and 4 vector cores."""
    fields = {"blocks": 6, "cycles": 6000, "counts": COUNTS, **fields}
    chip = ChipRecord(platform, 2, 4, {"ai_core": metrics, "aiv": metrics})
    return write_capture(parent, chip, [KernelRecord("k", "K", 10_000, **fields)] * count)


def first_row(folder):
    return read_profile(folder).counters.row(0, named=True)


def test_six_blocks_take_two_rounds_on_four_cores(tmp_path):
    row = first_row(capture(tmp_path))
    assert (row["aiv_time(us)"], row["aiv_vec_ratio"], row["aiv_mte2_time(us)"]) == (2.0, 0.5, 1.5)
    assert (row["aiv_icache_miss_rate"], row["aicore_time(us)"]) == (0.25, None)


def test_an_older_chip_has_one_kind_of_core(tmp_path):
    profile = read_profile(capture(tmp_path, platform=4, core="AI_CORE"))
    heading, row = (line.split(",") for line in to_csv(profile).splitlines())
    cells = dict(zip(heading, row, strict=True))
    assert [cells[name] for name in ("aicore_time(us)", "mac_ratio", "memory_bound")] == ["3.0", "0.25", "1.5"]
    assert float(cells["cube_utilization(%)"]) == pytest.approx(30, abs=0.1)


def test_events_without_formulas_keep_their_counts(tmp_path):
    row = first_row(capture(tmp_path, metrics=("Custom", "0x12c,0x7")))
    assert (row["aiv_r12c"], row["aiv_r7"], row["aiv_total_cycles"]) == (3000, 1500, 6000)


def test_core_time_follows_a_change_of_frequency(tmp_path):
    folder = capture(tmp_path, count=2)
    first_end = struct.unpack_from("<Q", (folder / LOG).read_bytes(), 120)[0]
    log = struct.pack("<IIQI", 1, 0, first_end + 1, 500).ljust(888, b"\0")
    (folder / "device_0/data/lpmFreqConv.data.0.slice_0").write_bytes(log)
    assert read_profile(folder).counters["aiv_time(us)"].to_list() == [2.0, 4.0]


def test_a_mixed_kernels_helper_blocks_are_added_up(tmp_path):
    folder = capture(tmp_path, core="AI_CORE", blocks=1)
    nodes = next(folder.rglob("*node_basic_info.slice_0"))
    node = bytearray(nodes.read_bytes())
    node[32], node[46] = 4, 2  # MIX_AIC, with two vector blocks to each cube block
    nodes.write_bytes(node)
    block = bytearray((folder / LOG).read_bytes())
    block[0], block[20] = 41, 1
    (folder / LOG).write_bytes(2 * block + (folder / LOG).read_bytes())
    row = first_row(folder)
    assert (row["aic_total_cycles"], row["aiv_total_cycles"], row["aiv_time(us)"]) == (6000, 12000, 6.0)


def test_counters_that_cannot_be_true_are_kept_and_reported(tmp_path):
    assert not read_profile(capture(tmp_path, cycles=40_000)).problems  # every core, all the time
    profile = read_profile(capture(tmp_path, cycles=10**6))
    assert list(map(str, profile.problems)) == [
        "impossible-counter: k (device 0, stream 0, task 1) counts 1000000 cycles in 10.0 us, more than its cores have"
    ]
    assert profile.counters["aiv_total_cycles"].to_list() == [10**6]


def test_the_overflow_flag_is_reported(tmp_path):
    folder = capture(tmp_path)
    record = bytearray((folder / LOG).read_bytes())
    record[17] = 4
    (folder / LOG).write_bytes(record)
    assert "overflowed" in read_profile(folder).problems[0].detail


def test_unusable_options_cost_only_the_counters(tmp_path):
    folder = capture(tmp_path)
    (folder / "device_0/sample.json").write_text(json.dumps({"aiv_profiling_events": "fast"}))
    profile = read_profile(folder)
    assert (profile.ops.height, profile.counters.height) == (1, 0)
    assert "'fast' is no list of events" in profile.problems[0].detail


@pytest.mark.parametrize("platform", [4, 5])
def test_counters_find_their_op_after_ids_wrap(tmp_path, platform, monkeypatch):
    monkeypatch.setattr("npurig.profiling._writer._IDS_PER_BATCH", 3)
    kernels = [KernelRecord("k", "K", 9000, "AI_CORE", cycles=index, counts=COUNTS) for index in range(10)]
    profile = read_profile(write_capture(tmp_path, ChipRecord(platform, 2, 4, {"ai_core": PIPES}), kernels))
    assert profile.ops["task"].n_unique() == 3
    assert profile.counters.select("^.*total_cycles$").to_series().to_list() == list(range(10))
