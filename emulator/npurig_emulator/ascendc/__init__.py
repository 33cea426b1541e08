"""An interpreter for Ascend C. docs/interpreter.md says how it is built."""

from npurig_emulator.ascendc._launcher import run_kernel
from npurig_emulator.ascendc._sources import read_source
from npurig_emulator.ascendc._survey import Verdict, check_kernels

__all__ = ["Verdict", "check_kernels", "read_source", "run_kernel"]
