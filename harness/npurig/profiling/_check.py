"""Everything that is wrong with a capture, for one that was meant to record work."""

from __future__ import annotations

from npurig.profiling._problems import Problem
from npurig.profiling._profile import Profile


def findings(profile: Profile) -> tuple[Problem, ...]:
    if profile.ops.height:
        return profile.problems
    return (*profile.problems, Problem("empty", f"no kernel finished; {profile.tasks.height} other task(s) did"))
