import random
import shutil
import subprocess

import numpy as np
import pytest

import npurig
from npurig.device.chips import find_chip
from npurig.device.commands import Source
from npurig_emulator.ascendc.program import Program

pytestmark = pytest.mark.filterwarnings("ignore:.* lacks __aicore__")  # this is plain C++

DECLARATIONS = """
namespace a::b { constexpr int K = 7; template <class T> constexpr T twice(T x) { return x + x; } }
namespace c = a::b;
using u8 = unsigned char;
typedef short i16;
enum Plain { P0, P5 = 5, P6 };
enum class Scoped : uint8_t { A = 200, B };
struct Pair { int x = 3; int y; };
struct Padded { uint8_t a; uint32_t b; uint16_t c; };
constexpr Pair origin = {.y = 4};
constexpr int table[] = {10, 20, 30};
constexpr int factorial(int n) { return n < 2 ? 1 : n * factorial(n - 1); }
template <int N> constexpr int square = N * N;
template <const Pair& p> int second() { return p.y; }
template <class T> int kind() { if constexpr (std::is_same<T, float>::value) { return 1; } else { return sizeof(T); } }
template <class T, int N = 2> struct Total {
    T sum = 0; void add(T x) { sum += N * x; } T& get() { return this->sum; } };
template <int N> void alike(Total<int, N>, Total<int, N>) {}
void bump(int& x, int by = 1) { x += by; }
void clear(Pair p) { p.x = 0; }
int pick(int) { return 1; }
int pick(float) { return 2; }
template <class T> int pick(T*) { return 3; }
"""
CASES = {
    "return -7 / 2 * 10 + -7 % 2;": -31,
    "return 0u - 1;": 2**32 - 1,
    "return -1 < 1u;": 0,
    "return -1 < 1l;": 1,
    "u8 x = 250; x += 10; return x;": 4,
    "u8 x = 250; return x + x;": 500,
    "i16 x = 40000; return x;": -25536,
    "return 0xFFFFFFFF + 1;": 0,
    "return 4294967295 + 1;": 2**32,
    "return 010 + 0b11 + 1'000;": 1011,
    "return '\\1' + '\\101' * 1000 + '\\x7f' * 1000000 + '\\0' + '\\n' * 10;": 127065101,
    "int v[2] = {}; const int (&r)[2] = v; ((int*)r)[1] = 4; return v[1];": 4,
    "return -8 >> 1;": -4,
    "return (int)-2.9f + static_cast<int>(2.9) + int(1.5f);": 1,
    "return 16777216.0f + 1.0f == 16777216.0f;": 1,
    "return (u8)-1 + (i16)(70000);": 255 + 4464,
    "return c::twice(c::K);": 14,
    "using namespace a::b; return twice<u8>(200);": 144,
    "return P6 + (int)Scoped::B;": 207,
    "return origin.x * 10 + second<origin>();": 34,
    "return sizeof(Padded) + sizeof(table);": 24,
    "return square<factorial(3)> + table[2];": 66,
    "return kind<float>() * 10 + kind<i16>();": 12,
    "int x = 1; bump(x); bump(x, 5); return x;": 7,
    "int x = 1; const int& r = x; int* p = &x; *p = 9; return r;": 9,
    "Pair p{1, 2}; Pair q = p; q.x = 5; clear(p); return p.x * 10 + q.x;": 15,
    "Pair p{1, 2}; int& y = p.y; p = {7, 8}; return y;": 8,
    "int v[3] = {1}; int i = 0; v[i++] += 4; return v[0] * 100 + v[2] * 10 + i;": 501,
    "int i = 5; int j = i++; int m = --i; return j * 10 + m;": 55,
    "Total<int> t; t.add(3); t.get() += 1; return t.sum;": 7,
    "u8 x = 0; return pick(x) * 100 + pick(1.f) * 10 + pick(&x);": 123,
    "int s = 0; for (int i = 0; ; ++i) { if (i % 2) continue; if (i > 6) break; s += i; } return s;": 12,
    "int n = 0; do { if (++n < 9) continue; } while (n < 3); while (n < 5) n++; return n;": 5,
    "int x = 1; { int x = 2; x++; } int z = 0; return z && 1 / z ? 0 : x;": 1,
}


def functions(bodies):
    return DECLARATIONS + "".join(f"int64_t f{index}() {{ {body} }}\n" for index, body in enumerate(bodies))


def emulated(run, bodies):
    stores = "".join(f"out[{index}] = f{index}();" for index in range(len(bodies)))
    source = functions(bodies) + f"__global__ void k(__gm__ int64_t* out) {{ {stores} }}"
    return run(source, npurig.Out(len(bodies), "int64")).tolist()


@pytest.mark.parametrize("body", CASES)
def test_meaning(run, body):
    assert emulated(run, [body]) == [CASES[body]]


def random_expression(chance, depth):
    type_ = f"{chance.choice(['', 'u'])}int{chance.choice([8, 16, 32, 64])}_t"
    if not depth:
        return f"static_cast<{type_}>({chance.getrandbits(chance.choice([3, 16, 64]))}ull)"
    left, right = random_expression(chance, depth - 1), random_expression(chance, depth - 1)
    operator = chance.choice(["+", "-", "*", "/", "%", "&", "|", "^", ">=", "==", "<<", ">>"])
    right = {"/": f"(({right} & 63) + 1)", "%": f"(({right} & 63) + 1)", "<<": "5", ">>": "9"}.get(operator, right)
    return f"{chance.choice(['', '', '-', '~', f'static_cast<{type_}>'])}({left} {operator} {right})"


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++ as the reference")
def test_agrees_with_a_real_compiler(run, tmp_path):
    chance = random.Random(0)
    bodies = [*CASES, *(f"return {random_expression(chance, 3)};" for _ in range(150))]
    prints = "".join(f'printf("%lld ", (long long)f{index}());' for index in range(len(bodies)))
    headers = "#include <cstdint>\n#include <cstdio>\n#include <type_traits>\n"
    (tmp_path / "main.cpp").write_text(f"{headers}{functions(bodies)}int main() {{ {prints} }}")
    subprocess.run(["g++", "-std=c++20", "-fwrapv", "-w", "main.cpp", "-o", "main"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "main"], capture_output=True, check=True).stdout
    assert emulated(run, bodies) == [int(word) for word in printed.split()]


def test_template_entry_macro_and_struct_by_value(run):
    source = """
    struct Tiling { uint8_t small; uint32_t sizes[2]; };
    template <class T, int N> __global__ void k(GM_ADDR out, Tiling t, T x) {
        ((__gm__ T*)out)[0] = t.small++ + t.sizes[1] * N + x * SCALE;
    }"""
    tiling = np.array((1, (2, 3)), np.dtype([("small", "u1"), ("sizes", "u4", 2)], align=True))
    arguments = npurig.Out(1, "float32"), tiling.tobytes(), np.float32(0.5)
    assert run(source, *arguments, entry="k<float, 10>", options=["-DSCALE=4"]) == 33


def test_host_code_and_broken_unused_functions_are_ignored(run):
    source = """#include <vector>
    #include "acl/acl.h"
    void broken() { int x = ; }
    __global__ void k(__gm__ int* out) { *out = 1; }
    int main() { std::vector<int> v; k<<<1, nullptr, stream>>>(v.data()); }"""
    assert run(source, npurig.Out(1, "int32")) == 1


def test_places_survive_includes_macros_and_windows_files(run):
    header = "\ufeff#pragma once\r\n/* 注释\r\n */\r\n#define AT(p, i) \\\r\n p[i]\r\n"
    header += "void f(__gm__ int* p) {\r\n AT(p, 9) = 1; }"
    source = '#include "lib/f.h"\n#include "lib/f.h"\n__global__ void k(__gm__ int* out) { f(out); }'
    with pytest.raises(npurig.Finding, match=r"^lib/f\.h:7: out-of-bounds"):
        run(source, npurig.Out(1, "int32"), includes={"lib/f.h": header})


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("int x = ;", npurig.CompileError, "syntax error"),
        ("const int x = 1; x = 2;", npurig.CompileError, "cannot be assigned"),
        ("int i = 1; table[i] += 1;", npurig.CompileError, "cannot be assigned"),
        ("int i = 1; table[i++]++;", npurig.CompileError, "cannot be assigned"),
        ("const int v[2][2] = {}; v[1][0] = 2;", npurig.CompileError, "cannot be assigned"),
        ("struct S { int v[2]; }; const S s{}; *s.v = 2;", npurig.CompileError, "cannot be assigned"),
        ("bump(table[0]);", npurig.CompileError, "argument 1 must be a variable"),
        ("int n = 2; int v[n];", npurig.CompileError, "constant expression"),
        ("int x = Scoped::A;", npurig.CompileError, "cannot convert Scoped to int32_t"),
        ('static_assert(sizeof(int) == 8, "wide");', npurig.CompileError, "wide"),
        ("bump(3);", npurig.CompileError, "argument 1 must be a variable"),
        ("enum E { A = 1.5 }; E e;", npurig.CompileError, "a whole number"),
        ("struct alignas(origin) S {};", npurig.CompileError, "a whole number"),
        ("alike(Total<int, 1>(), Total<int, 2>());", npurig.CompileError, "'N' would be both 1 and 2"),
        ("#error stop", npurig.CompileError, "stop"),
        ("AscendC::Mmad();", npurig.NotModelledError, "'Mmad'"),
        ("__novel__ __gm__ uint8_t* p, __novel__ int q;", npurig.NotModelledError, "'__novel__'"),
        ("bump([] {});", npurig.NotModelledError, "lambda"),
        ("int z = 0; z = 1 / z;", npurig.DeviceFaultError, "division by zero"),
        ("int x; int y = x;", npurig.Finding, "'x' is read before it is set"),
        ("int v[2] = {}; v[-1] = 0;", npurig.Finding, "index -1"),
    ],
)
def test_errors_name_the_cause_and_the_line(run, line, error, message):
    with pytest.raises(error, match=f"k.asc:3: .*{message}"):
        run(f'#include "d.h"\n__global__ void k() {{\n{line}\n}}', includes={"d.h": DECLARATIONS})


def test_a_runaway_loop_meets_the_limit():
    source = Source("__global__ void k(uint32_t n) {\nfor (uint16_t i = 0; i < n; ++i) {} }")
    kernel = Program(source, find_chip("950")).kernel("k")
    kernel.launch([np.uint32(65_535)], steps=100_000)
    with pytest.raises(npurig.DeviceFaultError, match=r"kernel\.asc:2: still running"):
        kernel.launch([np.uint32(65_536)], steps=100_000)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ((), "takes 1 arguments, not 0"),
        ((np.int64(1),), "'n' is a uint32_t, and is given a int64"),
        ((b"ab",), "2 bytes"),
    ],
)
def test_arguments_must_suit_the_parameters(run, arguments, message):
    with pytest.raises(npurig.InputError, match=message):
        run("__global__ void k(uint32_t n) {}", *arguments)
