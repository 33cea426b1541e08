"""The 310P's sorting, whose records are region proposals: eight elements, of which the fifth is the score."""

from __future__ import annotations

from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import Pointer, advance
from npurig_emulator.ascendc.hardware.operands import Operand, Values, load, load_defined, store
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.memory import forms as api
from npurig_emulator.ascendc.library.memory.sorting import merge_order, merged_lengths

LIBRARY = Library("AscendC")
_T = "const LocalTensor<T>&"
_FIELDS, _SCORE, _LAST_FIELD, _PER_REPEAT = 8, 4, 5, 16


def _element_type(site: Site) -> np.dtype[Any]:
    if site.chip.arch != 2002:
        raise site.unsupported(f"{site.chip.name} has no {site.name}; it is the 310P's")
    return api.element_type(site, "f16 f32", "")


@LIBRARY.call(f"template <class T> void ProposalConcat({_T}, {_T}, int32_t repeats, int32_t field)")
@LIBRARY.call(f"template <class T> void ProposalExtract({_T}, {_T}, int32_t repeats, int32_t field)")
def _move_field(site: Site) -> Run:
    dtype, place = _element_type(site), site.place

    def run(core: Core, to: Tensor, source: Tensor, repeats: int, field: int) -> None:
        if not 0 <= field <= _LAST_FIELD:
            raise place.finding("out-of-bounds", f"a proposal has the fields 0 to {_LAST_FIELD}, not {field}")
        plain = np.arange(api.counted(core, site, dtype.itemsize, _PER_REPEAT * repeats).count)
        spread = plain * _FIELDS + field
        written, read = (spread, plain) if site.name == "ProposalConcat" else (plain, spread)
        values = load(core, Operand(source.start(place), dtype, read), place)
        store(core, Operand(to.start(place), dtype, written), values, place)

    return run


def _scores(core: Core, site: Site, start: Pointer, count: int) -> Array:
    operand = Operand(start, site.element().dtype, np.arange(count) * _FIELDS + _SCORE)
    return load_defined(core, operand, "a score", site.place, _FIELDS * operand.dtype.itemsize)


def _reorder(core: Core, site: Site, to: Pointer, lists: list[tuple[Pointer, int]], order: Array) -> None:
    dtype, place = site.element().dtype, site.place
    parts = [
        load(core, Operand(start, dtype, count * _FIELDS), place, _FIELDS * dtype.itemsize) for start, count in lists
    ]
    flags = [np.ones(each.data.size, np.bool_) if each.known is None else each.known for each in parts]
    data, known = (
        np.concatenate(each).reshape(-1, _FIELDS)[order].ravel() for each in ([p.data for p in parts], flags)
    )
    store(core, Operand(to, dtype, data.size), Values(data, known), place)


@LIBRARY.call(f"template <class T> void RpSort16({_T}, {_T}, int32_t repeats)")
def _sort(site: Site) -> Run:
    width = _element_type(site).itemsize

    def run(core: Core, to: Tensor, source: Tensor, repeats: int) -> None:
        start, count = source.start(site.place), api.counted(core, site, width, _PER_REPEAT * repeats).count
        order = np.argsort(-_scores(core, site, start, count).reshape(-1, _PER_REPEAT), kind="stable")
        order += _PER_REPEAT * np.arange(repeats)[:, None]
        _reorder(core, site, to.start(site.place), [(start, count)], order.ravel())

    return run


@LIBRARY.call(f"template <class T> void MrgSort4({_T}, const MrgSortSrcList<T>& lists, const MrgSort4Info& settings)")
def _merge(site: Site) -> Run:
    size, place = _FIELDS * _element_type(site).itemsize, site.place

    def run(core: Core, to: Tensor, tensors: list[Tensor], settings: list[Any]) -> None:
        lengths, stops, repeats = merged_lengths(site, settings)
        for start in (repeat * sum(lengths) * size for repeat in range(repeats)):
            lists = [(advance(each.start(place), start), count) for each, count in zip(tensors, lengths, strict=False)]
            order = merge_order(core, site, [_scores(core, site, *each) for each in lists], stops)
            _reorder(core, site, advance(to.start(place), start), lists, order)

    return run
