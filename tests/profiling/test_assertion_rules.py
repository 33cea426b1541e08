"""What a test, or lockstep, asserts about a capture must fail when it is untrue."""

import pytest

from npurig.profiling import structural_differences
from npurig_suites.profiling.packed import PackedCapture
from npurig_suites.profiling.records import START


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    capture = PackedCapture(tmp_path_factory.mktemp("assertions"))
    capture.api("aclnnMatmul", 9, 29)
    capture.kernel("Cast_1", op_type="Cast")
    capture.kernel("mm[2]", op_type="MatMul", core="AI_CORE")
    capture.kernel("Cast_2", op_type="Cast", call="aclnnCast")
    return capture.read()


def test_runs_are_counted_by_name_type_or_call(profile):
    for pattern, times in {"Cast_?": 2, "Cast": 2, "mm[2]": 1, "aclnnMatmul": 1, "aclnn*": 2, "cast": 0}.items():
        profile.assert_ran(pattern, times=times)
        for wrong in (times - 1, times + 1):
            with pytest.raises(AssertionError, match=f"ran {times} time"):
                profile.assert_ran(pattern, times=wrong)


def test_presence_and_absence(profile):
    profile.assert_ran("Cast")
    profile.assert_not_ran("Mat")
    with pytest.raises(AssertionError, match="not at least 1"):
        profile.assert_ran("Mat")
    with pytest.raises(AssertionError, match="not 0"):
        profile.assert_not_ran("Mat*")


def test_every_kernel_must_be_on_the_core(profile):
    profile.assert_ran("Cast", core="AI_VECTOR_CORE")
    with pytest.raises(AssertionError, match="not only on AI_VECTOR_CORE"):
        profile.assert_ran("aclnnMatmul", core="AI_VECTOR_CORE")


def test_order(profile):
    profile.assert_order("Cast", "MatMul", "Cast")
    for patterns in (("MatMul", "Cast", "Cast"), ("aclnnCast", "aclnnMatmul"), ("Absent",)):
        with pytest.raises(AssertionError, match="did not run"):
            profile.assert_order(*patterns)


def test_lost_records_cannot_prove_absence(tmp_path):
    capture = PackedCapture(tmp_path)
    capture.kernel("fine")
    capture.log(START, 1, capture.issue("hung"), 5000)
    profile = capture.read()
    profile.assert_ran("fine")
    with pytest.raises(AssertionError, match="records are lost"):
        profile.assert_not_ran("hung")


def with_calls(parent, calls, hung=False):
    """A letter is an aclnn call, on a second stream if it is small, and `-` a kernel outside any call."""
    capture = PackedCapture(parent)
    for call in calls:
        capture.kernel("k", call=None if call == "-" else f"aclnn{call.upper()}", stream=1 + call.islower())
    if hung:
        capture.log(START, 1, capture.issue("hung"), 5000)
    return capture.write()


@pytest.mark.parametrize(
    ("actual", "expected", "sentence"),
    [
        ("A-CB", "AB", None),
        ("A-", "AB", None),
        ("bA", "Ab", None),
        ("BA", "AB", "in another order"),
        ("ABB-", "AAB-", "1 call(s) of aclnnA ran a kernel, where 2 should have"),
        ("A", "A-", "has 1 op(s), where at least 2"),
    ],
    ids=["more-work", "an-unrecorded-call", "two-streams", "reordered", "a-lost-call", "a-lost-launch"],
)
def test_structure(tmp_path, actual, expected, sentence):
    found = structural_differences(with_calls(tmp_path / "actual", actual), with_calls(tmp_path / "expected", expected))
    assert [sentence in each for each in found] == ([True] if sentence else [])


def test_a_damaged_capture_differs_in_structure(tmp_path):
    (found,) = structural_differences(with_calls(tmp_path / "card", "A", hung=True), with_calls(tmp_path / "own", "A"))
    assert "unfinished" in found
