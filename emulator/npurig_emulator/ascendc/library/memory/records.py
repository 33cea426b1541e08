"""The calls that pack, unpack and merge sorted records in the same way on every chip."""

from __future__ import annotations

import numpy as np

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.operands import Operand, load, store
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.memory import forms as api

_T = "const LocalTensor<T>&"

LIBRARY = Library(
    "AscendC",
    helpers=f"""
    template <class T> uint32_t GetSortLen(uint32_t count) {{
        return count * (__NPU_ARCH__ == 2002 ? 8 : 8 / sizeof(T));
    }}
    template <class T> uint32_t GetSortOffset(uint32_t index) {{ return GetSortLen<T>(index); }}
    template <class T> void Concat(LocalTensor<T>& records, {_T} scores, {_T} scratch, int32_t repeats) {{
        if constexpr (__NPU_ARCH__ == 2002) ProposalConcat(scratch, scores, repeats, 4);
        records = __NPU_ARCH__ == 2002 ? scratch : scores;
    }}
    template <class T, bool stops = false> void MrgSort({_T} to, const MrgSortSrcList<T>& lists,
        const uint16_t* lengths, uint32_t* taken, uint16_t valid, int32_t repeats) {{
        if constexpr (__NPU_ARCH__ == 2002) MrgSort4(to, lists, MrgSort4Info(lengths, stops, valid, repeats));
        else MrgSort(to, lists, MrgSort4Info(lengths, stops, valid, repeats));
        for (int i = 0; stops && i < 4; i++) taken[i] = _taken_from_list(i);
    }}
    inline void GetMrgSortResult(uint16_t& first, uint16_t& second, uint16_t& third, uint16_t& fourth) {{
        first = _taken_from_list(0), second = _taken_from_list(1);
        third = _taken_from_list(2), fourth = _taken_from_list(3);
    }}
    """,
)


@LIBRARY.call(
    f"template <class T> void Extract({_T} scores, const LocalTensor<uint32_t>& indices, {_T}, int32_t repeats)"
)
def _extract(site: Site) -> Run:
    dtype, place, arch = site.element(allowed="half float").dtype, site.place, site.chip.arch
    if arch == 2002 and dtype.itemsize == 2:
        raise place.not_modelled(f"Extract of half on {site.chip.name}")
    per_repeat, record_bytes, score_at, index_at = (16, 32, 16, 20) if arch == 2002 else (32, 8, 0, 4)
    # For half, Huawei's code before the 950 moves twice as many indices as there are scores.
    index_factor = 2 if dtype.itemsize == 2 and arch != 3510 else 1

    def run(core: Core, scores: Tensor, indices: Tensor, records: Tensor, repeats: int) -> None:
        count = api.counted(core, site, dtype.itemsize, per_repeat * repeats).count
        fields = [(scores, dtype, score_at, count), (indices, np.dtype(np.uint32), index_at, count * index_factor)]
        for to, kind, offset, length in fields if indices.size or arch != 2002 else fields[:1]:
            read = (np.arange(length) * record_bytes + offset) // kind.itemsize
            values = load(core, Operand(records.start(place), kind, read), place)
            store(core, Operand(to.start(place), kind, length), values, place)

    return run
