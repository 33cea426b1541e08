"""Neither a capture nor one of its files goes missing unnoticed."""

import json
import shutil

import pytest
from click.testing import CliRunner

from npurig.cli import main
from npurig.profiling import read_profile, to_csv
from npurig.profiling.writer import KernelRecord
from npurig_suites.corpus import corpus_cases
from npurig_suites.profiling.packed import PackedCapture, kinds

KERNELS = [KernelRecord("k", "K", 1000)]


def check(folder):
    result = CliRunner().invoke(main, ["prof", "check", str(folder), "--json"], catch_exceptions=False)
    document = json.loads(result.stdout)
    return result.exit_code, *([each["path"] for each in document[key]] for key in ("captures", "not_checked"))


def test_captures_are_found_under_any_name_at_any_depth_and_behind_links(write, tmp_path):
    top = tmp_path / "PROF_all"
    (top / "a/b/c/d/e").mkdir(parents=True)
    deep = write(KERNELS).rename(top / "a/b/c/d/e/renamed")
    (top / "link").symlink_to(write(KERNELS))
    (top / "up").symlink_to(tmp_path)
    assert check(top) == (0, [str(deep), str(top / "link")], [])


@pytest.mark.parametrize("kind", ["partial", "empty", "archive", "broken link"])
def test_what_cannot_be_checked_is_named(write, tmp_path, kind):
    whole, other = write(KERNELS), tmp_path / "PROF_other"
    whole.with_suffix(".zip").touch()  # it has been unpacked
    if kind == "partial":
        other = write(KERNELS).rename(tmp_path / "copy")
        for path in other.glob("*/info.json*"):
            path.unlink()
    elif kind == "empty":
        other.mkdir()
    elif kind == "archive":
        other = other.with_suffix(".tar.gz")
        other.touch()
    else:
        other.symlink_to("nowhere")
    assert check(tmp_path) == (2, [str(whole)], [str(other)])


@pytest.mark.parametrize("whole_file", [True, False])
@pytest.mark.parametrize("stem", ["ffts_profile", "node_basic_info", "tensor_info", "api_event", "type_info_dic"])
def test_a_lost_file_or_last_slice_is_noticed(tmp_path, stem, whole_file):
    capture = PackedCapture(tmp_path, metrics={"aiv": ("Custom", (1,)), "ai_core": ("Custom", (1,))})
    for _ in range(2):
        lengths = {name: len(data) for name, data in capture.data.items()}
        capture.count(capture.kernel("k", call="aclnnK"), 100, [1] * 8)
    assert kinds(capture.read()) == []
    (path,) = capture.folder.glob(f"*/data/*{stem}*")
    if whole_file:
        path.unlink()
    else:
        data = path.read_bytes()
        name = path.relative_to(capture.folder).with_suffix("").as_posix()
        path.write_bytes(data[: lengths.get(name) or data.rindex(b"\n", 0, -1) + 1])
    problems = read_profile(capture.folder).problems
    assert [stem in each.file for each in problems if each.kind == "missing-file"] == [True]


@pytest.mark.parametrize(("core", "mode"), [("AI_CPU", "task-based"), ("AI_CORE", "sample-based")])
def test_counters_are_not_demanded_where_none_are_written(tmp_path, core, mode):
    capture = PackedCapture(tmp_path, metrics={"ai_core": ("Custom", (1,))})
    capture.files["device_0/sample.json"]["ai_core_profiling_mode"] = mode
    capture.kernel("k", core=core)
    assert kinds(capture.read()) == []


@pytest.mark.parametrize("case", corpus_cases("profiles/310b_addcmul") + corpus_cases("profiles/910b_pypto_mix"))
def test_no_file_of_a_real_capture_changes_the_ops_unnoticed(case, tmp_path):
    folder = shutil.copytree(next(case.glob("PROF_*")), tmp_path / "copy")
    whole = to_csv(read_profile(folder))
    for done in folder.glob("*/data/*.done"):
        done.unlink()
    for path in list(folder.glob("*/data/*")):
        aside = path.rename(tmp_path / "aside")
        profile = read_profile(folder)
        assert profile.problems or to_csv(profile) == whole, path.name
        aside.rename(path)


def test_a_type_is_not_said_to_be_absent_where_types_are_not_recorded(tmp_path):
    capture = PackedCapture(tmp_path, level=0)
    capture.kernel("trans_TransData_1")
    profile = capture.read()
    profile.assert_not_ran("Cast")
    profile.assert_ran("*TransData*", times=1)
    with pytest.raises(AssertionError, match="level 0 records no types"):
        profile.assert_not_ran("TransData")


def test_an_op_that_a_models_run_launches_belongs_to_it(tmp_path):
    capture = PackedCapture(tmp_path)
    capture.api("ModelExecute", 5, 50, level=15000)
    capture.kernel("k")
    assert to_csv(capture.read()).splitlines()[1].startswith("0,0,")
