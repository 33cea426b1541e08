"""Runs that cannot start, or are stopped."""

import os
import shutil
import signal
import time
from pathlib import Path

import pytest

GREEN = '<testsuites><testsuite><testcase name="yesterday"/></testsuite></testsuites>'
SLOW = """
    import time

    def test_quick(device):
        assert device.tensor([1]).read() == 1

    def test_slow(device):
        open("pipe", "w").close()
        time.sleep(200)
"""
ANNOUNCES = """
    import os

    def pytest_runtest_logstart(nodeid):
        if "slow" in nodeid and "PYTEST_XDIST_WORKER" not in os.environ:  # the controller lags behind its workers
            open("heard", "w").close()
"""


@pytest.fixture
def project(project):
    project.write("test_a.py", "def test_it(device): pass")
    project.write("out/junit.xml", GREEN)
    project.write("out/index.html", "The run passed")
    return project


@pytest.mark.parametrize(
    ("arguments", "status", "why"),
    [
        (["--no-such-flag"], 2, "No such option"),
        (["night.npurec"], 2, "--device replay:night.npurec"),
        (["--size=huge"], 2, "huge"),
        (["--config=missing.yaml"], 2, "missing.yaml: No such file"),
        (["embeding"], 2, "unknown suite or path"),
        (["--device=gpu"], 4, "unknown backend"),
        (["test_a.py", "--", "--no-such-flag"], 4, "unrecognized arguments"),
        (["test_a.py::test_typo"], 4, "not found"),
        (["test_a.py", "-k", "typo"], 5, "no case was selected"),
        (["broken"], 4, "no_such_module"),
    ],
)
def test_a_run_that_cannot_start_leaves_a_red_report_that_says_why(project, arguments, status, why):
    project.write("broken/conftest.py", "import no_such_module")
    assert project.run(*arguments)[0] == status
    assert project.is_red(why)


def test_so_does_plain_pytest(project):
    assert project.finish("pytest", "--npu-device=gpu", "--junitxml=out/junit.xml")[0] == 4
    assert "unknown backend" in project.junit().find(".//error").get("message")


def test_so_does_a_merge(project):
    assert project.finish("npurig", "report", "merge", "missing", "-o", "out")[0] == 2
    assert project.is_red("could not be merged")


def test_a_merge_shows_a_missing_part_beside_the_others(project):
    project.write("test_b.py", "def test_here(device): assert device.tensor([3]).read() == 3")
    assert project.finish("npurig", "run", "test_b.py", "--report=here")[0] == 0
    assert project.finish("npurig", "report", "merge", "here", "absent", "-o", "all")[0] == 2
    assert project.is_red("absent", "all")
    assert "test_here" in (project.path / "all/junit.xml").read_text()


def test_no_chip_keeps_an_older_verdict(project):
    project.profile("{chips: [950, 310P], suites: [test_a.py]}")
    assert project.run("--config=rig.yaml")[0] == 0
    shutil.copytree(project.path / "out", project.path / "yesterday")
    assert project.run("--config=rig.yaml", "--seed=-1")[0] == 4
    assert all(project.is_red("the seed must be", folder) for folder in ("out", "out/Ascend310P3"))
    shutil.copytree(project.path / "yesterday", project.path / "out", dirs_exist_ok=True)
    assert project.run("--config=missing.yaml")[0] == 2
    assert not [page for page in project.path.glob("out/**/*.html") if "The run passed" in page.read_text("utf-8")]


def family(pid):
    children = " ".join(path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/children"))
    return [pid, *(each for child in children.split() for each in family(int(child)))]


def stopped_midway(project, number, *arguments):
    """The status, and those of the run's processes that outlived it."""
    project.write("test_a.py", SLOW)
    project.write("conftest.py", ANNOUNCES)
    project.environment.pop("PYTEST_XDIST_WORKER", None)
    pipes = [project.path / "heard", project.path / "pipe"]
    for pipe in pipes:
        os.mkfifo(pipe)
    with project.start("npurig", "run", "test_a.py", "--device=loopback", "--report=out", *arguments) as process:
        for pipe in pipes:
            pipe.read_text()
        processes, started = family(process.pid), time.monotonic()
        process.send_signal(number)
        process.stdout.read()
    assert len(processes) > 1
    assert time.monotonic() - started < 100, "it waited for the test"
    return process.returncode, [pid for pid in processes if Path(f"/proc/{pid}").exists()]


@pytest.mark.parametrize("profile", ["{}", "{workers: 1}", "{chips: [950, 910B]}"])
def test_sigterm_leaves_a_red_report_and_no_process(project, profile):
    project.profile(profile)
    assert stopped_midway(project, signal.SIGTERM, "--config=rig.yaml") == (2, [])
    assert project.is_red("it was interrupted by SIGTERM")
    assert project.verdicts()["test_quick"] == "passed"


def test_the_replay_of_an_interrupted_night_is_red(project):
    stopped_midway(project, signal.SIGTERM, "--record=night")
    assert project.run("--device=replay:night")[0] == 1
    assert project.is_red("the recorded run did not finish: it was interrupted by SIGTERM, with 1 of 2 cases done")


def test_sigkill_leaves_a_red_report(project):
    stopped_midway(project, signal.SIGKILL)
    assert project.is_red("it is still running, or it was killed")


def test_a_test_s_forked_child_still_ends_on_sigterm(project):
    source = """
        import os, signal

        def test_it():
            if not (pid := os.fork()):
                signal.raise_signal(signal.SIGTERM)
                os._exit(0)
            assert os.waitpid(pid, 0)[1] == signal.SIGTERM
    """
    project.write("test_a.py", source)
    assert project.run("test_a.py")[0] == 0


def test_a_tilde_is_the_home_folder_in_every_path(project):
    project.write("home/test_b.py", "def test_it(device): assert device.tensor([1]).read() == 1")
    project.write("home/rig.yaml", "version: 1\nprofiles: {a: {suites: [~/test_b.py]}}")
    home = str(project.path / "home")
    options = ["--config=~/rig.yaml", "--report=~/out", "--record=~/night", "--model=~/rig.yaml", "--capture=~"]
    assert project.finish("npurig", "run", *options, HOME=home)[0] == 0
    assert project.finish("pytest", "home", "--npu-config=~/rig.yaml", "--npu-device=replay:~/night", HOME=home)[0] == 0
    assert project.finish("npurig", "report", "merge", "~/out", "--output=~/all", HOME=home)[0] == 0
    assert "The run passed" in project.page("home/all")
    assert not (project.path / "~").exists()
