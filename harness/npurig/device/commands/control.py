"""What only the control of a lockstep is asked, so no other backend needs it. None of it counts as a wait."""

from __future__ import annotations

import msgspec

from npurig.device.commands.base import Command, Operand, TensorRef, Work


class Adopt(Command, frozen=True):
    """Replace the comparable bytes of a tensor."""

    tensor: TensorRef
    data: memoryview
    written: bool = True
    """False if nothing has computed it on the subject either."""


class Unmodelled(Work, frozen=True):
    """Stands in, on the control, for work that only the subject can run. Its outputs count as written."""

    description: str
    touched: tuple[Operand, ...]

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.touched

    def __str__(self) -> str:
        return self.description


class TraceRows(Command, frozen=True):
    """Asks which rows the latest operator call used. Returns `RowTrace`."""


class RowTrace(msgspec.Struct, frozen=True):
    """Row numbers, as int64, by the name of the operand. It says nothing about an operand that it leaves out."""

    touched: dict[str, bytes] = {}
    """The only rows that the call can have changed, on any backend. In a table, all that new keys probed."""
    picked: dict[str, bytes] = {}
    """For each row of an output, the bucket of the call's table that it was copied from, or -1."""


class AskLeeway(Command, frozen=True):
    """Asks whether the latest launch used arithmetic that a card only approximates. Returns `Leeway`, or None."""


class Leeway(msgspec.Struct, frozen=True):
    cause: str
    """The first such call, and its place."""
    scales: dict[str, float] = {}
    """For each float type in which one computed, how large its terms were. It is at least 1."""
    elements: dict[str, str] = {}
    """For a whole program's operands of bytes, by name, the one float type that the kernel stored there."""
