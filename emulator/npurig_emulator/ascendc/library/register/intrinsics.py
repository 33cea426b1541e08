"""The compiler's own spellings of `LocalMemBar` and `UpdateMask`, and other calls outside every namespace."""

from __future__ import annotations

from npurig_emulator.ascendc.hardware.ordering import BARRIERS
from npurig_emulator.ascendc.hardware.vector_unit import vector_unit
from npurig_emulator.ascendc.library.binding import Library, Run, Site

_MASKS = "".join(
    f"inline AscendC::Reg::MaskReg plt_b{bits}(uint32_t& count, __npurig_post)"
    f" {{ return AscendC::Reg::UpdateMask<uint{bits}_t>(count); }}"
    for bits in (8, 16, 32)
)
# Like DumpTensor, these show nothing here.
_DUMPS = "".join(
    f"template <class T, class U, class = typename U::ActualT> void {name}(U&, uint32_t, uint32_t) {{}}"
    for name in ("asc_dump_reg", "asc_dump")
)
LIBRARY = Library(
    "",
    f"enum mem_bar_t {{ {', '.join(BARRIERS)} }}; enum __npurig_post {{ POST_UPDATE }};",
    helpers=_MASKS + _DUMPS,
    needs="register-api",
)


@LIBRARY.call("void mem_bar(mem_bar_t pair)", batchable=True, replayable=True)
def _barrier(site: Site) -> Run:
    pairs = list(BARRIERS.values())
    return lambda core, pair: vector_unit(core).ordering.barrier(*pairs[pair])
