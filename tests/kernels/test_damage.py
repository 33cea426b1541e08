"""Damage anywhere ends in a result or a RigError."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from npurig.device.errors import RigError
from npurig.kernels import Op, SubmodelSpec, Task, TensorDesc, build_model, describe_model, read_model
from npurig_suites.corpus import corpus_cases


def outcome(data):
    try:
        return "problems" if describe_model(read_model(data))["problems"] else "read"
    except RigError:
        return "refused"


def flipped(data, position, mask):
    return data[:position] + bytes([data[position] ^ mask]) + data[position + 1 :]


@pytest.mark.parametrize("form", [{}, {"table_bits": 32, "compress": False}], ids=["new", "old"])
def test_every_byte_of_a_built_model(form):
    attrs = {"_kernel_names_prefix": ["_p"], "_p_tbe_kernel_name": "k", "tvm_blockdim": 2}
    op = Op("x", "Data", attrs, output_descs=[TensorDesc("float16", [2], attrs={"a": "b"})])
    spec = SubmodelSpec([op], {"k": b"code"}, [Task("kernel", op_id=0, function="k", blocks=2)])
    data = build_model(spec, spec, **form)
    outcomes = {outcome(flipped(data, position, mask)) for position in range(len(data)) for mask in (1, 0x80)}
    assert outcomes == {"read", "problems", "refused"}
    assert {outcome(data[:size]) for size in range(len(data))} == {"refused"}


@pytest.mark.parametrize("listing", corpus_cases("models/expected.json"))
def test_real_models_under_a_memory_cap(listing):
    command = [sys.executable, Path(__file__).with_name("fuzz_models.py"), "2", *sorted(listing.parent.glob("*.om"))]
    # BLAS reserves address space for each core, which the cap would count.
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, env=environment, timeout=300)
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    assert {"ran", "ModelError", "NotModelledError"} <= set(report["outcomes"])
    assert report["slowest"] < 1  # seconds of CPU time
