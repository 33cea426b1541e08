"""Calls that only move the elements of a `LocalTensor`: gather, scatter, transpose and interleave."""

from __future__ import annotations

from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, Pointer
from npurig_emulator.ascendc.hardware.operands import (
    REPEAT_BYTES,
    Extent,
    Operand,
    Values,
    Where,
    load,
    load_defined,
    store,
)
from npurig_emulator.ascendc.library.binding import Library, Run, Site, Slot
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.memory import forms as api
from npurig_emulator.ascendc.library.memory.reserve import spoil_reserve

LIBRARY = Library(
    "AscendC",
    """
    CONSTRUCTED struct BrcbRepeatParams { uint16_t dstBlkStride = 1, dstRepStride = 8; };
    CONSTRUCTED struct GatherRepeatParams { uint8_t dstBlkStride = 1; uint16_t dstRepStride = 8; };
    enum class TransposeType : uint8_t {
        TRANSPOSE_TYPE_NONE, TRANSPOSE_NZ2ND_0213, TRANSPOSE_NZ2NZ_0213, TRANSPOSE_NZ2NZ_012_WITH_N,
        TRANSPOSE_NZ2ND_012_WITH_N, TRANSPOSE_NZ2ND_012_WITHOUT_N, TRANSPOSE_NZ2NZ_012_WITHOUT_N, TRANSPOSE_ND2ND_ONLY,
        TRANSPOSE_ND_UB_GM, TRANSPOSE_GRAD_ND_UB_GM, TRANSPOSE_ND2ND_B16, TRANSPOSE_NCHW2NHWC, TRANSPOSE_NHWC2NCHW,
        TRANSPOSE_ND2ND_021, TRANSPOSE_ND2ND_102, TRANSPOSE_ND2ND_210, TRANSPOSE_ND2NZ_WITH_INTLV };
    CONSTRUCTED struct TransposeParamsExt {
        uint16_t nSize = 0, cSize = 0, hSize = 0, wSize = 0;
        TransposeType transposeType = TransposeType::TRANSPOSE_ND2ND_B16; };
    CONSTRUCTED struct TransDataTo5HDParams {
        bool dstHighHalf = false, srcHighHalf = false; uint8_t repeatTimes = 1;
        uint16_t dstRepStride = 0, srcRepStride = 0; };
    constexpr int32_t NCHW_CONV_ADDR_LIST_SIZE = 16;
    """,
    helpers="""
    template <class T> void TransDataTo5HD(
        const LocalTensor<uint64_t>& to, const LocalTensor<uint64_t>& from, const TransDataTo5HDParams& how) {
        uint64_t targets[16], sources[16];
        for (int i = 0; i < 16; i++) targets[i] = _listed_address(to, i), sources[i] = _listed_address(from, i);
        TransDataTo5HD<T>(targets, sources, how);
    }
    """,
)
_T, _OFFSETS = "const LocalTensor<T>&", "const LocalTensor<uint32_t>& offsets"
_ROWS = "const LocalTensor<T>*"
_SQUARE = 16
_OF_A_SQUARE = 10
"""`TRANSPOSE_ND2ND_B16`. The two that follow it turn images."""


def _move(core: Core, site: Site, to: Tensor, written: Where, source: Tensor, read: Where) -> None:
    place, dtype = site.place, site.element().dtype
    values = load(core, Operand(source.start(place), dtype, read), place)
    store(core, Operand(to.start(place), dtype, written), values, place)


def offsets_as_indices(core: Core, site: Site, offsets: Tensor, where: Where, base: int, unit: int) -> Array:
    """Byte offsets as indices of `unit` bytes."""
    operand = Operand(offsets.start(site.place), np.dtype(np.uint32), where)
    indices, odd = np.divmod(load_defined(core, operand, "an offset", site.place).astype(np.int64) + base, unit)
    if odd.any():
        at = int(odd.argmax())
        detail = f"offset {at} of {site.name} is {indices[at] * unit + odd[at]} bytes, not a multiple of {unit}"
        raise site.place.finding("misaligned", detail)
    return np.asarray(indices)


def _gather(site: Site) -> Run:
    width = api.element_type(site, api.WIDE_TYPES, api.EVERY_TYPE).itemsize

    def run(core: Core, to: Tensor, source: Tensor, offsets: Tensor, base: int, *tail: Any) -> None:
        extent = api.extent_of(core, site, width, tail)
        read = offsets_as_indices(core, site, offsets, extent.where(4, None), base, width)
        _move(core, site, to, extent.where(width, (1, tail[2]) if tail[1:] else None), source, read)

    return run


api.add_forms(LIBRARY, f"template <class T> void Gather({_T}, {_T}, {_OFFSETS}, uint32_t base", "uint16_t", _gather)


def _scatter(site: Site) -> Run:
    if site.chip.arch == 2201:
        raise site.unsupported(f"{site.chip.name} has no Scatter")
    width = api.element_type(site, "", api.EVERY_TYPE).itemsize

    def run(core: Core, to: Tensor, source: Tensor, offsets: Tensor, base: int, *tail: Any) -> None:
        extent = api.extent_of(core, site, width, tail)
        written = offsets_as_indices(core, site, offsets, extent.where(4, None), base, width)
        if np.unique(written).size < extent.count:
            raise site.place.finding("overlap", "two offsets of Scatter are equal, so which element lands is undefined")
        _move(core, site, to, written, source, extent.where(width, (1, tail[2]) if tail[1:] else None))

    return run


api.add_forms(LIBRARY, f"template <class T> void Scatter({_T}, {_T}, {_OFFSETS}, uint32_t base", "uint8_t", _scatter)


def _whole_repeats(width: int, repeats: int, strides: list[int]) -> Where:
    lanes = REPEAT_BYTES // width
    return Extent(lanes, lanes * repeats).where(width, (strides[0], strides[1]))


@LIBRARY.call(f"template <class T> void Gatherb({_T}, {_T}, {_OFFSETS}, uint8_t, const GatherRepeatParams&)")
def _gather_blocks(site: Site) -> Run:
    width = api.element_type(site, api.WIDE_TYPES, api.EVERY_TYPE).itemsize
    per_block = BLOCK_BYTES // width

    def run(core: Core, to: Tensor, source: Tensor, offsets: Tensor, repeats: int, strides: list[int]) -> None:
        read = offsets_as_indices(core, site, offsets, 8 * repeats, 0, BLOCK_BYTES)[:, None] * per_block + np.arange(
            per_block
        )
        _move(core, site, to, _whole_repeats(width, repeats, strides), source, read.ravel())

    return run


@LIBRARY.call(f"template <class T> void Brcb({_T}, {_T}, uint8_t repeats, const BrcbRepeatParams& strides)")
def _fill_blocks(site: Site) -> Run:
    width = api.element_type(site, api.WIDE_TYPES, api.EVERY_TYPE).itemsize
    per_block = BLOCK_BYTES // width

    def run(core: Core, to: Tensor, source: Tensor, repeats: int, strides: list[int]) -> None:
        if site.chip.arch == 2002:
            spoil_reserve(core, site)
        _move(core, site, to, _whole_repeats(width, repeats, strides), source, np.arange(8 * repeats).repeat(per_block))

    return run


@LIBRARY.call(f"template <class T> void Transpose({_T}, {_T})")
@LIBRARY.call(f"template <class T> void Transpose({_T}, {_T}, const LocalTensor<uint8_t>&, const TransposeParamsExt&)")
def _transpose(site: Site) -> Run:
    width = api.element_type(site, f"i8 u8 {api.WIDE_TYPES}", "").itemsize

    def run(core: Core, to: Tensor, source: Tensor, scratch: Any = None, shape: Any = None) -> None:
        batch, channels, height, across, number = shape or (0, 0, 0, 0, _OF_A_SQUARE)
        if (kind := number - _OF_A_SQUARE) not in (0, 1, 2):
            raise site.place.not_modelled(f"TransposeType {number} with a TransposeParamsExt")
        if not kind and width != 2:
            raise site.place.compile_error(f"a 16 by 16 Transpose takes 16-bit elements, not {site.element()}")
        sizes = [(1, _SQUARE, _SQUARE), (batch, channels, height * across), (batch, height * across, channels)][kind]
        count = api.counted(core, site, 1, sizes[0] * sizes[1] * sizes[2]).count
        _move(core, site, to, count, source, np.arange(count).reshape(sizes).swapaxes(1, 2).ravel())

    return run


@LIBRARY.call("template <class T> void TransDataTo5HD(uint64_t* to, uint64_t* from, const TransDataTo5HDParams&)")
@LIBRARY.call(f"template <class T> void TransDataTo5HD({_ROWS}, {_ROWS}, const TransDataTo5HDParams&)")
def _transpose_blocks(site: Site) -> Run:
    dtype, place = api.element_type(site, "i8 u8 i16 u16 f16 i32 u32 f32", "bf16"), site.place
    whole_block = BLOCK_BYTES // dtype.itemsize
    per_block = min(whole_block, _SQUARE)  # of bytes, it moves half a block

    def rows(core: Core, starts: Slot, repeats: int, stride: int, upper: bool) -> list[Operand]:
        # With one repeat, the stride is an offset.
        steps = np.arange(repeats) + (repeats == 1)
        where = (steps[:, None] * stride * whole_block + np.arange(per_block)).ravel()
        where += whole_block - per_block if upper else 0
        found = []
        for start in map(starts.get, range(_SQUARE)):
            pointer = start.start(place) if isinstance(start, Tensor) else core.pointer("ub", start, place)
            assert isinstance(pointer, Pointer)
            found.append(Operand(pointer, dtype, where))
        return found

    def turned(parts: list[Array]) -> Array:
        by_repeat = np.stack(parts).reshape(_SQUARE, -1, per_block).transpose(1, 2, 0)
        return by_repeat.reshape(-1, _SQUARE, per_block).swapaxes(0, 1).reshape(_SQUARE, -1)

    def run(core: Core, to: Slot, source: Slot, settings: list[int]) -> None:
        to_upper, from_upper, repeats, target_stride, source_stride = settings
        if repeats:
            loaded = [load(core, row, place) for row in rows(core, source, repeats, source_stride, bool(from_upper))]
            data, known = turned([each.data for each in loaded]), turned([_flags(each) for each in loaded])
            for index, row in enumerate(rows(core, to, repeats, target_stride, bool(to_upper))):
                store(core, row, Values(data[index], known[index]), place)

    return run


@LIBRARY.call("uint64_t _listed_address(const LocalTensor<uint64_t>& list, int32_t index)")
def _listed_address(site: Site) -> Run:
    """The vector unit reads it."""

    def run(core: Core, addresses: Tensor, index: int) -> int:
        entry = Operand(addresses.start(site.place), np.dtype(np.uint64), np.array([index]))
        return int(load_defined(core, entry, "an address", site.place)[0])

    return run


def _flags(values: Values) -> Array:
    return np.ones(values.data.shape, np.bool_) if values.known is None else values.known


@LIBRARY.call(f"template <class T> void Interleave({_T}, {_T}, {_T}, {_T}, int32_t count)")
@LIBRARY.call(f"template <class T> void DeInterleave({_T}, {_T}, {_T}, {_T}, int32_t count)")
@LIBRARY.call(f"template <class T> void DeInterleave({_T}, {_T}, {_T}, int32_t count)")
def _interleave(site: Site) -> Run:
    dtype, place = api.element_type(site, "", api.EVERY_TYPE), site.place

    def shuffled(parts: list[Array]) -> Array:
        joined = np.concatenate(parts)
        return (joined.reshape(2, -1) if site.name == "Interleave" else joined.reshape(-1, 2)).T.reshape(2, -1)

    def run(core: Core, first: Tensor, second: Tensor, *arguments: Any) -> None:
        *sources, count = arguments
        if api.counted(core, site, dtype.itemsize, count).count % 2:
            raise place.finding("misaligned", f"{site.name} takes an even number of elements, not {count}")
        loaded = [load(core, Operand(each.start(place), dtype, count), place) for each in sources]
        data, known = shuffled([each.data for each in loaded]), shuffled([_flags(each) for each in loaded])
        for index, to in enumerate((first, second)):
            store(core, Operand(to.start(place), dtype, data.shape[1]), Values(data[index], known[index]), place)

    return run
