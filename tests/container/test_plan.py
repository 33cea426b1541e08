"""What a container would be given. These need no engine."""

import functools
import io
import os
import tarfile
from pathlib import Path

import pytest
from click.testing import CliRunner

from npurig.cli import main
from npurig.cli.commands import run as plain
from npurig.cli.commands.container import run
from npurig.config import load_profile
from npurig.container import build
from npurig.container.cards import give_cards
from npurig.container.job import Job, Share
from npurig.container.run import settings
from npurig.device.errors import BackendUnavailableError, InputError

CHECKOUT = Path(__file__).parents[2]


def plan(*arguments):
    return run.plan(run.command.make_context("run", list(map(str, arguments))).params)


def test_a_950_s_folders_of_devices_are_given_node_by_node(npu_host):
    (npu_host / "dev/devmm_svm").unlink()
    nodes = ["ummu/tid", "uburma/udma0", "uburma/udma1"]
    for name in nodes:
        (npu_host / "dev" / name).parent.mkdir(exist_ok=True)
        (npu_host / "dev" / name).touch()
    job = Job("image")
    give_cards(job, "0", npu_host)
    names = ["davinci2", "davinci_manager", "hisi_hdc", *nodes]
    assert job.devices == {Path("/dev", name): npu_host / "dev" / name for name in names}


def test_a_mounted_folder_of_devices_gives_its_devices(tmp_path):
    (tmp_path / "nodes").mkdir()
    (tmp_path / "nodes/first").symlink_to(os.devnull)
    job = Job("image")
    job.share(tmp_path / "nodes")
    assert (job.devices, job.shares) == ({tmp_path / "nodes/first": Path(os.devnull)}, {})


def test_the_run_inside_gets_the_arguments_of_the_run_outside(work):
    (work / "a.om").touch()
    words = ["microapi", "-n", "2", "-k", "-x or y", "--seed", "0", "--model", "a.om", "--model", "a.om"]
    words += ["--report", "out", "--soc", "910B", "--", "-v", "--maxfail", "1"]
    job = plan("--image", "mine", *words)
    assert plain.command.make_context("run", job.command[1:]).params == plain.command.make_context("run", words).params
    assert (job.image, job.shares, job.devices) == ("mine", {work: Share(work, writable=True)}, {})


def test_inputs_elsewhere_are_read_only_and_outputs_are_writable(work, tmp_path, monkeypatch):
    for name in ("corpus", "tests", "data"):
        (tmp_path / name).mkdir()
    (tmp_path / "tests/test_a.py").touch()
    (tmp_path / "data/night.npurec").touch()
    (work / "link").symlink_to(tmp_path / "data/night.npurec")
    monkeypatch.setenv("NPURIG_CORPUS", "../corpus")
    job = plan("../tests/test_a.py::test_x", "--device", "replay:link", "--report", "../out", "--record", "../rec/a")
    writable = {str(place.relative_to(tmp_path)): share.writable for place, share in job.shares.items()}
    assert writable == {work.name: True, "out": True, "rec": True} | dict.fromkeys(
        ["corpus", "tests", "data/night.npurec"], False
    )
    assert job.environment["NPURIG_CORPUS"] == str(tmp_path / "corpus")
    assert {f"replay:{tmp_path}/data/night.npurec", f"{tmp_path}/tests/test_a.py::test_x"} < set(job.command)


def test_a_tilde_is_the_home_folder(work, tmp_path, monkeypatch):
    home = tmp_path / "home"
    (home / "tests").mkdir(parents=True)
    (home / "a.om").touch()
    monkeypatch.setenv("HOME", str(home))
    job = plan("~/tests", "--report=~/out", "--record=~/rec/a", "--model=~/a.om", "--mount=~/a.om")
    assert {str(home / name) for name in ("tests", "out", "rec/a", "a.om")} < set(job.command)
    assert not (work / "~").exists()


@pytest.mark.parametrize(
    ("arguments", "status", "why"),
    [
        ([], 137, "its container ended with status 137"),
        (["--mount=missing"], 2, "missing does not exist"),
        (["--size=huge"], 2, "huge"),
    ],
)
def test_a_container_that_leaves_no_results_leaves_a_red_report(work, monkeypatch, arguments, status, why):
    monkeypatch.setattr(run, "run_job", lambda *_: 137)
    (work / "out").mkdir()
    (work / "out/index.html").write_text("The run passed")
    assert CliRunner().invoke(main, ["container", "run", "--report=out", *arguments]).exit_code == status
    page = (work / "out/index.html").read_text("utf-8")
    assert ("The run failed" in page, why in page) == (True, True)


def test_only_npurig_s_variables_and_named_ones_enter(work, monkeypatch):
    for name in ("NPURIG_TIMEOUT", "NAMED", "PRIVATE"):
        monkeypatch.setenv(name, "7")
    environment = plan("-e", "NAMED", "-e", "A=b=c").environment
    del environment["NPURIG_LOCK_DIR"]
    assert environment == {"NPURIG_TIMEOUT": "7", "NAMED": "7", "A": "b=c"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--device", "replay:absent"], "absent does not exist"),
        (["--mount", "/usr"], "would hide its own files"),
        (["-e", "NOT_SET_ANYWHERE"], "neither NAME=VALUE"),
        (["--host", "ssh=npu1"], "runs on one host"),
    ],
)
def test_mistakes_are_named_before_an_engine_is_needed(work, arguments, message):
    with pytest.raises(InputError, match=message):
        plan(*arguments)


@pytest.mark.parametrize("command", ["run", "build"])
def test_no_engine_is_a_message(work, monkeypatch, command):
    monkeypatch.setenv("DOCKER_HOST", "unix://absent.sock")
    result = CliRunner().invoke(main, ["container", command])
    assert result.exit_code == 2
    assert "no container engine answers at unix://absent.sock" in result.stderr


@pytest.mark.parametrize(("variable", "cards"), [(None, [4, 10]), ("0", [2])])
def test_a_card_s_container_gets_the_chosen_cards_the_driver_and_the_locks(
    work, npu_host, monkeypatch, variable, cards
):
    monkeypatch.setattr(run, "give_cards", functools.partial(give_cards, root=npu_host))
    (work / "rig.yaml").write_text("version: 1\nprofiles: {night: {device: cann, cards: [1, 2]}}")
    monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", "")
    with pytest.raises(BackendUnavailableError, match="hides every card"):
        plan("--config", "rig.yaml")
    monkeypatch.delenv("ASCEND_RT_VISIBLE_DEVICES")
    if variable:
        monkeypatch.setenv("ASCEND_RT_VISIBLE_DEVICES", variable)
    job = plan("--config", "rig.yaml", "--report", "out")
    given = settings(job, 1234, 1234)
    names = [*(f"davinci{card}" for card in cards), "davinci_manager", "devmm_svm", "hisi_hdc"]
    assert given["devices"] == [f"{npu_host}/dev/{name}:/dev/{name}:rw" for name in names]
    locks = os.environ["NPURIG_LOCK_DIR"]
    driver = [
        "/srv/hw/driver/lib64",
        "/srv/hw/driver/version.info",
        "/etc/ascend_install.info",
        "/usr/local/bin/npu-smi",
    ]
    read_only = {mount["Target"]: mount["ReadOnly"] for mount in given["mounts"]}
    assert read_only == {str(work): False, locks: False, **dict.fromkeys(driver, True)}
    assert given["environment"] == {
        "NPURIG_LOCK_DIR": locks,
        "ASCEND_RT_VISIBLE_DEVICES": "0,1" if len(cards) == 2 else "0",
        "ASCEND_PROCESS_LOG_PATH": f"{work}/out/cann-logs",
    }
    assert (job.image, given["user"], given["network_mode"]) == ("npurig:nightly", "1234:1234", "none")
    assert not {"privileged", "cap_add", "ipc_mode", "pid_mode"} & set(given)


@pytest.mark.parametrize(
    ("missing", "chosen", "message"),
    [
        ("dev", None, "no /dev/davinciN"),
        ("dev/davinci_manager", None, "no /dev/davinci_manager"),
        ("srv", None, "not in /srv/hw/driver/lib64"),
        ("usr", "3", "names card 3"),
    ],
)
def test_a_host_that_cannot_give_cards_says_why(work, npu_host, missing, chosen, message):
    (npu_host / missing).rename(npu_host / "elsewhere")
    with pytest.raises(BackendUnavailableError, match=message):
        give_cards(Job("image"), chosen, npu_host)


def test_the_context_holds_the_project_and_the_wheels_and_nothing_else(tmp_path):
    (tmp_path / "a-1-py3-none-any.whl").touch(mode=0o600)
    (tmp_path / "notes.txt").touch()
    packed = io.BytesIO()
    build.write_context(packed, tmp_path)
    with tarfile.open(fileobj=io.BytesIO(packed.getvalue())) as archive:
        modes = {member.name: member.mode for member in archive}
    allowed = {line[1:] for line in (CHECKOUT / ".dockerignore").read_text().splitlines() if line.startswith("!")}
    assert {name.split("/")[0] for name in modes} == allowed
    assert {"ci/nightly.Dockerfile", "harness/npurig/report/template/page.css"} < set(modes)
    assert {name: mode for name, mode in modes.items() if name.startswith("wheels/")} == {
        "wheels/a-1-py3-none-any.whl": 0o644
    }
    assert not [name for name in modes if name.endswith(".pyc")]


def test_an_installation_without_the_dockerfiles_says_why_it_cannot_build(tmp_path, monkeypatch):
    monkeypatch.setattr(build, "package_folder", lambda package: tmp_path / package)
    with pytest.raises(InputError, match=r"cannot build an image, because .* lacks ci"):
        build.write_context(io.BytesIO(), None)


def test_the_shipped_profiles():
    dev, ci, nightly, replay = (
        load_profile(CHECKOUT / "ci/rig.yaml", name) for name in (None, "ci", "nightly", "replay")
    )
    assert (dev.device, len(ci.chips), nightly.device, nightly.size) == (None, 3, "cann", "nightly")
    assert all((CHECKOUT / "suites/npurig_suites" / case).exists() for case in nightly.may_not_skip)
    assert replay.known_divergences == nightly.known_divergences
