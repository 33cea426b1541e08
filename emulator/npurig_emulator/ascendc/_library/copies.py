"""Copies between global memory and the UB, in the hardware's units."""

from __future__ import annotations

from typing import Any

import numpy as np

from npurig.device.dtypes import POISON_BYTE, as_bytes
from npurig_emulator.ascendc._library._table import Library, Run, Site
from npurig_emulator.ascendc._library.tensors import Tensor
from npurig_emulator.ascendc._machine import arithmetic
from npurig_emulator.ascendc._machine.core import Core
from npurig_emulator.ascendc._machine.memory import BLOCK_BYTES, Pointer, advance
from npurig_emulator.ascendc._place import Place

LIBRARY = Library(
    "AscendC",
    """
    struct DataCopyExtParams {
        uint16_t blockCount = 1; uint32_t blockLen = 0; int64_t srcStride = 0, dstStride = 0; uint32_t rsv = 0; };
    template <class T> struct DataCopyPadExtParams {
        bool isPad = false; uint8_t leftPadding = 0, rightPadding = 0; T paddingValue = 0; };
    """,
)
_MAX_ROWS, _MAX_ROW_BYTES = 4095, 2_097_151
_IN = "template <class T> void {}(const LocalTensor<T>& to, const GlobalTensor<T>& from, {})"
_OUT = "template <class T> void {}(const GlobalTensor<T>& to, const LocalTensor<T>& from, {})"


def _whole_blocks(size: int) -> int:
    return size + -size % BLOCK_BYTES


def _copy_out(core: Core, to: Pointer, source: Pointer, size: int, place: Place) -> None:
    data, defined = core.read(source, size, "MTE3", place, alignment=BLOCK_BYTES)
    if not defined.all():
        first = advance(source, int(defined.argmin()))
        raise place.finding("uninitialized", f"{first} was never written, and is copied to {to.buffer}")
    core.write(to, data, "MTE3", place)


def _counted_bytes(site: Site, count: int) -> int:
    """The hardware moves whole blocks, and drops what is left over."""
    return count * site.element().size // BLOCK_BYTES * BLOCK_BYTES


@LIBRARY.call(_IN.format("DataCopy", "uint32_t count"))
def _counted_in(site: Site) -> Run:
    place = site.place

    def run(core: Core, to: Tensor, source: Tensor, count: int) -> None:
        data, defined = core.read(source.start(place), _counted_bytes(site, count), "MTE2", place)
        core.write(to.start(place), data, "MTE2", place, alignment=BLOCK_BYTES, defined=defined)

    return run


@LIBRARY.call(_OUT.format("DataCopy", "uint32_t count"))
def _counted_out(site: Site) -> Run:
    place = site.place
    return lambda core, to, source, count: _copy_out(
        core, to.start(place), source.start(place), _counted_bytes(site, count), place
    )


def _check_rows(site: Site, rows: int, size: int) -> None:
    if rows > _MAX_ROWS or size > _MAX_ROW_BYTES:
        raise site.place.fault(
            f"blockCount {rows} or blockLen {size} is past its limit ({_MAX_ROWS}, {_MAX_ROW_BYTES})"
        )
    if size % site.element().size:
        raise site.place.finding("misaligned", f"blockLen is {size} bytes, not a whole number of {site.element()}")


def _require_padded_copies(site: Site) -> None:
    if site.chip.family == "310P":
        raise site.place.reject(f"{site.chip.name} has no DataCopyPad")


@LIBRARY.call(_IN.format("DataCopyPad", "const DataCopyExtParams& rows, const DataCopyPadExtParams<T>& padding"))
def _padded_in(site: Site) -> Run:
    _require_padded_copies(site)
    place, dtype = site.place, site.element().dtype

    def run(core: Core, to: Tensor, source: Tensor, shape: list[int], padding: list[Any]) -> None:
        (rows, size, source_gap, gap_blocks, _), (is_pad, left, right, value) = shape, padding
        _check_rows(site, rows, size)
        if max(left, right) * dtype.itemsize > BLOCK_BYTES:
            raise place.fault(f"padding of {max(left, right)} elements is more than {BLOCK_BYTES} bytes")
        start = left * dtype.itemsize
        pitch = _whole_blocks(start + size + right * dtype.itemsize)
        # Filler that the kernel did not choose counts as undefined.
        chosen = bool(is_pad and (left or right))
        row, known = np.full(pitch, POISON_BYTE, np.uint8), np.full(pitch, chosen)
        if chosen:
            row.reshape(-1, dtype.itemsize)[:] = as_bytes(arithmetic.scalar(value, dtype))
        for index in range(rows):
            read = core.read(advance(source.start(place), index * (size + source_gap)), size, "MTE2", place)
            row[start : start + size], known[start : start + size] = read
            target = advance(to.start(place), index * (pitch + gap_blocks * BLOCK_BYTES))
            core.write(target, row, "MTE2", place, alignment=BLOCK_BYTES, defined=known)

    return run


@LIBRARY.call(_OUT.format("DataCopyPad", "const DataCopyExtParams& rows"))
def _padded_out(site: Site) -> Run:
    _require_padded_copies(site)
    place = site.place

    def run(core: Core, to: Tensor, source: Tensor, shape: list[int]) -> None:
        rows, size, gap_blocks, target_gap, _ = shape
        _check_rows(site, rows, size)
        for index in range(rows):
            row = advance(source.start(place), index * (_whole_blocks(size) + gap_blocks * BLOCK_BYTES))
            _copy_out(core, advance(to.start(place), index * (size + target_gap)), row, size, place)

    return run
