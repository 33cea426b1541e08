import pickle

import numpy as np
import pytest

from npurig.compare import find_mismatch


def spoil(shape, index, dtype=np.float32, value=-7, where=None):
    expected = np.arange(1, np.prod(shape) + 1).reshape(shape).astype(dtype)
    actual = expected.copy()
    actual[index] = value
    return find_mismatch(actual, expected, "exact", where=where)


def test_the_whole_message():
    expected = np.full((6, 19), 1.5)
    actual = expected.astype(np.float32)
    actual[:, 16:] = 1.75
    actual[4, 17] = 2
    assert str(find_mismatch(actual, expected, "ulp:1")).splitlines() == [
        "18 of 114 elements differ (15.8%) in float32[6, 19] against float64",
        "  why:     the largest error is 4,194,304 ULP",
        "  where:   rows 0-5; columns 16-18",
        "  pattern: the tail of every row after a 32-byte boundary, from column 16 (byte 64)",
        "  worst:   at [4, 17], actual 2.0, expected 1.5: off by 0.5 (relative 0.333, 4,194,304 ULP)",
        "  rule:    ulp:1: at most 1 ULP of float32 from the correctly rounded value",
    ]


def test_the_fields_are_plain_and_survive_a_process_boundary():
    mismatch = pickle.loads(pickle.dumps(spoil((3, 4), np.s_[1, 1:3])))
    fields = (mismatch.count, mismatch.total, *mismatch.worst_index, mismatch.worst_actual, mismatch.worst_expected)
    assert fields == (2, 12, 1, 2, -7.0, 7.0)
    assert [type(field) for field in fields] == [int] * 4 + [float] * 2
    assert np.argwhere(mismatch.wrong).tolist() == [[1, 1], [1, 2]]


@pytest.mark.parametrize(
    ("shape", "index", "pattern"),
    [
        ((50, 16), np.s_[17], "whole row 17"),
        ((50, 3), np.s_[[3, 7, 8, 9]], "whole rows 3, 7-9"),
        ((50, 1), np.s_[4], "whole row 4"),
        ((1, 16), np.s_[0], "whole row 0"),
        ((2, 5, 16), np.s_[1, 2:4], "whole rows [1, 2]-[1, 3]"),
        ((50, 16), np.s_[:40:2], "whole rows 0, 2, 4, 6, 8, 10, 12, 14 and 12 more, up to 38"),
        ((50, 16), np.s_[17, 1:], "whole row 17 (but for 1 matching element)"),
        ((50, 2), ([3, 3, 4, 4, 9], [0, 1, 0, 1, 0]), "whole rows 3-4, and 1 more elsewhere"),
        ((123,), np.s_[120:], "the tail after a 32-byte boundary, from element 120 (byte 480)"),
        ((123,), np.s_[64:], "the tail after a 32-byte boundary, from element 64 (byte 256)"),
        ((5, 123), np.s_[:, 120:], "the tail of every row after a 32-byte boundary, from column 120 (byte 480)"),
        ((5, 123), np.s_[1:3, 120:], "the tail of rows 1-2 after a 32-byte boundary, from column 120 (byte 480)"),
        ((5, 7), np.s_[4, 4:], "the tail after a 32-byte boundary, from flat element 32 (byte 128)"),
        ((123,), np.s_[122], None),
        ((123,), np.s_[67:], None),
        ((123,), np.s_[64:114], None),
        ((50, 16), np.s_[:, 3], None),
        ((50, 16), np.s_[:], None),
    ],
)
def test_layouts(shape, index, pattern):
    assert spoil(shape, index).pattern == pattern


def test_the_boundary_is_counted_in_bytes():
    assert spoil((40,), np.s_[24:], np.float16).pattern is None
    assert "from element 32 (byte 64)" in spoil((40,), np.s_[32:], np.float16).pattern


def test_a_tail_ends_where_the_compared_elements_do():
    assert "from element 16" in spoil((64,), np.s_[16:], where=np.arange(64) < 19).pattern


def test_never_written_is_told_from_nan_and_from_a_chance_minus_one():
    assert spoil((9,), 2, value=np.nan).pattern is None
    assert spoil((9,), 2, np.int32, -1).pattern.startswith("never written")
    assert spoil((9,), np.s_[1:4], np.int32, [-1, -2, -3]).pattern is None
    mixture = np.uint32([0xFFFFFFFF, 0, 5]).view(np.float32)
    assert spoil((9,), np.s_[1:4], value=mixture).pattern.startswith("1 of them never written")


def test_zeros_are_pointed_out():
    assert spoil((9,), np.s_[1:4], value=0).pattern == "every wrong element is zero"


def test_nan_is_worse_than_any_number_and_hides_none():
    actual, expected = np.ones(100_000), np.ones(100_000)
    actual[[5, 40_000, 99_000]] = 3, 9, 4
    assert find_mismatch(actual, expected, "atol=1").worst_index == (40_000,)
    actual[70_000] = np.nan
    mismatch = find_mismatch(actual, expected, "atol=1")
    assert (mismatch.count, mismatch.worst_index) == (4, (70_000,))


def test_outliers_that_the_rule_allows_are_not_blamed_for_a_nan():
    actual = np.ones(1000)
    actual[:2] = 1.005, np.nan
    assert np.flatnonzero(find_mismatch(actual, np.ones(1000), "mixed").wrong).tolist() == [1]


@pytest.mark.parametrize(
    ("rule", "source"), [("mixed", "mix_tolerance.py"), ("mere-mare", "stat_rel_err.py"), ("thousandth", "msprobe")]
)
def test_huaweis_rules_name_their_source(rule, source):
    assert source in str(find_mismatch(2.0, 1.0, rule))


@pytest.mark.parametrize(
    ("expected", "rule", "advice"),
    [(np.float64, "exact", "give a rule such as"), (np.float32, "mixed", "must be float64")],
)
def test_a_dtype_mismatch_says_what_to_do(expected, rule, advice):
    assert advice in str(find_mismatch(np.float16(1), expected(1), rule))


def test_pytest_shows_the_callers_line_and_not_ours(pytester):
    pytester.makepyfile("from npurig.compare import assert_close\ndef test_it(): assert_close([1], [2])")
    output = pytester.runpytest().stdout.str()
    assert "actual 1, expected 2" in output
    assert "check.py" not in output


def test_a_bool_never_written_is_not_true():
    mismatch = find_mismatch(np.uint8([0xFF]).view(bool), np.array([True]), "exact")
    assert "actual True (0xFF), expected True (0x01)" in str(mismatch)
