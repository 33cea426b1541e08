"""Five outputs whose verdict is plain to an engineer, and on which Huawei's rules disagree."""

import numpy as np
import pytest

from npurig.compare import find_mismatch

SEEDS = 20


def lookup_with_rows_left_at_zero(rng):
    expected = rng.normal(0, 0.02, (4096, 64)).astype(np.float16)
    actual = expected.copy()
    actual[-32:] = 0
    return actual, expected


def all_nan(rng):
    return np.full((64, 64), np.nan, np.float16), rng.normal(size=(64, 64))


def large_values_correctly_rounded(rng):
    expected = rng.uniform(-1000, 1000, (256, 64))
    return expected.astype(np.float16), expected


def small_values_correctly_rounded(rng):
    expected = rng.normal(0, 0.02, (1024, 64))
    return expected.astype(np.float16), expected


def float32_matmul(rng):
    left, right = (rng.uniform(-5, 5, shape).astype(np.float32) for shape in [(64, 512), (512, 64)])
    # Summed in a fixed order, so that the verdicts do not depend on the host's BLAS.
    actual = sum(np.outer(column, row) for column, row in zip(left.T, right, strict=True))
    return actual, left.astype(np.float64) @ right.astype(np.float64)


def count_passes(case, *rules):
    pairs = [case(np.random.default_rng(seed)) for seed in range(SEEDS)]
    return [sum(find_mismatch(*pair, rule) is None for pair in pairs) for rule in rules]


@pytest.mark.parametrize(
    ("case", "rules"),
    [
        (lookup_with_rows_left_at_zero, ["exact", "ulp:1", "mere-mare", "thousandth"]),
        (all_nan, ["ulp:1", "mixed", "mere-mare", "thousandth", "rtol=1e9,atol=1e9"]),
    ],
)
def test_wrong_outputs_fail(case, rules):
    assert count_passes(case, *rules) == [0] * len(rules)


@pytest.mark.parametrize(
    ("case", "rules"),
    [
        (large_values_correctly_rounded, ["ulp:0", "mixed", "mere-mare", "thousandth"]),
        (small_values_correctly_rounded, ["ulp:0", "mixed", "thousandth"]),
        (float32_matmul, ["mixed", "thousandth"]),
    ],
)
def test_right_outputs_pass(case, rules):
    assert count_passes(case, *rules) == [SEEDS] * len(rules)


def test_mixed_cannot_see_the_zeroed_rows_but_the_default_names_them():
    """They are 0.8% of the elements and under the cap. Huawei's standard excludes data movement from this rule."""
    assert count_passes(lookup_with_rows_left_at_zero, "mixed") == [SEEDS]
    mismatch = find_mismatch(*lookup_with_rows_left_at_zero(np.random.default_rng(0)), "exact")
    assert "whole rows 4064-4095" in mismatch.pattern


def test_mere_mare_cannot_pass_small_values_until_the_reference_is_rounded():
    """float16's subnormals have a larger relative error than MARE allows. The message says so."""
    assert count_passes(small_values_correctly_rounded, "mere-mare") == [0]
    actual, expected = small_values_correctly_rounded(np.random.default_rng(0))
    assert "no float16 output can meet this rule" in str(find_mismatch(actual, expected, "mere-mare"))
    assert find_mismatch(actual, expected.astype(np.float16), "mere-mare") is None


def test_mere_mare_passes_a_sound_matmul_only_by_luck():
    """One sum that cancels to nearly zero is enough to break MARE."""
    assert 0 < count_passes(float32_matmul, "mere-mare")[0] < SEEDS
