"""Lockstep's own commands. None of them counts as the host waiting for a stream, so they hide no missing wait."""

from __future__ import annotations

from npurig.device.commands._base import Command, Operand, TensorRef, Work


class Observe(Command, frozen=True):
    """Let all queued work finish, then read. Returns one `Contents` for each tensor, as a tuple."""

    tensors: tuple[TensorRef, ...]


class Adopt(Command, frozen=True):
    """Replace the comparable bytes of a tensor. Only the control of a lockstep gets this."""

    tensor: TensorRef
    data: memoryview


class Unmodelled(Work, frozen=True):
    """Stands in, on the control, for work that only the subject can run. Its outputs count as written."""

    description: str
    touched: tuple[Operand, ...]

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.touched

    def __str__(self) -> str:
        return self.description
