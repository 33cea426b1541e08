import json

import pytest
from click.testing import CliRunner

from npurig.cli import main
from npurig.kernels import Op, SubmodelSpec, build_model
from npurig_suites.corpus import corpus_cases


def inspect(path, *options):
    return CliRunner().invoke(main, ["model", "inspect", str(path), *options], catch_exceptions=False)


@pytest.fixture
def saved(tmp_path):
    def save(*args):
        path = tmp_path / "模型.OM"
        path.write_bytes(build_model(SubmodelSpec(*args), soc="Ascend910B2"))
        return path

    return save


@pytest.mark.parametrize("expected", corpus_cases("models/expected.json"))
def test_json_holds_each_expected_entry(expected):
    for name, entry in json.loads(expected.read_bytes()).items():
        result = inspect(expected.with_name(name), "--json")
        assert result.exit_code == 0
        printed = json.loads(result.stdout)
        assert {key: printed[key] for key in entry} == entry


@pytest.mark.parametrize("path", corpus_cases("models/add_f32_910.om"))
def test_inputs_and_outputs(path):
    printed = json.loads(inspect(path, "--json").stdout)
    tensors = [[(each["dtype"], each["shape"]) for each in printed[side]] for side in ("inputs", "outputs")]
    assert tensors == [[("float32", [1, 100])] * 2, [("float32", [1, 100])]]


def test_the_table_shows_each_kernel_and_its_route(saved):
    result = inspect(saved([Op("x", "Data"), Op("add", "Add", {"_kernelname": "k" * 200})], {"k" * 200: b"code"}))
    rows = [line.split() for line in result.stdout.splitlines()]
    assert result.exit_code == 0
    assert ["chip", "Ascend910B2"] in rows
    assert ["x", "Data"] in rows
    assert ["add", "Add", "tbeKernel", "_kernelname", "4", "k" * 200] in rows


def test_problems_exit_with_1(saved):
    path = saved([Op("add", "Add", {"_kernelname": "gone"})])
    text, data = inspect(path), inspect(path, "--json")
    assert (text.exit_code, data.exit_code) == (1, 1)
    assert "missing-kernel: op 'add' asks for 'gone'" in text.stdout
    assert [problem["kernel"] for problem in json.loads(data.stdout)["problems"]] == ["gone"]


def test_names_stay_text(saved):
    result = inspect(saved([Op("[red]\x1b[2J\n", "Add", {"_kernelname": "\udcff"})], {"\udcff": b"code"}))
    assert r"'[red]\x1b[2J\n'" in result.stdout
    assert r"'\udcff'" in result.stdout


def test_an_unreadable_file_exits_with_2(tmp_path):
    path = tmp_path / "notes.om"
    path.write_text("hello")
    result = inspect(path, "--json")
    assert (result.exit_code, result.stdout) == (2, "")
    assert f"{path} is not a readable model" in result.stderr
