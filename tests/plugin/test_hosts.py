"""Runs spread over xdist socket workers on this machine's loopback address."""

import inspect
import os
import socket
import subprocess
import sys
from contextlib import ExitStack

import pytest
from xdist.dsession import DSession

SERVER = """
import os, socket
from execnet.gateway_base import get_execmodel
from execnet.script import socketserver
socketserver.execmodel = get_execmodel("thread")
socketserver.debug = 0
listener = socket.create_server(("127.0.0.1", 0))
print(listener.getsockname()[1], flush=True)
os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
socketserver.startserver(listener, loop=True)
"""
TESTS = """
import os, pathlib, pytest

@pytest.mark.parametrize("index", range(12))
def test_it(device, index):
    if index == 1:
        os._exit(1)
    pathlib.Path(f"ran-{index}").touch()
    assert device.tensor([index]).read() == index
"""


@pytest.fixture
def host(tmp_path):
    """Starts a host with its own folder and locks, and gives its xdist specification."""
    with ExitStack() as stack:

        def start(name, **variables):
            (tmp_path / name).mkdir()
            (tmp_path / name / "test_mine.py").write_text(TESTS)
            environment = {**os.environ, "NPURIG_LOCK_DIR": str(tmp_path / name), **variables}
            server = subprocess.Popen(
                [sys.executable, "-c", SERVER], cwd=tmp_path / name, env=environment, stdout=subprocess.PIPE
            )
            stack.enter_context(server)
            stack.callback(server.kill)
            return f"--host=socket=127.0.0.1:{int(server.stdout.readline())}//chdir=."

        yield start


def npurig_run(folder, *arguments, **variables):
    command = [sys.executable, "-m", "npurig", "run", *arguments]
    return subprocess.run(
        command, cwd=folder, env={**os.environ, **variables}, capture_output=True, text=True, timeout=300
    )


def test_a_controller_with_no_card_records_what_two_hosts_ran(tmp_path, host):
    target = "embedding/test_dense.py::test_lookup_keeps_every_bit"
    night = npurig_run(
        tmp_path, target, "--device=loopback", host("a"), host("b"), "--record=r", NPURIG_LOOPBACK_CARDS="0"
    )
    assert night.returncode == 0, night.stdout + night.stderr
    assert "22 passed" in night.stdout
    assert all(list((tmp_path / name).glob("*.lock")) for name in "ab")
    assert "22 passed" in npurig_run(tmp_path, target, "--device=replay:r").stdout


def test_a_lost_host_fails_its_test_and_the_other_runs_the_rest(tmp_path, host):
    (tmp_path / "test_mine.py").write_text(TESTS)
    result = npurig_run(tmp_path, "test_mine.py", host("a"), host("b"), "--report=out")
    assert (result.returncode, "1 failed, 11 passed" in result.stdout) == (1, True), result.stdout + result.stderr
    assert len(list(tmp_path.glob("[ab]/ran-*"))) == 11
    assert "crashed while running" in (tmp_path / "out/index.html").read_text("utf-8")


def test_a_host_that_cannot_run_stops_the_run_at_once(tmp_path, host):
    bare = host("b", NPURIG_LOOPBACK_CARDS="0")
    result = npurig_run(tmp_path, "profiling", "--device=loopback", host("a"), bare)
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert f"host {bare.removeprefix('--host=')}: " in result.stderr


def test_a_host_that_does_not_answer_is_named_with_the_cause(tmp_path):
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        result = npurig_run(tmp_path, "profiling", f"--host=socket=127.0.0.1:{deaf.getsockname()[1]}")
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert result.stderr.strip().endswith("Connection refused")


def test_hosts_whose_installations_lack_different_things_do_not_share_a_run(tmp_path, host):
    result = npurig_run(tmp_path, "embedding", "--device=loopback", host("a"), host("b", NPURIG_LOOPBACK_CANN="9.0"))
    assert result.returncode == pytest.ExitCode.USAGE_ERROR
    assert "hosts of one kind" in result.stderr
    assert "without hash-table-operators" in result.stderr


def test_workers_that_cannot_start_are_not_replaced_for_ever(tmp_path):
    (tmp_path / "far").mkdir()
    for folder in (tmp_path, tmp_path / "far"):
        (folder / "test_mine.py").write_text(TESTS)
    (tmp_path / "only_here.om").touch()
    result = npurig_run(tmp_path, "test_mine.py", "--model=only_here.om", "--host=popen", "--host=popen//chdir=far")
    assert result.returncode == pytest.ExitCode.INTERRUPTED, result.stdout + result.stderr
    last = next(line for line in result.stdout.splitlines() if "9 workers were lost" in line)
    assert "popen//chdir=far" in last
    assert "only_here.om does not exist" in last


@pytest.fixture
def host_lost_in_collection(tmp_path, host):
    (tmp_path / "test_mine.py").write_text(TESTS)
    spec = host("lost")
    (tmp_path / "lost/test_mine.py").write_text("import os; os._exit(1)")
    return spec


def test_a_host_lost_before_it_has_collected_is_not_waited_for(tmp_path, host, host_lost_in_collection):
    result = npurig_run(tmp_path, "test_mine.py", host("a"), host_lost_in_collection, "--", "-k", "not [1]")
    assert (result.returncode, "11 passed" in result.stdout) == (0, True), result.stdout + result.stderr
    assert "goes on without it" in result.stdout


def test_losing_the_last_host_is_said_in_words(tmp_path, host_lost_in_collection):
    result = npurig_run(tmp_path, "test_mine.py", host_lost_in_collection)
    assert result.returncode == pytest.ExitCode.INTERRUPTED, result.stdout + result.stderr
    assert "no host is left" in result.stdout


def test_xdist_still_replaces_a_worker_by_the_private_method_that_we_wrap():
    """It has no hook for declining one replacement. If this fails, rewrite `LostHosts` for the new xdist."""
    assert list(inspect.signature(DSession._clone_node).parameters) == ["self", "node"]
    assert "self._clone_node(node)" in inspect.getsource(DSession.worker_errordown)
