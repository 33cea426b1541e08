import json
import os
import shutil
import subprocess
import sys
from decimal import Decimal
from types import SimpleNamespace

import pytest
from click.testing import CliRunner

from npurig.cli import main
from npurig.profiling import read_profile, to_csv
from npurig.profiling.writer import KernelRecord
from npurig_suites.corpus import corpus_cases
from npurig_suites.profiling.tables import TABLES, differences


def prof(*arguments):
    return CliRunner().invoke(main, ["prof", *map(str, arguments)], catch_exceptions=False)


def runs(**microseconds):
    return [
        KernelRecord(name, "K", int(1000 * us), call="aclnnK") for name, each in microseconds.items() for us in each
    ]


@pytest.mark.parametrize("case", corpus_cases("profiles*/*"))
def test_check_on_real_captures(case):
    kinds = {"310b_unfinished_kernel": ["unfinished", "empty"], "310b_no_kernel": ["empty"]}
    wanted = {**kinds, "910b_eye": ["impossible-counter"]}.get(case.name, [])
    result = prof("check", case, "--json")
    (report,) = json.loads(result.stdout)["captures"]
    assert ([problem["kind"] for problem in report["problems"]], result.exit_code) == (wanted, int(bool(wanted)))


def test_check_goes_through_every_capture(write, tmp_path):
    whole, cut, unreadable = (write(runs(a=[1, 1])) for _ in range(3))
    assert prof("check", tmp_path).exit_code == 0
    os.truncate(next(cut.rglob("stars_soc*_0")), 200)
    assert prof("check", tmp_path).exit_code == 1
    (unreadable / "host/info.json").write_text("{")
    result = prof("check", tmp_path)
    assert result.exit_code == 2
    assert f"{whole}: 2 op(s), no problem" in result.stdout
    assert "stars_soc.data.0.slice_0 at byte 200" in result.stdout


@pytest.mark.parametrize(
    ("after", "options", "verdicts", "status"),
    [
        (runs(a=[110, 110, 900], b=[1.4]), ["--ignore-elapsed"], {"a": "same", "b": "same"}, 0),
        (runs(a=[110, 110, 900], b=[1.4]), [], {"a": "same", "b": "same"}, 1),
        (runs(a=[111] * 3, b=[1]), [], {"a": "slower", "b": "same"}, 1),
        (runs(a=[111] * 3, b=[1.4]), ["--threshold", "20%", "--floor", "0"], {"a": "same", "b": "slower"}, 1),
        (runs(a=[50] * 3, b=[1]), [], {"a": "faster", "b": "same"}, 0),
        (runs(a=[100] * 4, c=[1]), [], {"a": "more runs", "b": "removed", "c": "added"}, 1),
        (runs(a=[100], c=[1]), ["--times-only"], {"a": "fewer runs", "b": "removed", "c": "added"}, 0),
        (runs(c=[1]), ["--times-only"], {"a": "removed", "b": "removed", "c": "added"}, 1),
        ([], ["--times-only"], {"a": "removed", "b": "removed"}, 1),
    ],
)
def test_diff(write, after, options, verdicts, status):
    arguments = ("diff", write(runs(a=[100] * 3, b=[1])), write(after), *options)
    document = json.loads(prof(*arguments, "--json").stdout)
    assert ({op["name"]: op["verdict"] for op in document["ops"]}, document["passed"]) == (verdicts, not status)
    assert prof(*arguments).exit_code == status


def test_diff_tells_shapes_apart(write):
    before, after = (
        write(
            [
                KernelRecord("k", "K", ns, inputs=[("int8", (size,))])
                for size, ns in ((4, small), (9, 90_000), (9, 90_000))
            ]
        )
        for small in (2000, 3000)
    )
    assert prof("diff", before, after).stdout.splitlines()[2].split() == [
        *("slower", "k", "4", "INT8", "1", "1", "2.000", "3.000", "+50.0%")
    ]


@pytest.mark.parametrize("threshold", ["nan", "-1", "1,5"])
def test_diff_refuses_a_threshold_that_is_no_amount(write, threshold):
    assert prof("diff", write([]), write([]), "--threshold", threshold).exit_code == 2


@pytest.mark.parametrize("case", corpus_cases("profiles/910b_eye"))
def test_diff_between_backends_ignores_times(write, case):
    same, other = (write([KernelRecord("k", "K", 1000, call=call)]) for call in ("aclnnEye", "aclnnAdd"))
    assert prof("diff", same, case).stdout == "Compared by structure only. Passed.\n"
    assert prof("diff", case, other).exit_code == 1


@pytest.mark.parametrize("case", corpus_cases("profiles/910b_eye"))
def test_trace_has_the_spans_of_the_one_exported_on_the_host(case):
    trace = json.loads(prof("trace", case).stdout, parse_float=Decimal)
    origin = Decimal(trace["otherData"]["origin_ns"]) / 1000
    ours = [event for event in trace["traceEvents"] if event["ph"] == "X" and event["name"] != "issue"]
    theirs = json.loads((case / "expected/trace.json").read_text(), parse_float=Decimal)
    theirs = [event for event in theirs if event["ph"] == "X" and event["args"]]
    ours = sorted((e["name"].split()[0], e["tid"], e["ts"] + origin, e["dur"]) for e in ours)
    theirs = sorted((e["name"].split("@")[-1], e["tid"], Decimal(e["ts"]), e["dur"]) for e in theirs)
    for own, other in zip(ours, theirs, strict=True):
        assert own[:2] == other[:2]
        assert own[2:] == pytest.approx(other[2:], abs=Decimal("0.002"))


@pytest.mark.parametrize("count", [0, 3])
def test_each_arrow_joins_a_launch_to_its_kernel(write, count):
    kernels = [KernelRecord(f'"k{index}', "K", 1000, stream=index) for index in range(count)]
    events = json.loads(prof("trace", write(kernels)).stdout)["traceEvents"]
    assert "synthetic" in events[0]["args"]["name"]

    def around(point):
        spans = (e for e in events if e["ph"] == "X" and (e["pid"], e["tid"]) == (point["pid"], point["tid"]))
        return next(e["name"] for e in spans if e["ts"] <= point["ts"] <= e["ts"] + e["dur"])

    starts, ends = ({e["id"]: around(e) for e in events if e["ph"] == phase} for phase in "sf")
    assert [(starts[key], ends[key]) for key in starts] == [(f"launch {k.name}", k.name) for k in kernels]


@pytest.mark.parametrize("table", TABLES)
@pytest.mark.parametrize("count", [0, 2])
def test_every_table_in_every_format(write, tmp_path, table, count):
    folder = write(runs(a=[1] * count))
    height = count if table == "op_summary" or table == "task_time" else min(count, 1 + (table == "api_statistic"))
    assert len(prof("summary", folder, "--table", table, "--format", "csv").stdout.splitlines()) == 1 + height
    *_, rows = json.loads(prof("summary", folder, "--table", table, "--format", "json").stdout).values()
    assert len(rows) == height
    assert prof("summary", folder, "--table", table, "-o", tmp_path / "t.parquet").exit_code == 0
    assert ("100.0%" in prof("summary", folder, "--table", table).stdout) == (count > 0 and table != "api_statistic")


def test_the_format_is_never_guessed(write, tmp_path):
    folder = write(runs(a=[1]))
    assert prof("summary", folder, "--json").stdout == prof("summary", folder, "--format=json").stdout
    assert prof("summary", folder, "--json", "--format=csv").exit_code == 2
    refused = prof("summary", folder, "-o", tmp_path / "a.xlsx")
    assert (refused.exit_code, (tmp_path / "a.xlsx").exists()) == (2, False)
    assert prof("summary", folder, "-o", tmp_path / "a.xlsx", "--format=csv").exit_code == 0


def test_output_in_parts_is_the_same(write, monkeypatch):
    profile = read_profile(write([KernelRecord("k", "K", 1000, inputs=[("int8", (i % 3, 2))] * i) for i in range(8)]))
    whole = to_csv(profile)
    monkeypatch.setattr("npurig.profiling.export.ROWS_PER_PART", 3)
    assert to_csv(profile) == whole
    assert '"""1,2;1,2;1,2;1,2"""' in whole


def test_progress_rises_to_one(write):
    shares = []
    read_profile(write(runs(a=[1])), shares.append)
    assert shares == sorted(shares)
    assert shares[0] < shares[-1] == 1


def test_the_bar_is_drawn_on_a_terminal(write):
    script = (
        "from npurig.cli import profile_output; profile_output._LONG_BYTES = 0; from npurig.cli import main; main()"
    )
    ours, theirs = os.openpty()
    command = [sys.executable, "-c", script, "prof", "summary", write(runs(a=[1])), "--format", "json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=theirs, check=True)
    drawn = os.read(ours, 4096)
    os.close(ours), os.close(theirs)
    assert b"Reading" in drawn
    assert b"100%" in drawn
    assert len(json.loads(done.stdout)["ops"]) == 1


@pytest.mark.parametrize("case", corpus_cases("profiles/910b_div_l1"))
@pytest.mark.parametrize(
    ("old", "new"), [(",0.812000,", ",0.900000,"), (",375.667,", ",375.670,"), (",0.977,", ",0.98,")]
)
def test_the_comparison_sees_a_small_change(case, tmp_path, old, new):
    (tmp_path / "t.csv").write_text((case / "expected/op_summary.csv").read_text().replace(old, new, 1))
    assert differences(read_profile(case), "op_summary", [tmp_path / "t.csv"], python_path=False)


@pytest.mark.parametrize(("error", "count"), [(0, 0), (0.006, 1), (-0.504, 1)])
def test_a_wait_may_differ_by_what_doubles_lose_and_no_more(tmp_path, monkeypatch, error, count):
    """Doubles are 0.25 apart here, so .124 rounds down and .126 up, which is the worst case."""
    first, second = "1700000000000100.124", "1700000000000127.126"
    table = f"""Device_id,Stream ID,Task ID,Task Start Time(us),Task Duration(us),Task Wait Time(us)
0,1,1,{first},20,0
0,1,2,{second},20,{{:.3f}}
"""
    monkeypatch.setattr("npurig_suites.profiling.tables.to_csv", lambda *_: table.format(7.002))
    (tmp_path / "t.csv").write_text(table.format(float(second) - float(first) - 20 + error))
    profile = SimpleNamespace(family="910B")
    assert len(differences(profile, "op_summary", [tmp_path / "t.csv"], python_path=False)) == count


@pytest.mark.parametrize(
    ("table", "change", "found"),
    [
        ("op_summary", lambda lines: [lines[0], lines[2], lines[1], lines[3]], []),
        ("op_summary", lambda lines: [line.replace(",100.0,", ",N/A,") for line in lines], ["and Huawei's is N/A"]),
        ("api_statistic", lambda lines: [line.partition(",")[2] for line in lines], ["has the columns"]),
    ],
)
def test_an_unusual_table_of_huaweis_is_compared_like_any_other(tmp_path, monkeypatch, table, change, found):
    ours = {
        "op_summary": """Device_id,Stream ID,Task ID,Task Start Time(us),Task Duration(us),Task Wait Time(us)
0,1,1,100.0,20,0
0,1,2,127.0,20,7
0,1,3,150.0,20,3""",
        "api_statistic": "Device_id,Level,API Name\nhost,acl,f",
    }[table]
    monkeypatch.setattr("npurig_suites.profiling.tables.to_csv", lambda *_: ours)
    (tmp_path / "t.csv").write_text("\n".join(change(ours.splitlines())))
    sentences = differences(SimpleNamespace(family="910B"), table, [tmp_path / "t.csv"], table == "api_statistic")
    assert all(part in sentence for part, sentence in zip(found, sentences, strict=True))


@pytest.mark.parametrize("case", corpus_cases("profiles/910b_div_l1"))
def test_own_captures_become_cases(case, write, tmp_path):
    (real,) = case.glob("PROF_*")
    exported = shutil.copytree(real, tmp_path / real.name) / "mindstudio_profiler_output"
    exported.mkdir()
    for table in TABLES:
        shutil.copy(case / f"expected/{table}.csv", exported / f"{table}_1.csv")
    write([])
    command = ["pytest", "--pyargs", "npurig_suites.profiling.test_own_captures", f"--npu-profile={tmp_path}"]
    done = subprocess.run([sys.executable, "-m", *command], capture_output=True, text=True, cwd=tmp_path)
    assert "1 failed, 2 passed, 1 skipped" in done.stdout
    assert "empty: no kernel finished" in done.stdout
