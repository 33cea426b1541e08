"""Which functions of some files the emulator can run."""

from npurig_emulator.ascendc.check.files import Verdict, check_kernels

__all__ = ["Verdict", "check_kernels"]
