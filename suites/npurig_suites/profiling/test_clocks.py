"""From ticks to nanoseconds since 1970, against exact fractions."""

from fractions import Fraction
from math import floor

import pytest

from npurig_suites.profiling import records
from npurig_suites.profiling.outputs import cells
from npurig_suites.profiling.packed import BEGAN_NS, PackedCapture, kinds

YEAR_US = 365 * 86400 * 10**6


def replace_in(capture, name, old, new):
    capture.files[name] = capture.files[name].replace(old, new)


def test_times_are_exact_at_an_uneven_rate(tmp_path, rng, npu_depth):
    """Some ticks are from before the clocks were read, and some a year later."""
    capture = PackedCapture(tmp_path, tick_mhz="49.999001")
    starts = sorted({-12_345, 50 * YEAR_US, *rng.integers(0, 10**13, 30 * npu_depth).tolist()})
    lengths = rng.integers(1, 10**10, len(starts)).tolist()
    for start, length in zip(starts, lengths, strict=True):
        task = capture.issue("k")
        for function, tick in ((records.START, start), (records.END, start + length)):
            capture.add_device("stars_soc", records.stars(function, 1, task, capture.tick(0) + tick))
    ops, tick_ns = capture.read().ops, 1000 / Fraction("49.999001")
    assert ops["start_ns"].to_list() == [BEGAN_NS + floor(start * tick_ns) for start in starts]
    ends = [BEGAN_NS + floor((start + length) * tick_ns) for start, length in zip(starts, lengths, strict=True)]
    assert (ops["start_ns"] + ops["duration_ns"]).to_list() == ends
    assert ops["duration_us"].to_list() == pytest.approx([float(each * tick_ns / 1000) for each in lengths], rel=1e-14)


@pytest.mark.parametrize(
    ("host_mhz", "device_delay", "host_delay"), [("", 1001, 0), ("48", 20_854, 14_604)], ids=["nanoseconds", "ticks"]
)
def test_the_delay_in_reading_a_counter_is_added(tmp_path, host_mhz, device_delay, host_delay):
    """`cntvct_diff` counts the host's ticks. Stamps that are nanoseconds need no counter."""
    capture = PackedCapture(tmp_path, host_mhz=host_mhz)
    replace_in(capture, "device_0/host_start.log.0", "diff: 0", "diff: 1001")
    replace_in(capture, "host/host_start.log", "diff: 0", "diff: 701")
    capture.kernel("k", 100)
    profile = capture.read()
    wanted = (BEGAN_NS + 100_000 + device_delay, BEGAN_NS + 14_000 + host_delay)
    assert profile.tasks.select("start_ns", "issued_ns").rows() == [wanted]
    assert profile.api.select("duration_ns", "duration_us").rows() == [(6000, pytest.approx(6))]


def test_each_device_has_a_clock_of_its_own(tmp_path):
    capture = PackedCapture(tmp_path, devices=(0, 1))
    capture.files["device_1/info.json.1"]["DeviceInfo"][0]["hwts_frequency"] = "100"
    capture.files["device_1/start_info.1"]["collectionTimeBegin"] = str(BEGAN_NS // 1000 - 199 + 3)
    for device in (0, 1):
        capture.kernel("k", 100, 20, device=device)
    wanted = [(BEGAN_NS + 100_000, 20_000), (BEGAN_NS + 53_000, 10_000)]
    assert capture.read().ops.select("start_ns", "duration_ns").rows() == wanted


def test_the_host_borrows_a_devices_clock_files(tmp_path):
    capture = PackedCapture(tmp_path, host_mhz="100")
    del capture.files["host/host_start.log"]
    capture.kernel("k")
    profile = capture.read()
    assert (profile.api["start_ns"].to_list(), kinds(profile)) == ([BEGAN_NS + 11_000], ["missing-file"])


def test_a_wait_runs_from_the_end_of_the_devices_previous_op(tmp_path):
    capture = PackedCapture(tmp_path, "310B", devices=(0, 1))
    capture.kernel("first", 100, 10)
    capture.kernel("copy", 112, 3, kind="MEMCPY_ASYNC")
    capture.kernel("after a gap", 117, 50, stream=2)
    capture.kernel("overlapping", 120, 10)
    capture.kernel("inside the long one", Fraction(1051, 8), 10)
    capture.kernel("first of its device", 900, 10, device=1)
    profile = capture.read()
    assert profile.ops["wait_ns"].to_list() == [0, 7000, 0, 1375, 0]
    assert cells(profile, "op_summary", "Task Wait Time(us)") == [("0.0",), ("7.0",), ("0.0",), ("1.375",), ("0.0",)]


def test_the_csvs_waits_are_exact(tmp_path):
    """Doubles are 0.25 us apart there, so they would turn starts at .077 and .217 into a wait of 1.23."""
    capture = PackedCapture(tmp_path, devices=(0, 1))
    capture.kernel("first", 100, Fraction("10.02"))
    capture.kernel("second", Fraction("111.14"), 10)
    capture.kernel("overlapping", 115, 1, stream=2)
    capture.kernel("first of its device", 115, 1, device=1)
    profile = capture.read()
    assert profile.ops["wait_ns"].to_list() == [0, 1120, 0, 0]
    assert cells(profile, "op_summary", "Task Wait Time(us)") == [("0.0",), ("1.12",), ("0.0",), ("0.0",)]
