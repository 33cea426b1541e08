"""What commands are made of."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Literal, TypeAlias

import msgspec
import numpy as np

from npurig.device.dtypes import DTYPES, Array, Bytes

Access: TypeAlias = Literal["in", "out", "inout"]


class TensorRef(msgspec.Struct, frozen=True):
    """Contiguous elements in a buffer, `offset` bytes from its start."""

    buffer: int
    offset: int
    dtype: str
    shape: tuple[int, ...]
    format: str = "ND"

    @property
    def nbytes(self) -> int:
        return math.prod(self.shape) * DTYPES[self.dtype].itemsize

    def overlaps(self, other: TensorRef) -> bool:
        shared = min(self.offset + self.nbytes, other.offset + other.nbytes) - max(self.offset, other.offset)
        return self.buffer == other.buffer and shared > 0

    def view(self, data: memoryview | Bytes) -> Array:
        """`data` as this tensor's elements, without a copy."""
        return np.frombuffer(data, DTYPES[self.dtype]).reshape(self.shape)

    def __str__(self) -> str:
        return f"{self.dtype}[{', '.join(map(str, self.shape))}]"


class TableLayout(msgspec.Struct, frozen=True):
    """Marks an operand as a hash table's buckets. Colliding keys race for them, so they are compared by key."""

    dim: int
    rows_follow: Literal["key", "bucket"]
    """Whether the command gives a new key a row of its own, or leaves it the row that its bucket had."""


class _Argument(msgspec.Struct, frozen=True, tag=True):
    name: str

    @property
    def operands(self) -> tuple[Operand, ...]:
        """The device memory that it stands for."""
        return ()


class Operand(_Argument, frozen=True):
    """Device memory that a command touches. What it writes there is compared under `rule`."""

    tensor: TensorRef
    access: Access = "in"
    rule: str | None = "exact"
    """None leaves it to lockstep: `exact`, unless the launch uses arithmetic that a card only approximates."""
    table: TableLayout | None = None
    origin: int = 0
    """How many bytes into the tensor a kernel's pointer points."""
    kept: tuple[int, ...] | None = None
    """The tensor's shape without its padding, if it has any. A kernel may leave undefined bytes in the padding."""

    @property
    def operands(self) -> tuple[Operand, ...]:
        return (self,)

    @property
    def reads(self) -> bool:
        return self.access != "out"

    @property
    def writes(self) -> bool:
        return self.access != "in"

    def __str__(self) -> str:
        return f"{self.name}={self.tensor}"


class OperandList(_Argument, frozen=True):
    members: tuple[Operand, ...]

    @property
    def operands(self) -> tuple[Operand, ...]:
        return self.members

    def __str__(self) -> str:
        return f"{self.name}=[{', '.join(str(member.tensor) for member in self.members)}]"


class Value(_Argument, frozen=True):
    """A host value: a number, numbers or a text of one `dtype`, or None for an optional argument left out."""

    dtype: str
    value: bool | int | float | str | tuple[bool | int | float, ...] | None

    def __str__(self) -> str:
        return f"{self.name}={self.value!r}"


class RawValue(_Argument, frozen=True):
    """A struct passed by value."""

    data: bytes
    pointers: tuple[tuple[int, Operand], ...] = ()
    """Each field that points to device memory, by its offset."""

    @property
    def operands(self) -> tuple[Operand, ...]:
        return tuple(operand for _, operand in self.pointers)

    def with_addresses(self, address_of: Callable[[TensorRef], int]) -> bytes:
        data = bytearray(self.data)
        for offset, operand in self.pointers:
            data[offset : offset + 8] = (address_of(operand.tensor) + operand.origin).to_bytes(8, "little")
        return bytes(data)

    def __str__(self) -> str:
        return f"{self.name}=<{len(self.data)} bytes>"


Argument: TypeAlias = Operand | OperandList | Value | RawValue


class Command(msgspec.Struct, frozen=True, tag=True):
    """One request to a backend. It returns None unless its description says otherwise."""

    def __str__(self) -> str:
        return repr(self)


class Work(Command, frozen=True, kw_only=True):
    """A command that is queued on a stream. Its results exist only after the host has waited for that stream.

    A wrapper needs nothing but `operands` to handle work, so it knows no operator or kernel by name.
    """

    stream: int = 0

    @property
    def operands(self) -> tuple[Operand, ...]:
        raise NotImplementedError
