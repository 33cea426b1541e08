"""`BilinearInterpolation`: rows that are sums of gathered blocks, each times a weight."""

from __future__ import annotations

from functools import partial, reduce
from typing import Any

import numpy as np

from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.operands import Operand, Values, all_known, load, store
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.memory import forms as api
from npurig_emulator.ascendc.library.memory.lanewise import operation
from npurig_emulator.ascendc.library.memory.layout import offsets_as_indices

LIBRARY = Library("AscendC")
_T = "const LocalTensor<T>&"
_BLOCKS, _PER_BLOCK = 8, 16


def _interpolate(site: Site) -> Run:
    dtype, place = api.element_type(site, "f16", ""), site.place

    def run(core: Core, to: Tensor, source: Tensor, offsets: Tensor, weights: Tensor, mask: Any, *rest: Any) -> None:
        terms, weight_per_block, block_stride, row_stride, rows, scratch = rest
        row, lane = api.masked(core, site, dtype.itemsize, mask, rows).positions
        if not (terms and lane.size):
            return
        step, (block, within) = row * terms + np.arange(terms)[:, None], np.divmod(lane, _PER_BLOCK)
        entry = step * _BLOCKS + block
        read = offsets_as_indices(core, site, offsets, entry.ravel(), 0, 32).reshape(entry.shape) * _PER_BLOCK + within
        values, factors = (
            load(core, Operand(tensor.start(place), dtype, where.ravel()), place)
            for tensor, where in ((source, read), (weights, entry if weight_per_block else step))
        )
        products = operation(core, "mul", values.data, factors.data).reshape(entry.shape)
        known = all_known(values.known, factors.known)
        if site.chip.arch == 2201:  # its products go through the scratch tensor
            used = rows * terms * _BLOCKS * _PER_BLOCK + weights.size // dtype.itemsize * _PER_BLOCK
            spoiled = Values(np.zeros(used, dtype), np.zeros(used, np.bool_))
            store(core, Operand(scratch.start(place), dtype, used), spoiled, place)
        written = row * row_stride + block * block_stride * _PER_BLOCK + within
        total = reduce(partial(operation, core, "add"), products)
        sums = Values(total, None if known is None else np.asarray(known.reshape(entry.shape).all(axis=0)))
        store(core, Operand(to.start(place), dtype, written), sums, place)

    return run


for _mask in api.MASKS:
    LIBRARY.call(
        f"template <class T> void BilinearInterpolation({_T}, {_T}, const LocalTensor<uint32_t>&, {_T}, {_mask},"
        " uint8_t, bool, uint16_t, uint16_t, uint8_t, const LocalTensor<uint8_t>& scratch)"
    )(_interpolate)
