import json
import re
import runpy
import subprocess
import sys
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples" / "click_through.py"


def python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300, check=False)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def test_the_click_through_model(npu, tmp_path, capsys):
    main, path = runpy.run_path(str(EXAMPLE))["main"], str(tmp_path / "model.keras")

    def run(*arguments):
        main(arguments)
        return json.loads(capsys.readouterr().out)

    one, four = run("train", path), run("train", path, "--ranks", "4")
    assert ("1 rank" in one["table"], "4 rank" in four["table"]) == (True, True)
    assert one["losses"] == four["losses"]
    assert all(later < earlier for earlier, later in pairwise(one["losses"]))
    assert one["losses"][-1] < 0.7 * one["losses"][0]
    assert len(set(four["predictions"])) > 8
    assert json.loads(python(EXAMPLE, "predict", path))["predictions"] == four["predictions"]
    assert run("predict", path, "--device", "loopback")["predictions"] == four["predictions"]


def test_the_suite_skips_with_the_reason_without_tensorflow():
    hidden = "import sys, pytest; sys.modules['tensorflow'] = None; pytest.main(sys.argv[1:])"
    output = python("-c", hidden, "-rs", "--pyargs", "npurig_suites.embedding", "-k", "tensorflow")
    assert "pip install 'npurig[tensorflow]'" in output
    assert re.search(r"= \d+ skipped, \d+ deselected in", output)
