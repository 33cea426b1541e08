"""An interpreter for Ascend C. docs/internals/interpreter.md says how it is built."""

from npurig_emulator.ascendc.check import Verdict, check_kernels
from npurig_emulator.ascendc.run import run_kernel
from npurig_emulator.ascendc.sources import read_source

__all__ = ["Verdict", "check_kernels", "read_source", "run_kernel"]
