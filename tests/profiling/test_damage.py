import contextlib
import os
import shutil

import numpy as np
import pytest

from npurig.device.errors import InputError
from npurig.profiling import read_profile, to_csv
from npurig.profiling.writer import KernelRecord
from npurig_suites.corpus import corpus_cases

NAMES = [f"k{index}" for index in range(8)]


@pytest.fixture
def folder(write):
    return write([KernelRecord(name, "K", 1000, inputs=[("int8", (4,))], call="aclnnK") for name in NAMES])


def drop_done_files(folder):
    for path in folder.rglob("*.done"):
        path.unlink()


@pytest.mark.parametrize("done_files", [True, False])
def test_a_cut_in_any_data_file_is_reported(folder, done_files):
    if not done_files:
        drop_done_files(folder)
    paths = list(folder.rglob("*.slice_0"))
    assert len(paths) == 7
    for path in paths:
        whole = path.read_bytes()
        path.write_bytes(whole[:-3])
        profile = read_profile(folder)
        assert profile.ops["name"].to_list()[:7] == NAMES[:7]
        assert ("truncated", path.relative_to(folder).as_posix()) in [(p.kind, p.file) for p in profile.problems]
        path.write_bytes(whole)


def test_a_cut_log_of_flips_loses_no_op(write, monkeypatch):
    monkeypatch.setattr("npurig.profiling.writer._IDS_PER_BATCH", 3)
    folder = write([KernelRecord(name, "K", 1000) for name in NAMES])
    os.truncate(next(folder.rglob("ts_track*_0")), 30)
    profile = read_profile(folder)
    assert profile.ops["name"].to_list() == NAMES
    assert [problem.kind for problem in profile.problems] == ["truncated"]


@pytest.mark.parametrize("case", corpus_cases("profiles/910b_pypto_mix"))
def test_ten_bytes_off_any_real_file_cost_at_most_one_op(case, tmp_path):
    folder = shutil.copytree(next(case.glob("PROF_*")), tmp_path / "copy", copy_function=shutil.copyfile)
    columns = ("stream", "task", "start_ns", "duration_ns")
    ops = set(read_profile(folder).ops.select(columns).rows())
    for path in folder.rglob("*.slice_0"):
        whole = path.read_bytes()
        path.write_bytes(whole[:-10])
        profile = read_profile(folder)
        assert len(ops ^ set(profile.ops.select(columns).rows())) <= 1, path.name
        assert ("truncated", path.relative_to(folder).as_posix()) in [(p.kind, p.file) for p in profile.problems]
        path.write_bytes(whole)


@pytest.mark.parametrize("stem", ["task_track", "stars_soc", "hash_dic", "api_event", "type_info_dic"])
def test_a_missing_data_file_is_noticed(folder, stem):
    drop_done_files(folder)
    next(folder.rglob(f"*{stem}*")).unlink()
    assert read_profile(folder).problems


def test_flipped_bytes_give_a_table_or_a_named_error(folder):
    rng = np.random.default_rng(0)
    decoded = 0
    for path in sorted(path for path in folder.rglob("*") if path.is_file() and path.suffix != ".done"):
        whole = path.read_bytes()
        data = np.frombuffer(whole, np.uint8).copy()
        data[rng.integers(0, data.size, 1 + data.size // 20)] ^= 0xA5
        path.write_bytes(data)
        with contextlib.suppress(InputError):
            decoded += to_csv(read_profile(folder)).startswith("Device_id,")
        path.write_bytes(whole)
    assert decoded >= 7  # no data file is needed whole
