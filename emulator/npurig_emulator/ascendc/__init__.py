"""An interpreter for Ascend C. docs/interpreter.md says how it is built."""

from npurig_emulator.ascendc._files import read_source
from npurig_emulator.ascendc._kernel import Argument, Kernel
from npurig_emulator.ascendc._launcher import run_kernel
from npurig_emulator.ascendc._machine.memory import Buffer
from npurig_emulator.ascendc._program import Program
from npurig_emulator.ascendc._survey import Verdict, check_kernels

__all__ = ["Argument", "Buffer", "Kernel", "Program", "Verdict", "check_kernels", "read_source", "run_kernel"]
