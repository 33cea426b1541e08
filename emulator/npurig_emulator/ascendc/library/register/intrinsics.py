"""The compiler's own spellings of `LocalMemBar` and of masks, and other names outside `AscendC::Reg`."""

from __future__ import annotations

from npurig_emulator.ascendc.hardware.ordering import BARRIERS
from npurig_emulator.ascendc.hardware.vector_unit import vector_unit
from npurig_emulator.ascendc.library.binding import Library, Run, Site

_PATTERNS = "ALL VL1 VL2 VL3 VL4 VL8 VL16 VL32 VL64 VL128 M3 M4 H Q ALLF"
_NAMES = "using vector_bool = AscendC::Reg::MaskReg;" + "".join(
    f"constexpr auto PAT_{each} = AscendC::Reg::MaskPattern::{each};" for each in _PATTERNS.split()
)
_MASKS = "".join(
    f"""
    #define pset_b{bits}(pattern) AscendC::Reg::CreateMask<uint{bits}_t, pattern>()
    inline vector_bool plt_b{bits}(uint32_t& n, __npurig_post) {{ return AscendC::Reg::UpdateMask<uint{bits}_t>(n); }}
    """
    for bits in (8, 16, 32)
)
# Huawei's Cast of tensors leaves these in `AscendC`, and kernels use them. A name spells its trait.
_SATURATIONS = {"": ("UNKNOWN", "RACFZ"), "SatS": ("SAT", "RAH")}
_ROUNDINGS = {"R": "RINT", "A": "ROUND", "C": "CEIL", "F": "FLOOR", "Z": "TRUNC", "H": "HYBRID"}
_TRAITS = "".join(
    f"constexpr Reg::CastTrait layoutZ{infix}MrgZ{suffix} ="
    f" {{Reg::RegLayout::ZERO, Reg::SatMode::{saturation}, Reg::MaskMergeMode::ZEROING, RoundMode::{rounding}}};"
    for infix, (saturation, letters) in _SATURATIONS.items()
    for suffix, rounding in [("", "UNKNOWN"), *((f"Rnd{each}", f"CAST_{_ROUNDINGS[each]}") for each in letters)]
)
# Like DumpTensor, these show nothing here.
_DUMPS = "".join(
    f"template <class T, class U, class = typename U::ActualT> void {name}(U&, uint32_t, uint32_t) {{}}"
    for name in ("asc_dump_reg", "asc_dump")
)
LIBRARY = Library(
    "",
    f"enum mem_bar_t {{ {', '.join(BARRIERS)} }}; enum __npurig_post {{ POST_UPDATE }};",
    helpers=f"{_NAMES} {_MASKS} {_DUMPS} namespace AscendC {{ {_TRAITS} }}",
    needs="register-api",
)


@LIBRARY.call("void mem_bar(mem_bar_t pair)", batchable=True, replayable=True)
def _barrier(site: Site) -> Run:
    pairs = list(BARRIERS.values())
    return lambda core, pair: vector_unit(core).ordering.barrier(*pairs[pair])
