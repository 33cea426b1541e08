// Plain C++17 with one defined result each. test_against_gcc.py runs every PROGRAM on the emulator and through g++.
// The argument `one` is 1. A compiler cannot know that, so what is computed from it reaches the translator.

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <initializer_list>
#include <limits>
#include <new>
#include <optional>
#include <tuple>
#include <type_traits>
#include <utility>

#define PROGRAM(name) int64_t name(int one)

template <class To, class From> To bits(From from) { To to; __builtin_memcpy(&to, &from, sizeof to); return to; }
template <class... T> int64_t mix(T... parts) {
    uint64_t hash = 7;
    ((hash = hash * 1000003 + static_cast<uint64_t>(parts)), ...);
    return hash;
}
template <class T> int64_t exact(T x) { return x != x ? -1 : bits<int64_t>(static_cast<double>(x)); }

// Integers

PROGRAM(division) { return mix(-7 * one / 2, -7 * one % 2, 7 / (-2 * one), 7 % (-2 * one), -7 / (-2 * one), (one - 1) / -3); }
PROGRAM(mixed_signs) { return mix(-one < 1u, -one < 1l, -one / 2u, uint64_t(-one) > 0, int64_t(unsigned(-one))); }
PROGRAM(narrowing) { uint8_t x = 250; x += 10 * one; int16_t y = 40000 * one; int8_t z = 127; z++; return mix(x, y, z, x - 5); }
PROGRAM(shifts) { return mix(-8 * one >> 1, 0x80000000u >> (30 + one), 1ull << (62 + one), int8_t(-128) >> one, uint8_t(255) << 8l * one); }
PROGRAM(booleans) { bool b = 256 * one, c = 0.5f * one, d = &one; b += 1; c ^= true; return mix(b, c, d + d, -b, ~c); }
PROGRAM(wide_product) { unsigned __int128 p = (unsigned __int128)(~0ull - one) * 0xfedcba9876543211ull; return mix(p >> 64, p, -(__int128)(p >> 2) / 7); }
PROGRAM(bit_counts) { unsigned x = 0xf0f00u * one; return mix(__builtin_popcount(x), __builtin_clz(x), __builtin_ctzll(x), __builtin_bswap32(x), __builtin_abs(-one), __builtin_ffs(x)); }
enum class Scoped : int8_t { Low = -100, Next };
PROGRAM(enums) { Scoped s = Scoped(-100 + one); return mix(s == Scoped::Next, s < Scoped(0), int(s), sizeof s); }
PROGRAM(characters) { const char* s = "a\tb\\\"\x7f\n@x"; int64_t h = 0; while (*s) h = mix(h, *s++); return mix(h, u"\u4e2d"[one - 1], sizeof(U"ab")); }

// Floats

PROGRAM(rounded_once) { int64_t a = (1ll << 53) + (1ll << 29) + one; return mix(exact(float(a)), exact(float(-a)), exact(double(a)), exact(float(~0ull - one))); }
PROGRAM(float_stays_float) { float x = 16777216.0f * one; return mix(x + 1.0f == x, x + 1.0 == x, exact(0.1f * 3 * one), exact(one / 3.0f)); }
PROGRAM(truncation) { return mix(int(-2.9f * one), unsigned(-0.9 * one), uint64_t(1e19 * one), int8_t(-128.5f * one)); }
PROGRAM(not_a_number) { float n = NAN * one, z = -0.0f * one; return mix(n < 1, n >= 1, n != n, !(n == n), bool(n), bool(z), exact(z), exact(1 / z), std::isunordered(n, z)); }
PROGRAM(subnormals) { float x = 1e-38f * one; return mix(exact(x / 1024), exact(x * x), exact(float(1e300 * one)), std::fpclassify(x / 1024) == FP_SUBNORMAL); }
PROGRAM(roundings) { float x = -2.5f * one; return mix(exact(std::floor(x)), exact(std::ceil(x)), exact(std::round(x)), exact(std::rint(x)), exact(std::trunc(x)), exact(std::round(0.49999997f * one))); }
PROGRAM(exact_functions) { float x = 2.0f * one; return mix(exact(std::sqrt(x)), exact(std::fabs(-x)), exact(std::copysign(x, -0.f)), exact(std::fmod(-7.5f, x)), exact(std::fmax(NAN, x)), std::isinf(x), std::signbit(-x)); }
PROGRAM(nan_payload) { float x = bits<float>(0x7fc01234u * one), y = x; return mix(bits<uint32_t>(y), bits<uint32_t>(-y)); }

// The order of evaluation

struct Log { int64_t seen = 0; int note(int x) { seen = seen * 10 + x; return x; } Log& then(int x) { note(x); return *this; } };
PROGRAM(right_side_first) { int a[2] = {}, j = one - 1; a[j] = ++j; return mix(a[0], a[1]); }
PROGRAM(compound_order) { Log l; int a[3] = {}; a[l.note(one)] += l.note(2); return mix(l.seen, a[1]); }
PROGRAM(shift_order) { Log l; int x = l.note(one) << l.note(2); return mix(l.seen, x); }
PROGRAM(braces_order) { Log l; struct { int a, b, c; } s{l.note(one), l.note(2), l.note(3)}; return mix(l.seen, s.c); }
PROGRAM(chain_order) { Log l; l.then(l.note(one)).then(l.note(2)); return l.seen; }
PROGRAM(short_circuit) { Log l; bool b = (l.note(one - 1) && l.note(2)) || (l.note(3) && (l.note(4), l.note(0))); return mix(l.seen, b); }
PROGRAM(old_value) { int i = one, j = i++, k = (i += 2, i--); (i > 2 ? j : k) = 9; return mix(i, j, k); }
struct Seeded { int n = 1, v[3] = {}, last = (v[n++] = n, 0); };
PROGRAM(member_initialiser_order) { Seeded s; return mix(s.n, s.v[1], s.last); }

// Control flow

PROGRAM(fall_through) { int s = 0; for (int i = -2; i < 7; i += one) switch (i) { case -2: s += 1; case 0: case 1: s *= 3; break; default: s += 7; case 4: continue; case 5: s -= 2; } return s; }
PROGRAM(wide_switch) { switch (int64_t x = -(1ll << 40) * one; x) { case 0: return 1; case -(1ll << 40): return 2; } return 3; }
PROGRAM(goto_out) { int s = 0; for (int i = 0;; ++i) for (int j = 0; j < 4; ++j) { if (i * j > 6 * one) goto done; if (j > i) goto next; s += j; next:; } done: return s; }
PROGRAM(goto_loop) { int n = 27 * one, steps = 0; again: if (n == 1) return steps; ++steps; if (n % 2) { n = 3 * n + 1; goto again; } n /= 2; goto again; }
PROGRAM(goto_into_branch) { int s = 0; if (one) goto inside; if (s) { s = 5; inside: s += 2; } else { s = 9; } return s; }
PROGRAM(do_continue) { int n = 0; do { if (++n < 9) continue; n = 50; } while (n < 3 * one); while (int left = 5 - n) n += left > 0; return n; }
int fibonacci(int n) { return n < 2 ? n : fibonacci(n - 1) + fibonacci(n - 2); }
PROGRAM(recursion) { return fibonacci(10 * one); }
int depth(int n) { return n ? 1 + depth(n - 1) : 0; }
PROGRAM(deep_recursion) { return depth(300 * one); }

// Layout

struct Padded { uint8_t a; uint32_t b; uint16_t c; };
#pragma pack(push, 1)
struct Packed { uint8_t a; uint32_t b; int16_t c; };
#pragma pack(pop)
class Hidden { uint64_t a = 1; uint32_t b = 2; public: int total() { return a + b; } };
struct InTail : Hidden { uint32_t c; };
struct Empty {};
Padded padded(int x) { Padded p; p.a = x; p.b = x + 1; return p; }
Packed bumped(Packed p) { p.b++; return p; }
Empty nothing(Empty e) { return e; }
PROGRAM(partly_set_copy) { Padded p = padded(one), q; q = p; return mix(q.a, q.b, sizeof q); }
PROGRAM(packed) { Packed p{1, 0x01020304, -2}, q = bumped(p); return mix(p.b, q.b, q.c, ((uint8_t*)&q)[one], sizeof p); }
PROGRAM(tail_padding) { InTail t; t.c = one; static_cast<Hidden&>(t) = Hidden(); return mix(t.c, t.total(), sizeof t); }
PROGRAM(empty_class) { struct S : Empty { int x; } s{{}, one}; nothing(s); return mix(s.x, sizeof s); }
PROGRAM(aligned) { struct alignas(32) S { char c; } v[2]; return mix((char*)&v[one] - (char*)v, (uintptr_t)v % 32); }
union Word { float f; uint32_t u; int16_t h[2]; uint8_t b[4]; };
Word with_byte(Word w, int at) { w.b[at] = 0x80; return w; }
PROGRAM(punning) { Word w{1.5f}; w.h[0] = -one; Word v = with_byte(w, 2); return mix(w.u, v.h[1], exact(v.f), v.b[0]); }
struct Fields { unsigned a : 3; int b : 5; bool c : 1; uint64_t d : 40; int : 0; int8_t e : 2; };
Fields negated(Fields f) { f.b = -f.b; return f; }
PROGRAM(bit_fields) { Fields f{}; f.a = 9 * one; f.b = 17; f.c = 2; f.d = -one; f.e = 3; f.a--; return mix(f.a, f.b, f.c, f.d, f.e, f.a - 1 < 0, sizeof f); }
PROGRAM(bit_fields_partly_set) { Fields f; f.b = 3 * one; Fields g = negated(f); g.a = 2; return mix(g.a, g.b, f.b); }
PROGRAM(constant_bit_fields) { static const struct { unsigned a : 3, : 17, b : 4; } v[] = {{1, 2}, {5, 9}}; return mix(v[one].a, v[one].b); }
PROGRAM(bit_fields_as_a_word) { union { struct { uint32_t low : 12, high : 20; } s; uint32_t all; } u; u.s.low = 0xabc * one; u.s.high = 0x12345; return u.all; }

// Arrays, pointers and references

constexpr int table[2][3] = {{1, 2, 3}, {4}};
PROGRAM(tables) { static const char* const names[] = {"ab", "cd"}; int big[40] = {1, 2}; return mix(table[one][0], table[one][2], names[one][1], big[one], big[39]); }
PROGRAM(walking) { int v[] = {1, 2, 3, 4}, s = 0; for (int* p = v + 4; p != v;) s = s * 10 + *--p; int* q = &v[3]; return mix(s, q[-one], v - q, v < q); }
PROGRAM(rows) { short m[3][2] = {{1, 2}, {3, 4}, {5, 6}}; short (*row)[2] = m + one; for (auto& r : m) for (auto& x : r) x *= -2; return mix((*row)[1], row[1][0]); }
PROGRAM(pointer_to_pointer) { int a = 1, b = 2, *p = &a, **q = &p; **q = 5; *q = &b; *p += one; void* v = p; return mix(a, b, *(int*)v, *(int*)(uintptr_t)p); }
PROGRAM(linked) { struct Node { int x; Node* next; } c{3}, b{2, &c}, a{one, &b}; int s = 0; for (Node* n = &a; n; n = n->next) s = s * 10 + n->x; return s; }
PROGRAM(references) { int a = one; int& r = a; decltype(r) d = a; d = 7; const long& copy = a; int&& t = a + 1; a++; return mix(r, copy, t); }
PROGRAM(moved_bytes) { uint16_t v[6] = {1, 2, 3, 4, 5, 6}; __builtin_memmove((char*)v + one, v, 7); __builtin_memset(v + 5, 255, one); return mix(v[0], v[1], v[3], v[4], v[5]); }
int twice(int x) { return 2 * x; }
PROGRAM(function_pointers) { static int (*const all[])(int) = {twice, fibonacci}; auto f = all[one]; return mix(f(7), all[0](4), f == fibonacci, f == twice); }
PROGRAM(member_pointers) { Log l; int (Log::*f)(int) = &Log::note; int64_t Log::*m = &Log::seen; (l.*f)(one); (&l->*f)(4); return l.*m; }
PROGRAM(offsets) { return mix((uintptr_t)&((Padded*)0)->c, __builtin_offsetof(Packed, c)); }

// Templates and lambdas

template <class T> int which(T) { return 1; }
int which(int) { return 2; }
int binds(const int&) { return 1; }
int binds(int&&) { return 2; }
template <class... T> auto passed(T&&... x) { return mix(binds(std::forward<T>(x))..., sizeof...(T)); }
template <class T, int N> struct Ring { T v[N]; constexpr T operator[](int i) const { return v[i % N]; } };
template <class T, class... U> Ring(T, U...) -> Ring<T, 1 + sizeof...(U)>;
template <template <class, int> class C, size_t... I> int64_t spread(C<int, 3> c, std::index_sequence<I...>) { return mix(c[I]...); }
PROGRAM(overloads) { return mix(which(1), which<>(1), which('a'), passed(one, 2), std::is_same<int8_t, char>::value); }
PROGRAM(deduction_guide) { Ring r{one, 5, 9}; return spread(r, std::make_index_sequence<5>()); }
PROGRAM(captures) { int a = one, b = 2; auto f = [a, &b, c = a + 5]() mutable { b += ++a; return a * c; }; auto g = f; f(); int x = f(), y = g(); return mix(a, b, x, y); }
PROGRAM(generic_lambda) { auto power = [](auto self, auto x, int n) -> decltype(x) { return n ? x * self(self, x, n - 1) : 1; }; int (*plain)(int) = [](int x) { return -x; }; return mix(power(power, uint8_t(7), 3), exact(power(power, 1.1f, 4)), plain(one)); }
PROGRAM(captured_object) { struct S { int x; auto get() { return [*this] { return x; }; } } s{one}; auto f = s.get(); s.x = 8; return f(); }

// Constructors, destructors and virtual calls

struct Noisy {
    Log& log; int id;
    Noisy(Log& l, int i) : log(l), id(i) { log.note(id); }
    Noisy(const Noisy& other) : Noisy(other.log, other.id + 1) {}
    Noisy(Noisy&& other) : Noisy(other.log, other.id + 2) {}
    ~Noisy() { log.note(9 - id); }
};
Noisy made(Log& l) { return Noisy(l, 1); }
PROGRAM(destruction_order) { Log l; { Noisy a(l, one), b = a, c = std::move(a); Noisy v[2] = {{l, 4}, {l, 5}}; } return l.seen; }
PROGRAM(temporaries) { Log l; { const Noisy& kept = made(l); Noisy(l, 2).log.note(0); one > 1 ? Noisy(l, 3).id : Noisy(l, 4).id; } return l.seen; }
PROGRAM(leaving_scopes) { Log l; for (int i = 0; i < 4; i += one) { Noisy a(l, i); if (i == 0) continue; Noisy b(l, 5); if (i == 2) goto out; } out: return l.seen; }
struct Counting { int x = 3; Counting& operator=(const Counting& o) { x = o.x + 1; return *this; } };
PROGRAM(implicit_assignment) { struct W { int n; Counting c[2]; float f; } a{}, b{one, {{5}, {7}}, 2}; a = b; Counting many[5]; return mix(a.n, a.c[0].x, a.c[1].x, a.f, many[4].x); }
PROGRAM(placement) { alignas(8) char room[sizeof(Noisy)]; Log l; Noisy* n = new (room) Noisy(l, one); n->~Noisy(); return l.seen; }
struct Shape { int seen; Shape() : seen(sides()) {} virtual int sides() const { return 0; } virtual int area() const = 0; virtual ~Shape() {} };
struct Named { int tag = 6; virtual int name() { return tag; } };
struct Square : Shape, Named { int side = 3; int sides() const override { return 4; } int area() const override { return side * side; } int name() override { return side + Named::name(); } };
PROGRAM(virtual_calls) { Square s; const Shape& r = s; auto f = &Shape::area; return mix(r.sides(), r.seen, (r.*f)()); }
PROGRAM(second_base) { Square s; Named* n = &s; return mix(n->name(), static_cast<Square*>(n)->side, (void*)n != (void*)&s); }
struct Left : virtual Named { void set(int x) { tag = x; } };
struct Right : virtual Named { int name() override { return 2 * tag; } };
PROGRAM(virtual_base) { struct Both : Left, Right {} b; b.set(4 * one); Left& l = b; return mix(l.name(), b.Right::tag); }

// The standard library and the preprocessor

std::tuple<int8_t, float, int64_t> three(int x) { return {-x, 2.5f, 1ll << 40}; }
PROGRAM(tuples) { auto [a, b, c] = three(one); int d; std::tie(d, std::ignore) = std::make_pair(4, 5); return mix(a, exact(b), c, d, three(1) < three(0), std::apply(mix<int, int>, std::tuple(1, 2))); }
PROGRAM(arrays) { std::array<int, 6> v{5, -one, 4, 9, 0, 4}, w = v; std::sort(v.begin(), v.end(), [](int a, int b) { return a < b; }); std::reverse(w.begin(), w.end()); w.swap(v); return mix(w[0], w[3], w.back(), v[1], *std::max_element(v.begin(), v.end())); }
PROGRAM(least_and_most) { return mix(std::min(one, -3), std::max({1, 7 * one, 3}), std::clamp(9, 0, one), exact(std::min(NAN, 1.f * one)), std::numeric_limits<int16_t>::lowest()); }
PROGRAM(optionals) { std::optional<int> none, some = one; return mix(none.value_or(5), *some, none < some); }
#define JOIN(a, b) a##b
#define TEXT(...) #__VA_ARGS__
#if true && -7 % 2 == -1 && UINT32_MAX > 65535 && !(-1 < 0u)
#define CHOSEN 1
#else
#define CHOSEN 0
#endif
PROGRAM(macros) { int JOIN(x, 1) = CHOSEN; return mix(x1, sizeof TEXT(a,  "b"), TEXT(p+q)[one]); }
