"""From a red night to a small test: what changed, how steady it is, and commands that a colleague can run."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from click.testing import CliRunner

from npurig.cli import main
from npurig.report.junit import read_runs

LONG = """
import os, sys
import numpy as np, npurig

def shift(x, keys):
    result = x + keys[:, None].astype(x.dtype)
    if "npurig.runtime.worker.serve" in sys.modules and os.environ.get("PLANT") and keys[0] == 347:  # on the card only
        result[3] = 0
    return result

SIGNATURE = "aclnnShift(aclTensor *x, aclTensor *keys, aclTensor *y)"
SHIFT = npurig.Operator("shift", SIGNATURE, outputs={"y": "x"}, body=shift)

def test_long(device, rng):
    x, y = device.tensor(rng.standard_normal((8, 4), np.float32)), device.empty((8, 4), "float32")
    keys = device.empty(8, "int32")
    for index in range(400):
        keys.write(np.arange(8, dtype=np.int32) + index)
        device.enqueue(SHIFT, x, keys, y=y)
        device.synchronize()
        x, y = y, x

def test_short(device):
    assert device.ops.add(np.int32([1]), np.int32([2])) == 3
"""
UNSTEADY = """
import os, pathlib, sys
import numpy as np, npurig

def double(x):
    if "npurig.runtime.worker.serve" in sys.modules and not pathlib.Path("struck").exists():
        pathlib.Path("struck").touch()
        return x
    return 2 * x

DOUBLE = npurig.Operator("double", "aclnnDouble(aclTensor *x, aclTensor *y)", outputs={"y": "x"}, body=double)

def test_once(device):
    device.call(DOUBLE, np.float32([1]))

def test_after_it(device):
    device.call(DOUBLE, np.float32([1]))  # its result was first seen by a rerun, which is not recorded

def test_bad_card(device):
    device.ops.embedding(np.float32([[1]]), np.int32([0]))

def test_no_device():
    assert not "host code"

def test_always(device, tmp_path):
    workers = pathlib.Path(f"/proc/self/task/{os.getpid()}/children").read_text()
    print(workers.strip(), file=open("workers", "a"))
    assert device.ops.add(np.float32([1]), np.float32([2])) == 4
"""
DRAWS = """
import pytest

@pytest.mark.parametrize("index", range(4))
def test_it(device, rng, index):
    print(device.seed, file=open("seeds", "a"))
    device.ops.add(rng.random(4, "float32"), rng.random(4, "float32"))
"""


def npurig(*words):
    return CliRunner().invoke(main, list(map(str, words)))


def cases_of(project):
    return {case.name.partition("::")[2]: case for case in read_runs(project.path / "out")[0].cases}


def as_colleague(command, folder, **variables):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {**os.environ, "PATH": path, "NPURIG_LOCK_DIR": str(folder / "locks"), **variables}
    done = subprocess.run(["sh", "-c", command], cwd=folder, env=environment, capture_output=True, text=True)
    return done.returncode, done.stdout + done.stderr


def test_a_fault_in_one_of_400_commands_is_listed_and_becomes_a_test_of_its_own(project):
    project.write("tests/test_night.py", LONG)
    night = "tests", "--device=loopback", "--soc=910B"
    assert project.run(*night)[0] == 0
    shutil.copytree(project.path / "out", project.path / "before")
    assert project.run(*night, "--record=night.npurec", "--previous=out", PLANT="1")[0] == 1
    assert "It got worse" in project.page()

    diff = npurig("report", "diff", project.path / "before", project.path / "out")
    assert diff.exit_code == 1
    assert re.fullmatch(
        r"newly failing \(1\)\n  tests/test_night.py::test_long: Divergence: step 1047, shift.*\nIt got worse.\n",
        diff.output,
    )
    listed = npurig("recording", "list", project.path / "night.npurec")
    assert listed.exit_code == 1
    assert re.search(r"passed  \S+test_short\nfailed  \S+test_long\n.*step 1047.*\n1 failed, 1 passed", listed.output)

    assert as_colleague(cases_of(project)["test_long"].first("extract"), project.path)[0] == 0
    saved = {path.stem: np.load(path) for path in (project.path / "reproducer").glob("*.npy")}
    assert saved["keys"].tolist() == list(range(347, 355))
    assert np.array_equal(saved["y.expected"], saved["x"] + saved["keys"][:, None].astype(np.float32))
    assert np.flatnonzero((saved["y.actual"] != saved["y.expected"]).any(axis=1)).tolist() == [3]
    alone = "pytest", "reproducer", "--npu-device=loopback", "--npu-soc=910B"
    status, output = project.finish(*alone, PLANT="1")
    assert (status, "whole row 3" in output) == (1, True), output
    status, output = project.finish(*alone)
    assert (status, "1 commands compared" in output) == (0, True), output


def test_a_failure_on_a_card_is_steady_flaky_or_tied_to_that_card(project):
    project.write("test_night.py", UNSTEADY)
    project.write("pyproject.toml", "")  # the usual one turns reruns off, to save time
    variables = {"NPURIG_LOOPBACK_CARDS": "2", "NPURIG_LOOPBACK_FAULTS": "507035 aclnnEmbedding card=1"}
    status, output = project.run("test_night.py", "--device=loopback", "--record=night", **variables)
    assert (status, "4 failed, 1 passed" in output) == (1, True), output
    assert {name: case.first("steadiness") for name, case in cases_of(project).items()} == {
        "test_once": "flaky: it failed 1 of 2 on card 0, and 0 of 1 on card 1",
        "test_after_it": "",
        "test_bad_card": "tied to one card: it failed 3 of 3 on card 1, and 0 of 2 on card 0",
        "test_no_device": "",
        "test_always": "steady: it failed 2 of 2 on card 0, and 1 of 1 on card 1",
    }
    assert len(set((project.path / "workers").read_text().splitlines())) == 3
    assert "test_night.py::test_once: flaky" in output
    assert "flaky: it failed 1 of 2" in npurig("recording", "list", project.path / "night").output
    assert "4 failed, 1 passed" in project.run("--device=replay:night")[1]


def test_a_flaky_case_alone_fails_the_run_and_reruns_have_a_limit(project):
    project.write("test_night.py", UNSTEADY)
    flags = "--device=loopback", "--rerun-limit=1", "-n1"
    status, _ = project.run("test_night.py", "-k", "once or always", *flags, NPURIG_LOOPBACK_CARDS="1")
    once, always = cases_of(project).values()
    assert (status, once.status, always.steadiness) == (1, "failed", "not run again")
    assert once.first("steadiness") == "flaky: it failed 1 of 2 on card 0; there is no other card"


def test_a_random_seed_is_one_for_all_workers_and_is_printed_recorded_and_replayed(project):
    project.write("test_night.py", DRAWS)
    project.profile("{seed: random}")
    _, output = project.run("test_night.py", "--config=rig.yaml", "-n2", "--record=night")
    [seed] = set((project.path / "seeds").read_text().split())
    assert f"seed {seed}\n" in output
    assert read_runs(project.path / "out")[0].properties["seed"] == seed
    assert json.loads(npurig("recording", "list", project.path / "night", "--json").output)["origin"]["seed"] == int(
        seed
    )
    assert "4 passed" in project.run("--device=replay:night", "--seed=random")[1]
    assert project.run("test_night.py", "--seed= Random")[0] == 0
    assert len(set((project.path / "seeds").read_text().split())) == 2


def test_a_seed_that_is_neither_is_refused(project):
    assert project.run("contract", "--seed=rand")[0] == 4
    assert project.is_red("is neither a whole number nor random")


def test_the_report_s_commands_work_in_another_checkout(project, tmp_path_factory):
    project.write(
        "tests/test_mine.py",
        """
        import pytest

        @pytest.mark.parametrize("name", ["it's $HOME"])
        def test_it(device, rng, name):
            device.tensor([1])
            assert not name, f"drew {rng.random()}"
        """,
    )
    project.write("models/broken.om", "no model")
    project.profile("{may_not_skip: [tests/test_mine.py]}")
    elsewhere = tmp_path_factory.mktemp("nights") / "night.npurec"
    of_model = "kernel_loading/test_own_files.py::test_model_has_no_problem"
    files = f"--model={project.path}/models/broken.om", f"--config={project.path}/rig.yaml", f"--record={elsewhere}"
    project.run("test_mine.py", of_model, "--seed=random", *files, folder="tests", PATH=os.defpath)
    mine, model = cases_of(project).values()
    commands = [mine.first("rerun"), mine.first("replay"), model.first("rerun")]
    assert not [each for each in commands if re.search(r"(^|[ =:'])/", each)]
    assert ["rig.yaml" in each for each in commands] == [True, True, False]

    checkout = shutil.copytree(project.path, tmp_path_factory.mktemp("colleague") / "my copy")
    shutil.rmtree(project.path / "models")
    shutil.move(elsewhere, checkout)
    for command, case in zip(commands, (mine, mine, model), strict=True):
        status, output = as_colleague(command, checkout)
        assert (status, "1 failed" in output) == (1, True), output
        assert re.search(r"drew [\d.]+|broken\.om.*", case.message)[0] in output
