"""Compiling a unit: in one run of clang if it can be, and otherwise without the parts that fail."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from npurig.device.errors import RigError
from npurig.toolchain import clang
from npurig_emulator.ascendc.compiler import headers
from npurig_emulator.ascendc.compiler.preprocessed import Preprocessed, require_build_macros
from npurig_emulator.ascendc.compiler.recovery import Recovery
from npurig_emulator.ascendc.compiler.unit import Unit
from npurig_emulator.ascendc.place import Place


@dataclass
class Compilation:
    ir: str
    locate: Callable[[str, int], Place | None]
    """The user's place for a line that the IR names, if it is the user's."""
    texts: Mapping[str, str]
    """What clang read, by its path."""
    refusals: list[RigError] = field(default_factory=list)
    removed: dict[str, RigError] = field(default_factory=dict)
    rejection: RigError | None = None
    """These three are `Recovery`'s."""


def compile_unit(unit: Unit, extra: str = "") -> Compilation:
    """`extra` is C++ of our own, which follows the user's and sees all of its names."""
    if not unit.missing:
        files = unit.files | {unit.main: f'{unit.files[unit.main]}\n\n#line 1 "/npurig/extra"\n{extra}'}
        words = [*unit.arguments, "-emit-llvm", unit.main]
        result = clang.run(unit.name, words, files, headers.precompiled(unit.chip.arch, unit.side, unit.has_threads))
        if result.succeeded:
            require_build_macros(unit, result.messages)
            return Compilation(result.output.decode(errors="replace"), unit.place, unit.files)
    recovery = Recovery(Preprocessed(unit), extra)
    ir = recovery.compile()
    return Compilation(ir, recovery.place, recovery.texts, recovery.refusals, recovery.removed, recovery.rejection)
