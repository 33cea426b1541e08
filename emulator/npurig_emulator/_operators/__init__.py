"""Operator calls, and the numpy bodies of CANN's own operators."""

from npurig_emulator._operators._calls import Operators

__all__ = ["Operators"]
