"""Kernels. A program is its source, of which each backend keeps its own binary, or machine code from a file."""

from __future__ import annotations

import msgspec

from npurig.device.commands.acceptance import Acceptance
from npurig.device.commands.base import Command, Operand, RawValue, Value, Work
from npurig.device.commands.operators import CallOperator, CodeRef, Definition

SIMT_ALONE = "--enable-simt"
"""The option that makes each kernel of a source a SIMT kernel, which is launched with a grid and threads."""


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
    packaged: Definition | None = None
    """The aclnn function of an operator's kernel. A card on which a custom package has it does not compile."""

    def __str__(self) -> str:
        return f"compile {self.source.name} for {self.soc}"


class ReadBinary(Command, frozen=True):
    """Returns the `bytes` that the backend's compiler made of a program."""

    program: int


class Load(Command, frozen=True):
    module: int
    program: int


class StandInRef(msgspec.Struct, frozen=True):
    """The numpy function that an emulator runs in place of machine code. A card ignores it."""

    target: str
    """The name of a function or a kernel, or the SHA-256 of a binary."""
    body: CodeRef


class LoadBinary(Command, frozen=True):
    """Load a kernel's ELF file. It becomes a module like one from `Load`."""

    module: int
    name: str
    """The file's name, with no folder."""
    data: memoryview
    metadata: bytes | None = None
    """The `.json` that lay beside it."""
    stand_ins: tuple[StandInRef, ...] = ()

    def __str__(self) -> str:
        return f"load the binary {self.name}"


class FindFunction(Command, frozen=True):
    """Fails with 107000 unless the module has a function with this name, or this tiling key."""

    module: int
    function: str | int


class Unload(Command, frozen=True):
    module: int


class Launch(Work, frozen=True):
    module: int
    function: str | int
    """A name, or a tiling key."""
    blocks: int
    arguments: tuple[Operand | Value | RawValue, ...]
    traced: bool = False
    """Whether the operands say only what it may touch. An emulator then orders it by what it does touch."""
    reached: tuple[Operand, ...] = ()
    """Memory that the kernel finds through pointers in its arguments."""
    accepted: tuple[Acceptance, ...] = ()
    keep_going: bool = False
    """Whether an emulator lists every finding of the launch, in one error. A card ignores this and `accepted`."""
    grid: tuple[int, int, int] | None = None
    threads: tuple[int, int, int] | None = None
    """Both are set for a kernel that is SIMT alone. `blocks` is then the grid's product."""
    dynamic_ub_bytes: int = 0
    packaged: CallOperator | None = None
    """The same work on the same memory, as a call. A card on which a custom package has it makes that call instead."""

    @property
    def operands(self) -> tuple[Operand, ...]:
        return (*(argument for argument in self.arguments if isinstance(argument, Operand)), *self.reached)

    def __str__(self) -> str:
        shape = f"{self.grid}, {self.threads}" if self.threads else self.blocks
        return f"launch {self.function}<<<{shape}>>>({', '.join(map(str, self.arguments))})"
