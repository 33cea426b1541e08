"""Casts in the layouts, modes and small formats that the generator never emits."""

import numpy as np
import pytest

from npurig_suites.microapi.by_hand import (
    ITERATIONS,
    alternating,
    check_lines,
    lanes,
    loop_inputs,
    masked,
    trait,
    zeroed,
)
from npurig_suites.microapi.data import special_values
from npurig_suites.microapi.reference import expect, is_float, widen, wrap

pytestmark = pytest.mark.npu_needs("register-api")

LAYOUTS = "ZERO", "ONE", "TWO", "THREE"


def among_zeros(values, ratio, position):
    return alternating(*(values if at == position else 0 for at in range(ratio)))


@pytest.mark.parametrize(
    ("source", "target"), [("int8", "int32"), ("float16", "float32"), ("uint32", "uint8"), ("float32", "bfloat16")]
)
def test_a_layout_picks_the_narrow_lanes_and_the_mask_follows_the_source(device, rng, source, target):
    ratio = max(lanes(source), lanes(target)) // min(lanes(source), lanes(target))

    def formula(position):
        def placed(a, b, c, m):
            values = zeroed(expect("cast", a, to=target), m)
            return values[position::ratio] if lanes(source) > lanes(target) else among_zeros(values, ratio, position)

        return placed

    rounding = "CAST_RINT" if target == "bfloat16" else "UNKNOWN"
    constants = "".join(trait(f"PART_{it}", it, rounding=rounding) for it in LAYOUTS[:ratio])
    formulas = {f"Cast<U, T, PART_{it}>(d, a, m)": formula(at) for at, it in enumerate(LAYOUTS[:ratio])}
    check_lines(device, rng, loop_inputs(rng, source), formulas, target, constants=constants)


def test_a_merging_cast_keeps_disabled_lanes(device, rng):
    def formula(a, b, c, m):
        return np.where(m, expect("cast", a, to="int32", round="ceil"), -7)

    constants = trait("KEEP", "UNKNOWN", rounding="CAST_CEIL", merge="MERGING")
    formulas = {"Duplicate(d, -7); Cast<U, T, KEEP>(d, a, m)": formula}
    check_lines(device, rng, loop_inputs(rng, "float32"), formulas, "int32", constants=constants)


@pytest.mark.parametrize("target", ["float16", "int16"])
@pytest.mark.parametrize("clear", [48, 59])
def test_under_control_bit_60_the_trait_does_not_decide_saturation(device, rng, target, clear):
    saturate = clear == (48 if is_float(target) else 59)
    data = rng.integers(-200_000, 200_000, (3, ITERATIONS, 64)).astype(np.float32)
    data[0, 0, :15] = special_values("float32")

    def formula(a, b, c, m):
        return alternating(expect("cast", a, to=target, round="rint", saturate=saturate), 0)

    constants = trait("OTHER", saturation="NO_SAT" if saturate else "SAT")
    control = {60: 1, 48: 1, 59: 1} | {clear: 0}
    check_lines(
        device, rng, data, {"Cast<U, T, OTHER>(d, a, all)": formula}, target, constants=constants, control=control
    )


def test_control_bit_50_spares_nan_from_a_saturating_cast_to_fp8(device, rng):
    def formula(a, b, c, m):
        clamped = expect("cast", a, to="float8_e5m2", saturate=True).astype(np.float32)
        return np.where(np.isnan(a), np.nan, clamped)

    data = special_values("float32")[rng.integers(0, 15, (3, ITERATIONS, 64))]
    line = "RegTensor<fp8_e5m2_t> x; Cast<fp8_e5m2_t, T, DOWN>(x, a, all); Cast<T, fp8_e5m2_t, DOWN>(d, x, all)"
    constants = trait("DOWN", saturation="SAT")
    check_lines(device, rng, data, {line: formula}, constants=constants, control={60: 1, 48: 0, 50: 1})


def test_a_pair_of_registers_converts_lane_for_lane(device, rng):
    formulas = {
        "RegTensor<int64_t, RegTraitNumTwo> x; Cast<int64_t, T, NEAR>(x, a, m); Cast<U, int64_t, NEAR>(d, x, all)": (
            masked(lambda a, b, c: a)
        ),
        "Adds(x, x, (int64_t)1 << 40, all); Cast<U, int64_t, NEAR>(d, x, m)": masked(lambda a, b, c: widen(a) + 2**40),
    }
    data = np.ldexp(rng.integers(-(2**20), 2**20, (3, ITERATIONS, 64)), 25).astype(np.float32)
    check_lines(device, rng, data, formulas, constants=trait("NEAR"))


FOUR_BITS = {
    "fp4x2_e2m1_t": ("bfloat16", [sign * size for sign in (1, -1) for size in (0.0, 0.5, 1, 1.5, 2, 3, 4, 6)]),
    "fp4x2_e1m2_t": ("bfloat16", [sign * (quarters / 4) for sign in (1, -1) for quarters in range(8)]),
    "int4x2_t": ("float16", [*range(8), *range(-8, 0)]),
}


@pytest.mark.parametrize("name", FOUR_BITS)
def test_the_low_half_of_a_byte_is_the_first_element(device, rng, name):
    wide, values = FOUR_BITS[name]

    def formula(a, b, c, m):
        return np.array(values)[alternating(a[1::4] % 16, a[1::4] // 16)]

    data, constants = rng.integers(0, 256, (3, ITERATIONS, 256), np.uint8), trait("UP", "ONE", rounding="UNKNOWN")
    check_lines(
        device, rng, data, {"Cast<U, T, UP>(d, a, all)": formula}, wide, constants=constants, types=(name, None)
    )


@pytest.mark.parametrize("name", FOUR_BITS)
def test_rounding_to_four_bits(device, rng, name):
    wide, values = FOUR_BITS[name]
    # What each mode prefers, of the codes: the first difference decides.
    preferences = {
        "RINT": lambda x, code: (abs(values[code] - x), code % 2),
        "ROUND": lambda x, code: (abs(values[code] - x), -abs(values[code])),
        "FLOOR": lambda x, code: (values[code] > x, abs(values[code] - x)),
        "TRUNC": lambda x, code: (abs(values[code]) > abs(x), abs(values[code] - x)),
    }

    def formula(prefer):
        def code_of(x):
            return min(range(16), key=lambda code: (*prefer(x, code), (code > 7) != (x < 0)))

        def packed(a, b, c, m):
            distinct, where = np.unique(widen(a), return_inverse=True)
            codes = np.array([code_of(x) for x in distinct.tolist()])[where]
            return among_zeros(codes[::2] + 16 * codes[1::2], 4, 2)

        return packed

    data = (rng.integers(-20, 21, (3, ITERATIONS, 128)) * (1 / 8 if "e1m2" in name else 1 / 2)).astype(wide)
    data[0, ::2] /= np.array(2, wide)
    constants = "".join(trait(mode, "TWO", "SAT", f"CAST_{mode}") for mode in preferences)
    formulas = {f"Cast<U, T, {mode}>(d, a, all)": formula(prefer) for mode, prefer in preferences.items()}
    check_lines(device, rng, data, formulas, "uint8", constants=constants, types=(None, name))


def test_hifloat8_has_fewer_digits_away_from_one(device, rng):
    digits = {power: 3 if abs(power) < 4 else 2 if abs(power) < 8 else 1 for power in range(-15, 16)}
    sizes = [2.0**power * (1 + step / 2**bits) for power, bits in digits.items() for step in range(2**bits)]
    sizes = np.array([*(2.0**power for power in range(-22, -15)), *sizes[:-1]])
    below, quarters = rng.integers(0, len(sizes) - 1, (3, ITERATIONS, 64)), rng.integers(0, 4, (3, ITERATIONS, 64))
    signs = 2 * rng.integers(0, 2, below.shape) - 1
    data = signs * (sizes[below] + (sizes[below + 1] - sizes[below]) * quarters / 4)
    data[1] = (signs * sizes[below + (quarters >= 2)])[0]  # a tie goes away from zero
    line = "RegTensor<hifloat8_t> x; Cast<hifloat8_t, T, AWAY>(x, a, m); Cast<T, hifloat8_t, AWAY>(d, x, all)"
    constants = trait("AWAY", rounding="CAST_ROUND")
    check_lines(device, rng, data.astype(np.float32), {line: masked(lambda a, b, c: b)}, constants=constants)


def test_hifloat8_codes(device, rng):
    """A sign, a prefix that gives the exponent's length, the exponent with its sign, and the fraction."""
    known = {0b0_01_01_110: 14, 0b1_001_1_000: -0.5, 0b0_0001_100: 1.5, 0b0_0000_001: 2**-22, 0b0_11_0111_0: 2**15}
    known |= {0b0_10_100_01: 1.25 / 16, 0x00: 0, 0x80: np.nan, 0xEF: -np.inf}
    data = np.array(list(known), np.uint8)[rng.integers(0, len(known), (3, ITERATIONS, 256))]
    formulas = {"Cast<U, T, UP>(d, a, all)": lambda a, b, c, m: [known[code] for code in a[::4].tolist()]}
    constants = trait("UP", rounding="UNKNOWN")
    check_lines(device, rng, data, formulas, "float32", constants=constants, types=("hifloat8_t", None))


def test_e8m0_is_the_exponent(device, rng):
    def powers(a):
        return np.frexp(widen(a))[1] - 1

    formulas = {
        "RegTensor<fp8_e8m0_t> x; Cast<fp8_e8m0_t, T, PLAIN>(x, a, all); Move(d, (RegTensor<U> &)x)": (
            lambda a, b, c, m: wrap(powers(a).astype(object) + 127, "uint16")
        ),
        "Cast<T, fp8_e8m0_t, PLAIN>(b, x, all); Move(d, (RegTensor<U> &)b)": (
            lambda a, b, c, m: np.ldexp(1.0, powers(a)).astype(a.dtype).view(np.uint16)
        ),
    }
    check_lines(
        device, rng, loop_inputs(rng, "bfloat16"), formulas, "uint16", constants=trait("PLAIN", rounding="UNKNOWN")
    )
