"""Memory. As on a card, `Write`, `Read` and `Free` wait for no stream."""

from __future__ import annotations

import msgspec

from npurig.device.commands.base import Command, Operand, TensorRef, Work


class Allocate(Command, frozen=True):
    buffer: int
    nbytes: int
    label: str = ""
    must_free: bool = True
    """Whether it is a leak to leave the buffer to `End`."""
    reserved: int = 0
    """Bytes before the buffer that only CANN's library uses. A card sets them aside, and the emulator need not."""
    known_as: int = 0
    """The address by which a whole program knows the buffer. A backend that can choose addresses puts it there."""

    @property
    def name(self) -> str:
        """What messages call the buffer."""
        return f"buffer {self.buffer}" + (f" '{self.label}'" if self.label else "")


class Free(Command, frozen=True):
    buffer: int


class Write(Command, frozen=True):
    """Copy from the host. `data` is the caller's memory: a backend that keeps it must copy it."""

    tensor: TensorRef
    data: memoryview

    def __str__(self) -> str:
        return f"write {self.tensor} to buffer {self.tensor.buffer}"


class WritePointer(Command, frozen=True):
    """Store the address of `target` in the eight bytes of `field`. Addresses differ, so these are never compared."""

    field: TensorRef
    target: TensorRef


class Read(Command, frozen=True):
    """Copy to the host. Returns `Contents`."""

    tensor: TensorRef
    last: bool = False
    """A promise that the buffer is only freed after this, so that a backend may hand over its memory."""
    kept: tuple[int, ...] | None = None
    """The shape without its padding, if the caller drops that."""

    def __str__(self) -> str:
        return f"read {self.tensor} from buffer {self.tensor.buffer}"


class Observe(Command, frozen=True):
    """Let all queued work finish, then read. Returns one `Contents` for each tensor, as a tuple.

    Lockstep reads with this. It does not count as the host waiting for a stream, so it hides no missing wait.
    """

    tensors: tuple[TensorRef, ...]


class Contents(msgspec.Struct, frozen=True):
    data: memoryview
    """A copy that belongs to the caller."""
    comparable: memoryview | None = None
    """One flag per byte, 0 where it is undefined or part of a pointer. None if there is no such byte, or no telling."""
    written: memoryview | None = None
    """One flag per byte, 0 where nothing has written it. None if there is no such byte, or no telling."""


class Copy(Work, frozen=True):
    source: TensorRef
    target: TensorRef

    @property
    def operands(self) -> tuple[Operand, ...]:
        return Operand("source", self.source), Operand("target", self.target, "out")

    def __str__(self) -> str:
        return f"copy {self.source} from buffer {self.source.buffer} to buffer {self.target.buffer}"


class Fill(Work, frozen=True):
    target: TensorRef
    byte: int

    @property
    def operands(self) -> tuple[Operand, ...]:
        return (Operand("target", self.target, "out"),)

    def __str__(self) -> str:
        return f"fill {self.target} in buffer {self.target.buffer} with byte {self.byte:#04x}"
