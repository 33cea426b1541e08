"""The device's log of tasks: ids that are packed, swapped or used again, and sub-tasks."""

import pytest

from npurig_suites.profiling import records
from npurig_suites.profiling.outputs import cells
from npurig_suites.profiling.packed import BEGAN_NS, THREAD, PackedCapture, kinds
from npurig_suites.profiling.records import END, START, SUBTASK_END, SUBTASK_START

# The stream word and the task word of a record, then the stream and the task that they stand for.
NARROW = [
    ((0x07FF, 0xFFFE), (0x7FF, 0xFFFE)),
    ((0xC802, 0x0007), (2, 7)),
    ((0xF005, 0x9123), (5, 0xF123)),
    ((0x1006, 0xE124), (6, 0x0124)),
    ((0x2ABC, 0xD809), (9, 0xDABC)),
]
WIDE = [
    ((0x7FFE, 0xFFFE), (0x7FFE, 0xFFFE)),
    ((0x3005, 0x0123), (0x3005, 0x123)),
    ((0xC001, 0x102E), (0x102E, 0x4001)),
    ((0x8001, 0x802E), (0x2E, 0x8001)),
]


def with_words(capture, table, entry_type=0, **host):
    for words, (stream, task) in table:
        capture.issue(f"{stream}.{task}", stream=stream, task=task, **host)
        capture.run(*words, entry_type=entry_type)


def spec(capture, wide):
    record = records.stream_spec(THREAD, capture.stamp(1), wide)
    capture.add_host("compact.expand_stream_spec", record, lifetime="unaging")


@pytest.mark.parametrize(
    ("table", "wide"), [(NARROW, None), (NARROW, False), (WIDE, True)], ids=["old-runtime", "narrow", "wide"]
)
def test_id_words(tmp_path, table, wide):
    capture = PackedCapture(tmp_path)
    if wide is not None:
        spec(capture, wide)
    with_words(capture, table)
    profile = capture.read()
    assert (profile.ops.select("stream", "task").rows(), profile.problems) == ([ids for _, ids in table], ())


def test_wide_ids_of_placeholders_and_event_records_are_not_swapped(tmp_path):
    capture = PackedCapture(tmp_path)
    spec(capture, True)
    for entry_type in (3, 4, 5):
        capture.run(0x8002, 10 + entry_type, entry_type=entry_type)
    assert capture.read().tasks.select("stream", "task").rows() == [(2, 13), (2, 14), (15, 2)]


@pytest.mark.parametrize("table", [NARROW, WIDE], ids=["narrow", "wide"])
def test_the_kind_of_ids_is_worked_out_if_its_record_is_cut(tmp_path, table):
    capture = PackedCapture(tmp_path)
    capture.add_host("compact.expand_stream_spec", b"\x5a\x5a\x88\x13", lifetime="unaging")
    with_words(capture, table)
    profile = capture.read()
    assert (profile.ops.select("stream", "task").rows(), kinds(profile)) == ([ids for _, ids in table], ["truncated"])


@pytest.mark.parametrize("platform", ["15", "16"])
def test_ids_of_32_bits_take_their_stream_from_the_host(tmp_path, platform):
    capture = PackedCapture(tmp_path, "950")
    capture.files["host/info.json"]["platform_version"] = platform
    ids = [(3, 5), (40_000, 0x10005), (3, 0x8000_3005), (7, 0xFFFF_FFFE)]
    for stream, task in ids:
        capture.kernel("k", stream=stream, task=task)
    profile = capture.read()
    assert (profile.family, profile.ops.select("stream", "task").rows(), profile.problems) == ("950", ids, ())


@pytest.mark.parametrize(
    ("chip", "names"),
    [
        ("910B", {3: "PLACE_HOLDER_SQE", 4: "EVENT_RECORD_SQE", 9: "VQ6_SQE", 11: "SDMA_SQE", 63: "63"}),
        ("310P", {3: "PLACE_HOLDER_SQE", 5: "EVENT_WAIT_SQE", 9: "SDMA_SQE", 200: "200"}),
    ],
    ids=["stars", "hwts"],
)
def test_tasks_that_the_host_did_not_record_are_named_by_their_entry(tmp_path, chip, names):
    capture = PackedCapture(tmp_path, chip)
    for entry_type in names:
        capture.run(1, entry_type, entry_type=entry_type)
    capture.log(2, 1, 9, 2000)  # neither a start nor an end
    profile = capture.read()
    assert (profile.tasks["task_type"].to_list(), profile.problems) == (list(names.values()), ())


def test_streams_overlap_and_share_task_ids(tmp_path):
    capture = PackedCapture(tmp_path)
    for stream in (1, 2):
        capture.issue(f"on{stream}", stream=stream, task=7)
    for function, stream, at in ((START, 2, 100), (START, 1, 110), (END, 1, 115), (END, 2, 160)):
        capture.log(function, stream, 7, at)
    assert capture.read().ops.select("name", "duration_ns").rows() == [("on2", 60_000), ("on1", 5000)]


def wrap_twice(capture, logged=True):
    """Stream 1 wraps, and stream 2 does not."""
    for batch in range(3):
        capture.kernel(f"low{batch}", task=1)
        capture.kernel(f"other{batch}", stream=2, task=1 + batch)
        capture.kernel(f"high{batch}", task=0xFFFE)
        if batch < 2:
            capture.flip(number=batch + 1, logged=logged)
    return [f"{name}{batch}" for batch in range(3) for name in ("low", "other", "high")]


def test_wrapped_ids_are_told_apart_by_flips(tmp_path):
    """One kernel never ran, so its id cannot be paired by counting."""
    capture = PackedCapture(tmp_path)
    capture.add_device("ts_track", records.track_event(capture.tick(1010), 1, 1, 0, tag=10))  # no flip
    capture.issue("lost", task=2)
    names = wrap_twice(capture)
    capture.kernel("found", task=2)
    profile = capture.read()
    assert profile.ops["name"].to_list() == [*names, "found"]
    assert [problem.detail.split()[0] for problem in profile.problems] == ["lost"]


def test_wrapped_ids_are_paired_in_order_if_the_device_logged_no_flip(tmp_path):
    capture = PackedCapture(tmp_path, "310P")
    names = wrap_twice(capture, logged=False)
    profile = capture.read()
    assert (profile.ops["name"].to_list(), profile.problems) == (names, ())


def test_a_task_may_take_a_new_id_just_before_the_flip(tmp_path):
    capture = PackedCapture(tmp_path)
    for name, task in (("first", 0), ("last", 0xFFFE), ("early", 0), ("earlier", 1)):
        capture.kernel(name, task=task)
    capture.flip(task=2)
    capture.kernel("after", task=3)
    profile = capture.read()
    assert (profile.ops["name"].to_list(), profile.problems) == (["first", "last", "early", "earlier", "after"], ())


def test_a_new_stream_may_have_a_destroyed_ones_id(tmp_path):
    capture = PackedCapture(tmp_path)
    capture.kernel("old", task=0)
    capture.flip(number=0xFFFF, task=1)
    capture.track(capture.now, 1, 0, "MAINTENANCE")
    capture.kernel("new", task=0)
    profile = capture.read()
    assert (profile.ops["name"].to_list(), profile.problems) == (["old", "new"], ())


def test_an_id_used_twice_with_no_flip_is_not_guessed_at(tmp_path):
    capture = PackedCapture(tmp_path)
    for name, task in (("one", 1), ("sure", 2), ("other", 1)):
        capture.kernel(name, task=task)
    profile = capture.read()
    assert (profile.ops["name"].to_list(), kinds(profile)) == (["sure"], ["unmatched"] * 2)


def test_a_replayed_graph_runs_one_launch_many_times(tmp_path):
    capture = PackedCapture(tmp_path)
    task = capture.issue("replayed", lifetime="unaging", tensors=[records.tensor([6])])
    for us in (10, 30, 20):
        capture.run(1, task, us=us)
    found = cells(capture.read(), "op_summary", "Op Name", "Task Duration(us)", "Input Shapes")
    assert found == [("replayed", us, '"6"') for us in ("10.0", "30.0", "20.0")]


def test_sub_tasks_stand_for_their_task_under_names_of_their_own(tmp_path):
    capture = PackedCapture(tmp_path)
    capture.launch("fused", 10, 20)
    capture.track(15, 1, 4, "FFTS_PLUS")
    for name, ids in (("MatMul", [0]), ("Gelu", [*range(1, 55), 300])):
        capture.describe(name, 11, f"{name}Type")
        record = records.contexts(THREAD, capture.stamp(11), capture.hashed(name), ids)
        capture.add_host("additional.context_id_info", record)
    capture.log(START, 1, 4, 100)
    for function, context, at in (
        *((SUBTASK_START, 0, 102), (SUBTASK_START, 300, 105)),
        *((SUBTASK_END, 0, 110), (SUBTASK_END, 300, 118)),
    ):
        capture.add_device("stars_soc", records.stars(function, 1, 4, capture.tick(at), context=context))
    capture.log(END, 1, 4, 120)
    profile = capture.read()
    assert profile.ops.select("name", "op_type", "start_ns", "duration_ns").rows() == [
        ("MatMul", "MatMulType", BEGAN_NS + 102_000, 8000),
        ("Gelu", "GeluType", BEGAN_NS + 105_000, 13_000),
    ]
    assert cells(profile, "op_summary", "Context ID") == [("0",), ("300",)]


def test_devices_share_ids_and_keep_their_own_flips(tmp_path):
    capture = PackedCapture(tmp_path, devices=(2, 10))
    capture.kernel("ten", device=10, task=1)
    capture.flip(device=10)
    capture.kernel("two", device=2, task=1)
    capture.run(1, 1, device=2)  # replayed, so that its id cannot be paired by counting
    capture.kernel("ten again", device=10, task=1)
    capture.track(90, 1, 1, binary="of a network card", device=0x1002)
    profile = capture.read()
    assert profile.ops.select("device", "name").rows() == [(2, "two"), (2, "two"), (10, "ten"), (10, "ten again")]
    assert (profile.devices, profile.problems) == ((2, 10), ())
