"""Operator calls, and the numpy bodies of CANN's own operators."""

from npurig_emulator.operators.calls import Operators

__all__ = ["Operators"]
