"""One small run as each of the tables, documents and timelines that other programs read."""

import csv
import json
from decimal import Decimal

import polars as pl
import pytest

from npurig.profiling import read_profile, to_csv
from npurig_suites.profiling.outputs import cells, csv_rows, prof, prof_json
from npurig_suites.profiling.packed import BEGAN_NS, THREAD, PackedCapture, Run
from npurig_suites.profiling.records import OUTPUT, stars, tensor

OP_SUMMARY = (
    "Device_id,Model ID,Task ID,Stream ID,Op Name,OP Type,OP State,Task Type,Task Start Time(us),Task Duration(us),"
    "Task Wait Time(us),Block Num,Mix Block Num,HF32 Eligible,Input Shapes,Input Data Types,Input Formats,"
    "Output Shapes,Output Data Types,Output Formats,Context ID"
)


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    capture = PackedCapture(tmp_path_factory.mktemp("tables"), devices=(0, 1))
    add = {"op_type": "Add", "stream": 5, "tensors": [tensor([2, 3], 1), tensor([6], 0, 29, OUTPUT)]}
    capture.kernel("add", 100, 10, call="aclnnAdd", blocks=7 | 2 << 16, **add)
    capture.kernel("add", 120, 20, **add)
    capture.kernel("add", 150, 60, **add)
    capture.kernel("cpu", 220, 4, op_type="Add", core="AI_CPU", kind="KERNEL_AICPU")
    capture.kernel("mm", 230, 100, op_type="MatMul", core="AI_CORE")
    capture.kernel("back", 340, 6, core="WRITE_BACK")
    capture.track(70, 1, 9, "MEMCPY_ASYNC")
    capture.run(1, 9, 350, 3)
    capture.now = 80
    capture.kernel("add", 90, 2, op_type="Add", device=1)
    for begin, us in ((200, 1), (210, 3)):
        capture.api("aclnnAdd", begin, begin + us)
    return capture.read()


def test_op_summary(profile):
    heading, first, *_ = to_csv(profile).splitlines()
    assert heading == OP_SUMMARY
    assert first == (
        "0,4294967295,1,5,add,Add,dynamic,AI_VECTOR_CORE,1784171285718100.077\t,10.0,0.0,7,14,NO,"
        '"""2,3""",FLOAT16,ND,"""6""",FLOAT,FRACTAL_NZ,N/A'
    )
    assert [name for (name,) in cells(profile, "op_summary", "Op Name")] == ["add"] * 3 + ["cpu", "mm", "add"]


def test_op_statistic(profile):
    """A share is of its device's time, in which a write-back counts."""
    assert to_csv(profile, "op_statistic").splitlines() == [
        "Device_id,OP Type,Core Type,Count,Total Time(us),Min Time(us),Avg Time(us),Max Time(us),Ratio(%)",
        "0,MatMul,AI_CORE,1,100.0,100.0,100.0,100.0,50.0",
        "0,Add,AI_VECTOR_CORE,3,90.0,10.0,30.0,60.0,45.0",
        "0,Add,AI_CPU,1,4.0,4.0,4.0,4.0,2.0",
        "1,Add,AI_VECTOR_CORE,1,2.0,2.0,2.0,2.0,100.0",
    ]


def test_api_statistic(profile):
    assert to_csv(profile, "api_statistic").splitlines() == [
        "Device_id,Level,API Name,Time(us),Count,Avg(us),Min(us),Max(us),Variance",
        "host,acl,aclnnAdd,12.0,3,4.0,1.0,8.0,8.667",
        "host,node,launch,42.0,7,6.0,6.0,6.0,0.0",
    ]


def test_task_time(profile):
    heading, *rows = to_csv(profile, "task_time").splitlines()
    assert heading == "Device_id,kernel_name,kernel_type,stream_id,task_id,task_time(us),task_start(us),task_stop(us)"
    assert (len(rows), rows[1], rows[6]) == (
        8,
        "0,add_bin,AI_VECTOR_CORE,5,2,20.0,1784171285718120.077\t,1784171285718140.077\t",
        "0,N/A,MEMCPY_ASYNC,1,9,3.0,1784171285718350.077\t,1784171285718353.077\t",
    )


def test_an_older_chip_has_no_sub_task_columns_and_lists_the_calls_for_each_device(tmp_path):
    capture = PackedCapture(tmp_path, "310P", devices=(2, 3))
    capture.kernel("k", device=3)
    profile = capture.read()
    assert ",".join(csv_rows(profile)[0]) == OP_SUMMARY.replace(",Mix Block Num", "").replace(",Context ID", "")
    assert cells(profile, "api_statistic", "Device_id", "API Name") == [("2", "launch"), ("3", "launch")]


def test_no_name_becomes_a_formula(tmp_path):
    capture, names = PackedCapture(tmp_path), ["=A1", "+1", "-1", "@SUM", " =A1"]
    for name in (*names, "a=b\x1b[0m"):
        capture.kernel(name, op_type=name, call=name)
    profile, wanted = capture.read(), {f"'{name}" for name in names} | {"a=b\ufffd[0m"}
    for table, heading, suffix in (
        *(("op_summary", "Op Name", ""), ("op_summary", "OP Type", ""), ("op_statistic", "OP Type", "")),
        *(("api_statistic", "API Name", ""), ("task_time", "kernel_name", "_bin")),
    ):
        assert {cell for (cell,) in cells(profile, table, heading)} - {"launch"} == {each + suffix for each in wanted}


def test_a_long_table_keeps_each_ops_own_cells(tmp_path):
    """Text is made in parts, and the ops of a replayed graph must not slip at their seams."""
    capture, count = PackedCapture(tmp_path, metrics={"aiv": ("Custom", (0x8,))}), 20_005
    for size in (1, 2, 3):
        capture.issue("k", tensors=[tensor([size])])
    first, wanted = capture.tick(0), []
    for index in range(count):
        task, start = index % 3 + 1, 10 * index + index % 7
        ticks = enumerate((first + 50 * start, first + 50 * start + 50))
        capture.add_device("stars_soc", *(stars(function, 1, task, tick) for function, tick in ticks))
        if index >= count - 10:
            capture.count(Run(0, 1, task, start, start + 1), index, [0])
            wanted.append((f'"{task}"', "10.0" if index % 7 else "3.0", str(index)))
    heading, *lines = to_csv(capture.read()).splitlines()
    rows = csv.DictReader([heading, *lines[count - 10 :]])
    assert [(row["Input Shapes"], row["Task Wait Time(us)"], row["aiv_total_cycles"]) for row in rows] == wanted


def test_the_terminal_table_puts_the_longest_first(profile):
    title, _, _, *rows = prof("summary", profile.folder.parent).stdout.splitlines()
    assert title == f"{profile.folder.name}: 6 op(s) on a 910B"
    assert [row.split() for row in rows[:2]] == [
        ["mm", "1", "100.000", "100.000", "100.000", "51.0%"],
        ["add", "2,3", "3", "90.000", "30.000", "60.000", "45.9%"],
    ]


def test_json_nests_the_tensors(profile):
    status, document = prof_json("summary", profile.folder, "--format", "json")
    first, *others = document.pop("ops")
    assert (status, document) == (
        0,
        {"format": 1, "family": "910B", "synthetic": False, "problems": [], "not_decoded": []},
    )
    assert (first["start_ns"], [op["wait_ns"] for op in others]) == (BEGAN_NS + 100_000, [10_000] * 3 + [6000, 0])
    nested = [
        [(each["shape"], each["dtype"], each["format"]) for each in first[role]] for role in ("inputs", "outputs")
    ]
    assert nested == [[([2, 3], "FLOAT16", "ND")], [([6], "FLOAT", "FRACTAL_NZ")]]


def test_parquet_is_chosen_by_its_suffix(profile, tmp_path):
    assert prof("summary", profile.folder, "--table", "op_statistic", "-o", tmp_path / "t.parquet").exit_code == 0
    assert pl.read_parquet(tmp_path / "t.parquet")["total_us"].to_list() == pytest.approx([100, 90, 4, 2])
    assert json.loads(pl.read_parquet_metadata(tmp_path / "t.parquet")["npurig"])["format"] == 1


def test_nothing_is_written_into_a_capture(tmp_path):
    folder = PackedCapture(tmp_path).write()
    before = sorted(folder.rglob("*"))
    assert prof("summary", folder, "-o", folder / "host" / "ops.csv").exit_code == 2
    assert read_profile(folder).ops.is_empty()
    assert sorted(folder.rglob("*")) == before


@pytest.fixture(scope="module")
def trace(profile):
    """The events, with the name of their process and their microseconds since the capture began."""
    _, document = prof_json("trace", profile.folder)
    origin = Decimal(int(document["otherData"]["origin_ns"]) - BEGAN_NS) / 1000
    events = document["traceEvents"]
    names = {event["pid"]: event["args"]["name"] for event in events if event["name"] == "process_name"}
    return [{**event, "where": names[event["pid"]], "at": event.get("ts", 0) + origin} for event in events]


def spans(trace, category):
    chosen = (event for event in trace if event["ph"] == "X" and event["cat"] == category)
    return [(event["where"], event["tid"], event["name"], event["at"], event["dur"]) for event in chosen]


def test_the_trace_has_a_track_for_each_stream(trace):
    assert spans(trace, "op")[2:] == [
        ("Device 0, 910B", 5, "add", 150, 60),
        ("Device 0, 910B", 1, "cpu", 220, 4),
        ("Device 0, 910B", 1, "mm", 230, 100),
        ("Device 1, 910B", 1, "add", 90, 2),
    ]
    assert spans(trace, "task")[-1] == ("Device 0, 910B", 1, "MEMCPY_ASYNC", 350, 3)
    details = next(event["args"] for event in trace if event.get("cat") == "op")
    assert (details["call"], details["input_shape"], details["output_dtype"]) == ("aclnnAdd", "2,3", "FLOAT")


def test_the_trace_starts_with_the_hosts_first_call(trace):
    assert spans(trace, "acl")[0] == ("Host", THREAD, "aclnnAdd", 10, 8)
    assert spans(trace, "node")[0] == ("Host", THREAD, "launch add", 11, 6)
    assert min(event["ts"] for event in trace if "ts" in event) == 0


def test_an_arrow_leads_from_each_launch_to_its_kernel(trace):
    tails, heads = ({e["id"]: (e["where"], e["tid"], e["at"]) for e in trace if e["ph"] == phase} for phase in "sf")
    kernels = [(where, stream, at) for where, stream, _, at, _ in spans(trace, "op")]
    launches = [("Host", THREAD, at) for at in (14, 24, 34, 44, 54, 84)]
    assert [(tails[key], heads[key]) for key in tails] == list(zip(launches, kernels, strict=True))
