"""A kernel's text as a compiler takes it: its options, headers and names, its arguments, and its scalar C++."""

import numpy as np
import pytest

import npurig
from npurig import Out
from npurig_suites.kernel_loading.checks import refusal
from npurig_suites.queue_kernels import branches, load

NAMES = """
#include "kernel_operator.h"
#include "inner/digit.h"
__global__ __vector__ void plain(__gm__ int32_t* y) { *y = DIGIT; }
__global__ __vector__ void plain_too(__gm__ int32_t* y) { *y = DIGIT + 10; }
namespace space { __global__ __vector__ void plain(__gm__ int32_t* y) { *y = DIGIT + 20; } }
template <int32_t N> __global__ __vector__ void instance(__gm__ int32_t* y) { *y = DIGIT + N; }
"""
DIGIT = "#pragma once\n#ifndef DIGIT\n#define DIGIT %d\n#endif\n"


@pytest.fixture
def compile_(device):
    if device.chip.models_only:
        pytest.skip(f"{device.chip.name} runs offline models only")
    return lambda digit=1, **options: device.load(
        device.compile(NAMES, includes={"inner/digit.h": DIGIT % digit}, **options)
    )


def result(module, name):
    return module.run(name, Out(1, "int32")).item()


def test_the_same_text_with_other_options_or_headers_is_another_program(compile_):
    modules = compile_(), compile_(2), compile_(options=["-DDIGIT=3"]), compile_()
    assert [result(module, "plain") for module in modules] == [1, 2, 3, 1]


def test_kernels_with_mangled_names_are_found_by_their_plain_ones(compile_):
    module = compile_()
    assert [result(module, name) for name in ("plain", "plain_too", "space::plain")] == [1, 11, 21]


LINKAGE = """
#include "kernel_operator.h"
namespace outer { namespace inner { __global__ __vector__ void alone(__gm__ int32_t* y) { *y = 1; } } }
namespace outer { extern "C" __global__ __vector__ void keyed_2(__gm__ int32_t* y) { *y = 2; } }
__global__ __vector__ void mangled_3(__gm__ int32_t* y) { *y = 3; }
extern "C" __global__ __vector__ void idle() {}
"""


def test_namespaces_are_optional_where_a_name_is_unique(device):
    module = load(device, LINKAGE)
    names = ("alone", "outer::inner::alone", "keyed_2", "outer::keyed_2")
    assert [result(module, name) for name in names] == [1, 1, 2, 2]


def test_only_a_kernel_with_c_linkage_has_a_tiling_key(device):
    module = load(device, LINKAGE)
    assert module.function(2).run(Out(1, "int32")) == 2
    with refusal(107000):
        module.function(3)


def test_a_kernel_with_no_parameters_is_launched(device):
    module = load(device, LINKAGE)
    module.launch("idle")
    assert result(module, "mangled_3") == 3


def test_each_instance_of_a_template_is_a_kernel(compile_):
    try:
        module = compile_(entries=["instance<30>", "instance<40>"])
    except npurig.UnsupportedError as error:  # an older CANN
        pytest.skip(str(error))
    assert [result(module, f"instance<{each}>") for each in (40, 30)] == [41, 31]


def test_a_source_that_does_not_compile_is_refused_with_its_line(device):
    with pytest.raises(npurig.CompileError, match=r"kernel\.asc:3"):
        load(device, 'extern "C" __global__ __vector__ void k(__gm__ int32_t* y) { *y = (1; }')


ARGUMENTS = """
struct Tiling { uint8_t tiny; uint32_t word; uint16_t pair[2]; int64_t wide; };
extern "C" __global__ __vector__ void echo(
    int8_t tiny, uint16_t narrow, __gm__ int64_t* y, float real, int64_t wide, Tiling tiling, GM_ADDR null, half small)
{
    int64_t seen[] = {tiny, narrow, int64_t(real * 4), wide, tiling.tiny, tiling.word, tiling.pair[1], tiling.wide,
        null == nullptr, int64_t(float(small) * 4)};
    for (int i = 0; i < 10; i++) y[i] = seen[i];
}
"""


def test_scalars_and_a_padded_struct_arrive_as_they_were_given(device):
    layout = np.dtype([("tiny", "u1"), ("word", "u4"), ("pair", "u2", 2), ("wide", "i8")], align=True)
    tiling = np.zeros((), layout)
    tiling[()] = 200, 2**31 + 1, (5, 6), -(2**62)
    before, after = (
        (np.int8(-3), np.uint16(60_000)),
        (np.float32(-1.75), np.int64(2**53 + 1), tiling, None, np.float16(2.5)),
    )
    seen = load(device, ARGUMENTS).run("echo", *before, Out(10, "int64"), *after)
    assert seen.tolist() == [-3, 60_000, -7, 2**53 + 1, 200, 2**31 + 1, 6, -(2**62), 1, 10]


SCALAR = """
template <class T> struct Width { static constexpr int bits = 8 * sizeof(T); };
template <> struct Width<bool> { static constexpr int bits = 1; };
template <class T, int N = 32> __aicore__ inline T RoundUp(T value) {
    if constexpr (sizeof(T) == 8) { return -value; } else { return (value + N - 1) / N * N; }
}
__aicore__ inline int Kind(int32_t) { return 1; }
__aicore__ inline int Kind(uint32_t) { return 2; }
__aicore__ inline int Kind(int64_t) { return 3; }
__aicore__ inline int Kind(float) { return 4; }
struct Base { int total = 1; __aicore__ inline void Grow(int by = 2) { total *= by; } };
struct Derived : Base { int cells[2] = {3, 4}; };
__aicore__ inline void Change(Derived copy, Derived& same) { copy.cells[0] = 0; same.cells[1] = 9; same.Grow(); }
enum class Mode { FIRST, JUMP = 5, NEXT };

extern "C" __global__ __vector__ void scalar(__gm__ int64_t* y, uint32_t which, int32_t m, uint32_t u)
{
    int n = 0;
#define PUT(value) y[n++] = (value);
%s
}
"""
# m is -7 and u is 3.
STATEMENTS = {
    "division-truncates": ("PUT(m / 2) PUT(m % 2) PUT(7 / (m + 5)) PUT(7 % (m + 5))", [-3, -1, -3, 1]),
    "unsigned-wraps": (
        "PUT(u - 4) PUT(m < u) PUT(u * 0x60000000u) PUT(m / u)",
        [2**32 - 1, 0, 2**29, (2**32 - 7) // 3],
    ),
    "narrow-types-are-promoted": (
        "uint8_t a = m, b = u; PUT(a) PUT(b - a) PUT(a * a) a += 10; PUT(a) PUT(int8_t(u * 50))",
        [249, -246, 249**2, 3, -106],
    ),
    "shifts-and-bits": (
        "PUT(m >> 1) PUT(uint32_t(m) >> 28) PUT(uint64_t(u) << 40) PUT(u << 31) PUT(~u & 0xF ^ 1 | 16)",
        [-4, 15, 3 << 40, 2**31, 29],
    ),
    "floats-round-at-each-step": (
        "float big = 16777216.0f, f = m; PUT(int64_t(big + (f + 8) - big)) PUT(int32_t(f / 2)) PUT(int32_t(1 / 2 * f))",
        [0, -3, 0],
    ),
    "only-what-is-needed-is-evaluated": (
        "int i = 0; bool a = u > 5 && ++i, b = u < 5 || ++i; int c = a ? ++i : i--; PUT(b) PUT(c) PUT(i)",
        [1, 0, -1],
    ),
    "loops": (
        "for (int i = 0; i < 9; i++) { if (i == 1) continue; if (i == u) break; PUT(i) }"
        " int j = 5; do { PUT(j) if (j++ == 5) continue; } while (j < m); while (j > 4) PUT(j--)",
        [0, 2, 5, 6, 5],
    ),
    "a-switch-falls-through": (
        "for (int i = 2; i < 6; i++)"
        " switch (i) { case 3: PUT(30) case 4: PUT(40) break; case 2: continue; default: PUT(9) }",
        [30, 40, 40, 9],
    ),
    "templates-and-overloads": (
        "PUT(Width<half>::bits) PUT(Width<bool>::bits) PUT(RoundUp(u)) PUT((RoundUp<uint32_t, 2>(u)))"
        " PUT(RoundUp(int64_t(m))) PUT(Kind(int16_t(m))) PUT(Kind(m + u))"
        " PUT(Kind(u + int64_t(m))) PUT(Kind(m * 1.0f)) PUT(int(Mode::NEXT))",
        [16, 1, 32, 4, 7, 1, 2, 3, 4, 6],
    ),
    "structs-are-copied-and-references-are-not": (
        "Derived one; Derived other = one; Change(one, one); other.Grow(u);"
        " PUT(one.cells[0]) PUT(one.cells[1]) PUT(one.total) PUT(other.cells[1]) PUT(other.total)",
        [3, 9, 2, 4, 3],
    ),
    "pointers-step-by-their-type": (
        "PUT(0x0102030405060708) __gm__ uint16_t* p = reinterpret_cast<__gm__ uint16_t*>(y);"
        " PUT(p[1]) PUT(*(p + u)) PUT(y + 5 - &y[2])",
        [0x0102030405060708, 0x0506, 0x0102, 3],
    ),
    "the-library-s-rounding-helpers": ("PUT(DivCeil(u * 11, 32)) PUT(DivCeil(32, 32)) PUT(AlignUp(u, 8))", [2, 1, 8]),
}


@pytest.mark.parametrize("name", STATEMENTS)
def test_scalar_code_follows_cpp(device, name):
    module, expected = load(device, SCALAR % branches(body for body, _ in STATEMENTS.values())), STATEMENTS[name][1]
    which = np.uint32(list(STATEMENTS).index(name))
    assert module.run("scalar", Out(len(expected), "int64"), which, np.int32(-7), np.uint32(3)).tolist() == expected
