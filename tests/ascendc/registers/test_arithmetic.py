import decimal
import math
import operator
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest

from npurig.device.errors import CompileError, Finding
from npurig_emulator.ascendc.hardware import arithmetic

BF16 = ml_dtypes.bfloat16
FLOATS = [np.float16, np.float32]
INTEGERS = [np.int8, np.uint8, np.int16, np.uint16, np.int32, np.uint32, np.int64, np.uint64]


def quotient(x, y):
    return math.trunc(Fraction(x, y)) if y else -1


@pytest.mark.parametrize(
    ("call", "formula", "dtypes"),
    [
        ("Add(d, a, b, m);", lambda x, y, z: x + y, INTEGERS),
        ("Sub(d, a, b, m);", lambda x, y, z: x - y, INTEGERS[::3]),
        ("Mul(d, a, b, m);", lambda x, y, z: x * y, INTEGERS[2::2]),
        ("Div(d, a, b, m);", lambda x, y, z: quotient(x, y), INTEGERS[2:]),
        ("Max(d, a, b, m);", lambda x, y, z: max(x, y), INTEGERS[::3]),
        ("Mins(d, a, 5, m);", lambda x, y, z: min(x, 5), INTEGERS[::3]),
        ("Adds(d, a, -3, m);", lambda x, y, z: x - 3, INTEGERS[1::3]),
        (
            "And(e, a, b, m); Xor(e, e, d, m); Not(e, e, m); Or(d, e, a, m);",
            lambda x, y, z: ~(x & y ^ z) | x,
            INTEGERS[::3],
        ),
        ("Abs(d, a, m);", lambda x, y, z: abs(x), INTEGERS[::2]),
        ("Neg(d, a, m);", lambda x, y, z: -x, [np.int8, np.int64]),
        ("Relu(d, a, m);", lambda x, y, z: max(x, 0), [np.int32, np.int64]),
        ("Mula(d, a, b, m);", lambda x, y, z: x * y + z, INTEGERS[2::2]),
        ("Axpy(d, a, (int64_t)-9, m);", lambda x, y, z: z - 9 * x, INTEGERS[6:]),
        ("ShiftLefts(d, a, (int16_t)5, m);", lambda x, y, z: x << 5, INTEGERS[::3]),
        ("ShiftRights(d, a, (int16_t)40, m);", lambda x, y, z: x >> 40, INTEGERS[3:]),
        ("Mull(d, e, a, b, m);", lambda x, y, z: x * y, INTEGERS[4:6]),
        ("Mull(a, d, a, b, m);", lambda x, y, z: x * y >> 32, INTEGERS[4:6]),
    ],
)
def test_integers_wrap_and_disabled_lanes_become_zero(vector, sample, exact, call, formula, dtypes):
    for dtype in dtypes:
        a, b, d = (sample(dtype) for _ in range(3))
        mask = np.arange(a.size) % 7 != 3
        lanes = zip(a.tolist(), b.tolist(), d.tolist(), mask, strict=True)
        exact.same(
            vector(call, a, b, d, mask=mask), [exact.wrapped(formula(*xs), dtype) if on else 0 for *xs, on in lanes]
        )


@pytest.mark.parametrize(("name", "formula"), [("ShiftLeft", operator.lshift), ("ShiftRight", operator.rshift)])
@pytest.mark.parametrize("dtype", [np.int8, np.uint16, np.int32, np.uint64])
def test_each_lane_shifts_by_its_own_count(vector, sample, exact, name, formula, dtype):
    a = sample(dtype)
    counts = (np.arange(a.size) % 70).astype(f"i{a.itemsize}")
    expected = [exact.wrapped(formula(x, n), dtype) for x, n in zip(a.tolist(), counts.tolist(), strict=True)]
    exact.same(vector(f"{name}(d, a, b, m);", a, counts), expected)


@pytest.mark.parametrize(("name", "formula"), [("Add", operator.add), ("Sub", operator.sub), ("Mul", operator.mul)])
@pytest.mark.parametrize("dtype", [np.int16, np.uint32])
def test_control_bit_53_clamps_integers(vector, sample, exact, name, formula, dtype):
    a, b, limits = sample(dtype), sample(dtype), np.iinfo(dtype)
    expected = [min(max(value, limits.min), limits.max) for value in map(formula, a.tolist(), b.tolist())]
    exact.same(vector(f"{name}(d, a, b, m);", a, b, ctrl={53: 1}), expected)


@pytest.mark.parametrize(("first", "second", "sign"), [("Add", "AddC", 1), ("SubCarryOut", "SubCarryOuts", -1)])
def test_carries_chain_two_words_into_one_number(vector, sample, exact, first, second, sign):
    a, b = sample(np.uint32), sample(np.uint32)
    # The low words are a and b, and the high words are b and a.
    code = f"{first}(p, e, a, b, m); {second}(q, d, b, a, p, m);"
    totals = [(y << 32 | x) + sign * (x << 32 | y) for x, y in zip(a.tolist(), b.tolist(), strict=True)]
    exact.same(vector(code, a, b), [total >> 32 & 0xFFFFFFFF for total in totals])
    carries = [int(total >= (1 << 64 if sign > 0 else 0)) for total in totals]
    exact.same(vector(code + "Duplicate(d, 1, q);", a, b), carries)


def ieee(formula, values, dtype, exact):
    """Python's floats settle infinities, NaN and the sign of zero. Fractions settle the rest."""
    if all(map(math.isfinite, values)) and (value := formula(*map(Fraction, values))):
        return exact.rounded(value, dtype)
    return formula(*values)


@pytest.mark.parametrize(
    ("call", "formula", "dtypes"),
    [
        ("Add(d, a, b, m);", lambda x, y, z: x + y, [*FLOATS, BF16]),
        ("Sub(d, a, b, m);", lambda x, y, z: x - y, [*FLOATS, BF16]),
        ("Mul(d, a, b, m);", lambda x, y, z: x * y, [*FLOATS, BF16]),
        ("Muls(d, a, 3.0f, m);", lambda x, y, z: x * 3, FLOATS),
        ("AbsSub(d, a, b, m);", lambda x, y, z: abs(x - y), FLOATS),
        ("Prelu(d, a, b, m);", lambda x, y, z: x if math.copysign(1, x) > 0 else x * y, FLOATS),
        ("MulAddDst(d, a, b, m);", lambda x, y, z: x * y + z, [*FLOATS, BF16]),
        ("FusedMulDstAdd(d, a, b, m);", lambda x, y, z: z * x + y, [*FLOATS, BF16]),
        ("Axpy(d, a, 7.0f, m);", lambda x, y, z: 7 * x + z, FLOATS),
    ],
)
def test_floats_are_rounded_once(vector, sample, exact, call, formula, dtypes):
    for dtype in dtypes:
        a, b, d = (sample(dtype) for _ in range(3))
        lanes = zip(*map(exact.numbers, (a, b, d)), strict=True)
        expected = [exact.rounded(ieee(formula, values, dtype, exact), dtype) for values in lanes]
        exact.same(vector(call, a, b, d), expected)


@pytest.mark.parametrize(("dtype", "factors"), [(np.float32, (4097, 4097)), (BF16, (17, 17))])
@pytest.mark.parametrize("addend", [2.0**-80, -(2.0**-80)])
def test_a_tiny_addend_breaks_the_tie_of_a_fused_product(vector, dtype, factors, addend):
    a, b, d = (np.full(256 // np.dtype(dtype).itemsize, value, dtype) for value in (*factors, addend))
    assert float(vector("MulAddDst(d, a, b, m);", a, b, d)[0]) == math.prod(factors) + math.copysign(1, addend)


@pytest.mark.parametrize("dtype", [*FLOATS, BF16])
@pytest.mark.parametrize("pick", [max, min])
def test_extremes_pass_nan_on_and_rank_zeros(vector, sample, exact, dtype, pick):
    a, b = sample(dtype), sample(dtype)
    a[:2], b[:2] = [0.0, -0.0], [-0.0, 0.0]
    expected = [
        math.nan if any(map(math.isnan, pair)) else pick(pair, key=lambda x: (x, math.copysign(1, x)))
        for pair in zip(exact.numbers(a), exact.numbers(b), strict=True)
    ]
    exact.same(vector(f"{pick.__name__.title()}(d, a, b, m);", a, b), expected)


FUNCTIONS = {
    "Exp": decimal.Decimal.exp,
    "Ln": decimal.Decimal.ln,
    "Log": decimal.Decimal.ln,
    "Log2": lambda x: x.ln() / decimal.Decimal(2).ln(),
    "Log10": decimal.Decimal.log10,
    "Sqrt": decimal.Decimal.sqrt,
}


@pytest.mark.parametrize("dtype", FLOATS)
@pytest.mark.parametrize("name", FUNCTIONS)
def test_functions_are_correctly_rounded(vector, exact, name, dtype):
    a = np.random.default_rng(1).uniform(-9 if name == "Exp" else 0.01, 9, 128).astype(dtype)
    expected = [exact.rounded(Fraction(FUNCTIONS[name](decimal.Decimal(x))), dtype) for x in exact.numbers(a)]
    exact.same(vector(f"{name}(d, a, m);", a), expected)


@pytest.mark.parametrize("error", [-3, 0, 3])
def test_the_hosts_last_digits_do_not_reach_a_result(error):
    """This logarithm lies so near the middle of two floats that float64 cannot tell which is nearer."""
    x = float.fromhex("0x1.2f1fd6p+3")

    def host(values, out):
        np.log(values, out=out).view(np.int64)[:] += error

    [found] = arithmetic._correctly_rounded(host, decimal.Context.ln)(np.array([x], np.float32))
    true = decimal.Decimal(x).ln()
    neighbours = [np.nextafter(found, np.float32(side)) for side in (0, 9)]
    assert all(abs(decimal.Decimal(float(found)) - true) < abs(decimal.Decimal(float(n)) - true) for n in neighbours)


@pytest.mark.parametrize("below", [1.5, -3e30, 2.0**-126 - 2.0**-149, 2.0**-140, 0.0])
@pytest.mark.parametrize("error", [-7, -1, 0, 1, 7])
@pytest.mark.parametrize("side", [0, 1])
def test_decimals_decide_at_every_kind_of_tie(below, error, side):
    neighbours = np.float32(below), np.nextafter(np.float32(below), np.float32(np.inf))

    def host(values, out):
        out[:] = sum(map(float, neighbours)) / 2
        out.view(np.int64)[:] += error

    compute = arithmetic._correctly_rounded(host, lambda context, x: decimal.Decimal(float(neighbours[side])))
    assert compute(np.ones(1, np.float32))[0] == neighbours[side]


@pytest.mark.parametrize(
    ("call", "mode", "a", "b", "flushed", "kept"),
    [
        ("Div", "false, DivAlgo::PRECISION_1ULP_FTZ_FALSE", 0x3F800000, 0x8036A794, 0xFF800000, 0xFF15E301),
        ("Div", "true, DivAlgo::PRECISION_0ULP_FTZ_FALSE", 0x0014440B, 0x0053E3CF, 0x7FFFFFFF, 0x3E775FBC),
        ("Sqrt", "false, SqrtAlgo::FAST_INVERSE", 0x00776672, 0, 0, 0x1FF7402B),
        ("Exp", "ExpAlgo::PRECISION_1ULP_FTZ_FALSE", 0xC2CE8ED0, 0, 0, 1),
        ("Log2", "Log2Algo::PRECISION_1ULP_FTZ_FALSE", 1, 0, 0xFF800000, 0xC3150000),
    ],
)
def test_subnormals_are_flushed_unless_a_mode_keeps_them(vector, call, mode, a, b, flushed, kept):
    a, b = (np.full(64, bits, np.uint32).view(np.float32) for bits in (a, b))
    arguments = "(d, a, b, m);" if call == "Div" else "(d, a, m);"
    declared = f"constexpr {call}SpecificMode mode = {{MaskMergeMode::ZEROING, {mode}}};"
    assert vector(call + arguments, a, b).view(np.uint32)[0] == flushed
    assert vector(f"{call}<float, &mode>{arguments}", a, b, declarations=declared).view(np.uint32)[0] == kept


@pytest.mark.parametrize(("dtype", "bits"), [(np.float16, 0x7FFF), (BF16, 0x7FFF), (np.float32, 0x7FFFFFFF)])
def test_nan_has_one_pattern(vector, dtype, bits):
    a = np.resize(np.array([np.inf, np.nan, -np.nan], dtype), 256 // np.dtype(dtype).itemsize)
    assert set(vector("Sub(d, a, a, m);", a).view(f"u{a.itemsize}").tolist()) == {bits}


@pytest.mark.parametrize(
    ("dtype", "ctrl", "expected"),
    [
        (np.float16, {48: 0}, [65504.0, -65504.0, 0.0, -0.0]),
        (np.float16, {48: 0, 60: 0}, [math.inf, -math.inf, math.nan, -0.0]),
        (np.float16, {48: 1}, [math.inf, -math.inf, math.nan, -0.0]),
        (np.float32, {48: 0}, [120000.0, -math.inf, math.nan, -0.0]),
    ],
)
def test_only_half_saturates(vector, exact, dtype, ctrl, expected):
    a = np.resize(np.array([60000, -np.inf, np.nan, -0.0], dtype), 128)
    exact.same(vector("Add(d, a, a, m);", a, ctrl=ctrl)[:4], expected)


@pytest.mark.parametrize("code", ["Prelu(d, a, b, m);", "LeakyRelu(d, a, 1e30f * 1e30f, m);"])
def test_positive_zero_passes_a_leaky_relu_and_negative_zero_is_multiplied(vector, exact, code):
    a, slope = np.resize(np.float32([0.0, -0.0]), 64), np.full(64, np.inf, np.float32)
    exact.same(vector(code, a, slope)[:2], [0.0, math.nan])


@pytest.mark.parametrize("rounding", ["RINT", "ROUND", "FLOOR", "CEIL", "TRUNC"])
def test_truncate(vector, sample, exact, rounding):
    a = sample(np.float32)
    expected = [math.copysign(exact.whole(x, rounding), x) if math.isfinite(x) else x for x in exact.numbers(a)]
    exact.same(vector(f"Truncate<float, RoundMode::CAST_{rounding}>(d, a, m);", a), expected)


@pytest.mark.parametrize(("name", "formula"), [("Add", operator.add), ("Max", max), ("Min", min)])
def test_merging_keeps_disabled_lanes(vector, sample, exact, name, formula):
    a, b, d = (sample(np.int64) for _ in range(3))
    mask = np.arange(a.size) % 3 == 0
    lanes = zip(a.tolist(), b.tolist(), d.tolist(), mask, strict=True)
    expected = [exact.wrapped(formula(x, y), np.int64) if on else z for x, y, z, on in lanes]
    exact.same(vector(f"{name}<int64_t, MaskMergeMode::MERGING>(d, a, b, m);", a, b, d, mask=mask), expected)


def test_a_pair_of_registers_holds_64_long_lanes(vector, sample, exact):
    a, b = sample(np.int32), sample(np.int32)
    mask = np.arange(a.size) % 5 != 0
    code = """RegTensor<int64_t, RegTraitNumTwo> x, y; UnPack(x, a); UnPack(y, b);
        Mul(x, x, y, m); Compares<int64_t, CMPMODE::LT>(p, x, 0, all); Neg(y, x, all); Select(x, y, x, p);
        ShiftRights(x, x, (int16_t)20, all); Pack(d, x);"""
    expected = [(abs(x * y) >> 20) % 2**32 if on else 0 for x, y, on in zip(a.tolist(), b.tolist(), mask, strict=True)]
    exact.same(vector(code, a, b, to=np.uint32, mask=mask), expected)


@pytest.mark.parametrize(
    ("code", "dtype", "words"),
    [
        ("Mul(d, a, b, m);", np.int8, "Mul does not take int8_t"),
        ("Muls(d, a, 2, m);", BF16, "Muls does not take bfloat16_t"),
        ("Muls(d, a, 2.0, m);", np.float32, "Muls does not take double"),
        ("Exp(d, a, m);", BF16, "Exp does not take bfloat16_t"),
        ("And(d, a, b, m);", np.float32, "And does not take float"),
        ("Abs(d, a, m);", np.uint32, "Abs does not take uint32_t"),
        ("ShiftLefts(d, a, 1, m);", np.int32, "ShiftLefts does not take int32_t; it takes int16_t"),
        ("ShiftLeft(d, a, b, m);", np.uint32, "it takes int32_t"),
        ("Add(d, a, flags, m);", np.float32, "registers of one type"),
        ("Add<half>(d, a, b, m);", np.float32, "Add<half> is given a register of float"),
        ("Sub<float, MaskMergeMode::MERGING>(d, a, b, m);", np.float32, "MERGING"),
        ("AddC(p, d, a, b, m, m);", np.int16, "AddC does not take int16_t"),
        ("Div<half, &precise>(d, a, b, m);", np.float16, "precisionMode for half"),
        ("Exp<float, &precise>(d, a, m);", np.float32, "takes ExpSpecificMode"),
    ],
)
def test_what_the_headers_reject_is_rejected(vector, sample, code, dtype, words):
    with pytest.raises(CompileError, match=words):
        vector(code, sample(dtype), declarations="constexpr DivSpecificMode precise = {MaskMergeMode::ZEROING, true};")


def test_a_fused_operation_reads_its_destination(vector, sample):
    a = sample(np.float32)
    with pytest.raises(Finding, match="never set"):
        vector("MulAddDst(unset, a, b, m); Move(d, unset);", a)
    assert not vector("MulAddDst(unset, a, b, m); Move(d, unset);", a, mask=np.zeros(a.size)).any()


@pytest.mark.parametrize(("name", "part"), [("complex32", np.float16), ("complex64", np.float32)])
@pytest.mark.parametrize(
    ("call", "formula"),
    [
        ("Add(d, a, b, m); Sub(d, d, a, m); Mul(d, d, a, m);", operator.mul),
        ("Div(d, a, b, m);", operator.truediv),
        ("Muls(d, a, 2.0f, m); Duplicate(e, 3); Add(d, d, e, m);", lambda x, y: 2 * x + 3),
    ],
)
def test_complex_numbers(vector, name, part, call, formula):
    # These divisors leave every step exact.
    a, b = np.arange(-128, 128).astype(part), np.resize(np.array([2, 2, 0, -4, 1, 0, -1, 1], part), 256)
    found = vector(call, a, b, types=dict.fromkeys("abd", name))
    left, right, actual = (each.astype(np.float64).view(np.complex128).tolist() for each in (a, b, found))
    assert actual == list(map(formula, left, right))


def test_the_moduli_of_complex_numbers_fill_the_lowest_lanes(vector):
    a = np.resize(np.float32([3, -4, 5, 12]), 64)
    assert vector("Abs(d, a, m);", a, types={"a": "complex64"}).tolist() == [5, 13] * 16 + [0] * 32
