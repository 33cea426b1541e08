"""Damage costs only the records that it touches, and is named by file and offset."""

import os

import pytest

from npurig import InputError
from npurig.profiling import read_profile
from npurig_suites.profiling import records
from npurig_suites.profiling.outputs import prof, prof_json
from npurig_suites.profiling.packed import THREAD, PackedCapture, kinds, places
from npurig_suites.profiling.records import END, START

NAMES = [f"k{index}" for index in range(8)]
LOG = "device_0/data/stars_soc.data.0"
TRACK = "host/data/aging.compact.task_track"


def eight_kernels(parent, chip="910B", **settings):
    capture = PackedCapture(parent, chip, **settings)
    for name in NAMES:
        capture.kernel(name, tensors=[records.tensor([4])])
    return capture


def lost(profile):
    return [name for name in NAMES if name not in profile.ops["name"]]


def overwrite(capture, name, offset, new):
    capture.data[name] = capture.data[name][:offset] + new + capture.data[name][offset + len(new) :]


def test_records_and_lines_straddle_more_than_ten_slices(tmp_path):
    profile = eight_kernels(tmp_path).read(slice_bytes=57, done_files=True)
    assert (profile.ops["name"].to_list(), profile.tensors.height, profile.problems) == (NAMES, 8, ())


@pytest.mark.parametrize(
    ("chip", "name", "size"), [("910B", LOG, 64), ("950", LOG, 32), ("310P", "device_0/data/hwts.data.0", 64)]
)
def test_a_cut_task_log_loses_only_the_last_op(tmp_path, chip, name, size):
    capture = eight_kernels(tmp_path, chip)
    capture.data[name] = capture.data[name][:-1]
    profile = capture.read()
    assert lost(profile) == ["k7"]
    assert places(profile) == [("truncated", f"{name}.slice_0", 15 * size), ("unfinished", None, None)]
    assert profile.problems[1].detail == "k7 (device 0, stream 1, task 8) started and has no end"


def test_each_cut_file_of_the_host_is_named(tmp_path):
    folder = eight_kernels(tmp_path).write()
    sizes = {"api_event.data": 40, "compact.node_basic_info": 64, "additional.tensor_info": 256}
    wanted = {f"host/data/aging.{name}.slice_0": 7 * size for name, size in sizes.items()}
    names = "host/data/unaging.additional.hash_dic.slice_0"
    wanted[names] = (folder / names).read_bytes().rindex(b"\n", 0, -1) + 1
    for name in wanted:
        os.truncate(folder / name, (folder / name).stat().st_size - 3)
    profile = read_profile(folder)
    assert {file: offset for kind, file, offset in places(profile) if kind == "truncated"} == wanted
    assert profile.ops["name"].to_list()[:7] == NAMES[:7]


def test_a_cut_between_records_is_known_from_the_done_file(tmp_path):
    """So is one in a file that is not decoded."""
    capture = eight_kernels(tmp_path)
    capture.add_device("hbm", bytes(100))
    folder = capture.write(done_files=True)
    cuts = {"host/data/aging.additional.tensor_info.slice_0": 7 * 256, "device_0/data/hbm.data.0.slice_0": 99}
    for name, size in cuts.items():
        os.truncate(folder / name, size)
    assert places(read_profile(folder)) == [("truncated", *cut) for cut in cuts.items()]


@pytest.mark.parametrize(
    ("chip", "name", "done_files", "place"),
    [("310P", "device_0/data/hwts.data.0", True, (0, 270)), ("910B", LOG, False, (1, 0))],
    ids=["by-the-done-file", "by-their-marks"],
)
def test_records_after_a_cut_slice_are_found_again(tmp_path, chip, name, done_files, place):
    folder = eight_kernels(tmp_path, chip).write(slice_bytes=300, done_files=done_files)
    os.truncate(folder / f"{name}.slice_0", 270)
    profile = read_profile(folder)
    assert lost(profile) == ["k2"]
    assert places(profile) == [("truncated", f"{name}.slice_{place[0]}", place[1]), ("unmatched", None, None)]


def test_a_cut_line_is_not_joined_to_the_next_slice(tmp_path):
    capture = PackedCapture(tmp_path, level=0)
    for name in ("cut", "whole"):
        capture.kernel(name)
    lines = b"%d:cut\n%d:whole\n" % (records.name_hash("cut"), records.name_hash("whole"))
    names = "host/data/unaging.additional.hash_dic"
    capture.data[names] = lines
    folder = capture.write(slice_bytes=lines.index(b"t\n"), done_files=True)
    os.truncate(folder / f"{names}.slice_0", lines.index(b"ut\n"))
    profile = read_profile(folder)
    assert profile.ops["name"].to_list() == [str(records.name_hash("cut")), "whole"]
    assert kinds(profile) == ["truncated", "unmatched"]


@pytest.mark.parametrize(
    ("number", "done_files", "names"),
    [(0, False, ["k0", "k1", "k2"]), (1, False, ["k2", "k3", "k4"]), (3, True, ["k7"])],
    ids=["aged-out", "in-the-middle", "the-last"],
)
def test_a_missing_slice(tmp_path, number, done_files, names):
    folder = eight_kernels(tmp_path).write(slice_bytes=300, done_files=done_files)
    (folder / f"{LOG}.slice_{number}").unlink()
    profile = read_profile(folder)
    assert lost(profile) == names
    assert [file for kind, file, _ in places(profile) if kind == "missing-file"] == [f"{LOG}.slice_{number}"]


def test_records_without_their_mark_are_skipped(tmp_path):
    """The offset counts from the start of the slice, which here is inside a record."""
    capture = eight_kernels(tmp_path)
    overwrite(capture, LOG, 7 * 64 + 2, b"\0")
    overwrite(capture, TRACK, 64, b"\x5b")
    profile = capture.read(slice_bytes=300)
    assert lost(profile) == ["k1", "k3"]
    assert places(profile)[:2] == [("bad-record", f"{TRACK}.slice_0", 64), ("bad-record", f"{LOG}.slice_1", 148)]


def test_records_of_another_kind_are_skipped(tmp_path):
    capture = eight_kernels(tmp_path)
    capture.add_host("compact.task_track", records.node(THREAD, capture.stamp(12), 1, 0, 0, 1, 0))
    capture.log(63, 1, 1, 5000)
    capture.data["host/data/aging.additional.hash_dic"] = b"no colon\n"
    profile = capture.read()
    assert not lost(profile)
    assert places(profile) == [
        ("bad-record", "host/data/aging.additional.hash_dic.slice_0", None),
        ("unknown-record", f"{TRACK}.slice_0", 512),
        ("unknown-record", f"{LOG}.slice_0", 1024),
    ]


def test_each_half_without_its_other_is_reported(tmp_path):
    capture = PackedCapture(tmp_path)
    capture.log(START, 1, capture.issue("hung"), 100)
    capture.log(END, 1, capture.issue("headless"), 200)
    capture.issue("dropped")
    capture.run(1, 99)
    capture.kernel("fine")
    profile = capture.read()
    assert profile.ops["name"].to_list() == ["fine"]
    assert sorted(map(str, profile.problems)) == [
        "unfinished: hung (device 0, stream 1, task 1) started and has no end",
        "unmatched: 1 kernel(s) ran that the host has no record of",
        "unmatched: dropped (device 0, stream 1, task 3) was launched and has no record on the device",
        "unmatched: headless (device 0, stream 1, task 2) ended and has no start",
    ]


def test_an_end_before_its_start_is_no_run(tmp_path):
    capture = PackedCapture(tmp_path)
    capture.kernel("backwards", 100, -1)
    capture.kernel("instant", 200, 0)
    profile = capture.read()
    assert profile.ops.select("name", "duration_ns").rows() == [("instant", 0)]
    assert kinds(profile) == ["unfinished", "unmatched"]


def test_many_problems_are_counted(tmp_path):
    capture = PackedCapture(tmp_path)
    for _ in range(13):
        capture.log(START, 1, capture.issue("hung"), 100)
    *named, rest = capture.read().problems
    assert (len(named), rest.detail) == (10, "and 3 more, each of which started and has no end")


def test_a_lost_file_of_launches_is_noticed(tmp_path):
    capture = eight_kernels(tmp_path)
    del capture.data["host/data/aging.api_event.data"]
    profile = capture.read()
    assert (profile.ops["name"].to_list(), kinds(profile)) == ([f"{name}_bin" for name in NAMES], ["missing-file"])


def test_one_devices_broken_files_cost_no_other(tmp_path):
    pipes = {"aiv": ("Custom", (0x8,))}
    capture = PackedCapture(tmp_path, devices=(0, 1, 2), metrics=pipes)
    for device in (1, 2):
        capture.count(capture.kernel(f"on{device}", device=device), 100, [5])
    del capture.files["device_0/dev_start.log.0"]
    capture.files["device_1/sample.json"]["aiv_profiling_events"] = "fast"
    profile = capture.read()
    assert (profile.ops["name"].to_list(), profile.counters["op"].to_list()) == (["on1", "on2"], [1])
    assert places(profile) == [("missing-file", "device_0", None), ("missing-file", "device_1", None)]


@pytest.mark.parametrize(
    ("name", "text", "message"),
    [
        ("host/info.json", '{"platform_version": "99"}', r"info\.json: cannot decode platform_version 99"),
        ("host/info.json", "{", r"host.info\.json: "),
        ("device_0/dev_start.log.0", "cntvct: soon", r"dev_start\.log\.0: no line gives cntvct"),
        ("device_0/info.json.0", '{"platform_version": 5, "DeviceInfo": [{"hwts_frequency": "0"}]}', "no clock rate"),
    ],
    ids=["unknown-chip", "cut-json", "no-counter", "no-rate"],
)
def test_what_cannot_be_decoded_is_refused_by_name(tmp_path, name, text, message):
    capture = eight_kernels(tmp_path)
    capture.files[name] = text
    with pytest.raises(InputError, match=message):
        capture.read()


def test_an_empty_profile_fails_the_check(tmp_path):
    capture = PackedCapture(tmp_path)
    capture.kernel("copy", kind="MEMCPY_ASYNC")
    status, document = prof_json("check", capture.write(), "--json")
    (report,) = document["captures"]
    assert (status, report["ops"], [problem["kind"] for problem in report["problems"]]) == (1, 0, ["empty"])


def test_the_check_goes_through_every_capture_below_a_folder(tmp_path):
    cut, whole = eight_kernels(tmp_path / "a" / "b" / "c"), eight_kernels(tmp_path / "z")
    cut.data[LOG] += b"\0"
    cut.write(), whole.write()
    result = prof("check", tmp_path)
    assert result.exit_code == 1
    assert result.stdout.splitlines() == [
        f"{cut.folder}: 8 op(s), 1 problem(s)",
        f"  truncated: {LOG}.slice_0 at byte 1024: the last record has 1 of its 64 bytes",
        f"{whole.folder}: 8 op(s), no problem",
    ]
    with pytest.raises(InputError, match="holds 2 captures"):
        read_profile(tmp_path)
    (cut.folder / "host/info.json").write_text("{")
    result = prof("check", tmp_path)
    assert (result.exit_code, result.stdout) == (2, f"{whole.folder}: 8 op(s), no problem\n")


def test_a_summary_of_a_damaged_capture_is_written_and_exits_1(tmp_path):
    capture = eight_kernels(tmp_path)
    capture.data[LOG] = capture.data[LOG][:-64]
    result = prof("summary", capture.write(), "--format", "csv")
    assert (result.exit_code, len(result.stdout.splitlines())) == (1, 8)
    assert "unfinished: k7" in result.stderr
