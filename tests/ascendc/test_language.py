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
void bump(int& x, int by = 1) { x += by; }
void clear(Pair p) { p.x = 0; }
int pick(int) { return 1; }
int pick(float) { return 2; }
template <class T> int pick(T*) { return 3; }
"""
CASES = {
    "auto t = AscendC::Std::make_tuple(1, u8(7)); return AscendC::Std::get<1>(t);": 7,
    "return AscendC::Std::make_index_sequence<3>::size() + AscendC::Std::is_tuple_v<AscendC::Std::tuple<int>>;": 4,
    "struct Base {}; struct Op : Base { int f() { return 5; } }; struct { Op* op; } s; return s.op->f();": 5,
    "struct { int f(bool) { return 1; } int f(...) { return 2; } } s; return s.f(NULL);": 1,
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
    "return (uint64_t)&((__gm__ Padded*)0)->c;": 8,
    "return std::numeric_limits<half>::digits * 100 + std::numeric_limits<bfloat16_t>::digits;": 1108,
    "half x = 2048; return x + half(1) + half(1);": 2048,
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


def test_meaning(run):
    source = DECLARATIONS + "".join(f"int64_t f{index}() {{ {body} }}\n" for index, body in enumerate(CASES))
    stores = "".join(f"out[{index}] = f{index}();" for index in range(len(CASES)))
    found = run(f"{source}__global__ void k(__gm__ int64_t* out) {{ {stores} }}", npurig.Out(len(CASES), "int64"))
    assert dict(zip(CASES, found.tolist(), strict=True)) == CASES


def test_template_entry_macro_and_struct_by_value(run):
    source = """
    struct Tiling { uint8_t small; uint32_t sizes[2]; };
    template <class T, int N> __global__ void k(GM_ADDR out, Tiling t, T x) {
        ((__gm__ T*)out)[0] = t.small++ + t.sizes[1] * N + x * SCALE;
    }"""
    tiling = np.array((1, (2, 3)), np.dtype([("small", "u1"), ("sizes", "u4", 2)], align=True))
    arguments = npurig.Out(1, "float32"), tiling.tobytes(), np.float32(0.5)
    assert run(source, *arguments, entry="k<float, (1 != 2 ? 20 / 2 : 0)>", options=["-DSCALE=4"]) == 33


def test_host_code_and_broken_unused_functions_are_ignored(run):
    source = """#include <vector>
    #include "acl/acl.h"
    void broken() { int x = ; }
    __global__ void k(__gm__ int* out) { *out = 1; }
    int main() { std::vector<int> v; k<<<1, nullptr, stream>>>(v.data()); }"""
    assert run(source, npurig.Out(1, "int32")) == 1


def test_a_hosts_macro_with_no_semicolon_does_not_swallow_what_follows(run):
    source = """namespace optiling { REGISTER_TILING_DATA_CLASS(Op, Data) }
    constexpr int N = 3;
    __global__ void k(__gm__ int* out) { *out = N; }"""
    assert run(source, npurig.Out(1, "int32")) == 3


def test_places_survive_includes_macros_and_windows_files(run):
    header = "\ufeff#pragma once\r\n/* 注释\r\n */\r\n#define AT(p, i) \\\r\n p[i]\r\n"
    header += "void f(__gm__ int* p) {\r\n AT(p, 9) = 1; }"
    source = '#include "lib/f.h"\n#include "lib/f.h"\n__global__ void k(__gm__ int* out) { f(out); }'
    with pytest.raises(npurig.Finding, match=r"^lib/f\.h:7: out-of-bounds"):
        run(source, npurig.Out(1, "int32"), includes={"lib/f.h": header})


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("int x = ;", npurig.CompileError, "expected expression"),
        ('static_assert(sizeof(int) == 8, "wide");', npurig.CompileError, "wide"),
        ("#error stop", npurig.CompileError, "stop"),
        ("AscendC::VectorPadding();", npurig.NotModelledError, "'VectorPadding'"),
    ],
)
def test_errors_name_the_cause_and_the_line(run, line, error, message):
    with pytest.raises(error, match=f"k.asc:3: .*{message}"):
        run(f'#include "d.h"\n__global__ void k() {{\n{line}\n}}', includes={"d.h": DECLARATIONS})


UNSET, FAULT, REFUSED = "is read before it is set", npurig.DeviceFaultError, npurig.NotModelledError
STOPS = [
    ("int v[2] = {}; v[-1] = 0;", npurig.Finding, "index -1 is outside an array of 2"),
    ("int v[2][3] = {}, i = 3; v[0][i] = 0;", npurig.Finding, "index 3 is outside an array of 3"),
    ("struct { int n, v[2]; } s[2]; int i = 2; s[0].v[i] = 0;", npurig.Finding, "index 2 is outside"),
    ("struct { int n, v[1]; } s[2]; int i = 1; s[0].v[i] = 0;", npurig.Finding, "index 1 is outside"),
    ("int i = 3, x = table[i];", npurig.Finding, "index 3 is outside"),
    ("int x = table[3];", npurig.Finding, "outside"),
    ("int x = 0; ((int16_t*)&x)[2] = 0;", npurig.Finding, "offset 4 are outside 'x'"),
    ("Pair* p = nullptr; p->y = 1;", npurig.Finding, "null pointer"),
    ("int x; int y = x;", npurig.Finding, f"'x' {UNSET}"),
    ("for (int i = 0; i < 2; ++i) { int x; if (!i) x = 1; i += x - 1; }", npurig.Finding, f"'x' {UNSET}"),
    ("Pair p, q = p; int x = q.x + q.y;", npurig.Finding, f"'q.y' {UNSET}"),
    ("struct Op { char c; void f() {} }; struct { Op* op; } s; s.op->f();", npurig.Finding, f"'s.op' {UNSET}"),
    ("struct Op; struct { Op* op; } s; bool x = s.op;", npurig.Finding, f"'s.op' {UNSET}"),
    ("union { int a; int16_t b; } u; u.b = 1; int x = u.a;", npurig.Finding, f"'u.a' {UNSET}"),
    ("struct { unsigned a : 3, b : 4; } s; int x = s.a;", npurig.Finding, UNSET),
    ("struct { int a : 3, b : 4; } s, t; s.a = 1; t = s; int x = t.b;", npurig.Finding, UNSET),
    ("int z = 0; z = 1 / z;", FAULT, "division by zero"),
    ("uint64_t z = 0; z = 1 % z;", FAULT, "division by zero"),
    ("int n = 32; n = 1 << n;", FAULT, "shifted by 32"),
    ("int64_t n = 1ll << 32; n = 1 >> n;", FAULT, "shifted by 4294967296"),
    ("int n = 1 << 32;", FAULT, "undefined"),
    ("int n = INT32_MAX; ++n;", FAULT, "2147483648 overflows int32_t"),
    ("int rows = 65536; int64_t all = rows * rows;", FAULT, "4294967296 overflows int32_t"),
    ("int64_t n = INT64_MIN; n = -n;", FAULT, "overflows int64_t"),
    ("int n = INT32_MIN, by = -1; n /= by;", FAULT, "overflows int32_t"),
    ("int* p; { int x = 1; p = &x; } int y = *p;", npurig.Finding, "'x' is used after its lifetime"),
    ("int* p; { int v[2]; p = v + 1; } *p = 1;", npurig.Finding, "'v' is used after its lifetime"),
    ("int n = 1; const int& r = std::max(n, 2); n = r;", npurig.Finding, "is used after its lifetime"),
    ("int y = *[](int x) { return &x; }(1);", npurig.Finding, "'x' is used after its lifetime"),
    ("float x = 3e9f; int n = x;", FAULT, "does not fit int32_t"),
    ("[](int x) -> int { if (x) return 1; }(0);", FAULT, "without a return"),
    ("for (;;) {}", FAULT, "still running"),
    ("int x = 0; for (;;) { bump(x); bump(x); }", FAULT, "still running"),
    ("again: goto again;", FAULT, "still running"),
    ("static int calls = 0; ++calls;", REFUSED, "a write to 'calls'"),
    ("int x = changed_before_main;", REFUSED, "'changed_before_main'"),
    ("static __gm__ int v[8]; v[0] = 1;", REFUSED, "in global memory"),
    ("int v[2] = {}; *(int*)((uintptr_t)v + 4) = 1;", REFUSED, "computed as an integer"),
    ("int n = 1; if (n) goto in; while (n < 3) { in: ++n; }", REFUSED, "into the middle of a loop"),
]


@pytest.fixture(scope="module")
def stopping():
    """One kernel on each line."""
    kernels = "".join(f"__global__ void k{number}() {{ {line} }}\n" for number, (line, _, _) in enumerate(STOPS))
    header = DECLARATIONS + "int changed_before_main; int change() { return ++changed_before_main; } int _ = change();"
    return Program(Source(f'#include "d.h"\n{kernels}', "k.asc", {"d.h": header}), find_chip("950"))


@pytest.mark.parametrize("number", range(len(STOPS)), ids=[line for line, _, _ in STOPS])
def test_what_has_no_known_result_stops_at_its_line(stopping, number):
    _, error, message = STOPS[number]
    with pytest.raises(error, match=f"k.asc:{number + 2}: .*{message}"):
        stopping.kernel(f"k{number}").launch([], steps=1000)


def test_a_buffer_is_named_after_the_member_that_a_new_tensor_is_assigned_to(run):
    source = """using namespace AscendC;
    struct S { LocalTensor<float> tile; void init() { tile = LocalTensor<float>(TPosition::VECIN, 0, 8); } };
    __global__ void k() { S s; s.init(); s.tile.SetValue(8, 1.0f); }"""
    with pytest.raises(npurig.Finding, match="UB buffer 'tile'"):
        run(source)


def test_a_runaway_loop_meets_the_limit():
    source = Source("__global__ void k(uint32_t n) {\nfor (uint16_t i = 0; i < n; ++i) {} }")
    kernel = Program(source, find_chip("950")).kernel("k")
    kernel.launch([np.uint32(65_535)], steps=100_000)
    with pytest.raises(npurig.DeviceFaultError, match=r"kernel\.asc:2: still running"):
        kernel.launch([np.uint32(65_536)], steps=100_000)


def test_the_user_can_move_the_limit(run, monkeypatch):
    source = "__global__ void k() { for (int i = 0; i < 5000; ++i) {} }"
    monkeypatch.setenv("NPURIG_MAX_STEPS", "4e3")
    with pytest.raises(npurig.DeviceFaultError, match=r"after 4,000 steps.*NPURIG_MAX_STEPS"):
        run(source)
    monkeypatch.setenv("NPURIG_MAX_STEPS", "6000")
    run(source)
    for mistaken in ("many", "0", "inf"):
        monkeypatch.setenv("NPURIG_MAX_STEPS", mistaken)
        with pytest.raises(npurig.InputError, match=f"NPURIG_MAX_STEPS .* not '{mistaken}'"):
            run(source)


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


@pytest.mark.parametrize(("read", "is_set"), [("all", False), ("bytes[1]", False), ("bytes[0]", True)])
def test_an_unset_bit_field_is_not_read_through_a_union(run, read, is_set):
    source = f"""__global__ void k(__gm__ uint32_t* y) {{
        union {{ struct {{ uint32_t low : 12, high : 20; }} s; uint32_t all; uint8_t bytes[4]; }} u;
        u.s.low = 5; *y = u.{read}; }}"""
    if is_set:
        assert run(source, npurig.Out(1, "uint32")) == 5
    else:
        with pytest.raises(npurig.Finding, match="3: uninitialized: a bit-field"):
            run(source, npurig.Out(1, "uint32"))


def test_a_loop_that_spins_on_memory_meets_the_limit_as_soon_as_one_of_calls(run, monkeypatch):
    monkeypatch.setattr("npurig_emulator.ascendc.kernel.BASE_STEPS", 4000)
    source = "__global__ void k(__gm__ volatile int* x) { for (int i = 0; i < 500 && !*x; i++) {} }"
    with pytest.raises(npurig.DeviceFaultError, match="does this loop end"):
        run(source, np.zeros(1, np.int32))
