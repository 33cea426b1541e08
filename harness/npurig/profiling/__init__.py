"""Raw msprof captures (`PROF_*` folders) as typed tables. Needs no device and no CANN."""

from npurig.profiling._csv import to_csv
from npurig.profiling._decode import read_profile
from npurig.profiling._problems import Problem
from npurig.profiling._profile import Profile
from npurig.profiling._structure import structural_differences

__all__ = ["Problem", "Profile", "read_profile", "structural_differences", "to_csv"]
