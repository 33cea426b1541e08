"""The three versions of `SoftmaxFlash`, which take a long row piece by piece."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel.matrices import (
    FLOAT,
    FLOATS,
    HALF,
    dense,
    element,
    evaluate,
    largest,
    per_block,
    round_up,
)
from npurig_emulator.ascendc.library.highlevel.softmax import (
    CONFIG,
    HALVES,
    REPEAT_FLOATS,
    SHAPE,
    TILING,
    Rows,
    exponentials,
    softmax,
)
from npurig_emulator.ascendc.library.highlevel.work import SCRATCH, TENSOR, add_overloads

LIBRARY = Library(
    "AscendC",
    """
    struct SoftMaxParams {
        uint32_t srcM = 0, srcK = 0, oriSrcM = 0, oriSrcK = 0, loopCnt = 1, splitMeanCnt = 8; float alpha = 0.9375; };
    constexpr SoftMaxTiling SoftMaxFlashV2TilingFunc(
        const SoftMaxShapeInfo& shape, uint32_t width, uint32_t statisticWidth, uint32_t bytes, bool = false,
        bool basic = false, bool nz = false, bool packed = false) {
        const uint32_t m = shape.srcM, k = shape.srcK, lanes = 32 / statisticWidth, unit = packed ? 32 / width : 8;
        basic = basic && !nz && k % 64 == 0 && m % 8 == 0;
        const uint32_t perRow = nz ? 48 + k : width == 4 ? lanes + 64 : (basic ? lanes : 2 * lanes) + k + 64;
        uint32_t rows = bytes / 4 / perRow < m ? bytes / 4 / perRow : m;
        if (basic && rows > 8) {
            for (rows -= rows % 8; m % rows;) rows -= 8;
            while (rows * k >= 64 * 256) rows /= 2;
        }
        if (rows < m && rows > unit) rows -= rows % unit;
        return {m, k, m * k, m, lanes, m * lanes, rows, k, rows * k, rows, lanes, rows * lanes,
                m / rows, m % rows, m % rows * k, m % rows * lanes};
    }
    """,
)
_PARTS = 8
"""Version 3 takes the mean of this many parts of a row."""


def _first_piece(x: Array) -> tuple[Array, ...]:
    greatest = x.max(axis=1, keepdims=True)
    return *exponentials(x, greatest), greatest


def _next_piece(x: Array, old_total: Array, old_greatest: Array) -> tuple[Array, ...]:
    own_greatest = x.max(axis=1, keepdims=True)
    greatest = np.maximum(own_greatest, old_greatest)
    (powers, total), factor = exponentials(x, greatest), np.exp(old_greatest - greatest)
    return powers, factor * old_total + total, greatest, factor, own_greatest


def _next_shares(x: Array, old_total: Array, old_greatest: Array) -> tuple[Array, ...]:
    powers, total, greatest, factor, _ = _next_piece(x, old_total, old_greatest)
    return powers / total, total, greatest, factor * old_total / total


def _version_1(site: Site) -> Run:
    call = Rows(site, 0, 1)

    def run(core: Core, to: Tensor, total: Tensor, greatest: Tensor, source: Tensor, *rest: Any) -> None:
        factor, *old, shared, tiling, updates, shape = rest
        matrix = call.matrix(source, shape)
        rows, stride = matrix.rows, matrix.stride
        if updates:
            work = call.work(core, shared, matrix, tiling, 4 * call.lanes + 2 * stride, rows * (call.lanes + stride))
        else:
            work = call.forward_work(core, shared, matrix, tiling)
        with work:
            given = [call.load_statistic(work, each, rows, call.lanes) for each in old if updates]
            shares, *found = evaluate(
                _next_shares if updates else softmax, work.load(source, call.dtype, matrix), *given
            )
            work.store(to, call.dtype, matrix, shares)
            outputs = ((total, call.statistic), (greatest, call.statistic), (factor, call.dtype))
            for (tensor, dtype), values in zip(outputs, found, strict=False):
                work.store(tensor, dtype, dense(rows, per_block(dtype)), values)
            work.approximate(call.dtype)

    return run


def _version_2(site: Site) -> Run:
    call, updates = Rows(site, 0, 1), site.value("updates")
    is_packed = site.value("config")["mode"] == "SOFTMAX_OUTPUT_WITHOUT_BRC" and not call.is_fractal
    lanes = 1 if is_packed else call.lanes

    def run(core: Core, to: Tensor, *arguments: Any) -> None:
        *own_greatest, total, greatest, source, factor, old_total, old_greatest, shared, tiling, shape = arguments
        if own_greatest and not is_packed:
            site.place.warn("SoftmaxFlashV2 with outReduceMax does nothing unless SOFTMAX_OUTPUT_WITHOUT_BRC is set")
            return
        matrix = call.matrix(source, shape)
        rows, stride = matrix.rows, matrix.stride
        if call.on_950 and call.dtype == FLOAT:  # it touches no scratch space, whatever its host function says
            work = call.work(core, shared, matrix, tiling, 0, 0)
        elif updates and call.on_950:
            whole = round_up(2 * rows, 128) + rows * ((2 if call.statistic == HALF else 3) * call.lanes + stride)
            work = call.work(core, shared, matrix, tiling, 0, whole)
        elif call.on_950 and site.value("basic"):
            whole = max(rows * (4 + stride) + 256 + round_up(rows, 8), rows * (call.lanes + stride))
            work = call.work(core, shared, matrix, tiling, 0, whole)
        else:
            work = call.forward_work(core, shared, matrix, tiling)
        with work:
            given = [call.load_statistic(work, each, rows, lanes) for each in (old_total, old_greatest) if updates]
            x = work.load(source, call.dtype, matrix)
            powers, *found = evaluate(_next_piece if updates else _first_piece, x, *given)
            work.store(to, call.dtype, matrix, powers)
            outputs = [(total, call.statistic), (greatest, call.statistic), (factor, call.dtype)]
            outputs += [(each, call.dtype) for each in own_greatest]
            for (tensor, dtype), values in zip(outputs, found, strict=False):
                work.store(tensor, dtype, dense(rows, 1 if is_packed else per_block(dtype)), values)
            work.approximate(call.dtype)

    return run


def _shifted_piece(gain: float, pieces: int, is_950: bool, x: Array, *old: Array) -> tuple[Array, ...]:
    """Past the first 512 columns, the parts whose means are taken interleave in blocks of eight, as the page says."""
    rows, head = len(x), _PARTS * REPEAT_FLOATS
    sums = x[:, :head].reshape(rows, _PARTS, -1).sum(axis=2)
    sums += x[:, head:].reshape(rows, (x.shape[1] - head) // REPEAT_FLOATS, _PARTS, 8).sum(axis=(1, 3))
    own_mean, part = x.mean(axis=1, keepdims=True), x.shape[1] // _PARTS
    x = x - ((own_mean - sums / part) * gain).repeat(part, axis=1)
    if not old:
        powers, total, greatest = _first_piece(x)
        return powers, own_mean, total, greatest
    old_mean, old_total, old_greatest = old
    mean = (own_mean + old_mean * (pieces - 1)) / pieces
    shift, old_greatest = (own_mean - mean) * gain, old_greatest + (old_mean - mean) * gain
    greatest = np.maximum(x.max(axis=1, keepdims=True) + shift, old_greatest)
    powers, total = exponentials(x, greatest - shift)
    factor = np.exp(old_greatest - (greatest - shift if is_950 else greatest))  # the 950 departs from the page
    return powers, mean, factor * old_total + total, greatest, factor


def _version_3(site: Site) -> Run:
    call, updates = Rows(site, 0, 1), site.value("updates")
    element(site, 0, "f16")
    element(site, 1, "f32")

    def run(core: Core, to: Tensor, *arguments: Any) -> None:
        *statistics, source, factor = arguments[:5]
        *old, shared, tiling, settings = arguments[5:]
        matrix, (pieces, parts, alpha) = call.matrix(source, settings), settings[4:]
        rows, stride = matrix.rows, matrix.stride
        if parts != _PARTS or matrix.columns != stride or stride % REPEAT_FLOATS or stride < _PARTS * REPEAT_FLOATS:
            detail = "SoftmaxFlashV3 takes a splitMeanCnt of 8, and unpadded rows of 512, 576, 640 or so on elements"
            raise site.place.finding("misaligned", detail)
        plan, gain = call.tiling(tiling), float(alpha / (1 - alpha))
        if not call.on_950 and (plan.srcM, plan.srcK) != (rows, stride):
            detail = f"SoftmaxFlashV3's tiling is for {plan.srcM} x {plan.srcK} elements, not {rows} x {stride}"
            raise site.place.finding("out-of-bounds", detail)
        whole = rows * (REPEAT_FLOATS + stride + (8 if updates else 0))
        with call.work(core, shared, matrix, tiling, 32 + stride + REPEAT_FLOATS, whole, 8 + stride) as work:
            x = work.load(source, HALF, matrix)
            given = [call.load_statistic(work, each, rows, 8) for each in old if updates]
            powers, *found = evaluate(partial(_shifted_piece, gain, pieces, call.on_950), x, *given)
            work.store(to, HALF, matrix, powers)
            kinds = [call.statistic] * 3 + [call.dtype]
            for tensor, dtype, values in zip([*statistics, factor], kinds, found, strict=False):
                work.store(tensor, dtype, dense(rows, per_block(dtype)), values)
            work.approximate(HALF)
            work.approximate(FLOAT, gain * largest(x))

    return run


_OPTIONS = f"bool updates = false, bool reuses = false, bool basic = false, bool nz = false, {CONFIG}> void"
_TAIL, _OTHERS = [f"?{SCRATCH}", TILING], "const LocalTensor<U>&"
_MIXED = [HALVES, FLOATS, FLOATS, HALVES, HALVES, FLOATS, FLOATS]
for _tensors in ([TENSOR] * 7, _MIXED):
    _head = "template <class T, bool reuses = false, bool basic = false> void SoftmaxFlash"
    add_overloads(LIBRARY, _head, [*_tensors, *_TAIL, "bool updates = false", SHAPE], _version_1)
for _tensors in ([TENSOR] * 7, _MIXED, [TENSOR] * 8):
    add_overloads(LIBRARY, f"template <class T, {_OPTIONS} SoftmaxFlashV2", [*_tensors, *_TAIL, SHAPE], _version_2)
add_overloads(
    LIBRARY,
    f"template <class T, class U, {_OPTIONS} SoftmaxFlashV3",
    [TENSOR, *[_OTHERS] * 3, TENSOR, TENSOR, *[_OTHERS] * 3, *_TAIL, "const SoftMaxParams&"],
    _version_3,
)
