"""The numpy backend."""

from npurig_emulator._backend import PROVIDER, Emulator
from npurig_emulator._options import EmulatorOptions

__all__ = ["PROVIDER", "Emulator", "EmulatorOptions"]
