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
    with pytest.raises(npurig.CompileError, match="expected expression"):
        run('__global__ void k() { AscendC::printf("__novel__"); int a = ; }')


def test_a_raw_string_starts_no_comment(run):
    source = 'void host() { puts(R"(say " /*)"); }\n__global__ void k(__gm__ int* y) { *y = 7; }\n/* end */'
    assert run(source, npurig.Out(1, "int32")) == 7


def test_a_message_makes_a_lambda_capture_nothing(run, capsys):
    run('__global__ void k() { int n = 1; auto say = [&]() { AscendC::printf("n"); }; { int n = 2; say(); } }')
    assert capsys.readouterr().out == "n"


@pytest.mark.parametrize(
    ("code", "printed"),
    [
        ("""int a = 1'000; printf("it's N %d", 'N');""", "it's N 78"),
        ("""printf("%d", 1'000 * N + 0x1'0'0);""", "2256"),
        ('printf("what??! ???= %d", N);', "what??! ???= 2"),
        ('printf(u8"a" R"--(\\n)" /*)--" u8R"(b)"); /**/', 'a\\n)" /*b'),
        ('printf(R"(\n#undef N\n)"); printf("%d", N);', "\n#undef N\n2"),
        (r'printf("\u4e2d\xe4\xb8\xad\0 unseen");', "\u4e2d\u4e2d"),
        ('/* 3.5" */ printf("a\u3000b");', "a\u3000b"),
        ('// R"(\nint\xa0a = N; // )"\nprintf("%d", a);', "2"),
        ('auto s = R"(\n\n)";\nprintf("%d", __LINE__);', "5"),
    ],
)
def test_literals_beside_macros_and_comments(run, capsys, code, printed):
    run(f"#define N 2\n__global__ void k() {{ {code} }}")
    assert capsys.readouterr().out == printed


@pytest.mark.parametrize(
    "code",
    [
        'const char* s = "ab"; *y = s[1];',
        'char s[] = "ab"; *y = s[1];',
        '*y = "ab"[1];',
        'auto s = L"ab"; *y = s[1];',
        '*y = ("a" u"b")[1];',
    ],
)
def test_text_is_an_array_of_characters(run, code):
    assert run(f"__global__ void k(__gm__ int* y) {{ {code} }}", npurig.Out(1, "int32")) == ord("b")
