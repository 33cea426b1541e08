import os

import pytest

from npurig.profiling import read_profile
from npurig.profiling._writer import KernelRecord

KERNELS = [
    KernelRecord("Cast_1", "Cast", 1000, call="aclnnCast"),
    KernelRecord("own[2]", "Own", 1000, core="AI_CORE"),
    KernelRecord("Cast_2", "Cast", 1000, call="aclnnCast"),
]


def test_what_holds(write):
    profile = read_profile(write(KERNELS))
    for pattern in ("Cast", "Cast_?", "aclnn*"):
        profile.assert_ran(pattern, times=2, core="AI_VECTOR_CORE")
    profile.assert_ran("own[2]")
    profile.assert_not_ran("cast")
    profile.assert_order("Cast", "Own", "Cast")
    assert profile.find("Cast")["op"].to_list() == [0, 2]


@pytest.mark.parametrize(
    ("check", "sentence"),
    [
        (lambda profile: profile.assert_ran("Add"), "'Add' ran 0 time(s), not at least 1."),
        (lambda profile: profile.assert_ran("Cast", times=1), "'Cast' ran 2 time(s), not 1."),
        (lambda profile: profile.assert_not_ran("Own"), "'Own' ran 1 time(s), not 0."),
        (lambda profile: profile.assert_ran("Own", core="AI_CPU"), "'Own' ran on AI_CORE, not only on AI_CPU."),
        (lambda profile: profile.assert_order("Own", "Cast", "Cast"), "'Cast' did not run after 'Cast'."),
    ],
)
def test_a_failure_lists_what_ran(write, check, sentence):
    with pytest.raises(AssertionError) as failure:
        check(read_profile(write(KERNELS)))
    assert str(failure.value).splitlines()[:3] == [
        sentence,
        "These ran:",
        "  1 x 'Cast_1' in aclnnCast on AI_VECTOR_CORE",
    ]


def test_a_damaged_capture_cannot_prove_absence(write):
    folder = write(KERNELS)
    os.truncate(next(folder.rglob("stars_soc*_0")), 300)
    read_profile(folder).assert_ran("Own")
    with pytest.raises(AssertionError, match="records are lost"):
        read_profile(folder).assert_not_ran("Cast_2")
