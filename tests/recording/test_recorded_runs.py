"""Recording and replaying whole runs."""

import re
import shlex

import pytest

SUITE = """
import os, signal, sys
import numpy as np, pytest, npurig

def double(x):
    result = 2 * x
    if "npurig.runtime.worker.serve" in sys.modules and os.environ.get("PLANT"):  # only in the card's worker
        result[3] = 0
    return result

DOUBLE = npurig.Operator("double", "aclnnDouble(aclTensor *x, aclTensor *y)", outputs={"y": "x"}, body=double)

@pytest.mark.parametrize("rows", [5, 6])
def test_add(device, rng, rows):
    x = rng.standard_normal((rows, int(os.environ.get(f"WIDTH_{rows}", 4))), np.float32)
    npurig.assert_close(device.ops.add(x, x), 2 * x)

def test_double(device, rng):
    if os.environ.get("DIE"):
        os.kill(os.getpid(), signal.SIGKILL)
    device.call(DOUBLE, rng.standard_normal((8, 4), np.float32))
"""


@pytest.fixture
def run(pytester, monkeypatch):
    pytester.makepyfile(test_night=SUITE)

    def run(*arguments, **variables):
        with monkeypatch.context() as patch:
            for name, value in variables.items():
                patch.setenv(name, value)
            return pytester.runpytest_subprocess("-p", "no:hypothesispytest", "--npu-rerun-limit=0", "-rsx", *arguments)

    return run


def test_a_wrong_result_of_the_night_fails_in_replay_at_the_same_command(run):
    night = run(
        "--npu-device=loopback", "--npu-soc=910B", "--npu-seed=9", "--npu-record=night.npurec", "-n2", PLANT="1"
    )
    night.assert_outcomes(passed=2, failed=1)
    command = night.outlines[next(at for at, line in enumerate(night.outlines) if "with no card" in line) + 1]
    day = run(*shlex.split(command.partition("pytest ")[2]))
    day.assert_outcomes(failed=1)
    day.stdout.fnmatch_lines(["*backend replay (recorded on loopback, *chip Ascend910B1*seed 9", "*whole row 3*"])
    steps = [re.search(r"Divergence: (step \d+, double.*)", result.stdout.str())[1] for result in (night, day)]
    assert steps[0] == steps[1]
    assert run("--npu-device=replay:night.npurec", "--npu-seed=1").ret == pytest.ExitCode.USAGE_ERROR


def test_a_killed_run_keeps_its_finished_tests_and_a_changed_test_is_stale(run):
    assert run("--npu-record=r", DIE="1").ret < 0
    day = run("--npu-device=replay:r", WIDTH_6="9")
    day.assert_outcomes(passed=1, skipped=2)
    assert day.ret == pytest.ExitCode.TESTS_FAILED
    for line in (
        "this run fails, because the recorded run did not finish: it was killed*",
        "stale: 2 cases *",
        "*stale: the recording does not hold this test. On the emulator alone it passes",
        "*stale: *Allocate.nbytes differs*",
    ):
        day.stdout.fnmatch_lines([line])
    day.stdout.fnmatch_lines(["the recording holds 2 cases:", "  test_*.py::test_*", "collected *"])
    all_stale = run("--npu-device=replay:r", WIDTH_5="9", WIDTH_6="9")
    assert all_stale.ret == pytest.ExitCode.TESTS_FAILED
    all_stale.stdout.fnmatch_lines(["nothing was replayed*", "the recording holds 2 cases:", "  test_*.py::test_*"])


def test_a_known_divergence_is_expected_until_it_passes(pytester, run):
    pytester.makefile(
        ".yaml",
        rig="""
        version: 2
        profiles:
          nightly:
            device: loopback
            known_divergences:
              - {case: "*::test_double", reason: row 3 is lost, chips: [950], command: double, max_ulp: any}
              - {case: "*::test_add", reason: only elsewhere, chips: [310P]}
        """,
    )
    known = run("--npu-config=rig.yaml", "-n1", PLANT="1")
    known.assert_outcomes(passed=2, xfailed=1)
    known.stdout.fnmatch_lines(["XFAIL *known divergence: row 3 is lost"])
    run("--npu-config=rig.yaml").assert_outcomes(passed=2, failed=1)
    run("--npu-config=rig.yaml", "--npu-device=emulator").assert_outcomes(passed=3)


def test_a_replay_cannot_be_recorded_over_itself(pytester, run):
    run("--npu-record=r")
    before = (pytester.path / "r").read_bytes()
    result = run("--npu-device=replay:r", "--npu-record=r")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert "a replay cannot be recorded" in result.stderr.str()
    assert (pytester.path / "r").read_bytes() == before


def test_a_recording_that_cannot_grow_stops_the_run_with_a_message(pytester):
    pytester.makepyfile("import os\ndef test_one(device): pass\ndef test_two(device): os.remove('night')")
    result = pytester.runpytest_subprocess("--npu-record=night")
    assert result.ret == pytest.ExitCode.USAGE_ERROR
    assert f"cannot add to the recording {pytester.path / 'night'}" in result.stdout.str()
    assert "INTERNALERROR" not in result.stdout.str()
