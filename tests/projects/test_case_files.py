"""TTK's case files, on the suites' two operators, whose host sides are built already."""

import importlib.util
import shutil
import subprocess
import sys

import numpy as np
import pytest

import npurig
from npurig.plugin.runner import suites_root
from npurig.projects.cases.assets import Skipped
from npurig.projects.cases.cells import literal
from npurig.projects.cases.inputs import random_input
from npurig.projects.cases.running import Case, Runner
from npurig.projects.cases.table import read_rows
from npurig.projects.cases.tensors import Described

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="host code runs on Linux")

GOLDEN = """
import numpy as np
from neighbour import total
__golden__ = {"kernel": {"scaled_sum": "golden"}}
def golden(x, bias, *, factor, wrong=0, needs=None, **kwargs):
    if needs:
        __import__(needs)
    assert kwargs["input_dtypes"][0] == (x[0].dtype.name,) * len(x) and kwargs["short_soc_version"] == "Ascend950"
    y = factor * total(x) + (0 if bias is None else bias)
    y[:wrong] += 1
    x[0][...] = 99
    return y
"""
ROW = {
    "testcase_name": "plain",
    "op_name": "scaled_sum",
    "input_shapes": "(((100,), (100,)), None)",
    "input_dtypes": "('fp32',)",
    "output_shapes": "((100))",
    "output_dtypes": "('float32',)",
    "attributes": "{'factor': 0.5}",
    "precision_tolerances": "((0.001, 0.02),)",
    "absolute_precision": "1.00E-06",
    "is_enabled": "TRUE",
    "soc_series": "",
}


@pytest.fixture
def home(tmp_path):
    folder = shutil.copytree(suites_root() / "kernel_loading/projects/scaled_sum", tmp_path / "scaled_sum")
    (folder / "tests/st/arch35").mkdir(parents=True)
    (folder / "tests/assets").mkdir()
    (folder / "tests/assets/golden.py").write_text(GOLDEN)
    (folder / "tests/assets/neighbour.py").write_text("def total(x): return sum(each.astype('f8') for each in x)")
    (folder / "tests/assets/script.py").write_text("raise SystemExit('scaled_sum')")
    return folder


def written(home, *changes, separator=","):
    lines = [ROW, *([f'"{each}"' for each in (ROW | change).values()] for change in changes)]
    path = home / "tests/st/arch35/cases.csv"
    path.write_text("\n".join(map(separator.join, lines)))
    return path


def run(path, soc="950", **settings):
    """What became of each row."""
    runner, found = Runner(**settings), []
    for row in read_rows(path):
        try:
            with npurig.open_device("emulator", soc=soc) as device:
                runner.run(device, row, np.random.default_rng(0))
            found.append("passed")
        except (Skipped, AssertionError, npurig.RigError) as error:
            found.append(f"{type(error).__name__}: {error}")
    return found


def test_rows_pass_fail_and_skip(home):
    rows = {
        "passed": {"input_shapes": "(((100,),), (100,))", "attributes": "{'factor': 2, 'bias': 3, 'wrong': 2}"},
        "3 outside the tolerance, where 2 may be": {"attributes": "{'factor': 2, 'wrong': 3}"},
        "Skipped: the row's is_enabled": {"is_enabled": "0"},
        "Skipped: the row is for Ascend910B, not": {"soc_series": "('Ascend910B',)"},
        "Skipped: the row's soc_series excludes": {"soc_series": "('-Ascend950',)"},
        "than --max-elements": {"input_shapes": "(((4194304,), (1,)), None)"},
        "imports no_such_package, which is missing": {"attributes": "{'factor': 1, 'needs': 'no_such_package'}"},
        "line 9: attributes is": {"attributes": "{'factor': __import__('os').getpid()}"},
        "from 0 to below 1": {"precision_tolerances": "((0.1, 1),)"},
        "the OpDef has only x, bias": {"input_shapes": "((1,), (1,), (1,))"},
        "NotModelledError: npurig does not run case files with tensors of int2": {"input_dtypes": "('int2',)"},
        "golden.py:10: the golden of scaled_sum raises TypeError": {"attributes": "{'factor': 1, 'wrong': .5}"},
        "golden.py:5: the golden of scaled_sum raises TypeError: golden() missing": {"attributes": "{}"},
    }
    for expected, found in zip(rows, run(written(home, *rows.values())), strict=True):
        assert expected in found
    assert "neighbour" not in sys.modules
    assert not list(home.rglob("__pycache__"))


@pytest.mark.parametrize(
    ("own", "other", "attributes"),
    [
        ("factor", "axis", "{'axes': 2}"),
        ("factor", "axes", "{'axis': 2}"),
        ("bias", "axes", "{'factor': 2, 'axis': 3}"),
    ],
)
def test_axis_and_axes_stand_for_each_other(home, own, other, attributes):
    for path in (home / "op_host").glob("*.cpp"):
        path.write_text(path.read_text().replace(f'("{own}")', f'("{other}")'))
    golden = f"def golden(x, bias, **named): return 2 * x[0] + {3 if own == 'bias' else 0}"
    (home / "tests/assets/golden.py").write_text(f"__golden__ = {{'kernel': {{'scaled_sum': 'golden'}}}}\n{golden}")
    shapes = "(((100,),), (100,))" if own == "bias" else "(((100,),), None)"
    assert run(written(home, {"input_shapes": shapes, "attributes": attributes})) == ["passed"]


def test_a_folder_says_which_chip_its_rows_are_for(home):
    assert "the rows in arch35 are not for Ascend910B" in run(written(home, {}), soc="910B")[0]


def test_a_spec_gives_the_inputs_and_the_tolerance(home):
    (home / "tests/assets/golden.py").write_text(
        "__spec__ = {'scaled_sum': 'Spec'}\n"
        "class Spec:\n"
        "    tolerance = {'float32': {'standard': 'binary'}}\n"
        "    def customize_inputs(x, bias, **named): return [x[0] * 0 + 1, x[1] * 0 + 3], None\n"
        "    def golden(x, bias, off, **named): return [2 + off] * x[0].size * (x[0] * 0 + 1)[:1]\n"
    )
    path = written(home, *({"attributes": f"{{'factor': 0.5, 'off': {off}}}"} for off in (0, 1e-6)))
    exact, off = run(path)
    assert exact == "passed"
    assert "output 0 of ScaledSum is not its golden" in off
    assert run(path, rule="mixed") == ["passed", "passed"]


def test_a_golden_for_a_cross_check_is_given_wider_floats(home):
    (home / "tests/assets/golden.py").write_text(
        "class Spec:\n"
        "    __spec__, tolerance = 'scaled_sum', {'float16': {'standard': 'cross_check'}}\n"
        "    def golden(x, bias, output_dtypes, **named):\n"
        "        assert x[0].dtype == output_dtypes[0] == 'float32'\n"
        "        return x[0] + x[1]\n"
    )
    row = {"attributes": "{'factor': 1}", "precision_tolerances": "((0, 0),)", "absolute_precision": "0"}
    assert run(written(home, row | dict.fromkeys(("input_dtypes", "output_dtypes"), "('fp16',)"))) == ["passed"]


def test_a_correctly_rounded_element_meets_any_tolerance_of_a_row(home):
    row = {"precision_tolerances": "((0, 0),)", "absolute_precision": "0"}
    row |= dict.fromkeys(("input_dtypes", "output_dtypes"), "('fp16',)")
    rounded, wrong = run(written(home, *(row | {"attributes": f"{{'factor': 1, 'wrong': {n}}}"} for n in (0, 1))))
    assert rounded == "passed"
    assert "1 outside the tolerance" in wrong


def test_a_golden_is_called_as_under_ttk(home):
    (home / "tests/assets/golden.py").write_text(
        "from ttk.utilities.dtypes import numpy_bfloat16\n"
        "__golden__ = {'kernel': {'scaled_sum': 'golden'}}\n"
        "def golden(x, bias, factor):\n"
        "    if factor == 3:\n"
        "        from ttk.utilities import mx_quantize\n"
        "    return float(numpy_bfloat16()(factor)) * float(x[0] + 0) + int(bias)\n"
    )
    row = {"input_shapes": "(((1,),), (1,))", "output_shapes": "((1,),)"}
    passed, skipped = run(written(home, *(row | {"attributes": f"{{'factor': {n}, 'bias': 3}}"} for n in (2, 3))))
    assert passed == "passed"
    assert "imports a part of ttk, which is missing" in skipped
    assert "ttk" not in sys.modules


def test_an_error_in_a_goldens_file_has_its_place(home):
    (home / "tests/assets/neighbour.py").write_text("\nraise SystemExit('no card')")
    assert "neighbour.py:2: importing it raises SystemExit: no card" in run(written(home, {}))[0]


def test_a_golden_that_turns_eager_execution_off_does_so_for_itself(tmp_path):
    """In a new process, so that the golden is the first to use TensorFlow."""
    if not importlib.util.find_spec("tensorflow"):
        pytest.skip("needs TensorFlow")
    program = """
from npurig.projects.cases.assets import Assets

with_graphs, other = Assets([], "one"), Assets([], "other")
with with_graphs.running(0):
    import tensorflow as tf
    tf.compat.v1.disable_v2_behavior()
    tf.compat.v1.placeholder("float32")
with other.running(0):
    assert tf.constant(3).numpy() == 3
with with_graphs.running(0):
    assert not tf.executing_eagerly()
assert tf.executing_eagerly()
assert tf.function(tf.compat.v1.executing_eagerly_outside_functions, autograph=False)()
"""
    result = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, cwd=tmp_path, check=False)
    assert result.returncode == 0, result.stderr


def test_a_file_as_a_spreadsheet_saves_it(home):
    path = written(home, {"absolute_precision": "1,00E-06"}, separator=";")
    path.write_bytes(b"\xef\xbb\xbfMy cases\r\n" + path.read_bytes().replace(b"op_name", b"Op Name") + b"\r\n;;\r\n")
    (row,) = read_rows(path)
    assert (row.line, row.value("absolute_precision"), Case(row).outputs.flat[0].shape) == (3, 1e-6, (100,))
    path.write_text(path.read_text("utf-8-sig"), "utf-16")
    with pytest.raises(npurig.InputError, match="save it as CSV in UTF-8"):
        read_rows(path)


@pytest.mark.parametrize("text", ["9**9**9", "[0] * 9", "().__class__", "open('x')", "{**{}}", "(" * 500, "-" * 9999])
def test_a_cell_is_never_run(text):
    with pytest.raises(ValueError, match=r"."):
        literal(text)


def test_inputs_hold_the_values_that_their_range_names():
    def drawn(dtype, limits):
        return random_input(np.random.default_rng(0), Described((64,), dtype, "ND", (64,), "ND"), literal(limits))

    assert {"nan", "inf", "-1.0", "1.0"} < set(map(str, drawn("float16", "(-1, 1, nan, inf)")))
    assert set(drawn("uint8", "None")) == {0, 1, 2}
    assert drawn("int64", "(-inf, inf)").max() == 2**63 - 1
    assert np.isnan(drawn("float32", "(nan, nan)")).all()


def test_pytest_collects_rows_only_on_request(home, pytester):
    written(home, {}, {"attributes": "{'factor': 1, 'wrong': 9}"}, {"testcase_name": "off", "is_enabled": "False"})
    (home / "tests/no_rows.csv").write_text(",".join(ROW))
    (home / "tests/other.csv").write_text("a,b\n1,2\n")
    (home / "tests/aclnn.csv").write_text("api_name,tensor_view_shapes\naclnnScaledSum,()\n")
    assert pytester.runpytest_inprocess(home).ret == pytest.ExitCode.NO_TESTS_COLLECTED
    result = pytester.run(sys.executable, "-m", "npurig", "run", home, "--soc=950", "--", "-rs")
    result.assert_outcomes(passed=1, failed=1, skipped=2)
    result.stdout.fnmatch_lines(
        ["*cases.csv::plain_line_3 *--npu-cases", "*cases.csv:4: the row's is_enabled is false"]
    )


def test_only_python_tests_import_the_package_above_an_operator(home, pytester):
    path = written(home, {})
    (home / "__init__.py").write_text("raise ImportError('built only with CANN')")
    command = sys.executable, "-m", "npurig", "run", "--soc=950", path
    pytester.run(*command, "--", f"--confcutdir={home.parent}").assert_outcomes(passed=1)
    (home / "test_own.py").write_text("import builtins\ndef test_own(): assert builtins.package_was_set_up")
    (home / "__init__.py").write_text("import builtins\ndef setup_module(): builtins.package_was_set_up = True")
    pytester.run(*command, home / "test_own.py", "--", f"--confcutdir={home.parent}").assert_outcomes(passed=2)
