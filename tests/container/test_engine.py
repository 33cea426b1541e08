"""Real containers. `.ci/containers` builds the images and runs these."""

import io
import os
import signal
import stat
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import docker
import pytest

from npurig.container.cards import give_cards
from npurig.container.job import Job
from npurig.container.run import run_job
from npurig.device.errors import BackendUnavailableError
from npurig.runtime.worker.leases import Card, Pool

EMULATOR = os.environ.get("NPURIG_EMULATOR_IMAGE")
NIGHTLY = os.environ.get("NPURIG_NIGHTLY_IMAGE")
RUN = [sys.executable, "-m", "npurig", "container", "run", f"--image={EMULATOR}"]
ONE_CASE = "embedding/test_dense.py::test_lookup_keeps_every_bit[bfloat16-int32]"

pytestmark = pytest.mark.skipif(not (EMULATOR and NIGHTLY), reason="needs a container engine: run .ci/containers")
as_root = pytest.mark.skipif(os.getuid() != 0, reason="only root can make device files and act as another user")


@pytest.fixture(autouse=True)
def no_container_is_left(work):
    yield
    client = docker.from_env()
    ours = {client.images.get(image).id for image in (EMULATOR, NIGHTLY)}
    assert not [each for each in client.api.containers(all=True) if each["ImageID"] in ours]


def container_run(*arguments):
    return subprocess.run([*RUN, *arguments], capture_output=True, text=True, timeout=300)


def write_test(work, body):
    (work / "test_mine.py").write_text("def test_it(device):\n" + textwrap.indent(textwrap.dedent(body), "    "))


def run_as_another_user(job, monkeypatch):
    job.folder.chmod(0o777)
    job.share(job.folder, writable=True)
    output = io.BytesIO()
    with monkeypatch.context() as patch:
        patch.setattr(os, "getuid", lambda: 4321)
        patch.setattr(os, "getgid", lambda: 4322)
        return run_job(job, output, output), output.getvalue().decode()


def test_a_failing_suite_gives_a_failing_status_and_a_report_on_the_host(work, tmp_path):
    write_test(work, "import npurig\nnpurig.assert_close(device.tensor([1]).read(), [2], rule='exact')")
    result = container_run(ONE_CASE, "test_mine.py", "--report", tmp_path / "elsewhere")
    assert result.returncode == 1, result
    assert "1 failed, 1 passed" in result.stdout
    page = tmp_path / "elsewhere/index.html"
    assert f"report: {page}" in result.stdout
    assert "The run failed" in page.read_text()
    assert page.stat().st_uid == os.getuid()


def test_a_mistake_keeps_its_status_and_its_stream():
    result = container_run("embeding")
    assert (result.returncode, result.stdout) == (2, "")
    assert "embedding" in result.stderr


def test_a_missing_image_is_not_pulled():
    result = container_run("--image", "localhost/npurig-absent")
    assert result.returncode == 2
    assert "npurig container build" in result.stderr


def test_a_recording_from_one_container_replays_in_another(tmp_path):
    recording = tmp_path / "kept/night.npurec"
    assert container_run(ONE_CASE, "--record", recording).returncode == 0
    result = container_run(ONE_CASE, "--device", f"replay:{recording}")
    assert result.returncode == 0, result
    assert "1 passed" in result.stdout


@as_root
def test_the_caller_has_an_account_a_home_and_no_network(work, monkeypatch):
    body = """
        import os, pathlib, pwd
        assert (os.getuid(), os.getgid()) == (4321, 4322)
        assert (pwd.getpwuid(4321).pw_dir, pwd.getpwuid(0).pw_name) == (os.environ["HOME"], "root")
        (pathlib.Path.home() / "cache").mkdir()
        assert pathlib.Path("/proc/net/route").read_text().splitlines()[1:] == []
    """
    write_test(work, body)
    status, output = run_as_another_user(Job(EMULATOR, command=["run", "test_mine.py", "--report=out"]), monkeypatch)
    assert status == 0, output
    assert (work / "out/index.html").stat().st_uid == 4321


@pytest.mark.parametrize("backend", ["emulator", "loopback"])
def test_a_kernel_compiles_with_no_network(work, backend):
    (work / "k.asc").write_text(
        '#include <algorithm>\nextern "C" __global__ __aicore__ void k(__gm__ int* y) { *y = std::max(7, GIVEN); }'
    )
    body = """
        import npurig, pathlib
        assert pathlib.Path("/proc/net/route").read_text().splitlines()[1:] == []
        program = device.compile(pathlib.Path(__file__).with_name("k.asc"), defines={"GIVEN": 42})
        assert device.load(program).run("k", npurig.Out(1, "int32")).tolist() == [42]
    """
    write_test(work, body)
    result = container_run("test_mine.py", "--device", backend)
    assert result.returncode == 0, result
    assert "1 passed" in result.stdout


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM], ids=lambda number: number.name)
def test_an_interrupted_run_streams_its_output_and_leaves_a_report(work, number):
    write_test(work, "import time\nprint('under way', flush=True)\ntime.sleep(200)")
    with start("test_mine.py", "--report", "out", "--", "-s") as process:
        process.send_signal(number)
        assert "KeyboardInterrupt" in process.stdout.read()
    assert process.returncode == pytest.ExitCode.INTERRUPTED
    assert "The run passed" not in (work / "out/index.html").read_text()


def test_a_second_ctrl_c_ends_a_run_that_ignores_the_first(work):
    body = """
        import signal, time
        signal.signal(signal.SIGINT, lambda *_: print("ignored", flush=True))
        print("under way", flush=True)
        time.sleep(200)
    """
    write_test(work, body)
    with start("test_mine.py", "--", "-s") as process:
        process.send_signal(signal.SIGINT)
        assert any("ignored" in line for line in process.stdout)
        time.sleep(0.5)
        process.send_signal(signal.SIGINT)
        assert process.wait(100) != 0


def start(*arguments):
    """Returns once the test has printed. A shell's background job would inherit an ignored SIGINT."""
    process = subprocess.Popen(
        [*RUN, *arguments],
        stdout=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    assert any("under way" in line for line in process.stdout)
    return process


@as_root
def test_a_card_keeps_its_number_and_its_lock_in_a_container(work, npu_host, monkeypatch):
    for path in list(npu_host.glob("dev/*")):  # copies of /dev/null, owned as the driver's files are
        path.unlink()
        os.mknod(path, stat.S_IFCHR, Path(os.devnull).stat().st_rdev)
        path.chmod(0o660)
        os.chown(path, 1000, 1000)
    body = """
        import os, pathlib
        from npurig.cann.host import DEVICE_FILES, visible_cards
        from npurig.cann.install import _describe
        from npurig.runtime.worker.leases import Card, Pool
        cards = visible_cards(os.environ["ASCEND_RT_VISIBLE_DEVICES"], 2, DEVICE_FILES)
        assert cards == (Card(4, 0), Card(10, 1))
        assert Pool("ascend", cards).acquire(1) == [Card(10, 1)]  # the host holds the other
        for name in ("davinci4", "davinci10", "davinci_manager", "devmm_svm", "hisi_hdc"):
            os.close(os.open(DEVICE_FILES / name, os.O_RDWR))
        assert _describe(pathlib.Path("/usr/local/Ascend/cann")).driver_version == "25.2.0"
        assert "CapEff:\\t0000000000000000" in pathlib.Path("/proc/self/status").read_text()
    """
    write_test(work, body)
    job = Job(NIGHTLY, command=["run", "test_mine.py"])
    give_cards(job, "1,2", npu_host)
    on_host = Pool("ascend", [Card(4, 1)])
    on_host.acquire(1)
    status, output = run_as_another_user(job, monkeypatch)
    on_host.release()
    assert status == 0, output


def test_a_container_waits_for_a_card_that_another_has(npu_host, monkeypatch):
    monkeypatch.setenv("NPURIG_LEASE_TIMEOUT", "0.2")
    job = Job(NIGHTLY)
    give_cards(job, None, npu_host)
    other = Pool("container", [Card(4, 0)])
    other.acquire(1)
    with pytest.raises(BackendUnavailableError, match="did not come free"):
        run_job(job, io.BytesIO(), io.BytesIO())
    other.release()


def test_the_nightly_image_never_falls_back_to_the_emulator():
    output = io.BytesIO()
    assert run_job(Job(NIGHTLY), output, output) == pytest.ExitCode.USAGE_ERROR
    assert b"CANN was not found" in output.getvalue()
