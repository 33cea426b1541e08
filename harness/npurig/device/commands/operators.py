"""Operator calls. The definition travels with the call, so a backend needs no registry."""

from __future__ import annotations

from typing import Literal

import msgspec

from npurig.device.commands.base import Argument, Operand, Work


class Parameter(msgspec.Struct, frozen=True):
    name: str
    ctype: str
    """The C type with no `const` and no spaces, such as `aclTensor*` or `int64_t`."""
    dtypes: tuple[str, ...] = ()
    """The element types that a tensor may have. Empty allows all that the chip has."""


class CodeRef(msgspec.Struct, frozen=True):
    """The name of a user's function, and the module whose import makes it known in another process."""

    name: str
    module: str
    path: str | None = None
    likeness: str = ""
    """A digest of its code and of what it has captured, since names can repeat."""
    token: str = ""
    """What the process that defined it knows it by."""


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
        return tuple(operand for argument in self.arguments for operand in argument.operands) + self.reached

    def __str__(self) -> str:
        return f"{self.operator.name}({', '.join(map(str, self.arguments))})"
