"""Each rule at the edge of its limits, and what holds under all of them."""

import math
import tracemalloc
from fractions import Fraction

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from npurig.compare import assert_close, find_mismatch, parse_rule
from npurig.device.dtypes import DTYPES
from npurig.device.errors import InputError

RULES = ["exact", "ulp:2", "mixed", "mere-mare", "thousandth", "rtol=0.01,atol=0.001"]
NARROW = ["float16", "bfloat16", "float8_e4m3fn", "float8_e5m2"]
FLOATS = [*NARROW, "float32", "float64"]
every_rule = pytest.mark.parametrize("rule", RULES)


def passes(actual, expected, rule, **options):
    return find_mismatch(actual, expected, rule, **options) is None


def from_bits(values, dtype):
    return np.array(values, f"u{DTYPES[dtype].itemsize}").view(DTYPES[dtype])


def poison(count, dtype):
    return np.full(count * DTYPES[dtype].itemsize, 0xFF, np.uint8).view(DTYPES[dtype])


def ones_but(count, value, size, dtype="float32"):
    values = np.ones(size, DTYPES[dtype])
    values[:count] = value
    return values


@every_rule
@pytest.mark.parametrize("dtype", DTYPES)
def test_every_type_passes_when_equal_and_fails_when_not(rule, dtype):
    expected = np.arange(1, 13).astype(DTYPES[dtype]).reshape(3, 4)
    assert passes(expected.copy(), expected, rule)
    assert passes(expected[:0], expected[:0], rule)
    assert not passes(np.zeros_like(expected), expected, rule)


@every_rule
@pytest.mark.parametrize("dtype", [*FLOATS, "complex64"])
@pytest.mark.parametrize("special", [np.nan, np.inf, -np.inf])
def test_one_special_value_among_many_fails_on_either_side(rule, dtype, special):
    odd, plain = ones_but(1, special, 5000, dtype), ones_but(0, 0, 5000, dtype)
    if dtype == "float8_e4m3fn":
        odd[0] = np.nan  # the type has no infinity
    for actual, expected in [(odd, plain), (plain, odd)]:
        mismatch = find_mismatch(actual, expected, rule)
        assert (mismatch.count, mismatch.worst_index) == (1, (0,))
    assert passes(odd, odd.copy(), rule)


@every_rule
@pytest.mark.parametrize(
    ("actual", "expected"), [(np.inf, -np.inf), (np.inf, np.nan), (np.nan, np.inf), (65504, np.inf)]
)
def test_special_values_must_be_of_one_kind(rule, actual, expected):
    assert not passes(np.float16(actual), np.float16(expected), rule)


@every_rule
def test_a_cards_nan_matches_numpys(rule):
    assert passes(from_bits([0x7FFFFFFF] * 2, "float32"), from_bits([0x7FC00000, 0xFFC00000], "float32"), rule)


@every_rule
@pytest.mark.parametrize("dtype", [*FLOATS, "complex64", "complex128"])
def test_memory_never_written_is_not_the_nan_expected(rule, dtype):
    expected = np.full(3, complex(np.nan, np.nan) if "complex" in dtype else np.nan).astype(DTYPES[dtype])
    assert "never written" in find_mismatch(poison(3, dtype), expected, rule).pattern
    assert passes(poison(3, dtype), poison(3, dtype), rule)


def test_memory_never_written_is_not_a_float64_references_nan():
    assert not passes(poison(3, "float16"), np.full(3, np.nan), "mixed")


@pytest.mark.parametrize("rule", RULES[1:])
def test_infinity_is_right_only_if_the_reference_rounds_to_it(rule):
    assert passes(np.float16([np.inf, -np.inf]), np.array([65520.0, -1e9]), rule)
    assert not passes(np.float16([np.inf]), np.array([65519.0]), rule)
    assert not passes(np.float16([65504]), np.array([1e9]), rule)


@pytest.mark.parametrize("dtype", [*FLOATS, "complex64"])
def test_only_exact_tells_the_zeros_apart(dtype):
    minus, plus = (np.array([zero]).astype(DTYPES[dtype]) for zero in (-0.0, 0.0))
    assert find_mismatch(minus, plus, "exact").pattern == "only the sign of zero differs"
    assert all(passes(minus, plus, rule) for rule in ["ulp:0", *RULES[1:]])


@pytest.mark.parametrize("dtype", NARROW)
def test_ulp_counts_steps_through_every_value_of_the_type(dtype):
    with np.errstate(invalid="ignore"):
        values = from_bits(np.arange(256 ** DTYPES[dtype].itemsize), dtype).astype(np.float64)
    ladder = np.unique(values[np.isfinite(values)])
    actual = ladder[:-3].astype(DTYPES[dtype])
    for expected in (ladder[3:], ladder[3:].astype(DTYPES[dtype])):
        assert passes(actual, expected, "ulp:3")
        assert find_mismatch(actual, expected, "ulp:2").count == len(actual)
    # A hair from the midpoint, where rounding through float32 would go wrong.
    midpoints = (ladder[:-1] + ladder[1:]) / 2
    assert passes(ladder[1:].astype(DTYPES[dtype]), np.nextafter(midpoints, np.inf), "ulp:0")
    assert passes(ladder[:-1].astype(DTYPES[dtype]), np.nextafter(midpoints, -np.inf), "ulp:0")


@given(st.floats(-3e38, 3e38), st.sampled_from([np.float32, np.float64]))
def test_ulp_agrees_with_nextafter(value, dtype):
    rounded, reference = np.array([value], dtype), np.array([value])
    moved = np.nextafter(np.nextafter(rounded, dtype(np.inf)), dtype(np.inf))
    assert passes(rounded, reference, "ulp:0")
    assert passes(moved, reference, "ulp:2")
    assert not passes(moved, reference, "ulp:1")


def test_ulp_spans_the_whole_of_float64():
    assert not passes(np.array([1.7e308]), np.array([-1.7e308]), f"ulp:{10**18 - 1}")


@pytest.mark.parametrize(
    ("dtype", "rtol", "atol", "cap"),
    [
        ("float16", 2**-9, 2**-9, 0.1),
        ("bfloat16", 2**-6, 2**-6, 1),
        ("float32", 2**-10, 2**-16, 0.01),
        ("float64", 2**-10, 2**-16, 0.01),
        ("float8_e4m3fn", 2**-2, 2**-4, 4),
        ("float8_e5m2", 2**-1, 2**-3, 8),
    ],
)
def test_mixed_has_ttks_limits(dtype, rtol, atol, cap):
    actual = np.ones(100, DTYPES[dtype])
    edge = (1 - atol) / (1 + rtol)
    assert passes(actual, np.full(100, edge + 1e-9), "mixed")
    assert not passes(actual, np.full(100, edge - 1e-9), "mixed")
    assert passes(ones_but(1, cap, 100, dtype), ones_but(1, cap / 1000, 100, "float64"), "mixed")
    assert not passes(ones_but(1, cap, 100, dtype), ones_but(1, -cap / 1000, 100, "float64"), "mixed")


def test_mixed_allows_one_element_in_a_hundred():
    assert passes(ones_but(10, 1.005, 1000), ones_but(0, 0, 1000), "mixed")
    assert find_mismatch(ones_but(11, 1.005, 1000), ones_but(0, 0, 1000), "mixed").count == 11


def test_mixed_caps_a_large_value_at_32_of_its_own_ulp():
    expected = ones_but(1, 1024, 100, "float16")
    assert passes(ones_but(1, 1024 + 32, 100, "float16"), expected, "mixed")
    assert not passes(ones_but(1, 1024 + 33, 100, "float16"), expected, "mixed")


@pytest.mark.parametrize(("dtype", "power"), list(zip(FLOATS, [-10, -7, -3, -2, -13, -13], strict=True)))
def test_mere_mare_has_ttks_limits(dtype, power):
    def reference(count, error):
        return ones_but(count, 1 / (1 + error * 2.0**power), 100, "float64")

    actual = np.ones(100, DTYPES[dtype])
    assert passes(actual, reference(100, 0.99), "mere-mare")
    assert find_mismatch(actual, reference(100, 1.01), "mere-mare").count == 100
    assert passes(actual, reference(1, 9.9), "mere-mare")
    assert find_mismatch(actual, reference(1, 10.1), "mere-mare").count == 1


def test_the_mean_counts_identical_elements_but_not_matching_nans():
    actual, expected = ones_but(10_000, 1.001, 200_000), ones_but(0, 0, 200_000)
    assert passes(actual, expected, "mere-mare")
    actual[10_000:] = expected[10_000:] = np.nan
    assert not passes(actual, expected, "mere-mare")


@pytest.mark.parametrize(
    ("off", "size", "verdict"), [(1, 1000, False), (1, 1001, True), (2, 2000, False), (2, 2001, True)]
)
def test_thousandth_needs_more_than_999_in_a_thousand(off, size, verdict):
    assert passes(ones_but(off, 1.0011, size), ones_but(0, 0, size), "thousandth") == verdict
    assert passes(ones_but(size, 1.0009, size), ones_but(0, 0, size), "thousandth")


@pytest.mark.parametrize(
    ("dtype", "golden", "floor"),
    [("float16", "float16", 2**-10), ("bfloat16", "float64", 2**-8), ("float32", "float64", 2**-52)],
)
def test_thousandth_floors_the_divisor_as_msprobe_does(dtype, golden, floor):
    zero = np.zeros(1, DTYPES[golden])
    assert passes(np.array([floor * 0.0009], DTYPES[dtype]), zero, "thousandth")
    assert not passes(np.array([floor * 0.0011], DTYPES[dtype]), zero, "thousandth")


@given(st.lists(st.tuples(st.floats(), st.floats(-1, 1)), min_size=1), st.floats(0, 1), st.floats(0, 1))
def test_tolerances_blame_what_numpy_does(pairs, rtol, atol):
    expected, noise = np.array(pairs).T
    expected[np.isnan(expected)] = np.nan
    with np.errstate(all="ignore"):
        actual = expected * (1 + noise) + noise
        wrong = ~np.isclose(actual, expected, rtol, atol, equal_nan=True)
    mismatch = find_mismatch(actual, expected, f"rtol={rtol},atol={atol}")
    assert (mismatch.wrong.tolist() if mismatch else [False] * len(pairs)) == wrong.tolist()


def test_a_complex_error_is_measured_by_its_modulus():
    assert passes(np.complex64([3 + 4.004j]), np.array([3 + 4j]), "rtol=0.00081")
    assert not passes(np.complex64([3 + 4.004j]), np.array([3 + 4j]), "rtol=0.00079")


@pytest.mark.parametrize("rule", RULES[:-1])
def test_integers_are_exact_under_every_named_rule(rule):
    expected = np.full(5000, 2**62)
    actual = expected.copy()
    actual[7] += 1
    assert find_mismatch(actual, expected, rule).worst_actual == 2**62 + 1


@pytest.mark.parametrize("dtype", ["int8", "uint8", "int64", "uint64"])
def test_integer_tolerances_neither_wrap_nor_round(dtype):
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    actual, expected = np.array([low, high, high, high], dtype), np.array([high, low, high - 1, high - 2], dtype)
    assert find_mismatch(actual, expected, "atol=1").wrong.tolist() == [True, True, False, True]


@every_rule
@pytest.mark.parametrize(("actual", "expected"), [((2, 3), (3, 2)), ((3,), (1, 3)), ((3,), ()), ((0,), (0, 2))])
def test_shapes_never_broadcast(rule, actual, expected):
    assert find_mismatch(np.ones(actual), np.ones(expected), rule).kind == "shape"


@every_rule
def test_the_only_dtype_difference_allowed_is_a_float64_reference(rule):
    allowed = {
        (actual, expected)
        for actual in DTYPES
        for expected in DTYPES
        if actual != expected and passes(np.ones(2, DTYPES[actual]), np.ones(2, DTYPES[expected]), rule)
    }
    references = {*((narrow, "float64") for narrow in FLOATS[:-1]), ("complex64", "complex128")}
    assert allowed == (set() if rule == "exact" else references)


def test_python_numbers_take_the_outputs_type_if_it_holds_them():
    assert_close(np.int32([1, 2]), [1, 2])
    assert_close(np.float16([1, 0.5, np.nan]), (1, 0.5, math.nan))
    assert_close(np.float32(3), 3)
    assert_close(np.int8([]), [])
    assert_close(np.float32([0.1]), [0.1], "ulp:0")
    assert_close(np.float16([2048]), [2049], "ulp:0")
    assert not passes(np.float32([0.1]), [0.1], "exact")
    assert not passes(np.uint8([255]), [-1], "exact")
    assert not passes(np.int32([1]), [1.0], "exact")
    assert not passes(np.float64([2**53]), [2**53 + 1], "exact")
    assert not passes(np.float32([1]), [np.float16(1)], "exact")
    assert not passes(np.float32([[1]]), [np.float64([1])], "exact")


@every_rule
@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e5m2", "int16", "complex64"])
def test_layout_in_memory_does_not_matter(rule, dtype):
    expected = np.ones((300, 250), DTYPES[dtype])
    actual = np.ones((500, 300), DTYPES[dtype])[::-2].T
    assert passes(actual, expected, rule)
    actual[290:] = 100
    mismatch = find_mismatch(actual, np.broadcast_to(expected[0, 0], expected.shape), rule)
    assert np.array_equal(mismatch.wrong, np.broadcast_to(np.arange(300)[:, None] >= 290, (300, 250)))


def test_byte_order_does_not_matter():
    assert_close(np.arange(5, dtype=">f4"), np.arange(5, dtype="<f4"))


@every_rule
def test_where_leaves_elements_out_of_the_verdict_and_the_counts(rule):
    actual, expected = np.ones((700, 100), np.float32), np.ones((700, 100), np.float32)
    actual[:, 10:] = np.nan
    defined = np.arange(100) < 10
    assert passes(actual, expected, rule, where=defined)
    assert passes(actual, expected, rule, where=False)
    actual[600:610, :10] = 1.5
    mismatch = find_mismatch(actual, expected, rule, where=defined)
    assert (mismatch.count, mismatch.total, mismatch.worst_index) == (100, 7000, (600, 0))
    assert mismatch.pattern == "whole rows 600-609"


@pytest.mark.parametrize(("where", "cause"), [([1, 0], "array of bool"), ([True] * 3, "does not fit")])
def test_a_bad_mask_is_refused(where, cause):
    with pytest.raises(InputError, match=cause):
        find_mismatch([1, 2], [1, 2], "exact", where=where)


@pytest.mark.parametrize("value", [None, "1", [[1], [1, 2]], np.zeros(1, ml_dtypes.int4), Fraction(1, 3)])
def test_what_is_not_a_device_array_is_refused(value):
    with pytest.raises(InputError, match="actual is not an array"):
        assert_close(value, value)


@every_rule
def test_passing_takes_little_memory(rule):
    expected = np.ones((2000, 2000), np.float32)
    actual = (expected if rule == "exact" else np.nextafter(expected, np.float32(2))).T
    tracemalloc.start()
    try:
        assert_close(actual, expected, rule)
        assert tracemalloc.get_traced_memory()[1] < expected.nbytes / 4
    finally:
        tracemalloc.stop()


def test_the_default_is_exact_and_a_tolerance_left_out_is_zero():
    with pytest.raises(AssertionError, match="exact: bit for bit"):
        assert_close(1.0, 1.0 + 2**-52)
    with pytest.raises(AssertionError):
        assert_close(1e-30, 0.0, rtol=0.5)
    with pytest.raises(AssertionError):
        assert_close(1e9 + 2, 1e9, atol=1)
    assert_close(0.0, -0.0, atol=0)


def test_a_rule_and_tolerances_together_are_refused():
    with pytest.raises(InputError, match="not both"):
        assert_close(1.0, 1.0, "mixed", rtol=0.1)


@pytest.mark.parametrize(
    ("text", "canonical"),
    [
        *((rule, rule) for rule in RULES),
        (" Exact\r\n", "exact"),
        ("MERE/MARE", "mere-mare"),
        ("mere_mare", "mere-mare"),
        ("ULP: 04", "ulp:4"),
        ("atol = 1E-5, rtol = 1e-3", "rtol=0.001,atol=1e-05"),
        ("rtol=1e-3 atol=1", "rtol=0.001,atol=1.0"),
        ("rtol=0.30000000000000004", "rtol=0.30000000000000004,atol=0.0"),
    ],
)
def test_rules_survive_as_text(text, canonical):
    assert str(parse_rule(text)) == canonical
    assert parse_rule(canonical) == parse_rule(text)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("exakt", "did you mean exact"),
        ("", "known: exact"),
        ("ulp", "write ulp:N"),
        ("ulp:-1", "whole number"),
        ("ulp:0.5", "whole number"),
        ("rtoll=1", "did you mean rtol"),
        ("rtol=", "finite number"),
        ("rtol=nan", "finite number"),
        ("atol=inf", "finite number"),
        ("atol=-1", "zero or more"),
        ("rtol=0,001", "'001' is not a tolerance"),
        ("rtol=1,rtol=2", "twice"),
        (1e-3, "tolerances go in rtol="),
    ],
)
def test_a_bad_rule_names_its_fault(text, cause):
    with pytest.raises(InputError, match=cause):
        parse_rule(text)
