"""What is left out, or was not found, never changes the meaning of what stays."""

import pytest

import npurig
from npurig_emulator.ascendc import check_kernels

LACKED = "AscendC::Conv3dConfig"
SIZE, OPTIONAL = f"sizeof({LACKED})", f"{LACKED}* = nullptr"
HOST = '#include "absent.h"\nint main() { return ReadFile(); }\n'


def value(run, before, expression, **settings):
    source = f"{before}\n__global__ __aicore__ void k(__gm__ int64_t* y) {{\n*y = {expression};\n}}"
    return run(source, npurig.Out(1, "int64"), **settings)[0]


RIVALS = [
    (f"const int N = 5; struct S {{ static const int N = {SIZE}; constexpr int f() {{ return N; }} }};", "S().f()"),
    (
        f"const int N = 5; struct B {{ static const int N = {SIZE}; }}; struct D : B {{ constexpr int f(); }};"
        "constexpr int D::f() { return N; }",
        "D().f()",
    ),
    (f"struct B {{ constexpr int f() {{ return 5; }} }}; struct D : B {{ int f({OPTIONAL}); }};", "D().f()"),
    (f"const int N = 5; namespace n {{ enum {{ M, N = {SIZE} }}; const int v = N; }}", "n::v"),
    (f"const int N = 5; namespace n {{ const int M = {SIZE}, N = 1; const int v = N; }}", "n::v"),
    (f"using T = int; namespace n {{ struct T {{ {LACKED} t; }}; const int v = sizeof(T); }}", "n::v"),
    (
        f"namespace n {{ template <class> struct R {{}}; }} template <> struct n::R<int> {{ {LACKED} t; }};",
        "sizeof(n::R<int>)",
    ),
    (f"__aicore__ int min(int a, int b, {OPTIONAL}) {{ return 1; }}", "min(5, 6)"),
    (f"using namespace AscendC; namespace n {{ const int ONE_BLK_SIZE = {SIZE}; int v = ONE_BLK_SIZE; }}", "n::v"),
    (
        f"struct S {{ using T = {LACKED}; }}; template <class X, class = void> const int has = 0;"
        "template <class X> const int has<X, std::void_t<typename X::T>> = 1;",
        "has<S>",
    ),
    (f"enum E {{ A, B }}; template <class = {LACKED}> constexpr int operator+(E, E) {{ return 7; }}", "A + B"),
    (
        "constexpr int Conv3D(long) { return 5; } namespace n { using AscendC::Conv3D; const int v = Conv3D(1); }",
        "n::v",
    ),
]


@pytest.mark.parametrize(("before", "expression"), RIVALS)
def test_a_use_does_not_fall_to_a_rival(run, before, expression):
    with pytest.raises(npurig.NotModelledError, match=r"'Conv3dConfig'|'Conv3D'|'D::f'"):
        value(run, before, expression)


@pytest.mark.parametrize(
    "before",
    [
        f"struct Base {{}}; struct Other : Base {{ __aicore__ int Init({OPTIONAL}); }};",
        f"__aicore__ int Init({OPTIONAL}) {{ return 1; }}",
        "int min(aclTensor* a, aclTensor* b) { return 1; }",
    ],
)
def test_a_namesake_that_is_no_rival_stays(run, before):
    mine = "struct Mine { __aicore__ int Init() { return min(5, 6); } };"
    assert value(run, before + mine, "Mine().Init()") == 5


def test_packing_outlives_what_it_was_set_in(run):
    assert value(run, f"struct L {{ {LACKED} t;\n#pragma pack(1)\n}}; struct S {{ char a; int b; }};", "sizeof(S)") == 5


@pytest.mark.parametrize(
    ("before", "expression"),
    [
        ("int main() {}", '5\n#include "absent.h"\n'),
        ('int main() {}\nstruct S { int a;\n#include "absent.h"\n};', "sizeof(S)"),
        (f"{HOST}#if !defined(TILE)\n#define TILE 5\n#endif", "TILE"),
        (f"{HOST}#ifndef TILE\n#define ROWS 2\n#define TILE 5\n#endif", "TILE"),
        (f"{HOST}#ifndef DTYPE_X\n#define DTYPE_X float\n#endif", "sizeof(DTYPE_X)"),
        (f"template <class T> const int V = 5;\n{HOST}", "V<int>"),
        ('#include "device.h"\nint main() {}', "f(1)"),
        (f"{HOST}template <class T> __aicore__ int f(T) {{ return 5; }}", "f(1.0f)"),
        (f"{HOST}namespace mine {{ constexpr int f(long) {{ return 5; }} }}", "mine::f(1)"),
    ],
)
def test_a_missing_header_that_a_kernel_may_need_is_an_error(run, before, expression):
    includes = {"device.h": '#include "absent.h"\n__aicore__ int f(long) { return 5; }'}
    with pytest.raises(npurig.CompileError, match=r"absent\.h was not found"):
        value(run, before, expression, includes=includes)


def test_a_header_that_only_the_host_needs_may_be_missing(run):
    assert value(run, HOST, "5") == 5
    assert value(run, HOST + "struct S { __aicore__ int f(); }; __aicore__ int S::f() { return 5; }", "S().f()") == 5
    torch = HOST.replace("absent.h", "torch/extension.h")
    assert value(run, torch + "__aicore__ int f(long) { return 5; }", "f(1)") == 5


def test_a_tiling_struct_that_the_build_would_generate_is_asked_for(run):
    source = """__aicore__ void f(const MyTiling* tiling) {}
    __global__ __aicore__ void k(GM_ADDR tiling) { GET_TILING_DATA(data, tiling); f(&data); }"""
    with pytest.raises(npurig.NotModelledError, match="REGISTER_TILING_DEFAULT"):
        run(source, None)


def test_kernel_check_judges_a_vector_function_apart_from_its_constructor(tmp_path):
    (tmp_path / "k.h").write_text(
        f"struct S {{ __aicore__ S({OPTIONAL}) {{}} __aicore__ void f(); }};\n"
        "__aicore__ void S::f() { __VEC_SCOPE__ { AscendC::Reg::RegTensor<float> r; } }"
    )
    assert [each.unsupported for each in check_kernels(tmp_path / "k.h")] == [[]]


def test_one_short_float_is_assigned_to_the_other(run):
    before = "template <class T, class U> __aicore__ T as(const U x) { T y; y = x; return y; }"
    converted = "int(as<bfloat16_t>(half(259))) + int(as<half>(bfloat16_t(2))) + (as<long>(16777217L) & 1)"
    assert value(run, before, converted) == 260 + 2 + 1
