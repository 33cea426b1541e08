"""Classes, unions, specialisations and `switch`, with g++ as the reference."""

import shutil
import subprocess

import numpy as np
import pytest

import npurig

pytestmark = pytest.mark.filterwarnings("ignore:.* lacks __aicore__")  # this is plain C++

DECLARATIONS = """
struct Point {
    int x, y = x + 1;
    Point() : Point(5) {}
    Point(int a) : x(a) {}
    Point(int a, int b);
    Point operator+(const Point& other) const { return {x + other.x, y + other.y}; }
    Point& operator+=(int by) { x += by; return *this; }
    int operator()(int scale) const { return x * scale; }
    ~Point() {}
};
Point::Point(int first, int second) : y(second), x(first) { if (x > 0) return; x = -x; }
bool operator==(const Point& a, const Point& b) { return a.x == b.x; }
int abscissa(const Point& p) { return p.x; }
struct Chain { int a = 2; int b = a * 3; };
struct Frozen { constexpr Frozen(int v) : value(v * 2) {} int value; };
constexpr Frozen frozen(21);
struct Counter { int& count; explicit Counter(int& c) : count(c) {} void bump() { ++count; } };

namespace ops {
template <class T, int N = 2> class Scaler {
public:
    Scaler() = default;
    T apply(T x, T offset = 1);
    T apply(T x, T y, T z);
    template <class U> U widen(T x);
    static int rank();
    int kind() { return 0; }
};
template <class V, int M> V Scaler<V, M>::apply(V value, V add) { return value * M + add; }
template <class T, int N> T Scaler<T, N>::apply(T x, T y, T z) { return x + y + z; }
template <class T, int N> template <class U> U Scaler<T, N>::widen(T x) { return U(x) * 256; }
template <> int Scaler<float>::kind() { return 9; }
}
template <class T, int N> int ops::Scaler<T, N>::rank() { return N; }
int later(int x, int y = 4);
int later(int x, int y) { return x * y; }

struct Base {
    int b; static constexpr int K = 8;
    Base(int v = 1) : b(v) {} int get() { return b; } int name() { return 1; }
};
struct Other { int o = 7; };
struct Derived : Other, public Base { int d; Derived() : Base(3), d(b + o) {} int name() { return 2 + Base::name(); } };
int through(Base& base) { return base.b++; }
template <class D> struct Shape { int twice() { return 2 * static_cast<D*>(this)->area(); } };
template <class T> struct Square : Shape<Square<T>> { T side = 3; int area() { return side * side; } };
constexpr int shadow = 1;
template <class T> struct Holder { int shadow = 2; };
template <class T> struct Sees : Holder<T> { int both() { return shadow * 10 + this->shadow; } };

union Bits { float f; uint32_t u; uint8_t bytes[4]; };
struct Tagged { int tag; union { int16_t halves[2]; int32_t whole; }; };
struct Empty {};
struct OnEmpty : Empty { int x; };
struct Loose { int a = 0; uint8_t b; };
struct OnLoose : Loose { uint8_t c; };
#pragma pack(push, 1)
struct Tight { uint8_t a; uint32_t b; };
#pragma pack(pop)
struct alignas(32) Wide { uint8_t a; };
typedef struct { uint16_t a, b; uint32_t c; } Words;

template <class T> struct Rank { static constexpr int value = 0; };
template <> struct Rank<float> { static constexpr int value = 1; };
template <class T> struct Rank<T*> { static constexpr int value = 2; };
template <class T> struct Rank<Holder<T>*> { static constexpr int value = 3; };
template <class T, bool B> struct Pick;
template <class T> struct Pick<T, true> { using type = T; int f(); };
template <class T> struct Pick<T, false> { using type = int8_t; int f(); };
template <class T> int Pick<T, true>::f() { return 1; }
template <class T> int Pick<T, false>::f() { return 2; }
template <int N> int special() { return N; }
template <> int special<1>() { return 100; }
template <class T> int deduced(T) { return 1; }
template <> int deduced(float) { return 2; }
template <class T> constexpr int width = 1;
template <> constexpr int width<float> = 4;
template <class T> typename std::enable_if<std::is_integral<T>::value, int>::type only(T) { return 1; }
template <class T> std::enable_if_t<!std::is_integral_v<T>, int> only(T) { return 2; }

int cases(int n) {
    int s = 0; switch (n) { case 1: s += 1; case 2: s += 2; break; default: s += 4; case 3: s += 8; } return s; }
namespace far { constexpr int V = 1; int g() { return 2; } }
namespace near { constexpr int V = 2; int g() { return 1; } int seen() { using namespace far; return V * 10 + g(); } }
struct Flagged {
    template <bool B> int get(int a, int b) { return B ? a : b; }
    template <class T> T plain(T x) { return x; }
};
template <bool B> int flagged(int a, int b) { return B ? a : b; }
struct Idle { Idle(){}; ~Idle(){}; void f(int) const {}; };
inline void idle(int a){};
constexpr int outer = 1;
int which(double) { return 1; }
int outside() { return 1; }
namespace order {
int early() { return outer * 1000 + outside() * 100 + which(1) * 10 + ::which(1); }
constexpr int outer = 2;
int outside() { return 2; }
}
int which(int) { return 2; }
template <class T> int by_argument(T x) { return which(x); }
enum Late { LATE };
int which(Late) { return 3; }
int min(int, int);
int own_min() { return min(1, 2); }
int min(int, int) { return 7; }
template <class T> int bound(T& x) { return 1; }
template <class T> int ranked(T& x) { return 1; }
template <class T> int ranked(const T& x) { return 2; }
#define SUM(a, b) \\
    ((a) + (b))
"""
CASES = {
    "Point p; return p.x * 10 + p.y;": 56,
    "Point p(-2, 3); Point q = p + Point{1, 1}; q += 4; return q(10) + q.y;": 74,
    "int a = 1, b = 2; Point p(a, b); return (p == Point(1)) + abscissa(7) * 10;": 71,
    "Point v[2] = {{1, 2}, {3, 4}}; return v[1].y;": 4,
    "Chain c; return c.b + frozen.value;": 48,
    "int n = 0; Counter c(n); c.bump(); c.bump(); return n;": 2,
    "ops::Scaler<int, 3> s; return s.apply(2) * 100 + s.apply(1, 2, 3) * 10 + s.rank();": 763,
    "ops::Scaler<uint8_t> s; return s.widen<int>(200) + s.kind() + ops::Scaler<float>().kind();": 51209,
    "return later(2) + later(1, 1);": 9,
    "Derived d; through(d); Base* p = &d; return d.d * 1000 + d.get() * 100 + d.name() * 10 + p->name();": 10431,
    "Derived d; Base sliced = d; sliced.b = 0; return d.b + Derived::K;": 11,
    "Square<int> s; return s.twice();": 18,
    "Sees<int> s; return s.both();": 12,
    "Bits b; b.f = 1.0f; Bits c = b; b.bytes[3] = 0; return c.u - b.u;": 0x3F000000,
    "Bits b; b.u = 0x7F800001; float f = b.f; return *reinterpret_cast<uint32_t*>(&f);": 0x7F800001,
    "Tagged t; t.whole = 0x10002; return t.halves[0] * 10 + t.halves[1];": 21,
    "union { float f; int i; } u = {2.0f}; return u.i;": 0x40000000,
    "return sizeof(OnEmpty) * 1000000 + sizeof(OnLoose) * 10000 + sizeof(Tight) * 100 + sizeof(Wide);": 4080532,
    "Words w; uint32_t* p = (uint32_t*)&w; p[0] = 0x20001; p[1] = 9; return w.a * 100 + w.b * 10 + w.c;": 129,
    "Words w{1, 2, 0x40400000}; return (float&)w.c;": 3,
    "return Rank<int>::value + Rank<float>::value * 100 + Rank<int*>::value * 10 + Rank<Holder<int>*>::value;": 123,
    "return sizeof(Pick<int, true>::type) * 100 + Pick<int, true>().f() * 10 + Pick<int, false>().f();": 412,
    "return special<1>() + special<2>() + deduced(1.f) * 10 + deduced(1) + width<float> * 1000;": 4123,
    "return only(1) * 10 + only(1.f);": 12,
    "return cases(1) * 1000000 + cases(2) * 10000 + cases(3) * 100 + cases(9);": 3020812,
    "int s = 0; for (int i = 0; i < 4; ++i) { switch (i) { case 1: continue; case 2: break; } s += i; } return s;": 5,
    "if (int x = 4; x > 3) { return x + 'a'; } return 0;": 101,
    "constexpr int n = []() { if constexpr (shadow == 1) { return 5; } else { return 6; } }(); return n;": 5,
    "int a = 1, b = 2; auto f = [a, &b](auto x) -> int { b += x; return a; }; a = 9; return f(3) * 10 + b;": 15,
    "return near::seen();": 21,
    "Point a(1), b(2); int x = 1, y = 2; Point& p = x ? a : b; p.x = 5; (x ? y : x) = 7; return a.x * 10 + y;": 57,
    "int x = 1, y; int& r = !x ? x : y; r = 9; Point a(1), b; auto c = x ? a : b; c.x = 0; return y + a.x;": 10,
    "using F = int (*)(); F fs[] = {special<1>, &special<7>, nullptr}; return fs[0]() + (*fs[1])() + !fs[2];": 108,
    "int (*f)(Base&) = through; Base b(4); f(b); return b.b;": 5,
    "int v[9] = {0, 1, 2, 3, 4, 5, 6}, n = 2; return *((int*)(v) + 1 * n) * 10 + *((int*)(v) + n * 3);": 26,
    "int a = 300, b = 7, v[2] = {5, 9}; return (uint8_t)(a) - b * 2 + ((int)(v[1]) -1 * b) + ((int)(a) & b);": 36,
    "using T = uint8_t; int a = 3, b = 2; return (T) - a * b + 1000 * ((T) - 1 > 0);": 1506,
    "Flagged f; return f.get<true>(1, 2) + f.template plain(1) + (&f)->get<false>(3, 4) + flagged<true>(5, 6);": 11,
    "Idle i; i.f(1); idle(1); return 1;": 1,
    "return std::negation<std::is_same<int, float>>::value + std::numeric_limits<int16_t>::lowest();": -32767,
    "return order::early();": 1111,
    "return which(1) * 100 + by_argument(LATE) * 10 + own_min();": 237,
    "int n = 1; const int c = n; return bound(c) * 100 + ranked(c) * 10 + ranked(n);": 121,
    "int n = 1; const int* p = &n; *(int*)p = 2; const_cast<int*>(p)[0] += 3; int* const q = &n; return ++*q;": 6,
    "return '\\a' + '\\b' * 100 + '\\f' * 10000 + '\\v' * 1000000;": 11120807,
    "int far = 4; return far + far::V;": 5,
    "return SUM\n(1,\n2 /* a\n b */\n) // )\n + 1;": 4,
}


def functions(bodies):
    return DECLARATIONS + "".join(f"int64_t f{index}() {{ {body} }}\n" for index, body in enumerate(bodies))


@pytest.mark.parametrize("body", CASES)
def test_meaning(run, body):
    source = functions([body]) + "__global__ [aicore] void k(__gm__ int64_t* out) { *out = f0(); }"
    assert run(source, npurig.Out(1, "int64")) == CASES[body]


@pytest.mark.skipif(not shutil.which("g++"), reason="needs g++ as the reference")
def test_a_real_compiler_gives_the_same_values(tmp_path):
    prints = "".join(f'printf("%lld ", (long long)f{index}());' for index in range(len(CASES)))
    headers = "#include <cstdint>\n#include <cstdio>\n#include <limits>\n#include <type_traits>\n"
    (tmp_path / "main.cpp").write_text(f"{headers}{functions(CASES)}int main() {{ {prints} }}")
    subprocess.run(["g++", "-std=c++17", "-w", "main.cpp", "-o", "main"], cwd=tmp_path, check=True)
    printed = subprocess.run([tmp_path / "main"], capture_output=True, check=True).stdout
    assert [int(word) for word in printed.split()] == list(CASES.values())


@pytest.mark.parametrize(
    "fetch",
    [
        "auto t = *(__gm__ Tiling*)raw;",
        "__gm__ Tiling& t = *reinterpret_cast<__gm__ Tiling*>(raw);",
        "auto p = (__gm__ Tiling*)raw; Tiling t{p->small, {0, p->sizes[1]}, p->inner};",
        "Tiling t; auto p = (uint32_t*)&t; for (int i = 0; i < sizeof(t) / 4; ++i) p[i] = ((__gm__ uint32_t*)raw)[i];",
        "Tiling t; for (int i = 0; i < sizeof(t); ++i) ((uint8_t*)&t)[i] = raw[i];",
        "GET_TILING_DATA_WITH_STRUCT(Tiling, t, raw);",
        "REGISTER_TILING_DEFAULT(Tiling); GET_TILING_DATA(t, raw);",
        "COPY_TILING_WITH_STRUCT(Tiling, raw, p); const Tiling& t = *p;",
        "GET_TILING_DATA_PTR_WITH_STRUCT(Tiling, p, raw); COPY_TILING_WITH_STRUCT(Inner, &p->inner, inner)"
        " COPY_TILING_WITH_ARRAY(uint32_t, 2, p->sizes, sizes) Tiling t{p->small, {0, (*sizes)[1]}, *inner};",
    ],
)
def test_tiling_through_global_memory(run, fetch):
    source = f"""struct Inner {{ float scale; }}; struct Tiling {{ uint8_t small; uint32_t sizes[2]; Inner inner; }};
    __global__ void k(GM_ADDR raw, __gm__ float* out) {{ {fetch} *out = (t.small + t.sizes[1]) * t.inner.scale; }}"""
    tiling = np.array([1, 2, 30, np.float32(0.5).view(np.uint32)], np.uint32)
    assert run(source, tiling, npurig.Out(1, "float32")) == 15.5


def test_a_copy_of_the_tiling_keeps_its_values(run):
    source = """struct Pair { int a, b; }; __global__ void k(GM_ADDR raw) {
        COPY_TILING_WITH_STRUCT(Pair, raw, pair); COPY_TILING_WITH_ARRAY(int, 2, raw, both);
        auto words = (__gm__ int*)raw; words[0] = pair->b; words[1] = pair->a + 10 * (*both)[0]; }"""
    assert run(source, npurig.InOut(np.int32([3, 5]))).tolist() == [5, 33]


@pytest.mark.parametrize(
    ("line", "error", "message"),
    [
        ("struct S { int f(); }; S s; s.f();", npurig.NotModelledError, "'S::f', .* without defining it"),
        ("struct S { Matmul m; int x; }; S s; s.x = 1; s.m.Run();", npurig.NotModelledError, "'Matmul'"),
        ("struct S { Matmul m; int x; }; int n = sizeof(S);", npurig.NotModelledError, "'Matmul'"),
    ],
)
def test_errors_name_the_cause_and_the_line(run, line, error, message):
    with pytest.raises(error, match=f"k.asc:2: .*{message}"):
        run(f"__global__ void k() {{\n{line}\n}}")


@pytest.mark.parametrize(
    ("other", "message"),
    [
        ("__global__ __aicpu__ void other() {}", "AI CPU"),
        ("__aicpu__ void f() {} __global__ void other() { f(); }", "AI CPU code"),
    ],
)
def test_an_unmodelled_kernel_leaves_the_others_usable(other, message):
    with npurig.open_device("emulator") as device:
        module = device.load(device.compile(other + "__global__ void k(__gm__ int* out) { *out = 1; }"))
        assert module.run("k", npurig.Out(1, "int32")) == 1
        with pytest.raises(npurig.NotModelledError, match=message):
            module.run("other")


def test_a_body_that_is_lost_in_a_syntax_error_is_not_called_undefined(run):
    with pytest.raises(npurig.CompileError, match=r"k\.asc:1: expected function body"):
        run("void f(int v) one two\n{ v = 1; }\n__global__ void k() { f(1); }")


def test_library_structs_deduce_their_element_type(run):
    source = """using namespace AscendC;
    __global__ void k(__gm__ int* out) {
        DataCopyPadExtParams pad{true, 0, 3, half(0)};
        LocalTensor<float> t(TPosition::VECCALC, 0, 8);
        MrgSortSrcList list(t, t, t, t);
        *out = sizeof(pad.paddingValue) * 10 + std::is_same_v<decltype(list), MrgSortSrcList<float>>;
    }"""
    assert run(source, npurig.Out(1, "int32")) == 21


def test_scalar_functions(run):
    source = """using namespace AscendC;
    __global__ void k(__gm__ int64_t* out, uint32_t divisor) {
        uint32_t magic, shift;
        GetUintDivMagicAndShift(magic, shift, divisor);
        uint64_t n = 2000000011;
        int64_t found[] = {int64_t(((n * magic >> 32) + n) >> shift), ScalarCountLeadingZero(0x0fff),
            ScalarGetCountOfValue<0>(7), GetSFFValue<1>(40), GetSFFValue<0>(7), GetSFFValue<1>(0),
            CountBitsCntSameAsSignBit(0x0f00000000000000), int64_t(ToFloat(bfloat16_t(257.f))), UINT32_MAX};
        for (int i = 0; i < 9; ++i) out[i] = found[i];
    }"""
    for divisor in (1, 7, 64, 1000):
        found = run(source, npurig.Out(9, "int64"), np.uint32(divisor)).tolist()
        assert found == [2000000011 // divisor, 52, 61, 3, 3, -1, 3, 256, 2**32 - 1]


def test_data_type_macros_differ(run):
    source = """__global__ void k(__gm__ int* out) {
    #if ORIG_DTYPE_X == DT_FLOAT
        *out = -1;
    #elif ORIG_DTYPE_X == DT_BF16
        *out = DT_BF16;
    #endif
    }"""
    assert run(source, npurig.Out(1, "int32"), options=["-DORIG_DTYPE_X=DT_BF16"]) == 27
