import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import npurig
from npurig.cli import main
from npurig.microapi import Graph, generate, load_graph

MANUAL = (Path(__file__).parents[2] / "docs" / "microapi.md").read_text(encoding="utf-8")
SWISH = re.search(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)[1]


def codegen(tmp_path, text, *options):
    (tmp_path / "graph.yaml").write_bytes(text.encode())
    return CliRunner().invoke(main, ["codegen", str(tmp_path / "graph.yaml"), *options])


def test_the_manuals_python_runs():
    exec(re.search(r"```python\n(.*?)```", MANUAL, re.DOTALL)[1], {})


def test_the_manuals_graph_prints_and_runs(tmp_path):
    result = codegen(tmp_path, SWISH)
    kernel = generate(load_graph(tmp_path / "graph.yaml"))
    assert (result.exit_code, result.stdout) == (0, kernel.source)
    x = np.linspace(-4, 4, 300, dtype=np.float32)
    with npurig.open_device("emulator") as device:
        np.testing.assert_allclose(kernel.run(device, x, 1.5), x / (1 + np.exp(-1.5 * x.astype(float))), rtol=1e-6)


def test_lines_have_the_shape_that_ge_gives_them(tmp_path):
    lines = [line.strip() for line in codegen(tmp_path, SWISH).stdout.splitlines()]
    assert "AscendC::MicroAPI::RegTensor<float> vreg_0;" in lines
    assert "AscendC::MicroAPI::Exp(vreg_4, vreg_3, preg_0);" in lines
    assert "AscendC::MicroAPI::Div<float, &high_precision_div_mode>(vreg_6, vreg_0, vreg_5, preg_0);" in lines


def test_a_file_as_people_type_it(tmp_path):
    typed = "\ufeff# 注释\n" + SWISH.replace("float32", "FP32").replace("op: exp", "op: Exp").replace("1]", "1e0]")
    assert (
        codegen(tmp_path, typed.replace("power", "on").replace("\n", "\r\n")).stdout == codegen(tmp_path, SWISH).stdout
    )


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version: 1", "version: 2", "version: 1"),
        ("name: swish", "name: a;b", "'a;b' cannot be a name"),
        ("name: swish", "name: swish\nname: other", "given twice"),
        ("outputs:", "output:", "unknown field `output`"),
        ("outputs: [y]", "outputs: []", "at least one input and one output"),
        ("outputs: [y]", "outputs: [y", "line"),
        ("op: exp", "op: epx", "node 'power': unknown operation 'epx'; did you mean exp"),
        ("[negated]", "[total]", "node 'power': exp: unknown value 'total'"),
        ("[negated]", "[negated, x]", "takes 1 argument, not 2"),
        ("name: total", "name: x", "'x' is used twice"),
        ("[power, 1]", "[power, 1e39]", "not finite in float32"),
        ("beta, dtype: float32", "beta, dtype: half", "mix float16 and float32"),
        ("float32", "int32", "exp: it does not take int32"),
    ],
)
def test_bad_graphs_name_the_cause(tmp_path, old, new, message):
    result = codegen(tmp_path, SWISH.replace(old, new))
    assert (result.exit_code, result.stdout) == (2, "")
    assert message in result.stderr


@pytest.mark.parametrize("tile", ["0", "100", "31808"])
def test_a_tile_must_be_whole_registers_and_fit(tmp_path, tile):
    assert "a multiple of 64 elements, from 64 to 31744" in codegen(tmp_path, SWISH, "--tile", tile).stderr


def test_values_of_another_graph_and_fractions_of_integers_are_rejected():
    graph = Graph("one")
    x = graph.input("x", "int8")
    with pytest.raises(npurig.InputError, match="another graph"):
        graph.call("abs", Graph("two").input("x", "int8"))
    for number in (0.5, 128):
        with pytest.raises(npurig.InputError, match="not a value of int8"):
            graph.call("add", x, number)
