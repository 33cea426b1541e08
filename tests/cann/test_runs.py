"""Whole runs, as a user starts them."""

import itertools
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

ROOT = Path(__file__).parents[2]


def start(folder, *arguments):
    command = [sys.executable, "-m", "npurig", "run", *arguments]
    return subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)


def run(folder, *arguments):
    process = start(folder, *arguments)
    return process.communicate()[0], process.returncode


def test_a_fault_a_hang_and_a_segfault_among_200_cases_fail_three(tmp_path, monkeypatch):
    (tmp_path / "test_many.py").write_text("""
import numpy as np, pytest

@pytest.mark.parametrize("n", range(200))
def test_add(device, n):
    assert device.ops.add(np.float32([n]), np.float32([1])) == n + 1
""")
    faults = "507035 aclrtSynchronizeStreamWithTimeout case=[20]; hang aclnnAdd case=[90]; crash aclrtMemcpy case=[150]"
    monkeypatch.setenv("NPURIG_LOOPBACK_FAULTS", faults)
    monkeypatch.setenv("NPURIG_TIMEOUT", "5")
    output, status = run(tmp_path, "test_many.py", "--device", "loopback", "--report", "out", "--rerun-limit", "0")
    assert (status, "3 failed, 197 passed in" in output) == (1, True), output
    cases = ElementTree.parse(tmp_path / "out/junit.xml").iter("testcase")
    causes = {case.get("name"): failure.get("message") for case in cases for failure in case.iter("failure")}
    for number, cause in ((20, "507035 (vector core fault"), (90, "it hung"), (150, "crashed with SIGSEGV")):
        assert cause in causes[f"test_add[{number}]"]


def test_eight_workers_in_two_runs_never_hold_one_of_two_cards_at_once(tmp_path, monkeypatch):
    (tmp_path / "test_hold.py").write_text("""
import os, time, pytest

@pytest.mark.parametrize("n", range(8))
def test_hold(device, n):
    began, field = time.monotonic(), device.empty(1, "int64")
    field.point_to(field)  # each card has addresses of its own
    time.sleep(0.1)
    with open("log", "a") as log:
        print(field.read()[0], began, time.monotonic(), os.getpid(), file=log)
""")
    monkeypatch.setenv("NPURIG_LOOPBACK_CARDS", "2")
    runs = [start(tmp_path, "test_hold.py", "--device", "loopback", "-n", "4") for _ in range(2)]
    for each in runs:
        output = each.communicate()[0]
        assert "8 passed" in output, output
    held = sorted(tuple(map(float, line.split())) for line in (tmp_path / "log").read_text().splitlines())
    assert (len({row[0] for row in held}), len({row[3] for row in held})) == (2, 8)
    assert all(one[2] < other[1] for one, other in itertools.pairwise(held) if one[0] == other[0])


def test_a_user_s_operators_run_in_lockstep_or_are_reported_as_not_compared(tmp_path):
    (tmp_path / "test_mine.py").write_text("""
import numpy as np, npurig

SIGNATURE = "aclnn{}(const aclTensor *x, double alpha, aclTensor *out)"
SCALE = npurig.Operator("scale", SIGNATURE.format("Scale"), outputs={"out": "x"}, body=lambda x, alpha: x * alpha)
OPAQUE = npurig.Operator("opaque", SIGNATURE.format("Opaque"), outputs={"out": "x"})

def test_scale(device):
    assert device.call(SCALE, np.float32([1, 2]), 0.5).tolist() == [0.5, 1]

def test_opaque(device):
    assert device.call(OPAQUE, np.float32([1, 2]), 0.5).shape == (2,)
""")
    output, status = run(tmp_path, "test_mine.py", "--device", "loopback")
    assert (status, "1 commands compared, 1 not compared" in output) == (0, True), output
    assert "no card involved" in output


def test_with_no_cann_a_run_fails_once_and_says_what_it_looked_for(tmp_path, monkeypatch):
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    output, status = run(tmp_path, "--device", "cann", "-n", "2")
    assert status not in (0, 1)
    assert output.count("CANN was not found: looked for lib64/libacl_rt.so") == 1
    assert "Traceback" not in output


def test_the_first_night_checklist_names_tests_that_exist():
    named = set(re.findall(r"`(test_\w+)`", (ROOT / "docs/guides/first-night.md").read_text("utf-8")))
    sources = [*ROOT.glob("suites/**/test_*.py"), *ROOT.glob("tests/**/test_*.py")]
    defined = {name for path in sources for name in re.findall(r"def (test_\w+)", path.read_text("utf-8"))}
    assert named
    assert named - defined == set()
