import pytest

from npurig.profiling import read_profile
from npurig.profiling.writer import KernelRecord

KERNELS = [
    KernelRecord("Cast_1", "Cast", 1000, call="aclnnCast"),
    KernelRecord("own[2]", "Own", 1000, core="AI_CORE"),
    KernelRecord("Cast_2", "Cast", 1000, call="aclnnCast"),
]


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
