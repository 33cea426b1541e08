"""Models from Huawei's compiler, against float64 references that round where the models cast."""

import numpy as np
import pytest

import npurig
from npurig.kernels import read_model
from npurig_suites.atc import compile_add_model
from npurig_suites.corpus import corpus_cases
from npurig_suites.kernel_loading.checks import refusal, skip_on_another_chip

MODELS = [case for case in corpus_cases("models/*.om") if case.id.startswith(("add_", "relu_", "gemm_", "no-corpus"))]


def half(values):
    return values.astype(np.float16).astype(np.float64)


def gemm(a, b, c, alpha, beta):
    return alpha * (a @ (b if a.shape[1] == b.shape[0] else b.T)) + beta * c


# The cube unit sums in float32, in an order that is not documented, so GEMM gets the tolerance of one float16.
REFERENCES = {
    "add": (np.add, "exact"),
    "relu": (lambda x: np.where(x > 0, x, 0.0), "exact"),
    "gemm": (gemm, f"rtol={2**-10},atol={2**-14}"),
}


def check(loaded, kind, rng):
    reference, rule = REFERENCES[kind]
    inputs = [(2 * rng.random(port.shape) - 1).astype(port.dtype) for port in loaded.inputs]
    expected = half(reference(*map(half, inputs))).astype(loaded.outputs[0].dtype)
    npurig.assert_close(loaded.run(*inputs, rule=rule), expected, rule=rule)


@pytest.mark.parametrize("path", MODELS)
def test_a_model_computes_its_reference_or_is_refused_on_another_chip(device, rng, path):
    if device.chip.family != "910":
        with refusal(500002, "compiled for 'Ascend910'"):
            device.load_model(path)
        return
    loaded = device.load_model(path)
    for _ in range(2):  # a second run finds the first one's values in the model's memory
        check(loaded, path.name.partition("_")[0], rng)
    loaded.unload()


@pytest.mark.parametrize("path", corpus_cases("models/add_f16_910_atc7.0.om"))
def test_cycles_of_load_and_unload(device, rng, npu_depth, path):
    skip_on_another_chip(device, read_model(path))
    for _ in range(5 * npu_depth):
        loaded = device.load_model(path)
        check(loaded, "add", rng)
        loaded.unload()
    with refusal(145003):
        loaded.unload()


def test_a_model_built_by_atc_for_this_chip(device, rng, tmp_path):
    path = compile_add_model(device, tmp_path)
    assert read_model(path).problems == ()
    check(device.load_model(path), "add", rng)
