"""`SoftMax`, `SimpleSoftMax`, `LogSoftMax`, their gradients and `AdjustSoftMaxRes`."""

from __future__ import annotations

from math import prod
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.conversion import bits_of
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.operands import Operand, Values, all_known, load_defined
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel.matrices import (
    FLOAT,
    FLOATS,
    FRACTAL,
    HALF,
    Matrix,
    MatrixWork,
    declared_shapes,
    dense,
    each_part,
    element,
    evaluate,
    largest,
    on_950,
    per_block,
    require_fit,
    require_whole_blocks,
    round_up,
)
from npurig_emulator.ascendc.library.highlevel.tilings import by_name
from npurig_emulator.ascendc.library.highlevel.work import SCRATCH, TENSOR, add_overloads

LIBRARY = Library(
    "AscendC",
    """
    enum class SoftmaxMode { SOFTMAX_NORMAL, SOFTMAX_OUTPUT_WITHOUT_BRC };
    struct SoftmaxConfig {
        bool isCheckTiling; uint32_t oriSrcM, oriSrcK; SoftmaxMode mode;
        constexpr SoftmaxConfig(bool checks, uint32_t m = 0, uint32_t k = 0, SoftmaxMode mode = {})
            : isCheckTiling(checks), oriSrcM(m), oriSrcK(k), mode(mode) {}
    };
    constexpr SoftmaxConfig SOFTMAX_DEFAULT_CFG = {true};
    struct SoftMaxShapeInfo { uint32_t srcM = 0, srcK = 0, oriSrcM = 0, oriSrcK = 0; };
    """,
)
HALVES = "const LocalTensor<half>&"
CONFIG = "const SoftmaxConfig& config = SOFTMAX_DEFAULT_CFG"
TILING, SHAPE = "const SoftMaxTiling&", "const SoftMaxShapeInfo& = {}"
REPEAT_FLOATS = 64
_LONGEST_BASIC_ROW = 2048 - REPEAT_FLOATS


class Rows:
    """One place of call, in the SoftMax family. `source` and `statistic` say which parameters have those types."""

    def __init__(self, site: Site, source: int, statistic: int) -> None:
        self.site, self.on_950, self.tiling = site, on_950(site), by_name(site, "SoftMaxTiling")
        self.dtype, self.statistic = element(site, source, "f16 f32"), element(site, statistic, "f16 f32")
        self.is_fractal = "nz" in site.template and bool(site.value("nz"))
        self.lanes = per_block(self.statistic)

    def matrix(self, source: Tensor, shape: list[Any]) -> Matrix:
        height, stride, rows, columns = shape[:4]
        if not (height and stride):
            padded, original = declared_shapes(self.site, source)
            height, stride, rows, columns = prod(padded[:-1]), padded[-1], prod(original[:-1]), original[-1]
        require_fit(self.site, height, stride)
        require_whole_blocks(self.site, stride, HALF if self.is_fractal else self.dtype)
        if not (0 < rows <= height and 0 < columns <= stride):
            detail = f"{self.site.name}'s original shape, {rows} x {columns}, must lie within its {height} x {stride}"
            raise self.site.place.finding("out-of-bounds", detail)
        return Matrix(rows, columns, stride, height if self.is_fractal else 0)

    def work(
        self,
        core: Core,
        shared: Tensor | None,
        matrix: Matrix,
        tiling: list[int],
        per_row: int,
        whole_on_950: int,
        spare: int = 0,
    ) -> MatrixWork:
        """A 910B takes as many rows at once as its tiling says, or else as fit.

        The sizes are in floats. `spare` is what it may use for each row beyond what it must have.
        """
        if self.on_950:
            return MatrixWork(core, self.site, shared, scratch=4 * whole_on_950, touches=4 * whole_on_950)
        plan, least, most = self.tiling(tiling), 1, matrix.rows
        if (plan.srcM, plan.srcK) == (matrix.rows, matrix.stride) and self.site.name != "LogSoftMax":
            least = most = plan.splitM
            if not plan.splitM:
                detail = f"{self.site.name}'s tiling was made for scratch space that has no room for one row"
                raise self.site.place.finding("ub-overflow", detail)
        if self.is_fractal:
            per_row = FRACTAL + matrix.stride
        return MatrixWork(core, self.site, shared, scratch=4 * least * per_row, touches=4 * most * (per_row + spare))

    def forward_work(self, core: Core, shared: Tensor | None, matrix: Matrix, tiling: list[int]) -> MatrixWork:
        rows, stride = matrix.rows, matrix.stride
        per_row = self.lanes + REPEAT_FLOATS + (stride if self.dtype == HALF else 0)
        whole = max(rows * (8 + stride) + 256 + round_up(rows, 8), rows * (self.lanes + stride))
        spare = self.lanes if self.site.name == "SoftmaxFlashV2" and self.dtype == HALF else 0
        return self.work(core, shared, matrix, tiling, per_row, whole, spare)

    def load_statistic(self, work: MatrixWork, tensor: Tensor, rows: int, lanes: int) -> Values:
        """A row's value fills its block. A 910B uses every lane, so lanes that differ give an undefined row."""
        data, known = work.load(tensor, self.statistic, dense(rows, lanes))
        if self.on_950:
            return each_part(lambda part: part[:, :1], Values(data, known))
        alike = all_known(bits_of(data) == bits_of(data)[:, :1], known)
        assert alike is not None
        return Values(data[:, :1], None if alike.all() else np.asarray(alike.all(axis=1, keepdims=True)))


def exponentials(x: Array, greatest: Array) -> tuple[Array, Array]:
    """With their sum for each row."""
    powers = np.exp(x - greatest)
    return powers, powers.sum(axis=1, keepdims=True)


def softmax(x: Array) -> tuple[Array, Array, Array]:
    greatest = x.max(axis=1, keepdims=True)
    powers, total = exponentials(x, greatest)
    return powers / total, total, greatest


def _log_softmax(x: Array) -> tuple[Array, Array, Array]:
    """To base 10, and of a probability that has been a float, so a very small one gives minus infinity."""
    shares, total, greatest = softmax(x)
    return np.log10(shares.astype(FLOAT).astype(np.float64)), total, greatest


def _softmax(site: Site) -> Run:
    call, is_log = Rows(site, 0, 1), site.name == "LogSoftMax"
    is_basic = not (call.on_950 or call.is_fractal or is_log) and site.value("basic")

    def run(core: Core, to: Tensor, *arguments: Any) -> None:
        *statistics, source, shared, tiling, shape = arguments
        matrix = call.matrix(source, shape)
        if is_basic and statistics and (matrix.columns % REPEAT_FLOATS or matrix.stride > _LONGEST_BASIC_ROW):
            detail = f"with isBasicBlock, a row must be a multiple of 64 elements, and below 2048, not {matrix.columns}"
            raise site.place.finding("misaligned", detail)
        with call.forward_work(core, shared, matrix, tiling) as work:
            shares, *found = evaluate(_log_softmax if is_log else softmax, work.load(source, call.dtype, matrix))
            work.store(to, call.dtype, matrix, shares)
            for tensor, values in zip(statistics, found, strict=False):
                work.store(tensor, call.statistic, dense(matrix.rows, call.lanes), values)
            if not statistics and site.value("reuses") and call.dtype == FLOAT:
                work.spoil(source, FLOAT, matrix.rows * matrix.stride)
            work.approximate(call.dtype)

    return run


def _simple_softmax(site: Site) -> Run:
    call = Rows(site, 0, 1)

    def run(core: Core, to: Tensor, total: Tensor, greatest: Tensor, source: Tensor, *tail: Any) -> None:
        shared, tiling, shape = tail
        matrix = call.matrix(source, shape)
        per_row = call.lanes + matrix.stride if call.dtype == HALF else 0
        with call.work(core, shared, matrix, tiling, per_row, 0) as work:
            given = (call.load_statistic(work, each, matrix.rows, call.lanes) for each in (total, greatest))
            (shares,) = evaluate(lambda x, s, m: [np.exp(x - m) / s], work.load(source, call.dtype, matrix), *given)
            work.store(to, call.dtype, matrix, shares)
            work.approximate(call.dtype)

    return run


_HEAD = "template <class T, bool reuses = false, bool basic = false"
_TAIL = [f"?{SCRATCH}", TILING, SHAPE]
for _tensors in ([TENSOR] * 4, [HALVES, FLOATS, FLOATS, HALVES]):
    for _name, _binder in (("SoftMax", _softmax), ("SimpleSoftMax", _simple_softmax)):
        add_overloads(LIBRARY, f"{_HEAD}, bool nz = false, {CONFIG}> void {_name}", [*_tensors, *_TAIL], _binder)
add_overloads(LIBRARY, f"{_HEAD}, {CONFIG}> void SoftMax", [TENSOR, TENSOR, *_TAIL], _softmax)
add_overloads(
    LIBRARY,
    "template <class T, bool reuses = false, bool nz = false> void LogSoftMax",
    [*[TENSOR] * 4, SCRATCH, "const LogSoftMaxTiling&", SHAPE],
    _softmax,
)


def _gradients(slope: Array, y: Array) -> tuple[Array, Array, Array]:
    total = (slope * y).sum(axis=1, keepdims=True)
    return (slope - total) * y, total, np.abs(slope * y).sum(axis=1)


def _gradient(site: Site) -> Run:
    call = Rows(site, 0, 0)

    def run(core: Core, to: Tensor, slope: Tensor, source: Tensor, shared: Tensor | None, *tail: Any) -> None:
        tiling, *flag, shape = tail
        matrix, is_front = call.matrix(source, shape), all(flag)
        per_row = (1 if is_front else 2) * call.lanes + matrix.stride + REPEAT_FLOATS
        if call.dtype == HALF:
            per_row = 2 * call.lanes + 3 * matrix.stride + REPEAT_FLOATS
        whole = round_up(matrix.rows, 64) if is_front else round_up(2 * matrix.rows, 128)
        with call.work(core, shared, matrix, tiling, per_row, whole) as work:
            result, total, terms = evaluate(_gradients, *(work.load(x, call.dtype, matrix) for x in (slope, source)))
            if is_front:
                work.store(to, call.dtype, dense(matrix.rows, call.lanes), total)
            else:
                work.store(to, call.dtype, matrix, result)
            work.approximate(call.dtype, largest(terms))

    return run


_HEAD = "template <class T, bool option = false, bool nz = false> void"
add_overloads(LIBRARY, f"{_HEAD} SoftmaxGrad", [*[TENSOR] * 3, *_TAIL[:2], "bool front = false", SHAPE], _gradient)
add_overloads(LIBRARY, f"{_HEAD} SoftmaxGradFront", [*[TENSOR] * 3, *_TAIL], _gradient)


@LIBRARY.call(
    f"template <class T, class U, bool nz = false, uint8_t packed = 0> bool AdjustSoftMaxRes({TENSOR}, "
    "const LocalTensor<U>& greatest, uint32_t from, T to, const SoftMaxShapeInfo&)"
)
def _adjust(site: Site) -> Run:
    dtype, bits = element(site, 0, "f16 f32"), np.dtype(f"u{element(site, 1, 'f16 f32').itemsize}")
    step = 1 if site.value("packed") else per_block(bits)

    def run(core: Core, result: Tensor, greatest: Tensor, sought: int, value: float, shape: list[int]) -> bool:
        height, stride = shape[:2]
        require_fit(site, height, stride)
        maxima = Operand(greatest.start(site.place), bits, np.arange(height) * step)
        found = load_defined(core, maxima, "a row's maximum", site.place).astype(np.uint32) == sought
        where = Matrix(height, stride, stride, height if site.value("nz") else 0).indices(0, stride)[found].ravel()
        with MatrixWork(core, site) as work:
            work.write(result, dtype, where, Values(np.full(where.size, value, dtype)))
        return bool(found.any())

    return run
