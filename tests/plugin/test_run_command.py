"""`npurig run`, and the report that it writes."""

import re
import shutil
import subprocess
import sys
from xml.etree import ElementTree

import pytest

from npurig.plugin.runner import suites_root

ONE_CASE = "embedding/test_dense.py::test_lookup_keeps_every_bit[bfloat16-int32]"


def npurig_run(folder, *arguments):
    command = [sys.executable, "-m", "npurig", "run", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True)


def test_the_suites_run_from_any_folder_whatever_lies_in_it(tmp_path):
    (tmp_path / "pytest.ini").write_text("[pytest]\naddopts = --no-such-option")
    (tmp_path / "conftest.py").write_text("raise SystemExit(9)")
    result = npurig_run(tmp_path, ONE_CASE, "Kernel-Loading", "--report", "out/报告", "--", "-v")
    assert result.returncode == 0, result.stdout
    assert "PASSED" in result.stdout
    assert "warning" not in result.stdout
    cases = ElementTree.parse(tmp_path / "out/报告/junit.xml").findall(".//property[@name='npu.case']")
    assert {case.get("value").split("/")[0] for case in cases} == {"embedding", "kernel_loading"}
    assert "The run passed" in (tmp_path / "out/报告/index.html").read_text()


def test_a_failure_of_a_user_s_test_reaches_the_page_as_text(tmp_path):
    (tmp_path / "test_mine.py").write_text("def test_it(device):\n    raise ValueError('<script>é</script>')", "utf-8")
    assert npurig_run(tmp_path, "test_mine.py", "--report", "out", "--seed", "3").returncode == 1
    page = (tmp_path / "out/index.html").read_text("utf-8")
    assert "The run failed" in page
    assert "&lt;script&gt;é" in page
    assert "<script>é" not in page
    assert "test_mine.py::test_it --npu-device=emulator --npu-soc=Ascend950PR_9599 --npu-seed=3" in page


def test_a_run_of_skips_is_red_on_the_page_too(tmp_path):
    assert npurig_run(tmp_path, ONE_CASE, "--soc", "310P", "--report", "out").returncode == 1
    page = (tmp_path / "out/index.html").read_text()
    assert "The run failed" in page
    assert "Ascend310P3 lacks the dtype bfloat16" in page


def test_a_mistyped_suite(tmp_path):
    result = npurig_run(tmp_path, "embeding")
    assert (result.returncode, result.stderr) == (
        2,
        "npurig: unknown suite or path 'embeding'; did you mean embedding?\n",
    )


def test_a_folder_of_tests_with_a_suite_s_name_is_not_passed_over(tmp_path):
    (tmp_path / "embedding").mkdir()
    (tmp_path / "embedding/test_mine.py").write_text("def test_it(): assert False")
    assert "both a suite and a path" in npurig_run(tmp_path, "embedding/").stderr
    assert npurig_run(tmp_path, "./embedding").returncode == 1
    assert npurig_run(tmp_path, "suite:embedding", "-k", "zipf").returncode == 0


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["--profile=dev"], "--config"),
        (["add.cpp"], "npurig kernel run"),
        (["profiling", "--device=night.npurec"], "replay:night.npurec"),
    ],
)
def test_a_newcomer_s_slip_gets_a_hint(tmp_path, arguments, hint):
    (tmp_path / "add.cpp").touch()
    (tmp_path / "night.npurec").touch()
    result = npurig_run(tmp_path, *arguments)
    assert result.returncode != 0
    assert hint in result.stderr


def test_a_finding_shows_the_user_s_lines_and_not_npurig_s(tmp_path):
    (tmp_path / "test_mine.py").write_text(
        "import numpy as np\ndef look(device):\n    device.ops.embedding(np.ones((2, 2), 'f4'), np.int64([2]))\n"
        "def test_it(device):\n    look(device)\n"
    )
    short, full = (npurig_run(tmp_path, "test_mine.py", "--", *flags).stdout for flags in ([], ["--full-trace"]))
    assert "out-of-bounds: " in short
    assert "test_mine.py:3: Finding" in short
    assert "runtime/device.py" not in short
    assert "runtime/device.py" in full


def test_a_configuration_that_is_passed_by_is_mentioned(tmp_path):
    assert npurig_run(tmp_path, ONE_CASE).stderr == ""
    (tmp_path / "rig.yaml").write_text("version: 1\ndefault: a\nprofiles: {a: {chips: [310P]}}")
    result = npurig_run(tmp_path, ONE_CASE)
    assert (result.returncode, "Ascend950" in result.stdout) == (0, True)
    assert "add --config rig.yaml" in result.stderr
    assert npurig_run(tmp_path, ONE_CASE, "--config=rig.yaml").stderr == ""


def test_skips_are_counted_by_reason(tmp_path):
    result = npurig_run(tmp_path, "microapi/test_fused.py", "microapi/test_casts.py", "--soc=310P")
    assert (
        len(
            re.findall(r"^skipped \d+: Ascend310P3 lacks the register[^\n]*API[^ ]* \(MicroAPI\)$", result.stdout, re.M)
        )
        == 1
    )
    assert "SKIPPED" not in result.stdout


@pytest.mark.parametrize(("size", "calls"), [("default", "1 1 1"), ("nightly", "10 1 1")])
def test_the_suites_repeat_a_random_case_at_the_nightly_size(tmp_path, size, calls):
    shutil.copy(suites_root() / "conftest.py", tmp_path)
    (tmp_path / "test_mine.py").write_text(
        "draws, scaled, fixed = set(), [], []\n"
        "def test_random(device, rng): draws.add(rng.random())\n"
        "def test_scaled(rng, npu_depth): scaled.append(1)\n"
        "def test_fixed(device): fixed.append(1)\n"
        "def test_last(): print('calls', len(draws), len(scaled), len(fixed))\n"
    )
    assert f"calls {calls}\n" in npurig_run(tmp_path, "test_mine.py", f"--size={size}", "--", "-s").stdout


@pytest.mark.parametrize("workers", ["0", "1"])
def test_pytest_s_private_junit_writer_still_takes_the_run_s_properties(project, workers):
    """Reports are merged by them. If this fails, rewrite `Summary.pytest_sessionfinish` for the new pytest."""
    project.write("test_a.py", "def test_read(device): assert device.tensor([3]).read() == 3")
    project.finish("pytest", "--npu-seed=5", "--junitxml=out/junit.xml", "-n", workers)
    found = {each.get("name"): each.get("value") for each in project.junit().iterfind("testsuite/properties/*")}
    assert (found.get("npu.seed"), found.get("npu.exit_status")) == ("5", "0")


def test_an_option_of_pytest_is_told_where_it_goes(project):
    status, output = project.run("-v")
    assert (status, "Options for pytest go after `--`" in output) == (2, True)
