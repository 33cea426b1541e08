"""`npurig model extract`, `diff` and `run`."""

import hashlib
import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import npurig
from npurig.cli import main
from npurig.compare import parse_rule
from npurig.device.commands import ExecuteModel
from npurig.kernels import Op, SubmodelSpec, Task, Tensor, TensorDesc, build_model
from npurig_suites.corpus import corpus_cases
from npurig_suites.kernel_loading.nets import Net

ADD = pytest.mark.parametrize("path", corpus_cases("models/add_f32_910.om"))


@pytest.fixture(autouse=True)
def _in_scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def model(*arguments):
    return CliRunner().invoke(main, ["model", *map(str, arguments)], catch_exceptions=False)


def save(path, names=("k",), code=b"code", weights=b"\1\0\0\0", attrs=None):
    value = Tensor(TensorDesc("int32", [1], weight_size=4))
    ops = [Op("../w", "Const", {"value": value}), *(Op(name, "Add", attrs or {}) for name in names)]
    kernels = {name: code + name.encode() for name in names}
    path.write_bytes(build_model(SubmodelSpec(ops, kernels, [Task("end-graph")], weights)))
    return path


def test_no_name_leaves_the_folder_or_takes_another_s_file(tmp_path):
    names = [
        "../../up",
        "..",
        "a/b",
        "a_b",
        "A_B",
        "a_b-2",
        "a\\b",
        "nul\0",
        "长" * 300,
        "",
        str(tmp_path / "absolute"),
    ]
    result = model("extract", save(tmp_path / "m.om", names), "--json")
    folder = tmp_path / "m.extracted"
    files = {each["name"]: folder / each["path"] for each in json.loads(result.stdout)["files"]}
    assert np.load(files.pop("../w")).tolist() == [1]
    assert {name: path.read_bytes() for name, path in files.items()} == {
        name: b"code" + name.encode() for name in names
    }
    assert {path.parent for path in files.values()} == {folder / "kernels"}
    assert sorted(path.name for path in tmp_path.iterdir()) == ["m.extracted", "m.om"]


def test_extract_overwrites_nothing(tmp_path):
    result = model("extract", save(tmp_path / "m.om"), "-o", tmp_path)
    assert (result.exit_code, [path.name for path in tmp_path.iterdir()]) == (2, ["m.om"])


@pytest.mark.parametrize("path", corpus_cases("models/gemm_f32_memset_910.om"))
def test_extracted_kernels_are_the_expected_ones(path, tmp_path):
    assert model("extract", path, "-o", "out").exit_code == 0
    ops = json.loads(path.with_name("expected.json").read_bytes())[path.name]["ops"]
    digests = {hashlib.sha256(each.read_bytes()).hexdigest() for each in tmp_path.glob("out/kernels/*")}
    assert digests == {kernel["sha256"] for op in ops for kernel in op["kernels"].values()}
    assert [np.load(each).tolist() for each in tmp_path.glob("out/weights/*")] == [[1, 0]]


@pytest.mark.parametrize(
    ("change", "expected"),
    [
        ({}, []),
        ({"attrs": {"json_file_path": "elsewhere"}}, []),
        ({"code": b"edoc"}, [("op 'k'", "kernel tbeKernel")]),
        ({"weights": b"\2\0\0\0"}, [("op '../w'", "weight")]),
        ({"attrs": {"axis": 1}}, [("op 'k'", "attribute axis")]),
        ({"attrs": {"value": 0.5}}, [("op 'k'", "attribute value")]),
        ({"names": ("k", "new")}, [("op 'new'", "type")]),
    ],
)
def test_diff(tmp_path, change, expected):
    result = model("diff", save(tmp_path / "a.om"), save(tmp_path / "b.om", **change), "--json")
    assert [(each["subject"], each["aspect"]) for each in json.loads(result.stdout)["differences"]] == expected
    assert result.exit_code == bool(expected)


@ADD
def test_run_reads_npy_and_raw_files_and_says_what_computed(path):
    np.save("a.npy", np.full((1, 100), 2048, ">f4"))
    np.ones(100, np.float32).tofile("b.bin")
    np.save("sum.npy", np.full((1, 100), 2049.0))
    result = model("run", path, "a.npy", "b.bin", "-o", "out", "--expect", "sum.npy")
    assert (result.exit_code, np.unique(np.load("out/output0.npy")).tolist()) == (0, [2048])
    assert "computed by numpy" in result.stdout
    strict = model("run", path, "a.npy", "b.bin", "--expect", "sum.npy", "--rule", "ulp:1", "--json")
    assert (strict.exit_code, len(json.loads(strict.stdout)["mismatches"])) == (1, 1)


@ADD
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["output0.npy"], "has 2 input(s)"),
        (["output0.npy", "wide.npy"], "wide.npy holds float64[1, 100]"),
        (["output0.npy", "output0.npy", "-o", "."], "would be overwritten"),
        (["--soc", "910B"], "compiled for 'Ascend910', and this is Ascend910B1"),
    ],
)
def test_run_refuses(path, arguments, message):
    np.save("output0.npy", np.ones((1, 100), np.float32))
    np.save("wide.npy", np.ones((1, 100)))
    result = model("run", path, *arguments)
    assert (result.exit_code, message in result.stderr) == (2, True)


@ADD
def test_run_with_stand_ins(path, tmp_path):
    digest = json.loads(model("inspect", path, "--json").stdout)["ops"][4]["kernels"]["tbeKernel"]["sha256"]
    source = f"from npurig.kernels import StandIn\nmine = StandIn({digest!r}, lambda a, b: a * 0 + 7)\n"
    (tmp_path / "mine.py").write_text(source)
    result = model("run", path, "--stand-ins", "mine.py")
    assert f"numpy stand-in for {digest}" in result.stdout
    assert "7.0 7.0" in result.stdout


def test_a_file_of_stand_ins_that_exits_does_not_pass_for_a_run(tmp_path):
    (tmp_path / "empty.om").write_bytes(build_model(SubmodelSpec(ops=[Op("x", "Data")]), soc="Ascend910"))
    (tmp_path / "script.py").write_text("raise SystemExit(0)")
    result = model("run", tmp_path / "empty.om", "--stand-ins", tmp_path / "script.py")
    assert (result.exit_code, "script.py failed: SystemExit(0)" in result.stderr) == (2, True)


def test_a_folder_of_models_becomes_cases_whatever_the_case_of_their_suffix(tmp_path):
    save(tmp_path / "a.om")
    save(tmp_path / "B.OM")
    (tmp_path / "._a.om").write_bytes(b"\0\5\x16\7")  # as macOS leaves in an archive
    command = [sys.executable, "-m", "npurig", "run", "kernel_loading/test_own_files.py", "--model", tmp_path]
    done = subprocess.run([*command, "-k", "has_no_problem"], capture_output=True, text=True)
    assert "= 2 passed" in done.stdout, done.stdout + done.stderr


def test_extract_fills_the_folder_that_a_shell_is_in(tmp_path, monkeypatch):
    (tmp_path / "here").mkdir()
    monkeypatch.chdir("here")
    assert model("extract", save(tmp_path / "m.om"), "-o", ".").exit_code == 0
    assert sorted(each.name for each in Path().iterdir()) == ["kernels", "model.json", "weights"]


def two_outputs(path):
    """The float32 Relu of four values, and of a thousand that pass through float16."""
    net = Net()
    few, many = (net.input(np.zeros(count, "f4")) for count in (4, 1000))
    half = net.op("Relu", [net.op("Cast", [many], "float16", (1000,))], "float16", (1000,))
    outputs = net.op("Relu", [few], "float32", (4,)), net.op("Cast", [half], "float32", (1000,))
    path.write_bytes(net.build(*outputs, soc="Ascend910B1"))
    return path


@pytest.mark.parametrize(
    ("scale", "errors", "wrong"),
    [
        (1, (0, 0), []),
        (1, (0.0015, 0.0015), ["output 0"]),
        (1, (0, 0.005), ["output 1"]),
        (0.001, (0, 0.0005), ["output 1"]),
    ],
)
def test_each_output_is_judged_by_the_precision_that_computes_it(tmp_path, scale, errors, wrong):
    for name, count, error in zip("ab", (4, 1000), errors, strict=True):
        values = np.linspace(0, scale, count, dtype="f4")
        np.save(name, values)
        np.save(f"want_{name}", values + np.float32(error))
    arguments = ("run", two_outputs(tmp_path / "m.om"), "a.npy", "b.npy", "--expect=want_a.npy", "--expect=want_b.npy")
    result = model(*arguments, "--json")
    summary = json.loads(result.stdout)
    assert ([each.partition(":")[0] for each in summary["mismatches"]], result.exit_code) == (wrong, bool(wrong))
    assert [each["computed_in"] for each in summary["outputs"]] == ["float32", "float16"]
    assert model(*arguments).stdout.count("the model computes it in float16") == 1


def test_lockstep_judges_each_output_by_its_precision_too(tmp_path, monkeypatch):
    with npurig.open_device(soc="910B") as device:
        loaded, sent, execute = device.load_model(two_outputs(tmp_path / "m.om")), [], device.execute
        monkeypatch.setattr(device, "execute", lambda command: sent.append(command) or execute(command))
        loaded.run(np.zeros(4, "f4"), np.zeros(1000, "f4"))
    (run,) = (each for each in sent if isinstance(each, ExecuteModel))
    assert [parse_rule(each.rule).atol for each in run.outputs] == [2**-16, 2**-9]


def test_a_recording_of_version_1_replays_though_its_default_rule_was_another(tmp_path, monkeypatch):
    path, inputs = two_outputs(tmp_path / "m.om"), (np.ones(4, "f4"), np.ones(1000, "f4"))
    monkeypatch.setattr("npurig.runtime.recording.archive.VERSION", 1)
    with npurig.open_device("emulator", soc="910B", record="night") as device:
        device.load_model(path).run(*inputs, rule=f"rtol={2**-9},atol={2**-9}")
    with npurig.open_device("replay:night") as device:
        assert device.load_model(path).run(*inputs)[0].tolist() == [1, 1, 1, 1]


def test_outputs_change_together_or_not_at_all(tmp_path):
    (tmp_path / "output0.npy").write_text("old")
    (tmp_path / "output1.npy").mkdir()
    result = model("run", two_outputs(tmp_path / "m.om"), "-o", ".")
    assert (result.exit_code, (tmp_path / "output0.npy").read_text()) == (2, "old")


def test_a_network_that_nothing_computes_is_not_green(tmp_path):
    net = Net()
    output = net.op("Softmax", [net.input(np.zeros(4, "f4"))], "float32", (4,))
    (tmp_path / "m.om").write_bytes(net.build(output, soc="Ascend910B1"))
    result = model("run", "m.om", "--device", "loopback", "-o", "out")
    assert (result.exit_code, "1 x Softmax" in result.stderr, (tmp_path / "out").exists()) == (2, True, False)
    command = [sys.executable, "-m", "npurig", "run", "kernel_loading/test_own_files.py", "--model=m.om", "--soc=910B"]
    done = subprocess.run([*command, "--device=loopback", "-k", "same_twice"], capture_output=True, text=True)
    assert "= 1 skipped" in done.stdout, done.stdout + done.stderr
