"""What a graph says, in Python or in YAML, is what its kernel does; and what the chip cannot do is refused."""

import itertools
import re

import numpy as np
import pytest

import npurig
from npurig.device import commands
from npurig.microapi import Graph, generate, load_graph, parse_graph
from npurig_suites.microapi.data import check, check_all, sample, special_values
from npurig_suites.microapi.reference import BINARY, CASTS, NUMBERS, REDUCTIONS, UNARY, expect

needs_registers = pytest.mark.npu_needs("register-api")

SPELLINGS = {"-0": -0.0, "0x1f": 31, "010": 10, "1e-5": 1e-5, "-.5E+2": -50, "3.": 3, "-.inf": -np.inf, ".nan": np.nan}
FILE = """version: 1
name: typed
axes: [rows, columns]
inputs:
  - {name: on, dtype: float32}
  - {name: bias, dtype: float32, axes: [rows]}
scalars: [{name: inf, dtype: float32}]
nodes:
  - {name: biased, op: sub, args: [on, bias]}
  - {name: scaled, op: mul, args: [biased, inf]}
  - {name: clamped, op: cast, args: [scaled], attrs: {to: int16, round: CEIL, saturate: True}}
  - {name: wrapped, op: cast, args: [scaled], attrs: {to: int16, saturate: false}}
%s
outputs: [wrapped, clamped, %s]
"""


@needs_registers
def test_a_graph_file(device, rng, tmp_path):
    """A name that YAML would take for a value stays a name."""
    nodes = [f"  - {{name: n{at}, op: mul, args: [on, {text}]}}" for at, text in enumerate(SPELLINGS)]
    text = FILE % ("\n".join(nodes), ", ".join(f"n{at}" for at in range(len(nodes))))
    (tmp_path / "graph.yaml").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    x, bias = sample(rng, "float32", (3, 70)), sample(rng, "float32", 3)
    results = generate(load_graph(tmp_path / "graph.yaml")).run(device, x, bias, 5000.3)

    scaled = expect("mul", expect("sub", x, bias[:, None]), np.float32(5000.3))
    expected = [expect("cast", scaled, to="int16"), expect("cast", scaled, to="int16", round="ceil", saturate=True)]
    expected += [expect("mul", x, np.float32(number)) for number in SPELLINGS.values()]
    check_all(zip(results, expected, itertools.repeat("exact"), ["wrapped", "clamped", *SPELLINGS], strict=False))


@pytest.mark.parametrize(
    ("old", "new", "line"),
    [
        ("version: 1", "version: 2", 1),
        ("axes: [rows]}", "axis: [rows]}", 6),
        ("to: int16, round", "to: int16, to: int32, round", 11),
        ("[biased, inf]", "[biased, 1e999]", 10),
    ],
    ids=["a later version", "a misspelt key", "a key given twice", "a number that would become infinite"],
)
def test_a_file_that_would_be_misread_is_refused_at_its_line(old, new, line):
    with pytest.raises(npurig.InputError, match=f":{line}: "):
        parse_graph((FILE % ("", "on")).replace(old, new))


@needs_registers
def test_scalars_of_every_width_arrive_whole(device):
    dtypes = ["int8", "uint64", "float16", "bfloat16", "uint16", "float32", "int64", "int32"]
    graph = Graph("scalars")
    graph.input("unused", "uint8")
    for dtype in dtypes:
        graph.output(graph.scalar(f"a_{dtype}", dtype))
    with generate(graph).loaded(device) as run:
        for at in range(len(special_values("float32"))):
            values = [special_values(dtype)[at % len(special_values(dtype))] for dtype in dtypes]
            for value, result in zip(values, run(np.zeros(3, np.uint8), *values), strict=True):
                check(result, np.full(3, value), "exact", f"the {value.dtype} {value}")


@needs_registers
def test_each_pass_gets_its_own_scalars_and_inputs(device, rng):
    graph = Graph("passes", ["rows", "columns"])
    call, x, y, bias = graph.call, *(graph.input(name, "int32") for name in "xy"), graph.input("b", "int32", ["rows"])
    first, second, third = (graph.scalar(name, "int32") for name in "pqr")
    total = call("reduce_sum", call("mul", x, third))
    least = call("reduce_min", call("xor", call("add", y, total), call("add", bias, second)))
    for value in (call("sub", call("mul", x, first), least), call("add", total, bias), call("broadcast", least)):
        graph.output(value)
    with generate(graph, tile=128).loaded(device) as run:
        for shape in [(7, 20), (2, 128), (3, 129), (2, 300)]:
            (x, y), bias = rng.integers(-99, 99, (2, *shape), np.int32), rng.integers(-99, 99, (shape[0], 1), np.int32)
            total = (7 * x).sum(1, keepdims=True, dtype=np.int32)
            least = ((y + total) ^ (bias + 5)).min(1, keepdims=True)
            expected = 3 * x - least, (total + bias)[:, 0], np.broadcast_to(least, shape)
            for result, wanted in zip(run(x, y, bias[:, 0], 3, 5, 7, blocks=2), expected, strict=True):
                check(result, wanted, "exact", str(shape))


@needs_registers
def test_a_condition_holds_where_it_is_not_zero(device, rng):
    """One condition varies by element and one by row, and each is also an output."""
    graph = Graph("conditions", ["rows", "columns"])
    each, row = graph.input("each", "bool"), graph.input("row", "bool", ["rows"])
    graph.output(graph.call("where", graph.call("xor", each, row), graph.input("x", "float16"), 0))
    graph.output(graph.call("not", row))
    graph.output(graph.call("cast", each, to="bool"))
    flags, rows = (rng.integers(0, 4, shape, np.uint8) * np.uint8(64) for shape in ((9, 140), 9))
    x = sample(rng, "float16", flags.shape)
    expected = np.where((flags > 0) ^ (rows[:, None] > 0), x, np.float16(0)), rows == 0, flags > 0
    for result, wanted in zip(generate(graph).run(device, flags.view(bool), rows.view(bool), x), expected, strict=True):
        check(result, wanted, "exact")


def accepts(build, *arguments, **options):
    try:
        build(*arguments, **options)
    except npurig.InputError:
        return False
    return True


@needs_registers
@pytest.mark.parametrize("wide", ["float32", "int64"])
def test_the_largest_tile_holds_short_rows_of_mixed_widths(device, rng, wide):
    graph = Graph("full", ["rows", "columns"])
    graph.output(graph.call("where", graph.call("gt", graph.input("key", wide), 0), graph.input("x", "int8"), 1))
    for number in range(10):  # to make the tile small
        graph.input(f"unused_{number}", wide)
    tile = next(tile for tile in range(5760, 0, -32) if accepts(generate, graph, tile=tile))
    size = 11 * np.dtype(wide).itemsize + 2
    assert tile * size > 0.95 * device.chip.ub_bytes
    key, x = sample(rng, wide, (tile // 32 + 9, 3)), sample(rng, "int8", (tile // 32 + 9, 3))
    result = generate(graph, tile=tile).run(device, key, x, *[key] * 10, blocks=1)
    check(result, np.where(key > 0, x, np.int8(1)), "exact")


@needs_registers
def test_a_card_is_held_to_the_rule_that_each_output_can_meet(device, monkeypatch):
    graph = Graph("rules")
    x, half = graph.input("x", "float32"), graph.input("half", "float16")
    wanted = {graph.call("div", x, 3): "exact", graph.call("div", half, 3): "ulp:1"}
    wanted |= {graph.call(op, x): "ulp:1" for op in ("exp", "ln", "sqrt")}
    wanted[graph.call("add", graph.call("exp", x), x)] = "mixed"
    wanted[graph.call("exp", graph.call("exp", x))] = "mixed"  # the second step magnifies the first one's error
    for value in wanted:
        graph.output(value)
    sent, execute, kernel = [], device.execute, generate(graph)
    monkeypatch.setattr(device, "execute", lambda command: sent.append(command) or execute(command))
    given = [f"ulp:{2 + at}" for at in range(len(wanted))]
    for rule in (None, given):
        kernel.run(device, np.ones(8, np.float32), np.ones(8, np.float16), rule=rule)
    launches = [command for command in sent if isinstance(command, commands.Launch)]
    assert [each.rule for launch in launches for each in launch.operands if each.writes] == [*wanted.values(), *given]
    # The emulator's division is exact in any mode, and a card's only in this one.
    mode = re.search(r"Div<float, &(\w+)>", kernel.source)[1]
    assert re.search(rf"{mode} = {{[^}}]*ZEROING, true}}", kernel.source)


def test_a_kernel_compiles_only_for_a_chip_with_the_register_api(device):
    graph = Graph("copy")
    graph.output(graph.input("x", "int32"))
    kernel, x = generate(graph), np.arange(9, dtype=np.int32)
    if device.supports("register-api"):
        check(kernel.run(device, x), x, "exact")
    else:
        with pytest.raises(npurig.CompileError, match="register API"):
            kernel.run(device, x)


def test_only_casts_that_have_an_instruction_are_accepted():
    """Huawei's headers compile the others to nothing."""
    dtypes = [*NUMBERS, "float8_e4m3fn", "float8_e5m2"]
    for source in dtypes:
        graph = Graph("casts")
        x = graph.input("x", source)
        accepted = {to for to in dtypes if to != source and accepts(graph.call, "cast", x, to=to)}
        assert accepted == set(CASTS.get(source, "").split()), source


def test_only_dtypes_that_an_operation_takes_are_accepted():
    graph = Graph("dtypes")
    values = {dtype: graph.input(dtype, dtype) for dtype in [*NUMBERS, "bool"]}
    for op, dtypes in (UNARY | BINARY | REDUCTIONS).items():
        accepted = {dtype for dtype, x in values.items() if accepts(graph.call, op, *[x] * (1 + (op in BINARY)))}
        assert accepted == set(dtypes), op
    assert not accepts(graph.call, "add", values["float16"], values["bfloat16"])


@pytest.mark.parametrize(
    ("dtype", "fits", "does_not"),
    [("int8", -128, 128), ("uint16", 65535, -1), ("int32", 2.0, 2.5), ("float16", 65519, 65520)],
)
def test_a_number_must_fit_its_dtype(dtype, fits, does_not):
    graph = Graph("numbers")
    x = graph.input("x", dtype)
    assert [accepts(graph.call, "add", x, number) for number in (fits, does_not)] == [True, False]


MISTAKES = {
    "axes out of order": lambda graph: graph.input("y", "int32", ["columns", "rows"]),
    "a name used twice": lambda graph: graph.call("abs", "x", name="x"),
    "a name that is code": lambda graph: graph.input("y; z", "int32"),
    "a value of another graph": lambda graph: graph.call("abs", Graph("other").input("x", "int32")),
    "a reduction of a row's value": lambda graph: graph.call("reduce_sum", graph.call("reduce_sum", "x")),
    "a single element of 64 bits": lambda graph: graph.input("y", "int64", ["rows"]),
    "a negative shift": lambda graph: graph.call("shift_left", "x", -1),
    "a misspelt attribute": lambda graph: graph.call("cast", "x", to="float32", rounding="floor"),
    "a rounding that the pair lacks": lambda graph: graph.call("cast", "x", to="float32", round="odd"),
    "a saturation that the pair lacks": lambda graph: graph.call("cast", "x", to="int64", saturate=True),
    "a tile that ends inside a register": lambda graph: generate(graph, tile=96),
}


@pytest.mark.parametrize("name", MISTAKES)
def test_a_mistake_that_would_give_a_wrong_kernel_is_refused(name):
    graph = Graph("mistakes", ["rows", "columns"])
    graph.output(graph.input("x", "int32"))
    with pytest.raises(npurig.InputError):
        MISTAKES[name](graph)


@needs_registers
def test_arguments_must_fit_the_graph(device):
    graph = Graph("shapes", ["rows", "columns"])
    total = graph.call("add", graph.input("x", "int32"), graph.input("y", "int32", ["columns"]))
    graph.output(graph.call("reduce_max", graph.call("add", total, graph.scalar("s", "int32"))))
    x = np.ones((2, 5), np.int32)
    with generate(graph).loaded(device) as run:
        assert run(x[:0], x[0], 1).shape == (0,)
        for arrays in [(x, x[0, :4]), (x, x[0].astype(np.uint32)), (x[0], x[0]), (x[:, :0], x[0, :0]), (x,)]:
            assert not accepts(run, *arrays, 1)
        for scalar in (2**31, 0.5):
            assert not accepts(run, x, x[0], scalar)
