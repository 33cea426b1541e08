"""A suite's failing comparison of long values names their first difference, where pytest would diff them whole."""

import shutil

import pytest

from npurig.plugin.runner import suites_root

COMPARISONS = {
    "([*range(200)], ()) == ([*range(150), 0, *range(151, 200)], ())": "at [0][150]: 150 != 0",
    "[*range(200)] == [*range(203)]": "at [200]: only the right has it",
    "[*range(200)] == []": "at [0]: only the left has it",
    "[*range(200)] == (*range(200),)": f"at the top: {[*range(200)]!r:.60} != {(*range(200),)!r:.60}",
    "{k: [k] for k in range(99)} == {k: [k % 70] for k in range(99)}": "at [70][0]: 70 != 0",
    "dict.fromkeys(range(99)) == dict.fromkeys(range(1, 99))": "at [0]: only the left has it",
    "{*range(200)} == {*range(201)}": "at [200]: only the right has it",
    "bytes(900) + b'ab' == bytes(900) + b'ac'": "at [901:]: b'b' != b'c'",
    "'row\\n' * 200 + 'end' == 'row\\n' * 200": "at [800:]: 'end' != ''",
    "[1.0] * 99 + [3.0] == [pytest.approx(1.0)] * 100": "at [99]: 3.0 != 1.0 ± 1.0e-06",
    "[0] * 200 + [float('nan')] == [0] * 200 + [float('nan')]": "at [200]: nan != nan",
}


@pytest.fixture
def failure(pytester, monkeypatch):
    monkeypatch.setenv("CI", "true")
    shutil.copy(suites_root() / "conftest.py", pytester.path)

    def output(statement):
        pytester.makepyfile(f"import pytest\ndef test_it():\n    {statement}")
        result = pytester.runpytest("-vv")
        result.assert_outcomes(failed=1)
        return result.stdout.str()

    return output


@pytest.mark.parametrize(("comparison", "difference"), COMPARISONS.items())
def test_long_values_give_their_first_difference(failure, comparison, difference):
    output = failure(f"assert {comparison}, 'my words'")
    assert f"First difference {difference}\n" in output
    assert "AssertionError: my words" in output
    assert "Full diff" not in output


def test_equal_long_values_in_a_failing_assertion_have_no_difference(failure):
    output = failure("assert [0] * 200 == [0] * 200 and 1 == 2")
    assert "1 == 2" in output
    assert "First difference" not in output


def test_short_values_keep_the_diff_of_pytest(failure):
    assert "Full diff" in failure("assert [1, 2] == [1, 3]")
