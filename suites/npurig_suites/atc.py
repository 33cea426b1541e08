"""A model from Huawei's own compiler, for the chip at hand."""

import json
import shutil
import subprocess

import pytest

SHAPE = (192, 1)


def compile_add_model(device, folder):
    """The path of a model that adds two float16 tensors of `SHAPE`. With no compiler, the case skips."""
    if not shutil.which("atc"):
        pytest.skip("needs Huawei's model compiler, atc, on the PATH")
    tensor = {"format": "ND", "shape": SHAPE, "type": "float16"}
    (folder / "add.json").write_text(json.dumps([{"op": "Add", "input_desc": [tensor] * 2, "output_desc": [tensor]}]))
    command = ["atc", "--singleop=add.json", f"--soc_version={device.chip.name}", "--output=models"]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True, errors="replace", timeout=600)
    assert done.returncode == 0, done.stdout + done.stderr
    [path] = (folder / "models").glob("*.om")
    return path
