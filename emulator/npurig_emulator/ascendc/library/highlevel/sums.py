"""`Sum`, `Mean`, `ReduceXorSum` and `CumSum`."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Flags, whole_blocks
from npurig_emulator.ascendc.hardware.operands import REPEAT_BYTES, Values, all_known
from npurig_emulator.ascendc.hardware.reduction import tree_sum
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel.lanes import FLOATS, chip_type
from npurig_emulator.ascendc.library.highlevel.work import SCRATCH, TENSOR, Work, add_overloads, rounded, wide

LIBRARY = Library(
    "AscendC",
    """
    struct SumParams { uint32_t outter = 1; uint32_t inner; uint32_t n; };
    struct MeanParams { uint32_t outter = 1; uint32_t inner; uint32_t n; };
    enum class CumSumAlgorithm { CUMSUM_ALGORITHM_LINEBYLINE, CUMSUM_ALGORITHM_SKLANSKY };
    struct CumSumConfig {
        bool isLastAxis = true, isReuseSource = false, outputLastRow = false;
        CumSumAlgorithm algorithm = CumSumAlgorithm::CUMSUM_ALGORITHM_LINEBYLINE; };
    constexpr CumSumConfig defaultCumSumConfig = {true, false, true};
    struct CumSumInfo { uint32_t outter = 0, inner = 0; };
    """,
)
_FLOAT = np.dtype(np.float32)


def matrix(site: Site, rows: int, columns: int, pitch: int) -> Array:
    """The indices of a matrix whose rows start `pitch` elements apart."""
    if not (rows and 0 < columns <= pitch and rows * pitch <= site.chip.ub_bytes):
        detail = f"{site.name} is asked for {rows} rows of {columns} elements, {pitch} apart"
        raise site.place.finding("out-of-bounds", detail)
    return np.add.outer(np.arange(rows) * pitch, np.arange(columns))


def wholly_known(known: Flags | None, axis: int) -> Flags | None:
    """Which results of a reduction along an axis are defined."""
    return None if known is None else np.atleast_1d(known.all(axis))


def largest_sum(values: Values, axis: int) -> float:
    """Of the magnitudes along an axis. Another order of addition can differ by a small part of it."""
    sizes = np.abs(wide(values.data))
    counted = np.isfinite(sizes) if values.known is None else np.isfinite(sizes) & values.known
    return float(sizes.sum(axis, where=counted).max())


def _require_whole_blocks(site: Site, inner: int, dtype: np.dtype[Any]) -> None:
    if inner * dtype.itemsize % BLOCK_BYTES:
        detail = f"{site.name}'s inner is {inner} elements, and a row must be a multiple of {BLOCK_BYTES} bytes"
        raise site.place.finding("misaligned", detail)


def _partial_sums_bytes(site: Site, rows: int, inner: int, length: int, width: int, *, widens: bool) -> int:
    """What the code really uses. For long rows, and for several on a 950, Huawei's host functions give less."""
    repeats = -(-length * width // REPEAT_BYTES)
    if site.chip.arch == 3510:
        pitch = whole_blocks(-(-inner * width // REPEAT_BYTES))
        return whole_blocks(((rows - 1) * pitch + repeats) * width) if repeats > 1 else 0
    if widens:
        return whole_blocks((inner + repeats) * width)
    return whole_blocks(repeats * width) if repeats > 1 else 0


def _rows(site: Site) -> Run:
    dtype, is_mean = chip_type(site, FLOATS), site.name == "Mean"
    inside = chip_type(site, FLOATS if dtype.itemsize == 2 else "f32", name="accType") if is_mean else dtype
    lanes, widens = REPEAT_BYTES // inside.itemsize, inside != dtype

    def run(core: Core, target: Tensor, source: Tensor, shared: Tensor | None, shape: list[int]) -> None:
        rows, inner, length = shape
        _require_whole_blocks(site, inner, dtype)
        where = matrix(site, rows, length, inner)
        scratch = _partial_sums_bytes(site, rows, inner, length, inside.itemsize, widens=widens)
        barriers = False, length > lanes and not is_mean
        with Work(core, site, shared, scratch=scratch, touches=scratch, barriers=barriers) as work:
            data, known = work.read(source, dtype, where)
            sums = wide(tree_sum(core.control, data.astype(inside)))
            if is_mean:
                sums = wide(rounded(core, sums * float(inside.type(np.float32(1 / length))), inside))
            work.write(target, dtype, rows, Values(rounded(core, sums, dtype), wholly_known(known, 1)))
        if site.chip.arch != 3510 and length > lanes and not widens:
            # It goes back to normal mode, and leaves its last count in the mask register.
            while length > lanes:
                length = -(-length // lanes)
            core.control.vector_mask = rows if is_mean else length

    return run


def _xor_sum(site: Site) -> Run:
    dtype, reuses = chip_type(site, "i16"), site.value("isReuseSource") and site.chip.arch != 3510

    def run(core: Core, target: Tensor, left: Tensor, right: Tensor, shared: Tensor | None, count: int) -> None:
        scratch = 0 if site.chip.arch == 3510 else (2 if reuses else 3) * max(2 * count, REPEAT_BYTES)
        if site.chip.arch == 2002:
            raise site.place.not_modelled(f"{site.name} on {site.chip.name}", ", which adds in half")
        with Work(core, site, shared, scratch=scratch) as work:
            a, b = work.read(left, dtype, count), work.read(right, dtype, count)
            total, known = (
                np.clip((a.data ^ b.data).sum(dtype=np.int64), -(2**15), 2**15 - 1),
                all_known(a.known, b.known),
            )
            work.write(target, dtype, 1, Values(np.array([total], dtype), wholly_known(known, 0)))
            if reuses:
                work.spoil(right, dtype, count)

    return run


def _cumulative(site: Site) -> Run:
    dtype, config = chip_type(site, FLOATS), site.value("config")
    axis = int(config["isLastAxis"])

    def run(core: Core, target: Tensor, last: Tensor, source: Tensor, shared: Tensor | None, shape: list[int]) -> None:
        rows, inner = shape
        _require_whole_blocks(site, inner, dtype)
        where = matrix(site, rows, inner, inner)
        if axis:  # it transposes 16 rows at a time, or more if there is room
            row_bytes = inner * (6 if dtype.itemsize == 2 else 8)
            least, most = 16 * row_bytes, (rows + -rows % 16) * row_bytes
        else:
            least = most = 4 * where.size if dtype.itemsize == 2 else 0
        with Work(core, site, shared, scratch=least, touches=most) as work:
            values = work.read(source, dtype, where)
            sums = rounded(core, np.cumsum(values.data.astype(_FLOAT), axis), dtype)
            known = np.ones(where.shape, np.bool_) if values.known is None else values.known
            known = np.logical_and.accumulate(known, axis)
            work.write(target, dtype, where.size, Values(sums.ravel(), known.ravel()))
            if config["outputLastRow"]:
                work.write(last, dtype, inner, Values(sums[-1], known[-1]))
            if config["algorithm"] == "CUMSUM_ALGORITHM_SKLANSKY":
                work.approximate(_FLOAT, largest_sum(values, axis))

    return run


_add, _CHANGED = partial(add_overloads, LIBRARY), "LocalTensor<T>&"
_add(
    "template <class T, int32_t reduceDim = -1, bool isReuseSource = false, bool isBasicBlock = false> void Sum",
    [TENSOR, TENSOR, f"?{SCRATCH}", "const SumParams&"],
    _rows,
)
_add(
    "template <class T, class accType = T, bool isReuseSource = false, bool isBasicBlock = false,"
    " int32_t reduceDim = -1> void Mean",
    [TENSOR, TENSOR, f"?{SCRATCH}", "const MeanParams&"],
    _rows,
)
_add(
    "template <class T, bool isReuseSource = false> void ReduceXorSum",
    [_CHANGED, TENSOR, TENSOR, "?LocalTensor<uint8_t>&", "uint32_t count"],
    _xor_sum,
)
_add(
    "template <class T, const CumSumConfig& config = defaultCumSumConfig> void CumSum",
    [_CHANGED, _CHANGED, TENSOR, "?LocalTensor<uint8_t>&", "const CumSumInfo&"],
    _cumulative,
)
