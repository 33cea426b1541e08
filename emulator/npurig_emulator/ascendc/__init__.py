"""An interpreter for Ascend C. docs/interpreter.md says how it is built."""

from npurig_emulator.ascendc._kernel import Argument, Kernel
from npurig_emulator.ascendc._machine.memory import Buffer
from npurig_emulator.ascendc._program import Program

__all__ = ["Argument", "Buffer", "Kernel", "Program"]
