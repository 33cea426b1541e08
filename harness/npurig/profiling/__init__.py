"""Raw msprof captures (`PROF_*` folders) as typed tables. Needs no device and no CANN."""

from npurig.profiling._problems import Problem
from npurig.profiling._profile import Profile, read_profile
from npurig.profiling._structure import structural_differences

__all__ = ["Problem", "Profile", "read_profile", "structural_differences"]
