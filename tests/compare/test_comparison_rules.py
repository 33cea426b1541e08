"""Every suite leans on `assert_close`, so it must reject what is just outside each rule, and accept what is inside."""

import ml_dtypes
import numpy as np
import pytest

from npurig import assert_close
from npurig.compare import find_mismatch

RULES = ("exact", "ulp:1000000", "mixed", "mere-mare", "thousandth", "rtol=1e9,atol=1e9")
FLOATS = (np.float16, ml_dtypes.bfloat16, np.float32, np.float64)


def assert_rejected(actual, expected, rule):
    with pytest.raises(AssertionError, match=r"differ|mismatch"):
        assert_close(actual, expected, rule)


def stepped(values, steps):
    return (values.view(f"i{values.itemsize}") + steps).view(values.dtype)


def spoiled(values, count, by):
    """A float32 copy whose last `count` elements are off."""
    actual = values.astype(np.float32)
    actual[-count:] += by
    return actual


@pytest.mark.parametrize("rule", RULES)
def test_nan_and_infinity_never_pass_for_a_number(rule):
    expected = np.ones(5000, np.float32)
    assert_rejected(np.full_like(expected, np.nan), expected, rule)
    for special in (np.nan, np.inf):
        assert_rejected(spoiled(expected, 1, special), expected, rule)
        assert_rejected(expected, spoiled(expected, 1, special), rule)


def test_nan_and_infinity_match_only_their_like():
    specials = np.float32([np.nan, np.inf, -np.inf])
    assert_close(specials, specials.astype(np.float64), "ulp:0")
    for other in ([np.nan, -np.inf, -np.inf], [np.inf, np.inf, -np.inf]):
        assert_rejected(np.float32(other), specials, "mixed")
    assert_rejected(np.full(4, 0xFF, np.uint8).view(np.float32), specials[:1], "exact")  # never written


def test_exact_sees_one_bit_anywhere(rng, npu_depth):
    for dtype in (*FLOATS, np.int8, np.int64):
        expected = (1 + rng.random(70_001)).astype(dtype)
        for place in (0, 32_767, 32_768, 70_000, *rng.integers(0, 70_001, npu_depth)):
            actual = expected.copy()
            actual[place : place + 1] = stepped(expected[place : place + 1], 1)
            assert_rejected(actual, expected, "exact")


def test_exact_is_the_default_and_sees_the_sign_of_zero():
    assert_rejected(np.float32([-0.0]), np.float32([0.0]), None)
    assert_rejected(np.complex64([1 + 1j]), np.complex64([1 + 1.0000001j]), None)
    assert_close(np.float32([-0.0]), np.float32([0.0]), "ulp:0")


def test_ulp_counts_the_steps_of_the_outputs_type():
    for dtype in FLOATS:
        for expected in np.array([[1.0], [-1.75], [0.0]]).astype(dtype):
            for reference in (expected, expected.astype(np.float64)):
                assert_close(stepped(expected, 2), reference, "ulp:2")
                assert_rejected(stepped(expected, 3), reference, "ulp:2")
    assert_rejected(np.float32([1]), np.float32([-1]), "ulp:2")


def test_ulp_0_is_the_nearest_value():
    assert_close(np.float16([1, 1 + 2**-10]), np.float64([1 + 0.49 * 2**-10, 1 + 0.51 * 2**-10]), "ulp:0")
    assert_rejected(np.float16([1]), np.float64([1 + 0.51 * 2**-10]), "ulp:0")


def test_integers_stay_exact_under_a_rule_for_floats():
    for rule in RULES[:-1]:
        assert_rejected(np.int64([2**62 + 1]), np.int64([2**62]), rule)


def test_shapes_and_types_must_be_equal():
    ones = np.ones((2, 3), np.float32)
    for other in (ones[0], ones.T, ones.astype(np.float16), ones.astype(np.int32)):
        assert_rejected(ones, other, "mixed")


def test_pythons_numbers_are_not_rounded_to_fit():
    assert_close(np.float16([0.5, 3]), [0.5, 3])
    for actual, expected in ((np.float16([0.1]), [0.1]), (np.int8([44]), [300]), (np.int32([1]), [1.5])):
        assert_rejected(actual, expected, "exact")


def test_a_mask_hides_only_what_it_leaves_out():
    actual, expected = np.float32([np.nan, 2, 9, 9]), np.float32([1, 2, 3, 4])
    assert find_mismatch(actual, expected, "exact", where=np.array([False, True, False, False])) is None
    mismatch = find_mismatch(actual, expected, "exact", where=np.array([False, True, False, True]))
    assert (mismatch.count, mismatch.total, mismatch.worst_index) == (1, 2, (3,))


def test_tolerances_are_relative_to_the_expected_value():
    assert_close(np.float32([10.5]), np.float32([8]), rtol=0.25, atol=0.5)
    assert_rejected(np.float32([10.501]), np.float32([8]), "rtol=0.25,atol=0.5")
    assert_rejected(np.float32([5.499]), np.float32([8]), "rtol=0.25,atol=0.5")


def test_mixed_allows_one_outlier_in_a_hundred_and_none_past_the_cap():
    expected = np.ones(1000)
    assert_close(spoiled(expected, 10, 0.009), expected, "mixed")
    assert_rejected(spoiled(expected, 1, 0.011), expected, "mixed")
    for dtype, power in ((np.float32, -10), (np.float16, -8), (ml_dtypes.bfloat16, -5)):
        assert_close((expected + 2.0**power).astype(dtype), expected, "mixed")
        assert_rejected(spoiled(expected, 11, 1.25 * 2.0**power).astype(dtype), expected, "mixed")


def test_mere_mare_bounds_the_mean_and_the_largest_error():
    expected, limit = np.ones(1000), 2.0**-13
    for count, inside, outside in ((1000, 0.9, 1.1), (1, 9.9, 10.1)):
        assert_close(spoiled(expected, count, inside * limit), expected, "mere-mare")
        assert_rejected(spoiled(expected, count, outside * limit), expected, "mere-mare")


def test_thousandth_allows_fewer_than_one_outlier_in_a_thousand():
    expected = np.ones(2000)
    assert_close(spoiled(expected + 0.0009, 1, 5), expected, "thousandth")
    assert_rejected(spoiled(expected, 2, 0.0011), expected, "thousandth")
