"""The compiler's own spelling of `LocalMemBar`, which is outside every namespace."""

from __future__ import annotations

from npurig_emulator.ascendc.hardware.ordering import BARRIERS
from npurig_emulator.ascendc.hardware.vector_unit import vector_unit
from npurig_emulator.ascendc.library.binding import Library, Run, Site

LIBRARY = Library("", f"enum mem_bar_t {{ {', '.join(BARRIERS)} }};", needs="register-api")


@LIBRARY.call("void mem_bar(mem_bar_t pair)", batchable=True)
def _barrier(site: Site) -> Run:
    pairs = list(BARRIERS.values())
    return lambda core, pair: vector_unit(core).ordering.barrier(*pairs[pair])
