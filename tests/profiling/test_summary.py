import csv
import io
import json
import os

import polars as pl
import pytest
from click.testing import CliRunner

from npurig.cli import main
from npurig.profiling.writer import KernelRecord
from npurig_suites.corpus import corpus_cases

KERNELS = [
    KernelRecord("short", "K", 1000),
    KernelRecord('=f(1,"[red]\x1b")', "@T", 3000, inputs=[("float32", (2, 3))], outputs=[("int64", (6,))]),
]


def summary(*arguments):
    return CliRunner().invoke(main, ["prof", "summary", *map(str, arguments)], catch_exceptions=False)


def rows(text):
    return list(csv.DictReader(io.StringIO(text)))


@pytest.mark.parametrize("table", corpus_cases("profiles/*/expected/op_summary.csv"))
def test_csv_has_huaweis_columns_and_order(table):
    result = summary(table.parents[1], "--format", "csv")
    assert result.exit_code == 0
    ours, theirs = rows(result.stdout), rows(table.read_text())
    assert list(ours[0]) == list(theirs[0])
    assert [(row["Stream ID"], row["Task ID"]) for row in ours] == [
        (row["Stream ID"], row["Task ID"]) for row in theirs
    ]


def test_names_stay_text(write):
    folder = write(KERNELS)
    row = rows(summary(folder, "--format", "CSV").stdout)[1]
    assert (row["Op Name"], row["OP Type"]) == ('\'=f(1,"[red]\ufffd")', "'@T")
    assert '=f(1,"[red]\ufffd")' in summary(folder).stdout


def test_table_puts_the_longest_first(write):
    lines = summary(write(KERNELS)).stdout.split("\n\n")[0].splitlines()
    assert lines[-2].split()[1:] == ["2,3", "1", "3.000", "3.000", "3.000", "75.0%"]
    assert lines[-1].split()[0] == "short"


def test_json_and_parquet_hold_the_same_ops(write, tmp_path):
    folder = write(KERNELS)
    document = json.loads(summary(folder, "--format", "json").stdout)
    assert summary(folder, "-o", tmp_path / "ops.parquet").exit_code == 0
    assert pl.read_parquet(tmp_path / "ops.parquet").to_dicts() == document.pop("ops")
    assert json.loads(pl.read_parquet_metadata(tmp_path / "ops.parquet")["npurig"]) == document
    assert document == {"format": 1, "family": "910B", "synthetic": True, "problems": [], "not_decoded": []}
    first, second = pl.read_parquet(tmp_path / "ops.parquet")["outputs"].to_list()
    assert (first, second[0]["shape"], second[0]["dtype"]) == (None, [6], "INT64")


@pytest.mark.parametrize("kernels", [[], KERNELS], ids=["empty", "two-ops"])
@pytest.mark.parametrize("format_", ["table", "csv", "json"])
def test_synthetic_times_are_labelled(write, format_, kernels):
    result = summary(write(kernels), "--format", format_)
    assert result.exit_code == 0
    assert "synthetic" in result.output


def test_damage_exits_1_and_keeps_the_rest(write):
    folder = write(KERNELS)
    os.truncate(next(folder.rglob("stars_soc*_0")), 250)
    result = summary(folder, "--format", "csv")
    assert (result.exit_code, [row["Op Name"] for row in rows(result.stdout)]) == (1, ["short"])
    assert "at byte 250" in result.stderr


def test_nothing_is_written_into_the_capture(write):
    folder = write(KERNELS)
    before = sorted(folder.rglob("*"))
    assert summary(folder).exit_code == 0
    result = summary(folder, "-o", folder / "host" / "ops.csv")
    assert (result.exit_code, sorted(folder.rglob("*"))) == (2, before)
    assert "inside the capture" in result.stderr
