"""What stands between quotes is text, whatever it would mean as code."""

import pytest

import npurig
from npurig_emulator.ascendc import check_kernels

TEXTS = [
    "[aicore] starts",
    "__gm__ and __mix__(1, 2)",
    "__VEC_SCOPE__",
    "k<<<8>>>",
    "<<<",
    "queue.DeQue<float>()",
    "a.template f(b)",
    "f() {};",
    "// /*",
    '"\u3000"\xa0',
    "\uff1b",
]


def quoted(text):
    return '"' + text.replace('"', '\\"') + '"'


@pytest.mark.parametrize("before", ["", "char c = '\"';", "int n = 1'000;", 'auto s = "\\\\";'])
@pytest.mark.parametrize("text", TEXTS)
def test_a_message_is_printed_as_written(run, capsys, before, text):
    run(f'__global__ void k() {{ {before} AscendC::printf({quoted(text)} ">>>"); }}')
    assert capsys.readouterr().out == f"{text}>>>"


@pytest.mark.parametrize("text", ["__VEC_SCOPE__", "__global__ void k()", "__simd_vf__ void f()"])
def test_a_message_marks_no_function(tmp_path, text):
    (tmp_path / "k.asc").write_text(f'void host() {{ puts("{text}"); }}\n__global__ void kernel() {{}}\n')
    assert [verdict.function for verdict in check_kernels(tmp_path)] == ["kernel"]


def test_a_message_is_no_extension(run):
    with pytest.raises(npurig.CompileError, match="syntax error"):
        run('__global__ void k() { AscendC::printf("__novel__"); int a = ; }')


def test_a_raw_string_starts_no_comment(run):
    source = 'void host() { puts(R"(say " /*)"); }\n__global__ void k(__gm__ int* y) { *y = 7; }\n/* end */'
    assert run(source, npurig.Out(1, "int32")) == 7


def test_a_message_makes_a_lambda_capture_nothing(run, capsys):
    run('__global__ void k() { int n = 1; auto say = [&]() { AscendC::printf("n"); }; { int n = 2; say(); } }')
    assert capsys.readouterr().out == "n"


def test_a_doubled_percent_sign_starts_no_conversion(run, capsys):
    run('__global__ void k() { AscendC::printf("%ld%% loaded, %%p %%%hd", 50, 7); }')
    assert capsys.readouterr().out == "50% loaded, %p %7"
