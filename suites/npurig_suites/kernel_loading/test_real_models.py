"""Models from Huawei's compiler, against the bindings that an independent reader found in them."""

import hashlib
import json

import pytest

from npurig.kernels import ModelError, read_model
from npurig_suites.corpus import corpus_cases

MODELS = [case for case in corpus_cases("models/*.om") if "encrypted" not in case.id]


@pytest.mark.parametrize("path", MODELS)
def test_bindings_equal_the_expected_ones(path):
    expected = json.loads(path.with_name("expected.json").read_bytes())[path.name]
    model = read_model(path)
    ops = [
        {
            "name": binding.op.name,
            "type": binding.op.type,
            "kernels": {slot: _identity(kernel) for slot, kernel in binding.kernels.items()},
        }
        for binding in model.bindings
    ]
    assert {"soc": model.soc, "atc_version": model.atc_version, "ops": ops} == expected


def _identity(kernel):
    binary = kernel.data.read()
    return {"name": kernel.name, "size": len(binary), "sha256": hashlib.sha256(binary).hexdigest()}


@pytest.mark.parametrize("path", MODELS)
def test_tasks_launch_exactly_the_bound_ops(path):
    model = read_model(path)
    for submodel in model.submodels:
        launched = {task.op_id for task in submodel.tasks if task.needs_stored_kernel}
        assert launched == {binding.op.id for binding in submodel.bindings if binding.kernels}
    assert model.problems == ()


@pytest.mark.parametrize("path", corpus_cases("models/*encrypted*.om"))
def test_an_encrypted_model_is_refused(path):
    with pytest.raises(ModelError, match=r"not a readable model.*probably encrypted") as refusal:
        read_model(path)
    assert refusal.value.acl_code == 145000
