"""The numpy backend. Only the names below and those of `ascendc` are public: the rest may change in any release."""

from npurig_emulator._backend import PROVIDER, Emulator
from npurig_emulator._options import EmulatorOptions

__all__ = ["PROVIDER", "Emulator", "EmulatorOptions"]
