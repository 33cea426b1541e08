"""Operator calls. The definition travels with the call, so a backend needs no registry."""

from __future__ import annotations

from typing import Literal

import msgspec

from npurig.device.commands._base import Argument, Command, Operand, Work, operands_among


class Parameter(msgspec.Struct, frozen=True):
    name: str
    ctype: str
    """The C type with no `const` and no spaces, such as `aclTensor*` or `int64_t`."""
    dtypes: tuple[str, ...] = ()
    """The element types that a tensor may have. Empty allows all that the chip has."""


class CodeRef(msgspec.Struct, frozen=True):
    """The name of a user's function, and the module whose import makes it known in another process."""

    name: str
    ordinal: int
    """Its place among the functions that the module published, since names can repeat."""
    module: str
    path: str | None = None


class Definition(msgspec.Struct, frozen=True):
    name: str
    symbol: str
    """The second-phase C function. The first is this name plus `GetWorkspaceSize`."""
    parameters: tuple[Parameter, ...]
    body: CodeRef | None = None
    reference: CodeRef | None = None
    route: Literal["aclnn", "graph"] = "aclnn"
    """How a card runs it. For `graph`, `symbol` is the operator's type in a GE graph."""


class CallOperator(Work, frozen=True):
    operator: Definition
    arguments: tuple[Argument, ...]
    """One for each parameter, in order."""
    reached: tuple[Operand, ...] = ()
    """Memory that the operator finds by following pointers in its arguments."""

    @property
    def operands(self) -> tuple[Operand, ...]:
        return operands_among(self.arguments) + self.reached

    def __str__(self) -> str:
        return f"{self.operator.name}({', '.join(map(str, self.arguments))})"


class TraceRows(Command, frozen=True):
    """Asks the control of a lockstep which rows its latest operator call used. Returns `RowTrace`."""


class RowTrace(msgspec.Struct, frozen=True):
    """Row numbers, as int64, by the name of the operand. It says nothing about an operand that it leaves out."""

    touched: dict[str, bytes] = {}
    """The only rows that the call can have changed, on any backend. In a table, all that new keys probed."""
    picked: dict[str, bytes] = {}
    """For each row of an output, the bucket of the call's table that it was copied from, or -1."""
