"""Folders that hold only tables, and several ranks in one folder."""

import csv
import io
import os
import shutil
from pathlib import Path

import pytest

from npurig import InputError
from npurig.profiling import read_profile
from npurig.profiling.elapsed import elapsed
from npurig.profiling.writer import KernelRecord
from npurig_suites.corpus import corpus_cases
from npurig_suites.profiling.outputs import prof, prof_json

TABLE = '''Step Id,Name,Type,Accelerator Core,Start Time(us),Duration(us),Input Shapes,Input Data Types,Input Formats
5,mm,MatMul,AI_CORE,1700000000000000.001\t,30.5,"""2,3;;4""",FLOAT;INT64;FLOAT,FORMAT_ND;ND;NCHW
5,hcom_allReduce__868_0_1,hcom_allReduce_,HCCL,1700000000000020.001\t,1000.25,N/A,N/A,N/A
5,hcom_allReduce__868_0_1,hcom_allReduce_,HCCL,1700000000000020.001\t,1000.25,N/A,N/A,N/A
6,add,Add,AI_VECTOR_CORE,1700000000002000.001\t,2,"""7""",INT32,ND
'''
INSIGHT = os.environ.get("NPURIG_MSINSIGHT")


def rank(parent, number=0, text=TABLE):
    folder = parent / f"worker_{9 - number}_ascend_pt"
    (folder / "ASCEND_PROFILER_OUTPUT").mkdir(parents=True)
    (folder / "ASCEND_PROFILER_OUTPUT/kernel_details.csv").write_bytes(text.encode())
    (folder / f"profiler_info_{number}.json").write_text("{}")
    return folder


def resaved(change, separator=",", rows=slice(None)):
    header, *body = csv.reader(io.StringIO(TABLE))
    text = io.StringIO()
    csv.writer(text, delimiter=separator).writerows(map(change, [header, *body[rows]]))
    return text.getvalue()


@pytest.mark.parametrize(
    "text",
    [
        TABLE,
        "\ufeffRun of Monday\n\n" + TABLE.replace("Duration(us)", " DURATION (us)") + ",,,\n",
        resaved(lambda row: [*row[::-1], "note"], "\t", slice(None, None, -1)),
        resaved(lambda row: [cell.replace(".", ",") for cell in row], ";"),
        TABLE.replace("30.5", "3.05E+01").replace("1000.25", '"1,000.25"').replace("(us)", "\uff08us\uff09"),
    ],
    ids=["exported", "titled", "reordered", "decimal-commas", "formatted"],
)
def test_a_table_gives_ops_tensors_and_steps(tmp_path, text):
    profile = read_profile(rank(tmp_path, 3, text))
    assert (profile.rank, profile.exported, profile.problems) == (3, True, ())
    assert profile.ops.select("core", "start_ns", "duration_ns").rows() == [
        ("AI_CORE", 1700000000000000001, 30_500),
        ("COMMUNICATION", 1700000000000020001, 1000_250),
        ("AI_VECTOR_CORE", 1700000000002000001, 2000),
    ]
    assert profile.tensors.select("op", "shape", "format").rows() == [
        *((0, [2, 3], "ND"), (0, [], "ND"), (0, [4], "NCHW"), (2, [7], "ND"))
    ]
    assert elapsed(profile).select("step", "span_ns", "idle_ns", "overlap_ns").rows() == [
        *((None, 2002_000, 979_750, 10_500), (5, 1020_250, 0, 10_500), (6, 2000, 0, 0))
    ]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (TABLE.replace("1700000000002000.001\t", "1.7E+15"), "line 5: Start.*a spreadsheet has rounded"),
        ("Name,Start Time(us),Duration(us)\n" + "k,1700000000000010,1\n" * 6, "a spreadsheet has rounded"),
        ('Name,Start Time(us),Duration(us)\nk,5,"1,234"\n', "line 2: Duration.*'1,234'"),
        (TABLE.replace(",2,", ",,"), "line 5: Duration"),
        (TABLE.replace("6,add", "6,a,dd"), "line 5 has 10 cell"),
        (TABLE[:-12], "line 5 has 7 cell"),
        (TABLE.replace("(us)", "(ms)"), "no line with the headings"),
    ],
    ids=["exponent", "15-digits", "ambiguous-comma", "empty-cell", "stray-comma", "cut-short", "other-unit"],
)
def test_a_table_that_cannot_be_trusted_is_refused(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        read_profile(rank(tmp_path, text=text))


def test_only_the_newest_export_is_read_with_all_its_slices(tmp_path):
    for name in ("20240101", "slice_2_20240102", "slice_0_20240201", "slice_1_20240202"):
        (tmp_path / f"op_summary_{name}.csv").write_text(f"Op Name,Task Start Time(us),Task Duration(us)\n{name},1,1")
    profile = read_profile(tmp_path)
    assert (profile.ops["name"].to_list(), profile.problems) == (["slice_0_20240201", "slice_1_20240202"], ())
    (tmp_path / "op_summary_slice_1_20240202.csv").rename(tmp_path / "op_summary_slice_2_20240202.csv")
    assert [problem.kind for problem in read_profile(tmp_path).problems] == ["missing-file"]


def test_a_table_that_ends_among_the_columns_that_are_not_read_is_refused(tmp_path):
    text = "Name,Start Time(us),Duration(us),aic_total_cycles,aiv_total_cycles\nk,1,1,20,30\nk,5,1,2"
    with pytest.raises(InputError, match="cut short in line 3"):
        read_profile(rank(tmp_path, 0, text))
    # A spreadsheet may leave out a row's empty cells, but it ends the line.
    assert read_profile(rank(tmp_path, 1, text + "\r\n")).ops.height == 2


@pytest.mark.parametrize("names", [("kernel_details_0", "kernel_details_1"), ("kernel_details", "op_summary_20240101")])
def test_tables_that_were_gathered_in_one_folder_are_all_compared(tmp_path, names):
    for side, first in (("before", TABLE), ("after", TABLE.replace("30.5", "60"))):
        (tmp_path / side).mkdir()
        for name, text in zip(names, (first, TABLE), strict=True):
            (tmp_path / side / f"{name}.csv").write_text(text)
    status, document = prof_json("diff", tmp_path / "before", tmp_path / "after", "--json")
    assert status == 1
    assert [(each["capture"], each["passed"]) for each in document["captures"]] == [
        (f"{names[0]}.csv", False),
        (f"{names[1]}.csv", True),
    ]


def test_an_export_of_only_a_database_is_named_as_one(tmp_path):
    tables = rank(tmp_path) / "ASCEND_PROFILER_OUTPUT"
    (tables / "kernel_details.csv").rename(tables / "ascend_pytorch_profiler_0.db")
    assert "does not read databases such as ascend_pytorch_profiler_0.db" in prof("summary", tables.parent).stderr


def test_control_tasks_in_an_older_table_are_no_ops(tmp_path):
    text = "Model ID,Op Name,Task Start Time(us),Task Duration(us)\n-1,N/A,1,1\n4294967295,N/A,5,2\n"
    assert read_profile(rank(tmp_path, text=text)).ops["duration_ns"].to_list() == [2000]


def test_raw_records_come_before_tables(tmp_path, write):
    folder = rank(tmp_path / "run", 3)
    write([KernelRecord("raw", "K", 1000)]).rename(folder / "PROF_1")
    raw, tables = read_profile(folder), read_profile(folder / "ASCEND_PROFILER_OUTPUT")
    assert (raw.ops["name"].to_list(), raw.rank, tables.ops.height, tables.rank) == (["raw"], 3, 3, 3)
    shutil.copytree(folder / "ASCEND_PROFILER_OUTPUT", tmp_path / "run/copies")
    assert not read_profile(tmp_path / "run").exported
    for side in ("host", "device_0"):
        shutil.rmtree(folder / "PROF_1" / side / "data")
    assert read_profile(folder).exported


def test_ranks_stand_side_by_side(tmp_path):
    rank(tmp_path / "run", 0)
    rank(tmp_path / "run", 1, TABLE.replace("30.5", "12"))
    archive = shutil.make_archive(tmp_path / "run", "zip", tmp_path / "run")
    assert ["mm", "2,3;;4", "30.500", "12.000"] in map(str.split, prof("summary", archive).stdout.splitlines())
    captures = prof_json("summary", archive, "--json")[1]["captures"]
    assert [(each["capture"], each["ops"][0]["duration_ns"]) for each in captures] == [
        ("rank 0", 30500),
        ("rank 1", 12000),
    ]
    for table in ("op_summary", "op_statistic", "elapsed", "gaps", "steps", "collectives"):
        assert prof("summary", archive, "--table", table, "--format=csv").stdout.splitlines()[-1].startswith("rank 1,")
        assert prof("summary", archive, "--table", table, "-o", tmp_path / "a.parquet").exit_code == 0
        assert prof("summary", archive, "--table", table).exit_code == 0
    assert "needs the raw" in prof("summary", archive, "--table", "api_statistic").stderr
    assert prof("trace", f"{archive}/worker_9_ascend_pt").exit_code == 0
    (tmp_path / "run/lost_ascend_pt").mkdir()
    result = prof("summary", tmp_path / "run")
    assert (result.exit_code, "lost_ascend_pt: not read" in result.stderr, "rank 1" in result.stdout) == (2, True, True)


def test_ranks_are_compared_in_pairs(tmp_path):
    renumbered = TABLE.replace("868_0_1", "12_40_1")
    for number, after in enumerate((renumbered, renumbered.replace("30.5", "60"))):
        rank(tmp_path / "before", number), rank(tmp_path / "after", number, after)
    status, document = prof_json("diff", tmp_path / "before", tmp_path / "after", "--json")
    assert (status, [each["passed"] for each in document["captures"]]) == (1, [True, False])
    rank(tmp_path / "before", 2)
    assert prof("diff", tmp_path / "before", tmp_path / "after").exit_code == 2


@pytest.mark.parametrize("table", corpus_cases("profiles*/*/expected/op_summary.csv"))
def test_a_real_table_equals_the_records_it_was_made_from(table):
    status, document = prof_json("diff", table, table.parents[1], "--json", "--threshold=0", "--floor=0.002")
    assert (status, {op["verdict"] for op in document["ops"]}) == (0, {"same"})


@pytest.mark.skipif(not INSIGHT, reason="set NPURIG_MSINSIGHT to a checkout of Ascend/msinsight")
def test_real_steps_take_the_times_that_pytorchs_profiler_gives():
    folders = list(Path(INSIGHT).glob("test/data/pytorch/text/*/*/ASCEND_PROFILER_OUTPUT"))
    assert folders
    for folder in folders:
        (theirs,) = csv.DictReader(io.StringIO((folder / "step_trace_time.csv").read_text()))
        (ours,) = elapsed(read_profile(folder)).filter(step=int(theirs["Step"])).to_dicts()
        names = {"compute": "Computing", "communication": "Communication", "overlap": "Overlapped", "idle": "Free"}
        for name, heading in names.items():
            assert ours[f"{name}_ns"] / 1000 == pytest.approx(float(theirs[heading]), abs=0.1), (folder, name)
