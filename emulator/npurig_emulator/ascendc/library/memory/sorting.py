"""`Sort32` and `MrgSort`, which order records of eight bytes: a score, and an index in the upper four."""

from __future__ import annotations

from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import advance
from npurig_emulator.ascendc.hardware.operands import Operand, Values, load_defined, store
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.memory import forms as api

LIBRARY = Library(
    "AscendC",
    """
    template <class T> CONSTRUCTED struct MrgSortSrcList {
        LocalTensor<T> src1 = {}, src2 = {}, src3 = {}, src4 = {}; };
    template <class T, class... Rest> MrgSortSrcList(LocalTensor<T>, Rest...) -> MrgSortSrcList<T>;
    struct MrgSort4Info {
        uint16_t elementLengths[4] = {}; bool ifExhaustedSuspension = false; uint16_t validBit = 0;
        uint8_t repeatTimes = 1;
        MrgSort4Info() {}
        MrgSort4Info(const uint16_t* lengths, bool stops, uint16_t valid, uint16_t repeats)
            : ifExhaustedSuspension(stops), validBit(valid), repeatTimes(repeats) {
            for (int i = 0; i < 4; i++) elementLengths[i] = lengths[i];
        }
    };
    """,
)
_T, _RECORD = "const LocalTensor<T>&", np.dtype(np.uint64)
_LISTS = {0b11: 2, 0b111: 3, 0b1111: 4}


def _descending(records: Array, dtype: np.dtype[Any]) -> Array:
    """Equal scores keep their order."""
    scores = records.astype(f"u{dtype.itemsize}").view(dtype)
    return np.take_along_axis(records, np.argsort(-scores, kind="stable"), -1).ravel()


@LIBRARY.call(f"template <class T> void Sort32({_T}, {_T}, const LocalTensor<uint32_t>& indices, int32_t repeats)")
def _sort(site: Site) -> Run:
    dtype, place = api.element_type(site, "f16 f32", ""), site.place

    def run(core: Core, to: Tensor, scores: Tensor, indices: Tensor, repeats: int) -> None:
        count = api.counted(core, site, dtype.itemsize, 32 * repeats).count
        low, high = (
            load_defined(core, Operand(tensor.start(place), np.dtype(bits), count), "a key to sort", place)
            for tensor, bits in ((scores, f"u{dtype.itemsize}"), (indices, "u4"))
        )
        records = (high.astype(_RECORD) << np.uint64(32) | low).reshape(-1, 32)
        store(core, Operand(to.start(place), _RECORD, count), Values(_descending(records, dtype)), place)

    return run


@LIBRARY.call(f"template <class T> void MrgSort({_T}, const MrgSortSrcList<T>& lists, const MrgSort4Info& settings)")
def _merge(site: Site) -> Run:
    dtype, place = api.element_type(site, "f16 f32", ""), site.place

    def run(core: Core, to: Tensor, lists: list[Tensor], settings: list[Any]) -> None:
        lengths, stops, valid, repeats = settings
        if stops or valid not in _LISTS:
            raise place.not_modelled(
                "MrgSort with ifExhaustedSuspension" if stops else f"MrgSort with validBit {valid}"
            )
        total = sum(lengths[: _LISTS[valid]])
        for start in range(0, repeats * total * _RECORD.itemsize, max(total, 1) * _RECORD.itemsize):
            parts = [
                load_defined(core, Operand(advance(each.start(place), start), _RECORD, length), "a key", place, 8)
                for each, length in zip(lists[: _LISTS[valid]], lengths, strict=False)
            ]
            if any(not np.array_equal(part, _descending(part, dtype)) for part in parts):
                raise place.not_modelled("MrgSort of a list that is not in descending order")
            merged = Values(_descending(np.concatenate(parts), dtype))
            store(core, Operand(advance(to.start(place), start), _RECORD, total), merged, place)

    return run
