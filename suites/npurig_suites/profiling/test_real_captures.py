"""Captures from real cards, decoded and compared with the op table that Huawei's parser exports for each."""

import csv
from decimal import Decimal

import pytest

from npurig.profiling import read_profile
from npurig_suites._corpus import corpus_cases

pytestmark = pytest.mark.parametrize("case", corpus_cases("profiles/*"))


def expected_ops(case):
    table = case / "expected" / "op_summary.csv"
    if not table.exists():
        return []  # Huawei's parser exports none when no kernel finished
    with table.open(newline="", encoding="utf-8") as rows:
        return list(csv.DictReader(rows))


def test_ops_are_the_expected_ones_in_order(case):
    columns = {
        "name": "Op Name",
        "op_type": "OP Type",
        "state": "OP State",
        "core": "Task Type",
        "device": "Device_id",
        "stream": "Stream ID",
        "task": "Task ID",
        "context": "Context ID",
    }
    ops = read_profile(case).ops
    decoded = [["N/A" if cell is None else str(cell) for cell in row] for row in ops.select(*columns).iter_rows()]
    expected = expected_ops(case)
    assert decoded == [[row[heading] for heading in columns.values()] for row in expected]
    assert ops["blocks"].fill_null(0).to_list() == [int(row["Block Num"]) for row in expected]


def test_times_are_the_expected_ones(case):
    profile = read_profile(case)
    # Huawei's parser keeps a 310B's timestamps in doubles, which are a quarter of a microsecond apart by now.
    stamp_ns = 250 if profile.family == "310B" else 2
    # It takes waits from doubles on every chip.
    columns = {"start_ns": ("Start Time", stamp_ns), "duration_ns": ("Duration", 2), "wait_ns": ("Wait Time", 250)}
    for op, row in zip(profile.ops.iter_rows(named=True), expected_ops(case), strict=True):
        for column, (heading, allowed_ns) in columns.items():
            expected_ns = Decimal(row[f"Task {heading}(us)"]) * 1000
            assert abs(op[column] - expected_ns) <= allowed_ns, f"{column} of op {op['op']}"


def test_tensors_are_the_expected_ones(case):
    expected = []
    for op, row in enumerate(expected_ops(case)):
        for role in ("Input", "Output"):
            cells = [row[f"{role} {heading}"].strip('"').split(";") for heading in ("Shapes", "Data Types", "Formats")]
            for shape, dtype, layout in zip(*cells, strict=True):
                if dtype != "N/A":
                    expected.append((op, role.lower(), [int(size) for size in shape.split(",") if size], dtype, layout))
    assert read_profile(case).tensors.select("op", "role", "shape", "dtype", "format").rows() == expected
