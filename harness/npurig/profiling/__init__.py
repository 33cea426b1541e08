"""Raw msprof captures (`PROF_*` folders) as typed tables. Needs no device and no CANN."""

from npurig.profiling.decode import read_profile
from npurig.profiling.problems import Problem
from npurig.profiling.profile import Profile
from npurig.profiling.structure import structural_differences
from npurig.profiling.summary_tables import to_csv

__all__ = ["Problem", "Profile", "read_profile", "structural_differences", "to_csv"]
