import re
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import npurig
from npurig.cli import main
from npurig.microapi import Graph, generate, load_graph, parse_graph

MANUAL = (Path(__file__).parents[2] / "docs/guides/microapi.md").read_text(encoding="utf-8")
SWISH, SOFTMAX = re.findall(r"```yaml\n(.*?)```", MANUAL, re.DOTALL)


def codegen(tmp_path, text, *options, encoding="utf-8"):
    (tmp_path / "graph.yaml").write_bytes(text.encode(encoding))
    return CliRunner().invoke(main, ["codegen", str(tmp_path / "graph.yaml"), *options])


def test_the_manuals_graph_prints_and_runs(tmp_path):
    result = codegen(tmp_path, SWISH)
    kernel = generate(load_graph(tmp_path / "graph.yaml"))
    assert (result.exit_code, result.stdout) == (0, kernel.source)
    x = np.linspace(-4, 4, 300, dtype=np.float32)
    with npurig.open_device("emulator") as device:
        np.testing.assert_allclose(kernel.run(device, x, 1.5), x / (1 + np.exp(-1.5 * x.astype(float))), rtol=1e-6)


def test_the_kernel_goes_to_a_file_but_never_over_its_graph(tmp_path):
    assert codegen(tmp_path, SWISH, "-o", str(tmp_path / "k.asc")).stdout == ""
    assert (tmp_path / "k.asc").read_text() == codegen(tmp_path, SWISH).stdout
    assert codegen(tmp_path, SWISH, "-o", str(tmp_path / "graph.yaml")).exit_code == 2
    assert (tmp_path / "graph.yaml").read_text() == SWISH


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


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
def test_a_file_as_notepad_and_powershell_save_it(tmp_path, encoding):
    saved = f"\ufeff{SWISH}# 注释\n".replace("\n", "\r\n")
    assert codegen(tmp_path, saved, encoding=encoding).stdout == generate(parse_graph(SWISH)).source


@pytest.mark.parametrize(("encoding", "line"), [("gbk", 3), ("utf-16-le", 1)])
def test_other_encodings_are_refused_at_their_line(tmp_path, encoding, line):
    text = SWISH.replace("inputs:", "inputs:  # 输入") if encoding == "gbk" else SWISH
    result = codegen(tmp_path, text, encoding=encoding)
    assert result.exit_code == 2
    assert re.search(rf"graph\.yaml:{line}: .*save the file as UTF-8", result.stderr)


def test_a_section_whose_entries_are_commented_out_is_empty():
    text = SWISH.replace("  - {name: beta", "#  - {name: beta").replace("[x, beta]", "[x, 2]")
    assert generate(parse_graph(text)).scalars == ()


@pytest.mark.parametrize(
    ("number", "text"), [(2**24, "16777216.0f"), (0.1, "0.1f"), (1e-4, "0.0001f"), (1e30, "1e+30f")]
)
def test_a_constant_is_spelled_alike_under_every_numpy(number, text):
    graph = Graph("constant")
    graph.output(graph.call("add", graph.input("x", "float32"), number))
    assert f"static_cast<float>({text})" in generate(graph).source


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("version: 1", "version: 2", ":1: this npurig reads files that start with 'version: 1'"),
        ("name: swish", "name: a;b", ":2: 'a;b' cannot be a name"),
        ("name: swish", "name: swish\nname: other", ":3: the key 'name' is given twice"),
        ("outputs:", "output:", ":13: unknown key 'output'; did you mean outputs"),
        ("op: exp,", "opp: exp,", ":10: unknown key 'opp'; did you mean op?"),
        ("[negated]", "negated", ":10: args: Expected a list, as in [a, b], got 'negated'"),
        ("x, dtype: float32", "x, dtype: flaot32", ":4: input 'x': unknown dtype 'flaot32'"),
        ("outputs: [y]", "outputs:\n  - y\n  - z", ":15: unknown value 'z'"),
        ("  - {name: power", "\t- {name: power", ":10: YAML takes spaces here, not a tab"),
        ("name: swish", "name:", ":2: name: Expected text, got nothing"),
        ("name: swish", "name:\u00a0swish", "line 2 has a no-break space"),
        ("inputs:", "inputs\uff1a", "line 3 has a fullwidth colon"),
        ("[power, 1]", "[power\uff0c1]", "; note the fullwidth comma"),
        ("name: swish", "name:\tswish", ":2: YAML takes spaces here, not a tab"),
        ("outputs: [y]", "outputs: []", "at least one input and one output"),
        ("outputs: [y]", "outputs: [y", ":14: while parsing a flow sequence"),
        ("op: exp", "op: epx", ":10: node 'power': unknown operation 'epx'; did you mean exp"),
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


def test_the_manuals_softmax_runs():
    x, keep = np.linspace(-4, 4, 600).reshape(3, 200).astype(np.float16), np.arange(200) % 3 > 0
    with npurig.open_device("emulator") as device:
        y, top = generate(parse_graph(SOFTMAX), tile=128).run(device, x, keep)
    powers = np.exp(x.astype(float)) * keep
    npurig.assert_close(y, powers / powers.sum(1, keepdims=True), "ulp:1")
    npurig.assert_close(top, x[:, keep].max(1).astype(np.float32))


def test_narrow_values_are_unpacked_and_packed_as_in_ge():
    source = generate(parse_graph(SOFTMAX)).source.replace("AscendC::MicroAPI::", "")
    place = "0 + axis_0 * local_0_stride_0 + axis_1 * ELEMENT_PER_VECTOR_LENGTH"
    assert f"LoadAlign<half, LoadDist::DIST_UNPACK_B16>(vreg_0, local_0 + {place});" in source
    assert "StoreAlign<half, StoreDist::DIST_PACK_B32>(local_2 + " in source
    assert "StoreAlign<float, StoreDist::DIST_FIRST_ELEMENT_B32>(local_3 + " in source
    assert "MaskReg mask_reg_1;" in source
    assert "preg_1 = UpdateMask<float>(sreg_1);" in source


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("[rows, columns]", "[a, b, c, rows, columns]", "from 1 to 4 axes"),
        ("[rows, columns]", "[columns, columns]", "named twice"),
        ("[columns]}", "[column]}", "input 'keep': unknown axis 'column'; did you mean columns"),
        ("[columns]}", "[columns, rows]}", "keep the graph's order"),
        ("x, dtype: float16", "x, dtype: float16, axes: [columns]", "no input of 'softmax' has the axis 'rows'"),
        ("bool, axes: [columns]", "int64, axes: [rows]", "int64 needs the last axis"),
        ("args: [power]}", "args: [top]}", "only the last axis can be reduced"),
        ("{to: float16}", "{to: int8}", "no cast from float32 to int8; go through float16"),
        ("{to: float16}", "{round: odd}", "needs the attribute 'to'"),
        ("{to: float16}", "{to: float16, rounding: odd}", "no attribute 'rounding'; it has to, round, saturate"),
        ("{to: float16}", "{to: int16, round: odd}", "'round' is one of rint, round, floor, ceil, trunc"),
        ("{to: float32}", "{to: float32, saturate: true}", "no choice of saturation"),
        ("{to: float16}", "{to: float16, saturate: maybe}", "true or false"),
        ("[keep, wide, -.inf]", "[keep, 1, 0]", "numbers alone do not say which dtype"),
        ("-.inf", "1e999", "too large a number"),
        ("-.inf", "9" * 400, "too large a number"),
    ],
)
def test_bad_axes_and_casts_name_the_cause(old, new, message):
    assert old in SOFTMAX
    with pytest.raises(npurig.InputError, match=re.escape(message)):
        generate(parse_graph(SOFTMAX.replace(old, new)))


@pytest.mark.parametrize("name", ["x */", "a\n#include <x>", "x\n", 'q"', "名", "_x", ""])
def test_a_name_cannot_carry_code(name):
    graph = Graph("names")
    graph.input("x", "float32")
    for attempt in (
        lambda: Graph(name),
        lambda: Graph("g", [name]),
        lambda: graph.input(name, "float32"),
        lambda: graph.scalar(name, "float32"),
        lambda: graph.call("abs", "x", name=name),
    ):
        with pytest.raises(npurig.InputError, match="cannot be a name"):
            attempt()


def test_names_that_cpp_or_the_kernel_use_are_harmless():
    graph = Graph("int", ["for"])
    values = [graph.input(name, "int32") for name in ("TILE", "length_0", "vreg_0", "return")]
    graph.output(graph.call("add", values[0], graph.scalar("index", "int32"), name="allocator"))
    with npurig.open_device("emulator") as device:
        assert generate(graph).run(device, *np.eye(4, dtype=np.int32), 2).tolist() == [3, 2, 2, 2]


def test_large_integers_keep_every_digit():
    text = "{version: 1, name: g, inputs: [{name: x, dtype: int64}], outputs: [y], nodes: [%s]}"
    graph = parse_graph(text % "{name: y, op: add, args: [x, 9007199254740993]}")
    with npurig.open_device("emulator") as device:
        assert generate(graph).run(device, np.array([2], np.int64)).tolist() == [9007199254740995]


@pytest.mark.parametrize(
    ("x", "keep", "message"),
    [
        (np.ones((2, 5), np.float32), np.ones(5, bool), "'x' must be float16, and is float32[2, 5]"),
        (np.ones(5, np.float16), np.ones(5, bool), "'x' must have the axes [rows, columns]"),
        (np.ones((2, 5), np.float16), np.ones(2, bool), "'keep' is bool[2], but in 'x' 'columns' is 5"),
        (np.ones((2, 0), np.float16), np.ones(0, bool), "the last axis is empty"),
    ],
)
def test_arguments_of_the_wrong_shape_are_refused(x, keep, message):
    with npurig.open_device("emulator") as device, pytest.raises(npurig.InputError, match=re.escape(message)):
        generate(parse_graph(SOFTMAX)).run(device, x, keep)


def test_no_rows_give_empty_outputs():
    with npurig.open_device("emulator") as device:
        results = generate(parse_graph(SOFTMAX)).run(device, np.ones((0, 5), np.float16), np.ones(5, bool))
    assert [result.shape for result in results] == [(0, 5), (0,)]


def test_broadcast_gives_a_rows_value_the_last_axis():
    graph = Graph("spread", ["rows", "columns"])
    graph.output(graph.call("broadcast", graph.call("reduce_max", graph.input("x", "int32"))))
    with npurig.open_device("emulator") as device:
        assert generate(graph).run(device, np.array([[1, 5], [3, 2]], np.int32)).tolist() == [[5, 5], [3, 3]]


def test_the_default_rule_leaves_room_for_approximate_steps():
    graph = Graph("rules")
    x = graph.input("x", "float32")
    power = graph.call("exp", x)
    for value in (graph.call("div", x, 3), power, graph.call("add", power, x)):
        graph.output(value)
    assert generate(graph)._plan.rules() == ("exact", "ulp:1", "mixed")


def test_limits_are_named():
    graph = Graph("deep")
    value = graph.input("x", "float32")
    for _ in range(16):
        value = graph.call("sub", value, graph.call("reduce_max", value))
    graph.output(value)
    with pytest.raises(npurig.InputError, match="chains 16 reductions, and the limit is 15"):
        generate(graph)
    with pytest.raises(npurig.InputError, match="at most 4,096 values"):
        [graph.call("abs", value) for _ in range(4096)]
