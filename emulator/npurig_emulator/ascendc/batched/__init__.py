"""The second executor. It runs many turns of a vector loop at once, through the reference executor's code."""

from npurig_emulator.ascendc.batched.emitter import executable

__all__ = ["executable"]
