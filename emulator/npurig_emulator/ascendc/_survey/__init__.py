"""Which functions of some files the emulator can run."""

from npurig_emulator.ascendc._survey.files import Verdict, check_kernels

__all__ = ["Verdict", "check_kernels"]
