"""Reductions of a matrix by a `Pattern`: `AR` reduces each row, and `RA` each column."""

from __future__ import annotations

from typing import Any

import numpy as np

from npurig.device.dtypes import Array, is_float
from npurig_emulator.ascendc.hardware.core import Core
from npurig_emulator.ascendc.hardware.memory import BLOCK_BYTES, whole_blocks
from npurig_emulator.ascendc.hardware.operands import REPEAT_BYTES, Values
from npurig_emulator.ascendc.hardware.reduction import extreme
from npurig_emulator.ascendc.library.binding import Library, Run, Site, Slot
from npurig_emulator.ascendc.library.core.tensors import Tensor
from npurig_emulator.ascendc.library.highlevel.lanes import FLOATS, chip_type
from npurig_emulator.ascendc.library.highlevel.sums import largest_sum, matrix, wholly_known
from npurig_emulator.ascendc.library.highlevel.work import SCRATCH, TENSOR, Work, add_overloads, rounded, wide

_PATTERNS = "R RA AR ARA ARAR ARARA ARARAR ARARARA ARARARAR ARARARARA RAR RARA RARAR RARARA RARARAR RARARARA"
LIBRARY = Library(
    "AscendC", f"namespace Pattern::Reduce {{ {' '.join(f'struct {each} {{}};' for each in _PATTERNS.split())} }}"
)
_TYPES = {
    "Sum": ("f32", "i32 u32 i64 u64"),
    **dict.fromkeys(("Mean", "Prod"), ("f32", "")),
    **dict.fromkeys(("Max", "Min"), (FLOATS, "i8 u8 i16 u16 bf16 i32 u32 i64 u64")),
    **dict.fromkeys(("Any", "All"), ("u8 f32", "")),
}
"""On a 910B, and what the 950 adds."""


def _halved(count: int, *, even_if_whole: bool = True) -> int:
    """What is left after the first fold: the power of two below `count`."""
    power = 1 << count.bit_length() - 1
    return power // 2 if power == count > 1 and even_if_whole else power


def scratch_bytes(kind: str, by_rows: bool, rows: int, columns: int, width: int, reuses: bool) -> int:
    """As the host functions have it."""
    if not by_rows:
        return 0 if reuses else _halved(rows) * whole_blocks(columns * width)
    if kind in ("Any", "All") and width == 1:
        return 2 * whole_blocks(columns) + rows * BLOCK_BYTES
    folded = _halved(columns, even_if_whole=rows > 1)
    if kind == "Prod":
        return REPEAT_BYTES + (0 if reuses else max(folded * width, BLOCK_BYTES) + rows * BLOCK_BYTES)
    if reuses:
        return 0
    if kind in ("Sum", "Mean"):
        return rows * folded * 4 if columns > 64 else 0
    if columns * width <= BLOCK_BYTES:
        return 0
    return rows * (BLOCK_BYTES if columns * width < REPEAT_BYTES else REPEAT_BYTES)


def _reduced(core: Core, kind: str, data: Array) -> Array:
    """Along the last axis."""
    dtype: np.dtype[Any] = data.dtype
    if kind in ("Max", "Any", "Min", "All"):
        return extreme("MAX" if kind in ("Max", "Any") else "MIN", np.ascontiguousarray(data))[0]
    if not is_float(dtype):
        return np.asarray(data.sum(-1, dtype))
    total = wide(data).prod(-1) if kind == "Prod" else wide(data).sum(-1)
    return rounded(core, total / data.shape[-1] if kind == "Mean" else total, dtype)


def _reduce(site: Site) -> Run:
    kind, pattern = site.name.removeprefix("Reduce"), str(site.template["pattern"]).rpartition(":")[2]
    dtype, reuses = chip_type(site, *_TYPES[kind], chips="910B 950"), site.value("isReuseSource")
    if pattern not in ("AR", "RA"):
        raise site.place.compile_error(f"{site.name} takes the patterns AR and RA, not {pattern}")
    by_rows, width, on_950 = pattern == "AR", dtype.itemsize, site.chip.arch == 3510
    # Whether one of these ends with a barrier depends on the shape, so none is promised.
    closes = not (by_rows and kind not in ("Sum", "Mean") and width > 1)
    # A 950 stores these as an unaligned stream. Rows of one element are only copied, by aligned stores.
    streams = on_950 and by_rows and kind in ("Sum", "Max", "Min", "Prod")

    def run(core: Core, target: Tensor, source: Tensor, shared: Tensor | None, shape: Slot, padded: bool) -> None:
        rows, columns = shape.get(0), shape.get(1)
        # Neither chip's code looks at `padded`: a 910B's rows start on blocks, and a 950's follow each other.
        pitch = whole_blocks(columns * width) // width
        is_packed = on_950 and pitch != columns
        if is_packed and kind in ("Prod", "Any", "All"):
            raise site.place.not_modelled(f"{site.name} on a 950, of rows that are not whole blocks")
        where = matrix(site, rows, columns, columns if is_packed else pitch)
        # A row that one instruction takes whole needs no room for partial results.
        is_direct = by_rows and columns * width <= (REPEAT_BYTES if on_950 or kind in ("Sum", "Mean") else BLOCK_BYTES)
        if not on_950:
            scratch = scratch_bytes(kind, by_rows, rows, columns, width, reuses)
        elif reuses or is_direct or is_packed or (rows <= 2 and not by_rows):
            scratch = 0
        else:  # it keeps what the first fold leaves, even where the host function gives less
            scratch = width * (rows * _halved(columns) if by_rows else _halved(rows) * columns)
        with Work(core, site, shared, scratch=scratch, touches=scratch, barriers=(False, closes)) as work:
            values = work.read(source, dtype, where)
            if kind in ("Any", "All"):
                values = work.within(values, (values.data != 0) & (values.data != 1), "0 and 1")
            if by_rows and width == 1 and not on_950 and 16 < columns < 32:
                site.place.warn(f"Huawei's {site.name} looks at only the first 16 bytes of rows of 17 to 31")
                values = values._replace(data=values.data[:, :16])
            result = _reduced(core, kind, values.data if by_rows else values.data.T)
            results = Values(result, wholly_known(values.known, int(by_rows)))
            work.write(target, dtype, result.size, results, width if streams and columns > 1 else BLOCK_BYTES)
            if reuses and not is_direct and (on_950 or not (by_rows and width == 1)) and (by_rows or rows > 1):
                work.spoil(source, dtype, where)
            if kind == "Prod":
                work.approximate(dtype)
            elif kind in ("Sum", "Mean") and is_float(dtype):
                terms = where.shape[by_rows] if kind == "Mean" else 1
                work.approximate(dtype, largest_sum(values, int(by_rows)) / terms)

    return run


for _kind in _TYPES:
    add_overloads(
        LIBRARY,
        f"template <class T, class pattern, bool isReuseSource = false> void Reduce{_kind}",
        [TENSOR, TENSOR, f"?{SCRATCH}", "const uint32_t* shape", "bool padded"],
        _reduce,
    )
