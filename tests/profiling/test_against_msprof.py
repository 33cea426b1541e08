"""Huawei's own parser reads what we write and what the suite packs. NPURIG_MSPROF names its checkout."""

import csv
import dataclasses
import json
import os
import shutil
import subprocess
import sys
from decimal import Decimal
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import npurig
from npurig.profiling import read_profile
from npurig.profiling.elapsed import elapsed
from npurig.profiling.writer import ChipRecord, KernelRecord, write_capture
from npurig_suites.profiling import graphs
from npurig_suites.profiling.packed import CHIPS, THREAD, PackedCapture
from npurig_suites.profiling.records import COMMUNICATION, api_event, tensor
from npurig_suites.profiling.tables import TABLES, differences
from npurig_suites.profiling.workloads import random_workload

CHECKOUT = os.environ.get("NPURIG_MSPROF")
pytestmark = pytest.mark.skipif(not CHECKOUT, reason="set NPURIG_MSPROF to a checkout of Ascend/msprof")

PIPES = "0x8,0xa,0x9,0xb,0xc,0xd,0x54,0x55"


def as_python_code_has_them(counters):
    """Where Huawei's two implementations disagree, we follow the C++ core, which a checkout does not build."""
    counters = counters.with_columns(
        pl.col("^aic_l1_write_bw.*$") * 2, pl.col("^aic_l0b_read_bw.*$") / 2, pl.col("^aic_l0c_.*_bw_cube.*$") / 4
    )
    return counters.drop(pl.selectors.matches("_l2_(read|write)_bw"))


def assert_same_tables(capture, tmp_path):
    copy = shutil.copytree(capture, tmp_path / "copy" / capture.name)  # it writes into its input
    script = Path(CHECKOUT, "analysis/msprof/msprof.py")
    subprocess.run([sys.executable, script, "export", "summary", "-dir", copy], check=True, capture_output=True)
    profile = read_profile(capture)
    profile = dataclasses.replace(profile, counters=as_python_code_has_them(profile.counters))
    found = []
    for table in TABLES:
        if table == "op_statistic" and profile.ops["op_type"].is_null().all():
            continue  # level 0 has none
        (path,) = copy.glob(f"mindstudio_profiler_output/{table}_*.csv")
        found += differences(profile, table, [path], python_path=True)
    assert not found, "\n".join(found)
    return profile, copy / "mindstudio_profiler_output"


def exported(folder, table):
    (path,) = folder.glob(f"{table}_*.csv")
    return list(csv.DictReader(path.read_text().splitlines()))


@pytest.mark.parametrize("family", ["910B", "310P", "950", "310B"])
def test_the_emulators_capture(family, tmp_path):
    weight = np.ones((4096, 24), np.float16)
    with npurig.open_device("emulator", soc=family) as device, device.profile(tmp_path) as capture:
        rows = device.ops.embedding(weight, np.arange(3000).reshape(2, 1500))
        device.enqueue("add", rows, rows[0, :1], stream=device.stream())
        device.ops.add(np.ones((3, 5, 7), np.int32), np.ones((5, 1), np.int32))
    assert_same_tables(capture.path, tmp_path)


@pytest.mark.parametrize("chip", CHIPS)
def test_the_suites_packed_records(chip, tmp_path):
    capture, _ = random_workload(tmp_path, chip, np.random.default_rng(0), 60)
    assert_same_tables(capture.write(), tmp_path)


@pytest.mark.parametrize("chip", ["910B", "950"])
def test_a_model_its_steps_and_its_fusions(chip, tmp_path):
    capture = graphs.model_in_steps(tmp_path, chip)
    loop = (graphs.MODEL_START, graphs.ITERATION_END, graphs.ITERATION_END, graphs.MODEL_END)
    for us, number in zip((6000, 6100, 6300, 6350), loop, strict=True):
        graphs.mark(capture, us, number)
    graphs.mark(capture, 7000, 60000, index=50, model=2**32 - 1)
    graphs.mark(capture, 7700, 60001, index=50, model=2**32 - 1)
    profile, folder = assert_same_tables(capture.write(), tmp_path)
    theirs = sorted(exported(folder, "step_trace"), key=lambda row: row["Iteration End(us)"])
    for ours, row in zip(profile.steps.iter_rows(named=True), theirs, strict=True):
        assert (ours["model"] or 2**32 - 1, ours["step"]) == (int(row["Model ID"]), int(row["Iteration ID"]))
        assert ours["end_ns"] - ours["start_ns"] == float(row["Iteration Time(us)"]) * 1000
        for name, heading in {"end": "Iteration End", "forward_start": "FP Start", "backward_end": "BP End"}.items():
            time, cell = ours[f"{name}_ns"], row[f"{heading}(us)"].strip()
            assert cell == "N/A" if time is None else abs(time - Decimal(cell) * 1000) <= 250
    ((model, model_name, name, originals, *sizes),), (row,) = profile.fusions.rows(), exported(folder, "fusion_op")
    assert [row[heading] for heading in ("Model ID", "Fusion Op", "Original Ops")] == [
        str(model),
        name,
        ";".join(originals),
    ]
    assert row.get("Model Name", model_name) == model_name
    assert [float(cell) * 1024 for heading, cell in row.items() if heading.endswith("(KB)")] == sizes


@pytest.mark.parametrize(("chip", "level"), [("910B", 1), ("910B", 0), ("950", 1)])
def test_collectives_and_their_overlap(chip, level, tmp_path):
    capture = graphs.overlapping_collectives(tmp_path, chip, level).write()
    profile, folder = assert_same_tables(capture, tmp_path)
    script = Path(CHECKOUT, "analysis/msprof/msprof.py")
    subprocess.run(
        [sys.executable, script, "export", "timeline", "-dir", folder.parent], check=True, capture_output=True
    )
    events = json.loads(next(folder.glob("msprof_*.json")).read_text())
    (ours,) = elapsed(profile).to_dicts()
    for name, ns in {
        "Computing": ours["compute_ns"],
        "Communication": ours["communication_ns"],
        "Communication(Not Overlapped)": ours["communication_ns"] - ours["overlap_ns"],
        "Free": ours["idle_ns"],
    }.items():
        assert sum(event["dur"] for event in events if event["name"] == name) == pytest.approx(ns / 1000, abs=0.5), name
    theirs = [event["args"] for event in events if "alg_type" in event.get("args", {})]
    assert [(each["alg_type"], each["data_type"], each["count"], each["rank_size"]) for each in theirs] == (
        profile.collectives.select("algorithm", "dtype", "count", "ranks").rows()
    )


def test_a_models_collective_runs_in_every_step(tmp_path):
    capture = PackedCapture(tmp_path)
    graphs.load(capture, 5, 150)
    kernel = capture.issue("Conv", stream=3)
    for task, group in ((101, "world"), (102, "pair")):
        graphs.collective(capture, "hcom_allReduce_", [(5, task, "MEMCPY_ASYNC")], group)
    for start in (1000, 2000):
        capture.run(3, kernel, start)
        capture.run(5, 101, start + 100, entry_type=5)
        capture.run(5, 102, start + 200, entry_type=5)
    assert_same_tables(capture.write(), tmp_path)


def test_rare_records(tmp_path):
    capture = PackedCapture(tmp_path)
    capture.kernel("flagged", hf32=2, lifetime="unaging", tensors=[tensor([]), tensor([3], format_=0x2004)])
    for core in ("WRITE_BACK", "INVALID"):
        capture.kernel("hidden", core=core)
    capture.launch("outer", 200, 210)
    capture.describe("inner", 201, "Inner", tensors=[tensor([7])])
    capture.track(204, 1, 40)
    capture.track(220, 1, 41, binary="direct")
    capture.track(230, 1, 42, "MEMCPY_ASYNC")
    for task in (40, 41, 42):
        capture.run(1, task)
    span = capture.stamp(400), capture.stamp(410)
    capture.add_host("api_event.data", api_event(COMMUNICATION, 1, THREAD, *span, capture.hashed("hcom_allReduce_")))
    assert_same_tables(capture.write(), tmp_path)


@pytest.mark.parametrize(
    ("platform", "group", "events"),
    [
        (1, "PipeUtilization", PIPES),
        (4, "PipeUtilization", PIPES),
        (15, "PipeUtilization", "0x501,0x301,0x1,0x701,0x202,0x203,0x34,0x35,0x714"),
        (5, "ArithmeticUtilization", "0x49,0x4a,0x4b,0x4c,0x4d,0x4e,0x4f"),
        (5, "Memory", "0x15,0x16,0x31,0x32,0xf,0x10,0x12,0x13"),
        (5, "MemoryL0", "0x1b,0x1c,0x21,0x22,0x27,0x28,0x29,0x2a"),
        (5, "MemoryUB", "0x10,0x13,0x37,0x38,0x3d,0x3e,0x43,0x44"),
        (5, "ResourceConflictRatio", "0x64,0x65,0x66"),
        (5, "L2Cache", "0x500,0x502,0x504,0x506,0x508,0x50a"),
    ],
)
def test_counters(platform, group, events, tmp_path):
    rng = np.random.default_rng(0)
    cores = ["AI_CORE", "AI_CORE" if platform < 5 else "AI_VECTOR_CORE"] * 2
    kernels = [
        KernelRecord(
            *(f"k{index}", "K", 50_000, core, index % 2, 3 + 20 * index, [("int8", (4,))], [("int8", (4,))], "aclnnK"),
            cycles=100_003 + index,
            counts=rng.integers(1, 100_000, 10 if platform == 15 else 8),
        )
        for index, core in enumerate(cores)
    ]
    metrics = dict.fromkeys(("ai_core", "aiv"), (group, events))
    assert_same_tables(write_capture(tmp_path, ChipRecord(platform, 8, 16, metrics), kernels), tmp_path)
