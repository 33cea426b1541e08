"""Runs spread over ssh. Each host is an sshd that the test starts on 127.0.0.1, with keys and settings of its own."""

import getpass
import os
import re
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

import execnet
import pytest

from npurig.plugin.ssh import limit_waits

SSHD = shutil.which("sshd", path=f"{os.environ['PATH']}:/usr/sbin")
pytestmark = [
    pytest.mark.skipif(not (SSHD and shutil.which("ssh")), reason="needs sshd and ssh, from openssh-server"),
    pytest.mark.skipif(os.geteuid() == 0 and not Path("/run/sshd").is_dir(), reason="as root, sshd needs /run/sshd"),
]
TESTS = """
import os, pathlib, time, numpy as np, pytest

@pytest.mark.parametrize("index", range(8))
def test_it(device, index):
    assert os.environ["SSH_CONNECTION"].startswith("127.0.0.1 ")
    pathlib.Path(f"ran-{index}").touch()
    if pathlib.Path("doomed").exists():
        time.sleep(120)
    assert device.ops.add(np.float32([index]), np.float32([1])) == index + 1
"""


def family_of(pid):
    """A process that this test started, and its descendants."""
    found = [pid]
    for parent in found:
        for children in Path(f"/proc/{parent}/task").glob("*/children"):
            with suppress(OSError):
                found += map(int, children.read_text().split())
    return found


def send(pids, number):
    for pid in pids:
        with suppress(ProcessLookupError):
            os.kill(pid, number)


def wait_for(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Hosts:
    def __init__(self, folder, stack):
        self.folder, self.stack, self.servers = folder, stack, {}
        for key in ("host_key", "user_key"):
            subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", folder / key], check=True)
        (folder / "known_hosts").write_text(f"ours {(folder / 'host_key.pub').read_text()}")
        self.config = folder / "ssh_config"
        self.config.write_text(
            f"HostName 127.0.0.1\nUser {getpass.getuser()}\nIdentityFile {folder}/user_key\nIdentitiesOnly yes\n"
            f"IdentityAgent none\nHostKeyAlias ours\nUserKnownHostsFile {folder}/known_hosts\n"
            "GlobalKnownHostsFile /dev/null\nPasswordAuthentication no\nKbdInteractiveAuthentication no\n"
        )

    def start(self, name, *client_settings):
        """Gives the flag that names the host."""
        home = self.folder / name
        home.mkdir()
        (home / "test_mine.py").write_text(TESTS)
        with socket.create_server(("127.0.0.1", 0)) as free:
            port = free.getsockname()[1]
        cache = os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache"
        (home / "sshd_config").write_text(
            f"ListenAddress 127.0.0.1:{port}\nHostKey {self.folder}/host_key\nPidFile none\nStrictModes no\n"
            f"AuthorizedKeysFile {self.folder}/user_key.pub\nAuthenticationMethods publickey\nUsePAM no\n"
            "PermitUserRC no\nDisableForwarding yes\n"
            f"SetEnv HOME={home} NPURIG_LOCK_DIR={home} XDG_CACHE_HOME={cache}\n"
        )
        server = self.servers[name] = subprocess.Popen([SSHD, "-D", "-f", home / "sshd_config", "-E", home / "log"])
        self.stack.enter_context(server)
        self.stack.callback(lambda: send(family_of(server.pid), signal.SIGKILL))
        wait_for(lambda: server.poll() is not None or "listening" in self.log(name))
        assert server.poll() is None, self.log(name)
        with self.config.open("a") as config:
            print(f"Host {name}", f"Port {port}", *client_settings, sep="\n", file=config)
        return f"--host=ssh={name}//ssh_config={self.config}//python={sys.executable}//chdir={home}"

    def log(self, name):
        log = self.folder / name / "log"
        return log.read_text() if log.exists() else ""

    def ran_on(self, name):
        return len(list((self.folder / name).glob("ran-*")))


@pytest.fixture
def hosts(project, tmp_path_factory):
    project.write("test_mine.py", TESTS)
    with ExitStack() as stack:
        yield Hosts(tmp_path_factory.mktemp("ssh"), stack)


def test_a_controller_with_no_card_gets_the_report_and_the_recording_of_two_hosts(project, hosts):
    shipped = "embedding/test_dense.py::test_lookup_keeps_every_bit"
    flags = "--device=loopback", "--seed=random", "--record=night", hosts.start("a"), hosts.start("b")
    status, output = project.run(
        "test_mine.py", shipped, *flags, "--", "--ignore-glob=*tensorflow*", NPURIG_LOOPBACK_CARDS="0"
    )
    assert (status, "30 passed" in output) == (0, True), output
    assert all(list((hosts.folder / name).glob("*.lock")) for name in "ab")
    assert "The run passed" in project.page()
    assert "22 passed" in project.run(shipped, "--device=replay:night")[1]


@pytest.mark.parametrize("loss", [signal.SIGKILL, signal.SIGSTOP], ids=["it hangs up", "it falls silent"])
def test_a_lost_host_fails_its_case_and_the_other_runs_the_rest(project, hosts, loss):
    impatient = ("ServerAliveInterval 1", "ConnectTimeout 3") if loss == signal.SIGSTOP else ()
    flags = hosts.start("a"), hosts.start("b", *impatient)
    (hosts.folder / "b/doomed").touch()
    with project.start("npurig", "run", "test_mine.py", "--report=out", *flags) as run:
        try:
            wait_for(lambda: hosts.ran_on("b") or run.poll() is not None)
            if loss == signal.SIGSTOP:  # by now the other host has done its share, and its worker has been sent home
                wait_for(lambda: hosts.ran_on("a") == 6 or run.poll() is not None)
            send(family_of(hosts.servers["b"].pid), loss)
            output = run.communicate(timeout=100)[0]
        finally:
            run.kill()
    assert (run.returncode, "1 failed, 7 passed" in output, hosts.ran_on("a")) == (1, True, 7), output
    assert "or its host was lost: ssh=b//" in project.page()
    assert re.search(r"host ssh=b//\S+ is unreachable", project.page())


def test_a_host_that_refuses_the_key_stops_the_run_at_once(project, hosts):
    status, output = project.run("test_mine.py", hosts.start("a", "PubkeyAuthentication no"))
    assert (status, "Permission denied" in output, "Traceback" in output) == (4, True, False), output
    assert project.is_red("the host cannot be reached")


def test_ssh_gets_the_time_limits_that_the_user_has_not_set(tmp_path):
    (tmp_path / "config").write_text("Host *\nHostName 127.0.0.1\nHost patient\nConnectTimeout 900")

    def limits(host):
        words = limit_waits(execnet.XSpec(f"ssh={host}//ssh_config={tmp_path}/config")).ssh.split()
        shown = subprocess.check_output(["ssh", "-G", "-F", tmp_path / "config", *words], text=True)
        return dict(re.findall(r"^(serveraliveinterval|connecttimeout) (.*)", shown, re.MULTILINE))

    assert limits("-p 2222 plain") == {"serveraliveinterval": "20", "connecttimeout": "30"}
    assert limits("patient") == {"serveraliveinterval": "20", "connecttimeout": "900"}
