"""Kernels. A program is its source: each backend keeps its own binary."""

from __future__ import annotations

import msgspec

from npurig.device.commands._base import Command, Operand, RawValue, Value, Work, operands_among


class Source(msgspec.Struct, frozen=True):
    text: str
    name: str = "kernel.asc"
    """The file name that messages use."""
    includes: dict[str, str] = {}
    """The text of each local header, by the name that `#include` uses."""
    options: tuple[str, ...] = ()
    """Compiler options, such as `-DTILE=128`. The backend adds the one for the chip."""
    entries: tuple[str, ...] = ()
    """Kernel templates to instantiate, such as `add<half>`. A compiler must know them before it runs."""


class Compile(Command, frozen=True):
    program: int
    source: Source
    soc: str

    def __str__(self) -> str:
        return f"compile {self.source.name} for {self.soc}"


class Load(Command, frozen=True):
    module: int
    program: int


class Unload(Command, frozen=True):
    module: int


class Launch(Work, frozen=True):
    module: int
    function: str
    blocks: int
    arguments: tuple[Operand | Value | RawValue, ...]

    @property
    def operands(self) -> tuple[Operand, ...]:
        return operands_among(self.arguments)

    def __str__(self) -> str:
        return f"launch {self.function}<<<{self.blocks}>>>({', '.join(map(str, self.arguments))})"
