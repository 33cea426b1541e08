"""`npurig model extract`, `diff` and `run`."""

import hashlib
import json
import subprocess
import sys

import numpy as np
import pytest
from click.testing import CliRunner

from npurig.cli import main
from npurig.kernels import Op, SubmodelSpec, Task, Tensor, TensorDesc, build_model
from npurig_suites._corpus import corpus_cases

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
