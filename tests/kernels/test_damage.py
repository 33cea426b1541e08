"""Damage anywhere ends in a result or a RigError."""

import random

import pytest

from npurig.device.errors import RigError
from npurig.kernels import Op, SubmodelSpec, Task, TensorDesc, build_model, describe_model, read_model
from npurig_suites._corpus import corpus_cases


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


@pytest.mark.parametrize("path", corpus_cases("models/*.om"))
def test_real_models(path):
    data, rng = path.read_bytes(), random.Random(path.name)
    assert {outcome(data[: rng.randrange(len(data))]) for _ in range(10)} == {"refused"}
    # Most of a model is weights and machine code, so aim at the header, the tables and the graph.
    positions = [0, *(rng.randrange(min(len(data), span)) for span in (400, 8000, len(data)) for _ in range(6))]
    assert "refused" in {outcome(flipped(data, position, rng.randrange(1, 256))) for position in positions}
