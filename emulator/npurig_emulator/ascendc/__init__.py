"""An interpreter for Ascend C. docs/internals/interpreter.md says how it is built."""

from npurig.toolchain.sources import read_source
from npurig_emulator.ascendc.check import Verdict, check_kernels
from npurig_emulator.ascendc.run import run_kernel

__all__ = ["Verdict", "check_kernels", "read_source", "run_kernel"]
