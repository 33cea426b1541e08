"""What an operator's build would define is derived or asked for, and only the chosen tiling key is compiled."""

import pytest

import npurig


def result(run, body, *defines):
    source = f"__global__ __aicore__ void k(__gm__ int* y) {{ *y = 0;\n{body}\n}}"
    return run(source, npurig.Out(1, "int32"), options=[f"-D{each}" for each in defines])


def under(condition):
    return f"#if {condition}\n*y = 1;\n#endif"


@pytest.mark.parametrize("name", ["ORIG_DTYPE_X", "FORMAT_X", "TILING_KEY_VAR"])
@pytest.mark.parametrize("condition", ["{0} == 0", "defined({0}) && {0} == 0"])
def test_a_missing_one_is_asked_for(run, name, condition):
    with pytest.raises(npurig.NotModelledError, match=rf"^k\.asc:2: .* -D {name}="):
        result(run, under(condition.format(name)))


@pytest.mark.parametrize(
    ("condition", "define", "holds"),
    [
        ("ORIG_DTYPE_X == DT_FLOAT16", "DTYPE_X=half", 1),
        ("ORIG_DTYPE_X == DT_FLOAT", "ORIG_DTYPE_X=DT_FLOAT16", 0),
        ("FORMAT_X == FORMAT_FRACTAL_NZ", "FORMAT_X=FORMAT_ND", 0),
        ("FORMAT_X == 29", "FORMAT_X=FORMAT_FRACTAL_NZ", 1),
    ],
)
def test_a_given_one_has_its_value(run, condition, define, holds):
    assert result(run, under(condition), define) == holds


def test_a_format_is_defined_before_the_source_gives_it_a_default(run):
    default = "#ifndef FORMAT_FRACTAL_NZ\n#define FORMAT_FRACTAL_NZ\n#endif\n"
    assert result(run, default + under("FORMAT_X == FORMAT_FRACTAL_NZ"), "FORMAT_X=29") == 1


@pytest.mark.parametrize("define", ["ORIG_DTYPE_X=half", "FORMAT_X=ND"])
def test_a_value_that_would_count_as_zero_is_refused(run, define):
    with pytest.raises(npurig.InputError, match=rf"^k\.asc:2: -D {define}: .* such as"):
        result(run, under(f"{define.partition('=')[0]} == 0"), define)


@pytest.mark.parametrize(
    "body",
    [
        "if (TILING_KEY_IS(1)) { *y = 1; } else if (TILING_KEY_IS(2)) { AscendC::Conv3D(); }",
        "if (TILING_KEY_IS(1)) *y = 1; else if (TILING_KEY_IS(2)) AscendC::Conv3D();",
        "if (TILING_KEY_IS(2)) AscendC::Conv3D(); else *y = 1;",
        "if (TILING_KEY_IS(1)) *y = 1; else AscendC::Conv3D();",
    ],
)
def test_another_tiling_key_does_no_harm(run, body):
    assert result(run, body, "TILING_KEY_VAR=1") == 1
    with pytest.raises(npurig.NotModelledError, match=r"^k\.asc:2: .*'Conv3D'"):
        result(run, body, "TILING_KEY_VAR=2")
