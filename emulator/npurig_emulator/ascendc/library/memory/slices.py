"""Copies of part of a tensor of several dimensions: by `SliceInfo`, and by the 950's `NdDmaParams`."""

from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod
from typing import Any

import numpy as np

from npurig.device.dtypes import Array
from npurig_emulator.ascendc.hardware.arithmetic import scalar
from npurig_emulator.ascendc.hardware.core import Access, Core
from npurig_emulator.ascendc.hardware.memory import Pointer, advance
from npurig_emulator.ascendc.library.binding import Library, Run, Site
from npurig_emulator.ascendc.library.core.tensors import Tensor, element_bytes
from npurig_emulator.ascendc.library.memory.forms import require_950
from npurig_emulator.ascendc.place import Place

_SLICES = "const SliceInfo* toSlices, const SliceInfo* fromSlices, uint32_t rank"

LIBRARY = Library(
    "AscendC",
    """
    struct SliceInfo {
        uint32_t startIndex = 0, endIndex = 31, stride = 0, burstLen = 32, shapeValue = 0;
        SliceInfo() {}
        SliceInfo(uint32_t first, uint32_t last, uint32_t gap, uint32_t blocks, uint32_t size = 0)
            : startIndex(first), endIndex(last), stride(gap), burstLen(blocks), shapeValue(size) {}
    };
    struct NdDmaConfig {
        static constexpr uint16_t unsetPad = 0xffff;
        bool isNearestValueMode = false; uint16_t loopLpSize = unsetPad, loopRpSize = unsetPad;
        bool ascOptimize = false;
    };
    using MultiCopyConfig = NdDmaConfig;
    constexpr NdDmaConfig kDefaultNdDmaConfig = {}, kDefaultMultiCopyConfig = {};
    template <uint8_t rank> struct MultiCopyLoopInfo {
        static_assert(1 <= rank && rank <= 5, "a copy has 1 to 5 dimensions");
        uint64_t loopSrcStride[rank] = {}; uint32_t loopDstStride[rank] = {}, loopSize[rank] = {};
        uint8_t loopLpSize[rank] = {}, loopRpSize[rank] = {};
    };
    template <class T, uint8_t rank> struct MultiCopyParams { MultiCopyLoopInfo<rank> loopInfo; T constantValue; };
    template <uint8_t rank> using NdDmaLoopInfo = MultiCopyLoopInfo<rank>;
    template <class T, uint8_t rank> using NdDmaParams = MultiCopyParams<T, rank>;
    """,
    helpers=f"""
    inline uint32_t _pieces(const SliceInfo& slice, uint32_t length) {{
        return (slice.endIndex + 1 - slice.startIndex + slice.stride) / (length + slice.stride);
    }}
    template <class Tensor> Tensor _row(
        const Tensor& tensor, const SliceInfo* slices, uint32_t rank, bool hasShape, uint32_t row) {{
        uint32_t start = slices[0].startIndex, step = 1;
        for (uint32_t axis = 1; axis < rank; axis++) {{
            step *= hasShape ? slices[axis - 1].shapeValue : tensor.GetShapeInfo().shape[axis - 1];
            start += step * (slices[axis].startIndex + row % _pieces(slices[axis], 1) * (1 + slices[axis].stride));
            row /= _pieces(slices[axis], 1);
        }}
        return tensor[start];
    }}
    template <class T, class To, class From> void _copy_slices(const To& to, const From& from, {_SLICES}) {{
        uint32_t rows = 1, length = fromSlices->burstLen * (32 / sizeof(T));
        for (uint32_t axis = 1; axis < rank; axis++) rows *= _pieces(fromSlices[axis], 1);
        for (uint32_t row = 0; row < rows; row++) {{
            To target = _row(to, toSlices, rank, fromSlices->shapeValue, row);
            From source = _row(from, fromSlices, rank, fromSlices->shapeValue, row);
            for (uint32_t i = 0; i < _pieces(*fromSlices, length); i++)
                DataCopy(target[i * (length + toSlices->stride)], source[i * (length + fromSlices->stride)], length);
        }}
    }}
    template <class T> void DataCopy(const LocalTensor<T>& to, const GlobalTensor<T>& from, {_SLICES} = 1) {{
        _copy_slices<T>(to, from, toSlices, fromSlices, rank);
    }}
    template <class T> void DataCopy(const GlobalTensor<T>& to, const LocalTensor<T>& from, {_SLICES} = 1) {{
        _copy_slices<T>(to, from, toSlices, fromSlices, rank);
    }}
    """,
)
_UNSET = 0xFFFF
_LONGEST_GAP = 4096
"""In elements. An access has a flag for every byte that it spans, so a copy with wider gaps is made in parts."""


def _offsets(steps: Sequence[Array], strides: Sequence[int]) -> Array:
    """Of every element, with the first dimension innermost."""
    terms = [each * stride for each, stride in zip(steps, strides, strict=True)]
    return np.asarray(reduce(np.add.outer, reversed(terms))).ravel()


def _touch(core: Core, start: Pointer, indices: Array, width: int, writes: bool, place: Place) -> int:
    """Checks the access to these elements. The result is how many different ones there are."""
    ordered = np.unique(indices)
    for part in np.split(ordered, np.flatnonzero(np.diff(ordered) > _LONGEST_GAP) + 1):
        first, span, enabled = int(part[0]), int(part[-1] - part[0]) + 1, None
        if span > part.size:
            enabled = np.zeros(span, np.bool_)
            enabled[part - first] = True
            enabled = enabled.repeat(width)
        core.touch(Access(advance(start, first * width), span * width, writes, "MTE2", place, enabled))
    return ordered.size


def _bytes_of(start: Pointer, indices: Array, width: int) -> Array:
    return np.asarray(start.offset + indices[:, None] * width + np.arange(width))


@LIBRARY.call(
    "template <class T, uint8_t rank, const NdDmaConfig& config = kDefaultNdDmaConfig>"
    " void DataCopy(const LocalTensor<T>&, const GlobalTensor<T>&, const MultiCopyParams<T, rank>&)"
)
def _copy_dimensions(site: Site) -> Run:
    require_950(site, "DataCopy by NdDmaParams")
    width, place, config, rank = element_bytes(site), site.place, site.value("config"), site.value("rank")

    def run(core: Core, to: Tensor, source: Tensor, settings: list[Any]) -> None:
        (source_strides, target_strides, sizes, left, right), constant = settings
        left, right = (
            own if config[name] == _UNSET else [config[name]] * rank
            for own, name in ((left, "loopLpSize"), (right, "loopRpSize"))
        )
        if not all(sizes):
            return
        if (count := prod(map(sum, zip(left, sizes, right, strict=True)))) * width > site.chip.ub_bytes:
            raise place.finding("out-of-bounds", f"DataCopy is asked for {count} elements, more than the UB holds")
        if max(source_strides) >= 1 << 40:
            raise place.finding("out-of-bounds", f"loopSrcStride is {max(source_strides)}, and has only 40 bits")
        steps = [np.arange(-before, size + after) for before, size, after in zip(left, sizes, right, strict=True)]
        nearest = [np.clip(each, 0, size - 1) for each, size in zip(steps, sizes, strict=True)]
        origin, read = source.start(place), _offsets(nearest, source_strides)
        target, written = to.start(place), _offsets([each - each[0] for each in steps], target_strides)
        _touch(core, origin, read, width, False, place)
        if _touch(core, target, written, width, True, place) < count:
            raise place.finding("overlap", "the loops of DataCopy write one element of the destination twice")
        taken, put = _bytes_of(origin, read, width), _bytes_of(target, written, width)
        data, defined = origin.buffer.data[taken], origin.buffer.defined[taken]
        if not config["isNearestValueMode"] and count > prod(sizes):
            outside = _offsets([each != own for each, own in zip(steps, nearest, strict=True)], [1] * rank) > 0
            data[outside] = np.frombuffer(scalar(constant, site.element().dtype).tobytes(), np.uint8)
            defined[outside] = True
        target.buffer.data[put], target.buffer.defined[put] = data, defined

    return run


@LIBRARY.call("void NdDmaDci()")
def _refresh(site: Site) -> Run:
    """The cache that it empties is not modelled."""
    require_950(site)
    return lambda core: None
