"""Running models on the emulator."""

import os
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

import npurig
from npurig.kernels import Op, SubmodelSpec, Task, TensorDesc, build_binary, build_model, read_model
from npurig_suites.corpus import corpus_cases

HALF, SINGLE = TensorDesc("float16", [4]), TensorDesc("float32", [4])
HASH = "0123456789abcdef" * 4
X = np.array([-1, 1, 2048, 60000], np.float16)


def one_op(op_type, function, inputs, output, *, soc="Ascend910", attrs=None, offset=4096):
    starts = [1024 * index for index in range(len(inputs))]
    ops = [
        Op(f"x{index}", "Data", {"index": index}, output_descs=[desc], output_offsets=[starts[index]])
        for index, desc in enumerate(inputs)
    ]
    edges = [f"{op.name}:0" for op in ops]
    ops.append(Op("op", op_type, attrs or {}, None, 0, edges, inputs, [output], starts, [offset]))
    ops.append(Op("out", "NetOutput", inputs=["op:0"], input_descs=[output], input_offsets=[4096]))
    tasks = [Task("kernel", op_id=len(inputs), function=function, blocks=1)]
    return build_model(SubmodelSpec(ops, {"op": build_binary([function])}, tasks, attrs={"memory_size": 8192}), soc=soc)


def run(model, *inputs, soc="Ascend910", **options):
    with npurig.open_device(soc=soc) as device:
        return device.load_model(model, **options).run(*inputs)


@pytest.mark.parametrize("backend", ["emulator", "loopback"])
def test_the_suite_runs_the_real_models_on_their_chip(backend):
    if not os.environ.get("NPURIG_CORPUS"):
        pytest.skip("needs real files: set NPURIG_CORPUS")
    suite = "kernel_loading/test_running_models.py"
    command = [sys.executable, "-m", "npurig", "run", suite, "--soc", "Ascend910", "--device", backend]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"{9 if shutil.which('atc') else 8} passed" in done.stdout


@pytest.mark.parametrize(("soc", "largest"), [("Ascend910", 65504), ("Ascend910B2", np.inf)])
def test_a_fused_chain_rounds_and_overflows_before_its_cast(soc, largest):
    model = one_op("Add", f"te_fused_op_add_relu_cast_{HASH}_0__kernel0", [HALF, HALF], SINGLE, soc=soc)
    result = run(model, X, np.array([-1, 1, 1, 60000], np.float16), soc=soc)
    npurig.assert_close(result, np.array([0, 2, 2048, largest], np.float32))


@pytest.mark.parametrize(
    ("op_type", "function", "inputs", "output", "attrs"),
    [
        ("Add", f"te_fused_op_add_mul_{HASH}", [HALF, HALF], HALF, None),
        ("Add", f"te_fused_op_add_cast_{HASH}", [HALF, HALF], HALF, None),
        ("Add", f"te_fused_op_add_relu_{HASH}", [HALF, HALF], SINGLE, None),
        ("Add", f"te_fused_op_add_add_{HASH}", [HALF, HALF], HALF, None),
        ("Abs", f"te_fused_op_relu_cast_{HASH}", [HALF], SINGLE, None),
        ("Add", "nameless", [HALF, HALF], HALF, {"fusion_scope": 1}),
        ("Add", "te_add", [HALF, HALF], SINGLE, None),
        ("Add", "te_add", [HALF, TensorDesc("float16", [3])], HALF, None),
        ("Square", "te_square", [HALF], HALF, None),
    ],
)
def test_what_is_not_recognised_is_listed_at_load(op_type, function, inputs, output, attrs):
    with npurig.open_device(soc="910") as device, pytest.raises(npurig.NotModelledError, match=f"1 x {op_type}"):
        device.load_model(one_op(op_type, function, inputs, output, attrs=attrs))


def test_offsets_are_followed_and_not_edges():
    with pytest.raises(npurig.Finding, match="byte 4096 of the model's memory"):
        run(one_op("Relu", "r", [HALF], HALF, offset=2048), X)
    with pytest.raises(npurig.AclError, match="memory ends at 8192"):
        run(one_op("Relu", "r", [HALF], HALF, offset=8190), X)


@pytest.mark.parametrize("inputs", [(), (X, X), (X[:3],), (X.astype(np.float32),)])
def test_inputs_must_fit(inputs):
    with pytest.raises(npurig.InputError, match=r"float16\[4\]"):
        run(one_op("Relu", "r", [HALF], HALF), *inputs)


@pytest.mark.parametrize("path", corpus_cases("models/gemm_f32_memset_910.om"))
def test_a_real_model_needs_its_memset_and_its_weights(path):
    root = read_model(path).root
    inputs = [np.ones(port.shape, port.dtype) for port in read_model(path).inputs]
    parts = root.partition("kernels").read(), root.tasks, root.partition("weights").read()
    spec = SubmodelSpec(root.ops, *parts, attrs={"memory_size": root.attrs["memory_size"]})
    assert (run(build_model(spec), *inputs) == 513).all()
    with pytest.raises(npurig.Finding, match="adds to its output"):
        run(build_model(replace(spec, tasks=[task for task in root.tasks if "memset" not in task.function])), *inputs)
    with pytest.raises(npurig.NotModelledError, match="Transpose"):
        run(build_model(replace(spec, weights=bytes(len(spec.weights)))), *inputs)


@pytest.mark.parametrize("path", corpus_cases("models/autoencoder_atomic_310.om"))
def test_the_autoencoder_is_refused_with_its_ops(path):
    with pytest.raises(npurig.NotModelledError) as refusal:
        run(path, soc="Ascend310")
    listed = {line.split()[2] for line in str(refusal.value).splitlines()[1:]}
    assert listed == {"Abs", "Conv2D", "Conv2DBackpropInputD", "FrameworkOp", "MatMulV2", "Mul", "Sigmoid", "TransData"}
    assert "Abs (fused: abs_mul_mul_add)" in str(refusal.value)


@pytest.mark.parametrize("path", corpus_cases("models/gemm_f32_910.om"))
def test_the_description_for_acl_agrees_with_the_graph(path):
    model = read_model(path)
    assert model.io_description.inputs == model.inputs
    assert [(port.shape, port.nbytes) for port in model.io_description.outputs] == [((1, 512), 2048)]
    data, size_field = bytearray(path.read_bytes()), model.root.partition("io-description").offset + 12
    data[size_field + 1] = 1
    assert [problem.kind for problem in read_model(data).problems] == ["io-mismatch"]
