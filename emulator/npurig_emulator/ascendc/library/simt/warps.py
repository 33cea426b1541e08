"""Votes, shuffles and reductions across a warp."""

from __future__ import annotations

from functools import partial

from npurig.device.dtypes import DTYPES
from npurig_emulator.ascendc.hardware.threads.block import WarpCall
from npurig_emulator.ascendc.hardware.threads.calls import AcrossWarp
from npurig_emulator.ascendc.hardware.threads.warps import COMBINATIONS
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.simt.operands import dtypes_of

_VOTES = {"all": "int32", "any": "int32", "ballot": "uint32", "activemask": "uint32"}
_SHUFFLES = {"shfl": "int32_t", "shfl_up": "uint32_t", "shfl_down": "uint32_t", "shfl_xor": "int32_t"}
_SHUFFLED = ("int32_t", "uint32_t", "int64_t", "uint64_t", "float", "half", "bfloat16_t")
_REDUCED = ("int32_t", "uint32_t", "float", "half")


def _camel(name: str) -> str:
    return name.title().replace("_", "")


LIBRARY = Library(
    "",
    helpers="\n".join(
        [
            *(
                f"template <class T> T __{name}(T value, {choice} choice, int32_t width = warpSize)"
                f" {{ return asc_{name}(value, choice, width); }}"
                for name, choice in _SHUFFLES.items()
            ),
            "namespace AscendC { namespace Simt {",
            "inline uint32_t WarpActiveMask() { return asc_activemask(); }",
            *(
                f"inline auto Warp{_camel(name)}Sync(int32_t holds) {{ return asc_{name}(holds); }}"
                for name in ("all", "any", "ballot")
            ),
            *(
                f"template <class T> T Warp{_camel(name)}Sync(T value, {choice} choice, int32_t width = warpSize)"
                f" {{ return asc_{name}(value, choice, width); }}"
                for name, choice in _SHUFFLES.items()
            ),
            *(
                f"template <class T> T WarpReduce{_camel(name)}Sync(T value) {{ return asc_reduce_{name}(value); }}"
                for name in ("add", "max", "min")
            ),
            "} }",
        ]
    ),
)


def _across(name: str, site: Site) -> Run:
    operands = dtypes_of(site)
    result = DTYPES[_VOTES[name]] if name in _VOTES else operands[0]
    return AcrossWarp(site.place, WarpCall(site.name, COMBINATIONS[name], operands, result))


for _name, _result in _VOTES.items():
    LIBRARY.call(f"{_result}_t asc_{_name}({'' if _name == 'activemask' else 'int32_t holds'})")(
        partial(_across, _name)
    )
for _name, _choice in _SHUFFLES.items():
    for _type in _SHUFFLED:
        _signature = f"{_type} asc_{_name}({_type} value, {_choice} choice, int32_t width = warpSize)"
        LIBRARY.call(_signature)(partial(_across, _name))
for _name in ("reduce_add", "reduce_max", "reduce_min"):
    for _type in _REDUCED:
        LIBRARY.call(f"{_type} asc_{_name}({_type} value)")(partial(_across, _name))
