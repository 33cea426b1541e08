"""`--device simulator` on stand-in libraries. Huawei's own simulator has no part in these."""

import json
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import npurig
from npurig.cann.simulator import simulator_site
from npurig.device import commands
from npurig.device.backend import BackendOptions
from npurig.embedding import DeviceTable, HashTable
from npurig.runtime.opening import describe_backend

CASES = """
import numpy as np, pytest

@pytest.mark.parametrize("n", range(2))
def test_adds(device, n):
    assert device.info.runs_machine_code and not device.info.hardware
    assert device.ops.add(np.float32([1]), np.float32([n])) == 1 + n

def test_profiles(device, tmp_path):
    with device.profile(tmp_path):
        pass
"""


@pytest.fixture(scope="module")
def built(tmp_path_factory):
    build = runpy.run_path(str(Path(__file__).with_name("stand_in_toolkit.py")))["build"]
    return build(tmp_path_factory.mktemp("昇腾 Ascend") / "cann")


@pytest.fixture
def toolkit(built, monkeypatch):
    monkeypatch.setenv("ASCEND_HOME_PATH", str(built))
    monkeypatch.setenv("LD_LIBRARY_PATH", f"{built}/lib64:{built}/devlib")  # as set_env.sh leaves it with no driver
    monkeypatch.delenv("CAMODEL_LOG_PATH", raising=False)
    monkeypatch.delenv("NPURIG_TIMEOUT", raising=False)
    return built


def command(folder, *words):
    return subprocess.run([sys.executable, "-m", "npurig", *words], cwd=folder, capture_output=True, text=True)


@pytest.mark.parametrize("words", [("run", "contract"), ("doctor",)])
def test_with_no_toolkit_it_says_what_it_looked_for(monkeypatch, tmp_path, words):
    monkeypatch.setenv("ASCEND_HOME_PATH", str(tmp_path))
    done = command(tmp_path, *words, "--device", "simulator")
    assert done.returncode
    assert all(part in done.stdout + done.stderr for part in ("tools/simulator", "libascendcl.so", str(tmp_path)))


def test_a_chip_with_no_simulator_names_the_folders_and_the_other_chips(toolkit):
    expected = r"libruntime_camodel\.so .*tools/simulator/dav_2002/lib.*It has Ascend910B3, dav_2201, dav_3510"
    with pytest.raises(npurig.BackendUnavailableError, match=expected):
        npurig.open_device("simulator", soc="310P")


def test_the_links_and_then_the_simulator_come_before_lib64(toolkit):
    path = simulator_site(BackendOptions()).host().environment["LD_LIBRARY_PATH"]
    links, folder, lib64 = map(Path, path.split(":")[:3])
    assert (folder, lib64) == (toolkit / "tools/simulator/dav_3510/lib", toolkit / "lib64")
    assert {link.name: link.readlink() for link in links.iterdir()} == {
        "libruntime.so": folder / "libruntime_camodel.so",
        "libascend_hal.so": folder / "libnpu_drv_camodel.so",
    }


@pytest.mark.parametrize(("soc", "chip"), [("910B", "Ascend910B1"), ("910b3", "Ascend910B3")])
def test_the_chip_chooses_the_folder(toolkit, soc, chip):
    assert describe_backend("simulator", soc=soc).chip.name == chip


def test_the_simulator_has_the_last_word_on_its_chip(toolkit):
    with pytest.raises(npurig.BackendUnavailableError, match=r"910B4 was asked for.* is Ascend910B1"):
        describe_backend("simulator", soc="910B4")


def test_a_card_s_runtime_is_never_taken_for_the_simulator(toolkit, monkeypatch, tmp_path):
    (tmp_path / "preloaded.so").symlink_to(toolkit / "lib64/libruntime.so")
    monkeypatch.setenv("LD_PRELOAD", str(tmp_path / "preloaded.so"))
    with pytest.raises(npurig.BackendUnavailableError, match=r"lib64/libruntime\.so was loaded in place of"):
        npurig.open_device("simulator")


def test_simulators_wait_for_no_lease_and_log_apart(toolkit, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("CAMODEL_LOG_PATH", "kept logs")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "5")
    monkeypatch.setenv("NPURIG_LEASE_TIMEOUT", "1")
    monkeypatch.setenv("NPURIG_LOOPBACK_FAULTS", "crash aclnnAdd")  # the probe runs no operator
    with npurig.open_devices("simulator", 2) as (first, second):
        assert first.info.lockstep
        assert second.tensor(first.tensor([7]).read()).read() == 7
    timeouts = [float(log.read_text()) for log in tmp_path.glob("kept logs/*/core0.dump")]
    assert timeouts == [1800] * 3  # the survey's too
    assert list(tmp_path.iterdir()) == [tmp_path / "kept logs"]


def test_models_and_graphs_are_refused_by_name(toolkit):
    with npurig.open_device("simulator", lockstep=False) as device:
        with pytest.raises(npurig.UnsupportedError, match="offline models"):
            device.execute(commands.LoadModel(1, "a.om", memoryview(b"IMOD")))
        with pytest.raises(npurig.UnsupportedError, match="no GE graph"):
            DeviceTable(device, 4, 2)
        assert HashTable(device, capacity=4, dim=2).route == "host index and dense operators"


def test_two_workers_run_and_skip_by_name_and_so_does_their_replay(toolkit, monkeypatch, tmp_path):
    (tmp_path / "test_mine.py").write_text(CASES)
    (tmp_path / "scratch").mkdir()
    monkeypatch.setenv("TMPDIR", str(tmp_path / "scratch"))
    for words in (("simulator", "-n", "2", "--record", "r.npurec"), ("replay:r.npurec",)):
        done = command(tmp_path, "run", "test_mine.py", "--device", *words)
        assert done.returncode == 0, done.stdout + done.stderr
        assert all(part in done.stdout for part in ("2 passed, 1 skipped", "no profiler", "Huawei's simulator"))
    assert not [*tmp_path.rglob("*.dump"), *tmp_path.glob("scratch/npurig-simulator-*")]


def test_the_doctor_asks_for_no_driver(toolkit, tmp_path):
    done = command(tmp_path, "doctor", "--device", "simulator", "--soc", "910B", "--json")
    statuses = {check["subject"]: check["status"] for check in json.loads(done.stdout)}
    assert done.returncode == 0, done.stdout
    assert "driver" not in statuses
    assert [statuses[subject] for subject in ("simulator", "card 0", "kernels")] == ["ok"] * 3


def test_the_contract_examines_the_simulator_of_the_run_s_chip(toolkit, monkeypatch, tmp_path):
    """An image for a 910B need not have the default chip's simulator."""
    root = shutil.copytree(toolkit, tmp_path / "cann", ignore=shutil.ignore_patterns("dav_3510"))
    monkeypatch.setenv("ASCEND_HOME_PATH", str(root))
    done = command(tmp_path, "run", "contract", "--device", "simulator", "--soc", "910B", "-k", "libraries_load")
    assert "assumptions: 1 held" in done.stdout, done.stdout + done.stderr
