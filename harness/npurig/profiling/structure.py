"""Comparing a card's capture with the emulator's, by what must hold on any card."""

from __future__ import annotations

from collections import Counter
from pathlib import Path

from npurig.device.errors import InputError
from npurig.profiling.decode import read_profile
from npurig.profiling.profile import Profile


def structural_differences(actual: Path, expected: Path) -> list[str]:
    """Sentences that say how the capture `actual` falls short of `expected`, or none if it does not.

    A card picks its own kernels, names, block counts and tensor layouts, and may run work that the emulator cannot.
    So this asks only that the capture is whole, that it has no fewer ops, and that each aclnn call ran a kernel.
    Times are never compared.
    """
    reference = read_profile(expected)
    try:
        subject = read_profile(actual)
    except InputError as error:
        return [f"The capture cannot be read: {error}."]

    # A card also logs work that was issued before the profile began, so an unmatched record proves nothing.
    harmless = ("unmatched", "impossible-counter")
    damage = [f"The capture is damaged: {problem}." for problem in subject.problems if problem.kind not in harmless]
    ran, wanted = subject.ops.height, reference.ops.height
    if wanted and not ran:
        return [*damage, f"The capture has no ops, where {wanted} ran on the other side."]
    differences = _call_differences(subject, reference)
    if ran < wanted and not differences:
        differences = [f"The capture has {ran} op(s), where at least {wanted} should have run."]
    return damage + differences


def _calls(profile: Profile) -> list[str]:
    """The aclnn calls that ran a kernel, in the order of their first kernels."""
    return profile.ops.drop_nulls("call").unique("call_id", keep="first", maintain_order=True)["call"].to_list()


def _call_differences(subject: Profile, reference: Profile) -> list[str]:
    ran, wanted = _calls(subject), _calls(reference)
    if missing := Counter(wanted) - Counter(ran):
        # CANN does not record every call, so a kernel outside any call may stand for one that is missing.
        if missing.total() <= subject.ops["call"].null_count() - reference.ops["call"].null_count():
            return []
        return [
            f"{ran.count(call)} call(s) of {call} ran a kernel, where {wanted.count(call)} should have."
            for call in missing
        ]
    if reference.ops.select("device", "stream").n_unique() > 1:
        return []  # streams run in no fixed order
    remaining = iter(ran)
    for index, call in enumerate(wanted):
        if call not in remaining:
            return [f"The calls ran in another order: call {index + 1}, {call}, should follow {wanted[index - 1]}."]
    return []
