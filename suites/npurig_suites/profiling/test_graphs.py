"""Models, their steps and fusions, collectives, and the records that are left out."""

import pytest

from npurig_suites.profiling import graphs, records
from npurig_suites.profiling.graphs import ITERATION_END, MODEL_END, MODEL_ID, MODEL_START
from npurig_suites.profiling.outputs import cells, prof, prof_json
from npurig_suites.profiling.packed import BEGAN_NS, THREAD, PackedCapture, kinds


def steps(profile):
    rows = profile.steps.select("model", "step", "start_ns", "end_ns").rows()
    return [(model, step, (start - BEGAN_NS) // 1000, (end - BEGAN_NS) // 1000) for model, step, start, end in rows]


def elapsed(capture, *names):
    rows = prof_json("summary", capture.write(), "--table", "elapsed", "--json")[1]["rows"]
    return [(row["step"], *(row[f"{name}_ns"] / 1000 for name in names)) for row in rows]


@pytest.mark.parametrize("chip", ["910B", "950"])
def test_a_model_runs_in_steps(tmp_path, chip):
    capture = graphs.model_in_steps(tmp_path, chip)
    profile = capture.read()
    assert (profile.problems, profile.not_decoded) == ((), ())
    assert cells(profile, "op_summary", "Op Name", "Model ID") == [("Conv", "7"), ("Pool", "7")] * 3 + [
        ("Outside", "4294967295")
    ]
    assert steps(profile) == [(7, 1, 2000, 2400), (7, 2, 3000, 3400), (7, 3, 4500, 4900)]
    assert profile.steps.row(0)[-2:] == (BEGAN_NS + 2_040_000, BEGAN_NS + 2_260_000)
    assert profile.fusions.rows() == [(7, "resnet", "Conv", ["conv1", "bias1", "relu1"], 1024, 2048, 4096, 512, 7680)]
    assert elapsed(capture, "span", "busy", "idle") == [
        (None, 3470, 470, 3000),
        *((n, 400, 150, 250) for n in (1, 2, 3)),
    ]


@pytest.mark.parametrize(
    ("marks", "spans"),
    [
        ([MODEL_START, ITERATION_END, ITERATION_END, MODEL_END, MODEL_START, MODEL_END], [(0, 1), (1, 2), (4, 5)]),
        ([MODEL_START, MODEL_START, MODEL_END, MODEL_END], [(0, 2), (1, 3)]),
        ([MODEL_END, MODEL_START, MODEL_END, MODEL_START], [(1, 2)]),
    ],
    ids=["loop", "pipeline", "cut-off"],
)
def test_marks_become_steps(tmp_path, marks, spans):
    capture = PackedCapture(tmp_path)
    for us, number in enumerate(marks):
        graphs.mark(capture, us, number)
    profile = capture.read()
    assert steps(profile) == [(MODEL_ID, number, *span) for number, span in enumerate(spans, 1)]
    assert bool(profile.not_decoded) == (marks[0] == MODEL_END)


def test_a_programs_own_step_counts_only_what_ran_inside_it(tmp_path):
    capture = PackedCapture(tmp_path)
    capture.kernel("early", 1000, 100)
    capture.kernel("late", 1150, 100)
    graphs.mark(capture, 1070, 60000, index=50)
    graphs.mark(capture, 1160, 60001, index=50)
    assert elapsed(capture, "span", "busy") == [(None, 250, 200), (50, 90, 40)]


def test_a_loaded_kernel_need_not_run(tmp_path):
    capture = PackedCapture(tmp_path)
    graphs.load(capture, 5, 19)
    capture.issue("loaded")
    capture.issue("launched")
    assert [problem.detail.split()[0] for problem in capture.read().problems] == ["launched"]


@pytest.mark.parametrize(("chip", "level"), [("910B", 1), ("910B", 0), ("950", 1)])
def test_a_collective_is_one_op_that_lasts_as_its_main_stream_does(tmp_path, chip, level):
    capture = graphs.overlapping_collectives(tmp_path, chip, level)
    profile, group = capture.read(), records.name_hash("world") % 1000
    assert (profile.problems, profile.not_decoded) == ((), ())
    assert profile.ops.select("name", "duration_us").rows() == [
        *(
            ("MatMul", 300),
            (f"hcom_allReduce__{group:03}_0_1", 400),
            (f"hcom_allGather__{group:03}_1_1", 50),
            ("Add", 100),
        )
    ]
    assert profile.collectives.select("op", "group", "algorithm", "dtype", "count", "ranks").rows() == [
        (1, "world", "MESH-RING", "FP32", 1024, 8),
        (2, "world", "MESH-RING", "FP32", 64, 8),
    ]
    assert elapsed(capture, "span", "idle", "compute", "communication", "overlap") == [(None, 1100, 350, 550, 450, 250)]


def test_a_collective_that_hangs_is_a_problem(tmp_path):
    capture = PackedCapture(tmp_path)
    graphs.collective(capture, "hcom_allReduce_", [(5, 1, "EVENT_RECORD")])
    capture.log(records.START, 5, 1, 1000, entry_type=4)
    assert kinds(capture.read()) == ["unfinished"]


def test_what_is_not_decoded_is_named(tmp_path):
    capture = PackedCapture(tmp_path)
    capture.kernel("k")
    capture.add_host("compact.memcpy_info", bytes(64))
    capture.add_host("api_event.data", records.api_event(records.ACL, 1, THREAD, capture.stamp(70), 2**64 - 1))
    capture.add_device("aicpu", bytes(256))
    capture.add_device("ts_track", records.track_event(capture.tick(1), 1, 0, 0, tag=15))
    capture.log(20, 1, 1, 1010)
    graphs.mark(capture, 1, 10002)
    assert capture.read().not_decoded == (
        *("aicpu.data", "all-reduce marks in ts_track.data", "block counts in ts_track.data", "compact.memcpy_info"),
        *("function 20 in stars_soc.data", "point events of the acl level"),
    )
    for command in (["summary"], ["check"], ["trace"], ["diff", capture.folder]):
        result = prof(*command, capture.folder)
        assert (result.exit_code, "not decoded: aicpu.data, all-reduce" in result.output) == (0, True)
