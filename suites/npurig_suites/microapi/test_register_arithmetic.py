"""Register arithmetic that the generator never emits, under random masks."""

import operator

import numpy as np
import pytest

from npurig_suites.microapi.by_hand import ITERATIONS, alternating, check_lines, lanes, loop_inputs, masked, zeroed
from npurig_suites.microapi.data import between, special_values
from npurig_suites.microapi.reference import FLOATS, PLAIN_FLOATS, expect, to_float, widen, wrap

pytestmark = pytest.mark.npu_needs("register-api")


def fused(x, y, addend):
    exact = widen(x) * widen(y) + widen(addend)
    return to_float(exact, x.dtype) if x.dtype.kind not in "iu" else wrap(exact, x.dtype)


@pytest.mark.parametrize("dtype", FLOATS)
def test_multiply_add_rounds_once(device, rng, dtype):
    data = between(rng, 1, 2, (3, ITERATIONS, lanes(dtype))).astype(dtype)  # so that float64 holds a * b + c
    data[2] *= np.array(-2, dtype)
    formulas = {
        "Move(d, c); MulAddDst(d, a, b, m)": masked(fused),
        "Move(d, a); MulDstAdd(d, b, c, m)": masked(fused),
    }
    if dtype != "bfloat16":
        formulas["Move(d, c); Axpy(d, a, (T)1.7f, m)"] = masked(lambda a, b, c: fused(a, np.array(1.7, dtype), c))
    check_lines(device, rng, data, formulas)


def test_a_tiny_addend_breaks_the_tie_of_a_product(device, rng):
    """The product of two odd numbers of 13 bits is a tie, and the sum is too long even for float64."""
    data = 2.0 * rng.integers(2048, 2896, (3, ITERATIONS, 64)) + 1
    data[2] = np.ldexp(2.0 * rng.integers(0, 2, (ITERATIONS, 64)) - 1, -80)
    formula = masked(lambda a, b, c: widen(a) * b + np.sign(c))
    check_lines(device, rng, data.astype(np.float32), {"Move(d, c); MulAddDst(d, a, b, m)": formula})


@pytest.mark.parametrize("dtype", ["int16", "int64"])
def test_multiply_add_of_integers_wraps(device, rng, dtype):
    formulas = {"Move(d, c); Mula(d, a, b, m)": masked(fused)}
    if dtype == "int64":
        formulas["Move(d, c); Axpy(d, a, (T)-9, m)"] = masked(lambda a, b, c: fused(a, np.array([-9]), c))
    check_lines(device, rng, loop_inputs(rng, dtype), formulas)


@pytest.mark.parametrize("dtype", PLAIN_FLOATS)
def test_abs_sub_prelu_and_not(device, rng, dtype):
    formulas = {
        "AbsSub(d, a, b, m)": masked(lambda a, b, c: np.abs(expect("sub", a, b))),
        "Prelu(d, a, b, m)": masked(lambda a, b, c: expect("leaky_relu", a, b)),
        "Not(d, a, m)": masked(lambda a, b, c: (~a.view(f"u{a.itemsize}")).view(dtype)),
        "Truncate<T, RoundMode::CAST_FLOOR>(d, a, m)": masked(lambda a, b, c: expect("floor", a)),
    }
    check_lines(device, rng, loop_inputs(rng, dtype), formulas)


@pytest.mark.parametrize(("dtype", "layout"), [("float32", "ZERO"), ("float16", "ZERO"), ("float16", "ONE")])
def test_exp_sub(device, rng, dtype, layout):
    part = np.s_[int(layout == "ONE") :: 4 // np.dtype(dtype).itemsize]

    def formula(a, b, c, m):
        return zeroed(expect("exp", expect("sub", a.astype(np.float32), b.astype(np.float32))), m)[part]

    line = f"ExpSub<U, T, RegLayout::{layout}>(d, a, b, m)"
    check_lines(device, rng, loop_inputs(rng, dtype), {line: formula}, "float32", rule="ulp:1")


def test_muls_cast_rounds_ties_away(device, rng):
    def halves(a, m):
        return zeroed(to_float(3 * widen(a), "float16", "round"), m)

    formulas = {
        "MulsCast<U, T, T, RegLayout::ZERO>(d, a, 3.0f, m)": lambda a, b, c, m: alternating(halves(a, m), 0),
        "MulsCast<U, T, T, RegLayout::ONE>(d, a, 3.0f, m)": lambda a, b, c, m: alternating(0, halves(a, m)),
    }
    check_lines(device, rng, rng.integers(-2000, 2000, (3, ITERATIONS, 64)).astype(np.float32), formulas, "float16")


KEEPING = {"Exp": np.exp, "Ln": np.log, "Log2": np.log2, "Log10": np.log10, "Sqrt": np.sqrt, "Div": np.divide}


@pytest.mark.parametrize("call", KEEPING)
def test_a_mode_decides_whether_subnormals_are_kept(device, rng, call):
    data = between(rng, *((-100, -88) if call == "Exp" else (1e-42, 1e-38)), (3, ITERATIONS, 64)).astype(np.float32)
    count = 2 if call == "Div" else 1
    start = "MaskMergeMode::ZEROING, false, " if call in ("Sqrt", "Div") else "MaskMergeMode::ZEROING, "
    constants = "".join(
        f"constexpr {call}SpecificMode {name} = {{{start}AscendC::{call}Algo::PRECISION_1ULP_FTZ_{flushes}}};"
        for name, flushes in (("KEEP", "FALSE"), ("FLUSH", "TRUE"))
    )
    arguments = f"(d, {', '.join('ab'[:count])}, m)"
    formulas = {
        f"{call}<T, &KEEP>{arguments}": masked(lambda *xs: KEEPING[call](*map(widen, xs[:count]))),
        f"{call}<T, &FLUSH>{arguments}": masked(lambda *xs: expect(call.lower(), *xs[:count])),
    }
    check_lines(device, rng, data, formulas, constants=constants, rule="ulp:1")


def test_the_precise_modes_round_correctly(device, rng):
    data = between(rng, 1e-42, 1e-38, (3, ITERATIONS, 64)).astype(np.float32)
    constants = """constexpr SqrtSpecificMode ROOT = {MaskMergeMode::ZEROING, false, AscendC::SqrtAlgo::FAST_INVERSE};
        constexpr DivSpecificMode KEEP = {MaskMergeMode::ZEROING, true, AscendC::DivAlgo::PRECISION_0ULP_FTZ_FALSE};"""
    formulas = {
        "Sqrt<T, &ROOT>(d, a, m)": masked(lambda a, b, c: np.sqrt(widen(a))),
        "Div<T, &KEEP>(d, a, b, m)": masked(lambda a, b, c: widen(a) / b),
    }
    check_lines(device, rng, data, formulas, constants=constants)


def test_old_names_are_the_same_calls(device, rng):
    formulas = {
        "Copy(d, a); FusedMulDstAdd(d, b, c, m)": masked(fused),
        "FusedAbsSub(d, a, b, m)": masked(lambda a, b, c: np.abs(a - b)),
        "CompareScalar<T, CMPMODE::GE>(p, a, 3.0f, m); GatherMask(d, b, p)": lambda a, b, c, m: b[m & (a >= 3)],
        "ReduceSumWithDataBlock(d, a, m)": lambda a, b, c, m: zeroed(a, m).reshape(8, 8).sum(1),
        "PairReduceSum(d, a, m)": lambda a, b, c, m: zeroed(a, m).reshape(-1, 2).sum(1),
        "Log(d, c, m)": masked(lambda a, b, c: expect("ln", c)),
    }
    check_lines(device, rng, rng.integers(1, 9, (3, ITERATIONS, 64)).astype(np.float32), formulas, rule="ulp:1")


@pytest.mark.parametrize("dtype", ["int32", "uint32"])
def test_long_product(device, rng, dtype):
    formulas = {
        "Mull(d, e, a, b, m)": masked(lambda a, b, c: wrap(widen(a) * widen(b), dtype)),
        "Move(e, a); Mull(e, d, e, b, m)": masked(lambda a, b, c: wrap(widen(a) * widen(b) >> 32, dtype)),
    }
    check_lines(device, rng, loop_inputs(rng, dtype), formulas)


@pytest.mark.parametrize(("call", "sign"), [("Add", 1), ("Sub", -1)])
def test_carries_join_words(device, rng, call, sign):
    """The low words are `a` and `b`, and the high ones `c` and `b`. A difference carries where nothing is borrowed."""

    def total(a, b, c):
        return (widen(c) << 32 | widen(a)) + sign * (widen(b) << 32 | widen(b)) + (sign < 0) * 2**64

    data = loop_inputs(rng, "uint32")
    edge = data[1] if sign < 0 else ~data[1]  # lanes that are one step either side of a carry
    data[0, :, :32] = (edge + rng.integers(-1, 2, edge.shape).astype(np.uint32))[:, :32]
    data[2, :, :16] = edge[:, :16]
    formulas = {
        f"{call}(p, d, a, b, m)": masked(lambda *xs: wrap(total(*xs), "uint32")),
        f"{call}C(q, d, c, b, p, m)": masked(lambda *xs: wrap(total(*xs) >> 32, "uint32")),
        "Duplicate(d, (U)1, q)": masked(lambda *xs: total(*xs) >> 64),
    }
    check_lines(device, rng, data, formulas)


@pytest.mark.parametrize("dtype", ["uint8", "int16", "float32", "int64"])
def test_disabled_lanes_are_zeroed_or_kept(device, rng, dtype):
    formulas = {
        "Move(d, c); Add(d, a, b, m)": masked(lambda a, b, c: expect("add", a, b)),
        "Move(d, c); Maxs(d, a, (T)3, m)": masked(lambda a, b, c: np.maximum(a, 3)),
        "Move(d, c); Duplicate(d, a, m)": masked(lambda a, b, c: np.full_like(a, a[0])),
        "Move(d, c); Move(d, a, m)": lambda a, b, c, m: np.where(m, a, c),
        "Move(d, c); Duplicate<T, MaskMergeMode::MERGING>(d, (T)9, m)": lambda a, b, c, m: np.where(m, 9, c),
        "Compare<T, CMPMODE::LE>(p, a, b, m); Select(d, a, c, p)": lambda a, b, c, m: np.where(m & (a <= b), a, c),
    }
    for op in ("add", "max", "min"):
        line = f"Move(d, c); {op.title()}<T, MaskMergeMode::MERGING>(d, a, b, m)"
        formulas[line] = lambda a, b, c, m, op=op: np.where(m, expect(op, a, b), c)
    check_lines(device, rng, loop_inputs(rng, dtype), formulas)


@pytest.mark.parametrize("dtype", ["int16", "uint32"])
def test_control_bit_53_clamps_integers(device, rng, dtype):
    def clamped(function):
        return masked(lambda *xs: np.clip(function(*map(widen, xs)), np.iinfo(dtype).min, np.iinfo(dtype).max))

    formulas = {
        "Add(d, a, b, m)": clamped(lambda a, b, c: a + b),
        "Sub(d, a, b, m)": clamped(lambda a, b, c: a - b),
        "Mul(d, a, b, m)": clamped(lambda a, b, c: a * b),
        "Move(d, c); MulAddDst(d, a, b, m)": clamped(lambda a, b, c: a * b + c),
    }
    check_lines(device, rng, loop_inputs(rng, dtype), formulas, control={53: 1})


@pytest.mark.parametrize(("dtype", "bit_60"), [("float16", 1), ("float16", 0), ("float32", 1)])
def test_clearing_control_bit_48_clamps_only_half_and_only_under_bit_60(device, rng, dtype, bit_60):
    special, clamps = special_values(dtype), dtype == "float16" and bit_60
    formulas = {
        f"{op.title()}(d, a, b, m)": masked(
            lambda a, b, c, op=op: to_float(getattr(operator, op)(widen(a), widen(b)), dtype, saturate=clamps)
        )
        for op in ("add", "mul")
    }
    data = special[rng.integers(0, len(special), (3, ITERATIONS, lanes(dtype)))]
    check_lines(device, rng, data, formulas, control={60: bit_60, 48: 0})


@pytest.mark.parametrize(("name", "part"), [("complex32", "float16"), ("complex64", "float32")])
def test_complex_numbers(device, rng, name, part):
    """Small whole numbers, and divisors with which every step is exact."""
    whole = f"u{2 * np.dtype(part).itemsize}"
    divisors = np.array([[2, 2], [0, -4], [1, 0], [-1, 1], [4, -4], [0, 1]])
    parts = rng.integers(1, 20, (3, ITERATIONS, lanes(whole), 2))
    parts[2] = divisors[rng.integers(0, len(divisors), parts.shape[1:3])]

    def of_numbers(function):
        def formula(*bits):
            numbers = [each.view(part).astype(np.float64).view(np.complex128) for each in bits]
            return function(*numbers).view(np.float64).astype(part).view(whole)

        return masked(formula)

    formulas = {
        "Add(d, a, b, m)": of_numbers(lambda a, b, c: a + b),
        "Sub(d, a, b, m)": of_numbers(lambda a, b, c: a - b),
        "Mul(d, a, b, m)": of_numbers(lambda a, b, c: a * b),
        # The sum removes the sign of a zero.
        "Div(e, a, c, m); Add(d, e, b, m)": of_numbers(lambda a, b, c: a / c + b),
        "Duplicate(e, 3.0f); Mul(d, a, e, m)": of_numbers(lambda a, b, c: a * 3),
    }
    check_lines(device, rng, parts.astype(part).view(whole)[..., 0], formulas, types=(name, name))


def test_the_moduli_of_complex_numbers_fill_the_lowest_lanes(device, rng):
    def formula(a, b, c, m):
        return zeroed(np.sqrt((widen(a.view(np.float32)).reshape(-1, 2) ** 2).sum(1)), m)

    data = rng.integers(-99, 99, (3, ITERATIONS, 64)).astype(np.float32).view(np.uint64)
    check_lines(device, rng, data, {"Abs(d, a, m)": formula}, "float32", types=("complex64", None), rule="ulp:1")


def test_a_pair_of_registers_holds_64_long_lanes(device, rng):
    def words(function):
        return masked(lambda a, b, c: wrap(function(widen(a), widen(b)), "uint32"))

    high = "ShiftRights(z, z, (int16_t)24, all); Pack(d, z)"
    formulas = {
        "RegTensor<int64_t, RegTraitNumTwo> x, y, z; UnPack(x, a); UnPack(y, b); Mul(z, x, y, m); Pack(d, z)": words(
            operator.mul
        ),
        "Move(d, (RegTensor<U> &)z.reg[1])": words(lambda a, b: a * b >> 32),
        f"Compare<int64_t, CMPMODE::LT>(p, x, y, m); Duplicate(y, 0); Select(z, x, y, p); {high}": words(
            lambda a, b: np.where(a < b, a, 0) >> 24
        ),
        f"Reduce<ReduceType::SUM>(z, x, m); {high}": lambda a, b, c, m: wrap(
            np.array([widen(a)[m].sum() >> 24], object), "uint32"
        ),
    }
    check_lines(device, rng, loop_inputs(rng, "int32"), formulas, "uint32")


def test_a_computed_nan_has_every_bit_but_the_sign(device, rng):
    line = "Duplicate(c, 0.0f); Div((RegTensor<T> &)d, c, c, m)"
    check_lines(device, rng, loop_inputs(rng, "float32"), {line: lambda a, b, c, m: m * 0x7FFFFFFF}, "uint32")
