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


class _LastMerge:
    """How many records each list gave."""

    taken: Array | None = None


def _scores(records: Array, dtype: np.dtype[Any]) -> Array:
    return records.astype(f"u{dtype.itemsize}").view(dtype)


def _descending(records: Array, dtype: np.dtype[Any]) -> Array:
    """Equal scores keep their order."""
    return np.take_along_axis(records, np.argsort(-_scores(records, dtype), kind="stable"), -1).ravel()


def merged_lengths(site: Site, settings: list[Any]) -> tuple[list[int], bool, int]:
    """From a `MrgSort4Info`: the lengths of the lists that count, whether it stops, and the repeats."""
    lengths, stops, valid, repeats = settings
    if valid not in _LISTS:
        raise site.place.not_modelled(f"{site.name} with validBit {valid}")
    return lengths[: _LISTS[valid]], bool(stops), repeats


def merge_order(core: Core, site: Site, scores: list[Array], stops: bool) -> Array:
    """Indices into the lists, laid end to end. With `stops`, they end with the first list that runs out."""
    if any((each[1:] > each[:-1]).any() for each in scores):
        raise site.place.not_modelled(f"{site.name} of a list that is not in descending order")
    lengths = [each.size for each in scores]
    order, ends = np.argsort(-np.concatenate(scores), kind="stable"), np.cumsum(lengths)
    if stops:
        if not all(lengths):
            raise site.place.not_modelled(f"{site.name} with ifExhaustedSuspension and an empty list")
        order = order[: np.isin(order, ends - 1).argmax() + 1]
    core.state(_LastMerge).taken = np.bincount(np.searchsorted(ends, order, "right"), minlength=4)
    return order


@LIBRARY.call("uint16_t _taken_from_list(int32_t index)")
def _taken(site: Site) -> Run:
    def run(core: Core, index: int) -> int:
        if (taken := core.state(_LastMerge).taken) is None:
            raise site.place.finding("uninitialized", "GetMrgSortResult comes before any MrgSort")
        return int(taken[index])

    return run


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
        lengths, stops, repeats = merged_lengths(site, settings)
        total = sum(lengths)
        for start in range(0, repeats * total * _RECORD.itemsize, max(total, 1) * _RECORD.itemsize):
            parts = [
                load_defined(core, Operand(advance(each.start(place), start), _RECORD, length), "a key", place, 8)
                for each, length in zip(lists, lengths, strict=False)
            ]
            order = merge_order(core, site, [_scores(part, dtype) for part in parts], stops)
            merged = Values(np.concatenate(parts)[order])
            store(core, Operand(advance(to.start(place), start), _RECORD, order.size), merged, place)

    return run
