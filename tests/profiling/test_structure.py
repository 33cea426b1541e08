import os

import pytest

from npurig.profiling import structural_differences
from npurig.profiling.writer import KernelRecord
from npurig_suites.corpus import corpus_cases


def calls(*names, **settings):
    return [KernelRecord(f"kernel{i}", "K", 1000 + i, call=name, **settings) for i, name in enumerate(names)]


@pytest.mark.parametrize(
    "card",
    [
        calls("aclnnA", "aclnnB", blocks=3, stream=46, inputs=[("int8", (2,))]),
        calls("aclnnA", None, "aclnnOther", "aclnnB"),
        calls(None, None),
        calls("aclnnA", None),
    ],
    ids=["own-choices", "more-work", "no-calls-recorded", "some-calls-recorded"],
)
def test_what_a_card_may_do(write, card):
    assert structural_differences(write(card), write(calls("aclnnA", "aclnnB"))) == []


@pytest.mark.parametrize(
    ("card", "sentence"),
    [
        ([], "The capture has no ops, where 3 ran on the other side."),
        (calls("aclnnA", "aclnnA", None), "0 call(s) of aclnnB ran a kernel, where 1 should have."),
        (calls("aclnnA", "aclnnB"), "The capture has 2 op(s), where at least 3 should have run."),
        (calls("aclnnB", "aclnnA", None), "The calls ran in another order: call 2, aclnnB, should follow aclnnA."),
    ],
)
def test_what_it_may_not(write, card, sentence):
    assert structural_differences(write(card), write(calls("aclnnA", "aclnnB", None))) == [sentence]


def test_streams_may_overtake_each_other(write):
    first, second = calls("aclnnA"), calls("aclnnB", stream=1)
    assert structural_differences(write(second + first), write(first + second)) == []


def test_two_empty_profiles_agree(write):
    assert structural_differences(write([]), write([])) == []


def test_a_damaged_or_absent_capture_differs(write, tmp_path):
    card, emulator = write(calls("aclnnA")), write(calls("aclnnA"))
    os.truncate(next(card.rglob("*node_basic_info.slice_0")), 10)
    assert "damaged: truncated" in structural_differences(card, emulator)[0]
    assert "cannot be read" in structural_differences(tmp_path / "absent", emulator)[0]


@pytest.mark.parametrize("case", corpus_cases("profiles/910b_torch_add"))
def test_against_a_real_card(write, case):
    assert structural_differences(case, write(calls(*["aclnnAdd"] * 2100))) == []
    assert structural_differences(case, write(calls(*["aclnnAdd"] * 2101))) == [
        "2100 call(s) of aclnnAdd ran a kernel, where 2101 should have."
    ]
