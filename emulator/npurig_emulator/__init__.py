"""The numpy backend."""

from npurig_emulator.backend import PROVIDER, Emulator
from npurig_emulator.options import EmulatorOptions

__all__ = ["PROVIDER", "Emulator", "EmulatorOptions"]
