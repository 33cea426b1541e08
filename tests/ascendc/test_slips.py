"""A user's slip is named as one, before any word of what the emulator lacks."""

import json
from pathlib import Path

import numpy as np
import pytest
from click.testing import CliRunner

import npurig
from npurig.cli import main
from npurig_emulator.ascendc import run_kernel

HEADER = "struct Tiling { uint32_t total; };\n"
KERNEL = """#include "kernel_operator.h"
#include "relu_tiling.h"
class Relu {
public:
    __aicore__ inline void Process(uint32_t count)
    {
        pipe.InitBuffer(queue, 1, 256);
        AscendC::LocalTensor<half> xL = queue.AllocTensor<half>();
        AscendC::Duplicate(xL, (half)1, count);
        AscendC::PipeBarrier<PIPE_V>();
        AscendC::Maxs(xL, xL, (half)0, count);
        queue.FreeTensor(xL);

        pipe.Reset();
    }
    AscendC::TPipe pipe;
    AscendC::TQue<AscendC::QuePosition::VECIN, 1> queue;
};
extern "C" __global__ __aicore__ void k(Tiling tiling)
{
    Relu op;
    op.Process(tiling.total);
}
"""


@pytest.fixture(autouse=True)
def _folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("relu_tiling.h").write_text(HEADER)
    Path("k.asc").write_text(KERNEL)


def changed(old, new, soc="910B"):
    assert old in KERNEL
    Path("k.asc").write_text(KERNEL.replace(old, new))
    with npurig.open_device("emulator", soc=soc) as device:
        run_kernel(device, "k.asc", "k", np.uint32([128]))


def kernel(*words):
    return CliRunner().invoke(main, ["kernel", *words], catch_exceptions=False)


@pytest.mark.parametrize(
    ("old", "new", "start"),
    [
        ("FreeTensor(xL", "FreeTensor(xl", "12: use of undeclared identifier 'xl'; did you mean 'xL'?"),
        ("::Maxs", "::Maxss", "11: no member named 'Maxss' in namespace 'AscendC'; did you mean 'Maxs'?"),
        ("pipe.Init", "ppie.Init", "7: use of undeclared identifier 'ppie'; did you mean 'pipe'?"),
        (
            "queue.Free",
            "queue.free",
            "12: no member named 'freeTensor' in 'AscendC::TQue<AscendC::TPosition::VECIN, 1>'; did",
        ),
        ("tiling.total", "tiling.totl", "22: no member named 'totl' in 'Tiling'; did you mean 'total'?"),
        ("op.Process", "op.Init", "22: no member named 'Init' in 'Relu'"),
        ("AscendC::Maxs", "Ascendc::Maxs", "11: use of undeclared identifier 'Ascendc'; did you mean 'AscendC'?"),
        ("AscendC::TPipe", "TPipe", "16: unknown type name 'TPipe'; did you mean 'AscendC::TPipe'?"),
        ("tiling.total", "SCENARIO", "22: use of undeclared identifier 'SCENARIO'; if your build defines it, pass -D"),
        ("tiling.total", "elsewhere", "22: use of undeclared identifier 'elsewhere'"),
        (
            "AllocTensor<half>",
            "AllocTensor<float>",
            "8: no viable conversion from 'LocalTensor<float>' to 'LocalTensor<half>'",
        ),
        ("_tiling.h", "_tilng.h", "2: the header relu_tilng.h was not found (did you mean relu_tiling.h?)"),
        ("relu_tiling.h", "other.h", "2: the header other.h was not found"),
        ("relu_tiling.h", "tiling/relu.h", "2: the header tiling/relu.h was not found"),
        ("kernel_operator.h", "kernel_operators.h", "1: the header kernel_operators.h was not found"),
    ],
)
def test_a_slip_is_a_compile_error(old, new, start):
    with pytest.raises(npurig.CompileError) as caught:
        changed(old, new)
    assert str(caught.value).startswith(f"k.asc:{start}")


@pytest.mark.parametrize(
    ("new", "name"),
    [
        ("AscendC::Conv3D();", "Conv3D"),
        ("AscendC::Conv3dParam tiling;", "Conv3dParam"),
        ("pipe.InitSpmBuffer(1);", "InitSpmBuffer"),
        ("REGIST_MATMUL_OBJ(&pipe);", "REGIST_MATMUL_OBJ"),
        ("copy_gm_to_cbuf();", "copy_gm_to_cbuf"),
    ],
)
def test_a_name_of_ascend_c_is_no_slip(new, name):
    with pytest.raises(npurig.NotModelledError, match=rf"^k\.asc:14: the emulator does not model '{name}'"):
        changed("pipe.Reset();", new)


@pytest.mark.parametrize("host", ["class Op : public EagerExecuteOp { int Run() override; };", "struct Op : Base {};"])
def test_a_host_class_with_an_unknown_base_does_no_harm(run, host):
    assert run(f"__global__ __aicore__ void k(__gm__ int* y) {{ *y = 7; }}\n{host}", npurig.Out(1, "int32")) == 7


def test_a_missing_host_header_is_not_blamed_for_a_library_call(run):
    with pytest.raises(npurig.NotModelledError, match=r"^k\.asc:2: the emulator does not model 'Conv3D'"):
        run('#include "data_utils.h"\n__global__ void k() { AscendC::Conv3D(); }\nint main() { ReadFile(); }')


@pytest.mark.parametrize("line", [at for at, text in enumerate(KERNEL.split("\n"), 1) if text.endswith(";")])
def test_each_missing_semicolon_is_placed(line):
    text = KERNEL.split("\n")[line - 1]
    with pytest.raises(npurig.CompileError, match=rf"^k\.asc:{line}: expected ';'"):
        changed(f"{text}\n", f"{text[:-1]}\n")


@pytest.mark.parametrize(
    ("old", "new", "start"),
    [
        ("Reset();", "Reset()\uff1b", "14: this line has a fullwidth semicolon"),
        ("queue, 1", "queue\uff0c1", "7: this line has a fullwidth comma"),
        ("op.Process(", "op.Process\uff08", "22: this line has a fullwidth left parenthesis"),
        ('extern "C"', "extern \u201cC\u201d", "19: this line has a left double quotation mark"),
    ],
)
def test_the_punctuation_of_a_chinese_keyboard_is_placed(old, new, start):
    with pytest.raises(npurig.CompileError, match=f"^k.asc:{start}"):
        changed(old, new)
    assert f"k.asc:{start}" in kernel("check", "k.asc").output


@pytest.mark.parametrize(
    "text", ["// \uff1b", "/*\n\uff1b*/", 'auto s = "\\"\uff1b";', 'auto s = R"(\n\uff1b\n)";', "#if 0\n\uff1b\n#endif"]
)
def test_such_punctuation_may_stand_outside_the_code(text):
    changed("class Relu", f"{text}\nclass Relu")
    assert kernel("check", "k.asc").exit_code == 0


@pytest.mark.parametrize("source", ["k.asc", "算子 (1)/Add.CPP"])
def test_compile_is_given_a_file(run, source):
    with pytest.raises(npurig.InputError, match=r"not the name of a file.*Path"):
        run(source)


@pytest.mark.parametrize("value", [np.uint32([128]), np.uint32(128)])
def test_a_struct_takes_bytes(run, value):
    with pytest.raises(npurig.InputError, match=r"passed by value, so it takes its 4 bytes.*tobytes"):
        run(KERNEL, value, includes={"relu_tiling.h": HEADER})


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["128"], "'tiling' is a Tiling passed by value, so it takes its bytes: in:FILE"),
        (["out:t.npy:uint32:1"], "so it takes its bytes: in:FILE"),
        (["--block", "4"], "did you mean --blocks"),
        (["--devise=a:b"], "did you mean --device"),
    ],
)
def test_the_command_says_what_to_type(words, message):
    result = kernel("run", "k.asc", "--entry", "k", *words)
    assert (result.exit_code, message in result.output) == (2, True), result.output


@pytest.mark.parametrize("paths", [["a", "b", "k.asc"], ["a/w.asc", "b/w.asc", "k.asc"]])
def test_check_goes_on_past_files_that_it_cannot_read(paths):
    for folder in map(Path, "ab"):
        folder.mkdir()
        (folder / "w.asc").write_text(KERNEL, "utf-16")
    result = kernel("check", "--json", *paths)
    assert [(each["path"], each["unsupported"]) for each in json.loads(result.stdout)] == [("k.asc", [])]
    assert (result.exit_code, "a/w.asc: " in result.stderr, "b/w.asc: " in result.stderr) == (2, True, True)


@pytest.mark.parametrize("scalar", ["0.0f", "0"])
def test_only_the_950_converts_a_scalar_of_another_type(scalar):
    with pytest.raises(npurig.CompileError, match=r"k\.asc:11: .*Maxs needs a scalar of the tensors' type, half"):
        changed("(half)0", scalar)
    changed("(half)0", scalar, soc="950")
    changed("Maxs(xL, xL, (half)0", f"Maxs<half>(xL, xL, {scalar}")


def test_arithmetic_on_halves_is_a_scalar_for_halves():
    changed("(half)0", "-(half)2 * (half)3", soc="950")


@pytest.mark.parametrize(
    ("own", "call", "name"),
    [
        ("int f() { return 7; }", "f() + 0 * f()", "'f'"),
        ("template <class T> inline T f() { return 7; }", "f<int>()", "'f'"),
        ("struct S { int get() { return 7; } };", "S().get()", "'get'"),
        ("struct S { S() : v(7) {} int v; };", "S().v", "the constructor of S"),
    ],
)
def test_host_code_that_a_kernel_calls_runs_with_one_warning(run, own, call, name):
    with pytest.warns(UserWarning, match=f"^{name} lacks __aicore__") as caught:
        assert (
            run(f"\n{own}\n__global__ __aicore__ void k(__gm__ int* y) {{ *y = {call}; }}", npurig.Out(1, "int32")) == 7
        )
    assert [(each.filename, each.lineno) for each in caught] == [("k.asc", 2)]


@pytest.mark.parametrize(
    "own",
    [
        "__aicore__ inline int f() { return 7; } int unused() { return f(); }",
        "inline [aicore] int f() { return 7; }",
        "constexpr int f() { return 7; }",
        "struct S { __aicore__ int get(); }; int S::get() { return 7; } __aicore__ int f() { return S().get(); }",
        "struct S { S() = default; int v = 7; }; __aicore__ int f() { auto g = [] { return S().v; }; return g(); }",
    ],
)
def test_device_code_gets_no_warning(run, own):
    assert run(f"{own}\n__global__ __aicore__ void k(__gm__ int* y) {{ *y = f(); }}", npurig.Out(1, "int32")) == 7
