import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest
import yaml

HERE = Path(__file__).parent
LOOKUP = "emulator/npurig_emulator/operators/lookup.py"
TAKE = "np.take(weight, indices, axis=0)"


def plant(*arguments):
    return subprocess.run([sys.executable, HERE / "plant.py", *arguments], capture_output=True, text=True)


def one_fault(tmp_path, file=LOOKUP, old=TAKE, new="np.take(weight, indices // 2, axis=0)"):
    fault = {"name": "trial", "suite": "embedding", "what": "", "edits": [{"file": file, "old": old, "new": new}]}
    path = tmp_path / "faults.yaml"
    path.write_text(yaml.safe_dump([fault]))
    return path


def test_the_catalogue_fits_the_sources():
    done = plant("--check")
    assert done.returncode == 0, done.stderr


def test_each_suite_has_faults_of_its_own():
    faults = [fault for file in HERE.glob("catalogue/*.yaml") for fault in yaml.safe_load(file.read_bytes())]
    per_suite = Counter(fault["suite"] for fault in faults)
    assert len({fault["name"] for fault in faults}) == len(faults) >= 60
    assert len(per_suite) == 4
    assert min(per_suite.values()) >= 12


def test_a_catch_names_its_case_and_leaves_the_sources_alone(tmp_path):
    done = plant(one_fault(tmp_path))
    assert done.returncode == 0, done.stdout + done.stderr
    assert "embedding/test_dense.py::" in done.stdout
    assert TAKE in (HERE.parents[1] / LOOKUP).read_text()


@pytest.mark.parametrize("new", ["__import__('os')._exit(1)", "no_such_name"])
def test_a_crash_is_no_catch(tmp_path, new):
    done = plant(one_fault(tmp_path, new=new))
    assert done.returncode == 1
    assert "MISSED" in done.stdout
    assert "0 of 1 faults caught\n  missed trial: " in done.stdout


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"old": "no such text"}, "0 times, not once"),
        ({"old": "import"}, "times, not once"),
        ({"new": "(("}, "not Python"),
        ({"file": "suites/npurig_suites/__init__.py"}, "not a file of harness/ or emulator/"),
    ],
)
def test_an_edit_that_does_not_fit_is_refused(tmp_path, change, message):
    done = plant(one_fault(tmp_path, **change))
    assert done.returncode == 2
    assert message in done.stderr
